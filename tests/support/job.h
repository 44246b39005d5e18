/* A job of real processes on loopback. Members use cmocka's assertions, which end them. */
#ifndef SUPPORT_JOB_H
#define SUPPORT_JOB_H

#include <convene.h>
#include <sys/types.h>

#include "support/test.h"

struct member {
    int rank, size;
    convene_config
        *config; /* with rank, size, key, host ("node" and the rank), and root or peers */
    convene_context *context;
    convene_group *world;
    void *arg;
    struct job_board *board;
    int callers; /* the sum over its calls of member_time_out */
};

struct job {
    int size;
    void (*body)(struct member *member);    /* afterwards the context is closed, unless NULL */
    void (*prepare)(struct member *member); /* in the member's process, before the open */
    const char *settings;                   /* such as "timeout=2 algorithm=ring" */
    void *arg;
    bool by_peers;
    bool opens_itself; /* the body calls member_open, or never does */
    int seconds;       /* until the test fails; 120 if 0 */
};

/* Fails unless every member returns, or goes by member_die or member_stop. JOB_LOG=3 in the
 * environment prints the members' logs. */
void job_run(struct job job);

void member_set(struct member *member, const char *settings);
void member_open(struct member *member);
void member_close(struct member *member);
/* Ends the member by SIGKILL. */
_Noreturn void member_die(struct member *member);
/* Stops the member by SIGSTOP, until member_resume. Otherwise it is killed when all others have
 * ended. */
void member_stop(struct member *member);
void member_resume(struct member *member, int rank);
/* These two wait for another member's process, and make no progress. */
void member_await_stop(struct member *member, int rank);
void member_await_end(struct member *member, int rank);

/* The members share these counters outside convene. Awaiting makes no progress, and serving
 * does. */
enum { JOB_FLAGS = 8 };
void member_raise(struct member *member, int flag);
void member_await(struct member *member, int flag, int count);
void member_serve_until(struct member *member, int flag, int count);
/* Raises the flag, and serves until `count` members have. */
void member_meet(struct member *member, int flag, int count);

/* For a job that expects a diagnosis. A healthy member that a busy machine does not run for longer
 * than the grace is blamed too. */
#define LONG_GRACE " grace=3"
/* Gives the operation that timeout once `callers` members have come here, so that none of them is
 * late. */
void member_time_out(struct member *member, convene_op *op, int callers, int milliseconds);

/* Waits, and fails with the message unless it has that status. */
void op_expect(convene_op *op, int status);
void member_barrier(convene_group *group);
/* `fates` has a letter for each rank: Present, unSeen, Late, Unreachable, Dead, leFt, Mismatched,
 * unKnown. */
void assert_fates(const convene_op *op, const char *fates);

/* Writes bytes that differ with the rank, the round and the position. */
void block_fill(void *block, size_t size, int rank, int round);
void assert_block(const convene_op *op, int rank, size_t size, int round);
/* Runs and checks an allgather of `size_of(rank)` bytes from each member. */
void member_allgather(convene_group *group, size_t (*size_of)(int rank), int round);

int64_t milliseconds_now(void);

#endif
