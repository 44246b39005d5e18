/* A carrier is a child process that leads to daemons: the guard of a node on this machine, an ssh
 * for one host and those that it relays to, or an srun.
 *
 * WAITING -> CONNECTING  the process has started
 *         -> CONNECTED   a daemon has answered through it
 *         -> GONE        it has ended and said all
 * An ssh that a busy server turned away goes from CONNECTING back to WAITING. */
#ifndef RUN_CARRIER_H
#define RUN_CARRIER_H

#include "run/job.h"
#include "run/protocol.h"

struct carrier;

struct carriers {
    /* The owner fills in this group, and the rest starts zeroed. */
    struct loop *loop;
    const struct job *job;
    int own_node;        /* of a relay, or -1 for the launcher */
    int input;           /* for rank 0, if its daemon is our child; or -1 */
    struct rlimit files; /* the children's limit */
    void (*on_line)(struct carriers *carriers, const struct line *line);
    /* A carrier has ended. `unreached` means an ssh through which no daemon ever answered. */
    void (*on_end)(struct carriers *carriers, const struct rankset *nodes, const char *how,
                   bool unreached);

    struct queue description; /* the frame DOWN_JOB, which each gets first */
    struct carrier *all, *waiting;
    struct carrier **by_node;
    int left;          /* that are not GONE */
    int logins, width; /* how many ssh are CONNECTING, and may be */
    bool is_paused, has_hung_up;
};

void carriers_open(struct carriers *set, const void *description, size_t size);
/* Starts what leads to these nodes. */
void carriers_add(struct carriers *set, const struct rankset *nodes);
/* Sends a frame towards the daemons that it is for. */
void carriers_send(struct carriers *set, const struct frame *frame);
/* While paused, no lines are read. */
void carriers_pause(struct carriers *set, bool pause);
/* After SIGCHLD. */
void carriers_reap(struct carriers *set);
/* Ends the job on every node. */
void carriers_hang_up(struct carriers *set);
/* Kills those that are left. */
void carriers_abandon(struct carriers *set);

#endif
