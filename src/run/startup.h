/* Does the launcher's part in a start. It hands each daemon that answers its keys, and starts the
 * tasks once all have answered. */
#ifndef RUN_STARTUP_H
#define RUN_STARTUP_H

#include "run/carrier.h"
#include "run/outcome.h"
#include "run/progress.h"

enum { NODE_NAMES_SIZE = 600 };

struct startup {
    struct carriers *carriers;
    struct outcome *outcome;
    struct exchange exchange; /* is unused if the job is on one machine */
    struct rankset awaited;   /* the nodes that have not answered */
    struct roots roots;
    struct timer limit, redraw;
    struct progress progress;
};

/* Describes the job to `carriers`, and starts them. */
void startup_begin(struct startup *startup, struct job *job, struct carriers *carriers,
                   struct outcome *outcome);
/* Handles UP_ROOTS and UP_READY. Returns whether the tasks start now. */
bool startup_on_frame(struct startup *startup, int node, const struct frame *frame);
/* Stops waiting. */
void startup_end(struct startup *startup);

/* Writes a list such as "node[1-3],login", cut to fit. */
void name_nodes(const struct job *job, const struct rankset *nodes, char text[NODE_NAMES_SIZE]);

#endif
