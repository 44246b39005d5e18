/* One node's share of a Slurm step: a thread in slurmstepd that serves PMI to its tasks. */
#ifndef STEP_H
#define STEP_H

#include <convene/pmi.h>
#include <pthread.h>

struct step {
    uint32_t job, id;
    uint32_t tasks, local_tasks;
    uint32_t *ranks;   /* of the local tasks */
    int (*sockets)[2]; /* for each of them, the server's end and the task's */
    convene_config *config;

    /* The rest is step.c's. */
    pthread_t thread;
    int stop; /* an eventfd */
    convene_group *nodes;
    bool has_fenced, failed;
};

/* Hidden, or a name of slurmstepd's own could take their place. */
#pragma GCC visibility push(hidden)
bool step_start(struct step *step);
void step_stop(struct step *step);
#pragma GCC visibility pop

#endif
