/* What a daemon serves its tasks: PMI-1, PMI-2 and PMIx, over a convene world of the daemons. This
 * is all that a resource manager needs to start MPI programs. */
#ifndef RUN_BOOTSTRAP_H
#define RUN_BOOTSTRAP_H

#include "run/daemon.h"

/* These two return false after daemon_fail. */
bool bootstrap_open(struct daemon *daemon);
/* Adds to a task's environment, and sets `fd` if the task is to have it as `pmi_number`. */
bool bootstrap_add_task(struct daemon *daemon, int rank, struct strings *environment, int *fd);
void bootstrap_task_ended(struct daemon *daemon, int rank);
/* For the daemon's loop: how many ms it may sleep, or -1; and what it does after. */
int bootstrap_timeout(const struct daemon *daemon);
void bootstrap_progress(struct daemon *daemon);
void bootstrap_close(struct daemon *daemon);

#endif
