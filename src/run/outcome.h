/* Decides when a job ends, with what status, and who is to blame. It does no I/O.
 *
 * RUNNING -> GRACE      a task failed; the others may notice and say so
 *         -> SIGNALLED  the tasks were asked to end
 *         -> OVER       whatever is left is to be killed
 * Any state may be skipped, and none comes back. Only the earliest cause is kept. */
#ifndef RUN_OUTCOME_H
#define RUN_OUTCOME_H

#include "run/job.h"

enum outcome_state { JOB_RUNNING, JOB_GRACE, JOB_SIGNALLED, JOB_OVER };

struct policy {
    int64_t grace, kill_after;
    int64_t join_timeout, time_limit; /* 0 means no limit */
    bool keep_going;
};

struct standing {
    bool has_joined, is_joined; /* a task may have one MPI session after another */
    bool has_exited;
    int roll_call; /* is the latest roll call that found it alive */
};

/* The owner fills in the fields up to the blank line, and the rest starts zeroed. */
struct outcome {
    struct loop *loop;
    const struct job *job;
    struct policy policy;
    void (*signal_tasks)(struct outcome *outcome, int number);
    void (*say)(struct outcome *outcome, const char *text);
    /* Asks the daemons, which leads to outcome_on_alive for each task that has not begun to
     * exit. */
    void (*call_roll)(struct outcome *outcome, int number);

    enum outcome_state state;
    struct standing *tasks;
    int exited;
    struct attendance **worlds; /* by index */
    int world_count;
    int sent; /* the signal that asked the tasks to end */
    bool is_interrupted, is_deaf;
    struct timer stage, limit;

    bool has_cause;
    bool is_in_doubt; /* the crash of a task that missed the roll call replaces the cause */
    int roll_calls;
    int status;
    char message[1500]; /* is printed at the end, unless it is empty */
};

void outcome_start(struct outcome *outcome);
/* Adds tasks that were spawned. */
void outcome_add_world(struct outcome *outcome, struct world world);
void outcome_on_join(struct outcome *outcome, int rank);
void outcome_on_fence(struct outcome *outcome, int rank);
void outcome_on_finalize(struct outcome *outcome, int rank);
void outcome_on_exit(struct outcome *outcome, int rank, int wait_status);
void outcome_on_alive(struct outcome *outcome, int rank, int roll_call);
/* Ends the job without a grace period, because of what a task did. */
void outcome_on_abort(struct outcome *outcome, int status, const char *text);
/* The launcher got a signal that asks it to end. */
void outcome_on_interrupt(struct outcome *outcome, int number);
/* While the launcher does not read from the daemons, no task counts as late. */
void outcome_set_deaf(struct outcome *outcome, bool is_deaf);
/* Goes straight to OVER. */
void outcome_give_up(struct outcome *outcome);
/* Ends the job without a grace period. */
void outcome_fail(struct outcome *outcome, int status, const char *format, ...) PRINTF_LIKE(3);
/* Counts as exited the tasks of a node that is gone. */
void outcome_on_node_lost(struct outcome *outcome, int node);

#endif
