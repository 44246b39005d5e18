/* A daemon serves its tasks PMI-1, PMI-2 and PMIx, over a convene job of all the daemons. This is
 * all that a resource manager needs to start MPI programs. */
#ifndef RUN_BOOTSTRAP_H
#define RUN_BOOTSTRAP_H

#include <convene/pmi.h>

#include "run/daemon.h"

/* These two return false after daemon_fail. */
bool bootstrap_open(struct daemon *daemon, convene_pmi_spawn_fn spawn);
/* Adds to a task's environment, and sets `fd` if the task is to have it as `pmi_number`. */
bool bootstrap_add_task(struct daemon *daemon, int rank, struct strings *environment, int *fd);
/* Both servers get every spawned job, and each answers its own tasks. */
void bootstrap_add_job(struct daemon *daemon, const convene_pmi_spawn *spawn, const int *node_of);
void bootstrap_answer_spawn(struct daemon *daemon, const convene_pmi_spawn *spawn, int first);
void bootstrap_task_ended(struct daemon *daemon, int rank);
/* The daemon's loop sleeps at most bootstrap_timeout ms (-1 is no limit), and then makes
 * progress. */
int bootstrap_timeout(const struct daemon *daemon);
void bootstrap_progress(struct daemon *daemon);
void bootstrap_close(struct daemon *daemon);

#endif
