/* One node's share of a Slurm step: a thread in slurmstepd that serves PMI to its tasks. */
#ifndef STEP_H
#define STEP_H

#include <convene/pmi.h>
#include <pthread.h>

struct step {
    uint32_t job, id;
    uint32_t tasks, local_tasks;
    uint32_t *ranks;   /* holds the local tasks' ranks */
    int (*sockets)[2]; /* holds the server's and the task's end for each local task */
    convene_config *config;

    /* Only step.c uses the rest. */
    pthread_t thread;
    int stop; /* an eventfd */
    convene_group *nodes;
    bool has_fenced, failed;
};

/* These are hidden, or a symbol of slurmstepd with the same name could replace them. */
#pragma GCC visibility push(hidden)
bool step_start(struct step *step);
void step_stop(struct step *step);
#pragma GCC visibility pop

#endif
