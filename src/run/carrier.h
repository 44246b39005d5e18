/* A carrier is the launcher's child that leads to daemons: the guard of a node on this machine,
 * an ssh for one host, or the srun for all. */
#ifndef RUN_CARRIER_H
#define RUN_CARRIER_H

#include "run/plan.h"
#include "run/queue.h"

enum { EVERY_NODE = -1 };

struct carrier {
    int node;
    const char *name; /* for messages */
    pid_t pid;        /* 0 once it is reaped */
    int wait_status;
    int down, up; /* non-blocking; -1 once closed */
    struct queue outbox, inbox;
};

/* Starts them all, and returns how many. Rank 0 reads the launcher's standard input itself if
 * `share_input`, which is only for a node 0 on this machine. */
int carriers_start(const struct plan *plan, const struct options *options, bool share_input,
                   struct carrier **carriers);

#endif
