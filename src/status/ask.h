/* Gets an answer from each job, by whichever of its members gives one first. */
#ifndef STATUS_ASK_H
#define STATUS_ASK_H

#include "status/jobs.h"

/* Asks all at once, and sets the outcome of each. `rank` is the member whose links are wanted, or
 * -1. Fails only if no connection can be tried at all. */
int ask_jobs(struct pool *pool, struct job *jobs, int rank, convene_error *error);

#endif
