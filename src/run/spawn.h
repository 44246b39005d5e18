/* Jobs that tasks spawn. Their tasks get the numbers after the first job's ranks, and their
 * programs join its list, in the same order in the launcher and in every daemon.
 *
 *   UP_SPAWN      the parent's daemon passes its request on
 *   DOWN_SPAWN    the launcher has placed the tasks; each daemon adds them and looks for the
 * programs UP_ADDED      from each daemon DOWN_SPAWNED  the daemons start the tasks, unless one
 * could not, and the parent gets its answer */
#ifndef RUN_SPAWN_H
#define RUN_SPAWN_H

#include <convene/pmi.h>

#include "run/carrier.h"
#include "run/daemon.h"
#include "run/outcome.h"

/* This is in spawn.c. It appends the tasks to the job, and returns the first one's number. */
int spawn_add(struct job *job, const convene_pmi_spawn *spawn, const int *node_of);

/* These are in spawn_launcher.c. The owner fills in the first three fields. */
struct spawner {
    struct job *job;
    struct carriers *carriers;
    struct outcome *outcome;
    struct pending_spawn *pending;
};

void spawner_on_frame(struct spawner *spawner, const struct frame *frame);

/* spawn_daemon.c */
void spawn_on_request(const void *request, size_t size, void *daemon);
void spawn_obey(struct daemon *daemon, const struct frame *frame);

#endif
