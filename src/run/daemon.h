/* The daemon of one node: it starts that node's tasks, forwards what they print, and serves them
 * PMI and PMIx. It decides nothing: it reports to the launcher and does as it is told. */
#ifndef RUN_DAEMON_H
#define RUN_DAEMON_H

#include "run/job.h"

struct task;
struct bootstrap;

struct daemon {
    struct loop loop;
    struct job job;
    int node;
    int local_size;           /* how many tasks it has */
    struct exchange exchange; /* until the job's keys have come */
    struct roots roots;
    char *folder;                /* private to this node's tasks, or NULL */
    struct strings environment;  /* what all its tasks have in common */
    int inherited;               /* how many of those, at the front, the launcher did not add */
    struct affinity *affinities; /* by local rank */
    struct rlimit files;         /* the tasks' limit; the daemon raised its own */
    struct bootstrap *bootstrap;

    int down, up, signals;
    int pmi_number; /* tasks have their PMI socket there: a low number that none inherits */
    struct queue inbox, frames, lines;
    bool is_ending; /* the launcher said so, or is gone */
    struct timer linger;

    struct task **tasks;
    int task_count;
    int running, open_streams;
    bool is_held;   /* the launcher's own output is behind */
    bool is_paused; /* tasks' output waits, for that or for the way to the launcher */
    int exec_errors[2];
    struct timer prompts;

    int input; /* rank 0's standard input until it starts, then our end of a pipe to it, or -1 */
    struct queue input_queue;
};

/* Talks to the launcher over standard input and output. Rank 0 gets the descriptor `input`; if that
 * is -1, what the launcher sends. `node` is a number, or what slurm_find_node takes. */
_Noreturn void daemon_run(const char *node, int input);

void daemon_send(struct daemon *daemon, const struct frame *frame);
/* Ends the job. The text continues "rank R on HOST ", or stands after "HOST: " if `rank` is -1. */
void daemon_fail(struct daemon *daemon, int rank, int status, const char *format, ...)
    PRINTF_LIKE(4);

#endif
