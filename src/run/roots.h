/* Node 0 chooses where the daemons' rank 0 and the tasks' rank 0 listen. */
#ifndef RUN_ROOTS_H
#define RUN_ROOTS_H

#include "run/job.h"

/* The ports stay reserved until this process exits. */
int roots_reserve(struct roots *roots, const struct job *job, convene_error *error);

#endif
