/* Starts daemons with srun, and corrects the Slurm variables that their step would give the
 * tasks. */
#ifndef RUN_SLURM_H
#define RUN_SLURM_H

#include "run/job.h"

/* Starts a daemon on each of `nodes`, which belong to one component. */
_Noreturn void slurm_become_srun(const struct job *job, const struct rankset *nodes);
/* Tells whether a line from srun only remarks on an option that the user never gave. */
bool slurm_is_about_our_step(const char *line, size_t size);
/* Returns the node of a daemon that srun started with `--daemon text`, or -1. */
int slurm_find_node(const struct job *job, const char *text);
/* Tells whether NAME=VALUE describes the daemons' step. Tasks get the allocation's value
 * instead. */
bool slurm_changes(const char *variable);
/* Returns what the allocation asked for, or 0. */
int slurm_cpus_per_task(const struct strings *environment, int component);
/* Tells a task its place, and gives it the GPUs that srun would. */
void slurm_describe_task(struct strings *environment, const struct job *job, int rank,
                         int local_rank);

#endif
