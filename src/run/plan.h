/* Turns the options into a job: its programs, how its nodes are reached, and what tasks are
 * told. */
#ifndef RUN_PLAN_H
#define RUN_PLAN_H

#include "run/options.h"

/* Completes a job whose ranks have been placed. */
void plan_complete(struct job *job, const struct options *options);

#endif
