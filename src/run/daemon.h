/* The daemon of a node starts that node's tasks, forwards what they print, and serves them PMI and
 * PMIx. It decides nothing, but reports to the launcher and follows its orders. */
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
    struct exchange exchange; /* is used until the job's keys have come */
    struct roots roots;
    char *folder;               /* is private to this node's tasks, or NULL */
    struct strings environment; /* what all its tasks have in common */
    int inherited; /* how many variables at the front of `environment` the launcher did not add */
    struct affinity *affinities; /* by local rank */
    struct rlimit files; /* is the tasks' limit on descriptors; the daemon has raised its own */
    struct bootstrap *bootstrap;

    int down, up, signals;
    int pmi_number; /* is the tasks' PMI descriptor, a low number that none inherits */
    struct queue inbox, frames, lines;
    bool is_ending; /* the launcher said so, or is gone */
    struct timer linger;

    struct task **tasks;
    int task_count;
    int running, open_streams;
    bool is_held; /* the launcher's own output is behind */
    /* Tasks' output waits, because of `is_held` or a full channel to the launcher. */
    bool is_paused;
    int exec_errors[2];
    struct timer prompts;

    int input; /* is rank 0's standard input until it starts, then a pipe to it, or -1 */
    struct queue input_queue;
};

/* Talks to the launcher over standard input and output. Rank 0 reads the descriptor `input`, or
 * what the launcher sends if that is -1. `node` is a number, or what slurm_find_node takes. */
_Noreturn void daemon_run(const char *node, int input);

void daemon_send(struct daemon *daemon, const struct frame *frame);
/* Ends the job. The text follows "rank R on HOST ", or "HOST: " if `rank` is -1. */
void daemon_fail(struct daemon *daemon, int rank, int status, const char *format, ...)
    PRINTF_LIKE(4);

#endif
