/* The launcher is the process that the user started. It passes input, output and signals between
 * its terminal and the daemons, and hands their reports to outcome.c. */
#ifndef RUN_LAUNCHER_H
#define RUN_LAUNCHER_H

#include "run/options.h"

/* Returns the job's status. */
int launcher_run(struct job *job, const struct options *options);

#endif
