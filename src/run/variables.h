/* Sets the variables that tell a task its place: convene's, and those that programs expect of other
 * launchers. */
#ifndef RUN_VARIABLES_H
#define RUN_VARIABLES_H

#include "run/daemon.h"

/* Collects what the tasks inherit and what the user set, and makes it the daemon's environment
 * too. */
void variables_inherit(struct daemon *daemon);
/* Adds what all tasks of the node are told. */
void variables_add_job(struct daemon *daemon);
void variables_add_task(const struct daemon *daemon, int rank, int local_rank,
                        struct strings *environment);

#endif
