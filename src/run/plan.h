/* From the options to a job: which nodes, which ranks on each, and what the tasks are told. */
#ifndef RUN_PLAN_H
#define RUN_PLAN_H

#include "run/options.h"

struct plan {
    struct job job;
    bool by_slurm;
    struct strings logins; /* by node: what ssh is given, or "" where ssh is not used */
};

void plan_make(struct plan *plan, const struct options *options);
/* A line for each node. */
void plan_print(const struct plan *plan);

#endif
