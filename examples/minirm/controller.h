/* The controller: controller.c follows jobs and nodes, and commands.c reads the user's lines. */
#ifndef MINIRM_CONTROLLER_H
#define MINIRM_CONTROLLER_H

#include "journal.h"

struct cluster {
    convene_context *context;
    convene_group *world;
    char **hosts; /* by rank, from 1 */
    int size;
    int calls; /* counts the calls that have not ended */
};

extern struct cluster cluster;

/* Makes a call, and has `done` called with `arg` when it ends. */
convene_op *call_nodes(const int *ranks, int count, const char *topic, const void *data,
                       size_t size, void (*done)(convene_op *op, void *arg), void *arg);
/* Every `done` function must call this last. */
void end_call(convene_op *op);
void launch_job(struct launch *launch);
void kill_job(const struct job *job);

/* Runs a command. Returns false if the next must wait until all jobs and calls have ended. */
bool obey(char *line);

#endif
