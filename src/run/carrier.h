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
    /* The owner fills in the fields up to the blank line, and the rest starts zeroed. */
    struct loop *loop;
    const struct job *job;
    int own_node; /* is a relay's own node, or -1 for the launcher */
    int input;    /* is rank 0's input if its daemon is a child of this process, or else -1 */
    struct rlimit files; /* is the children's limit on descriptors */
    void (*on_line)(struct carriers *carriers, const struct line *line);
    /* Reports that a carrier has ended. `unreached` means an ssh through which no daemon
     * answered. */
    void (*on_end)(struct carriers *carriers, const struct rankset *nodes, const char *how,
                   bool unreached);

    struct queue description; /* is the frame DOWN_JOB, which each carrier gets first */
    struct carrier *all, *waiting;
    struct carrier **by_node;
    int left;          /* counts the carriers that are not GONE */
    int logins, width; /* say how many ssh are CONNECTING, and how many may be */
    bool is_paused, has_hung_up;
};

void carriers_open(struct carriers *set, const void *description, size_t size);
/* Starts the carriers that lead to these nodes. */
void carriers_add(struct carriers *set, const struct rankset *nodes);
/* Sends a frame towards the daemons that it is for. */
void carriers_send(struct carriers *set, const struct frame *frame);
/* While paused, no lines are read. */
void carriers_pause(struct carriers *set, bool pause);
/* Call this after SIGCHLD. */
void carriers_reap(struct carriers *set);
/* Ends the job on every node. */
void carriers_hang_up(struct carriers *set);
/* Kills the carriers that are left. */
void carriers_abandon(struct carriers *set);

#endif
