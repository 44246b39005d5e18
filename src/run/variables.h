/* The variables that tell a task its place: ours, and those that programs expect of other
 * launchers. */
#ifndef RUN_VARIABLES_H
#define RUN_VARIABLES_H

#include "run/daemon.h"

/* Gives the daemon what its tasks inherit and the user set, as its own environment too. */
void variables_inherit(struct daemon *daemon);
/* Adds what all tasks of the node are told. */
void variables_add_job(struct daemon *daemon);
void variables_add_task(const struct daemon *daemon, int rank, int local_rank,
                        struct strings *environment);

#endif
