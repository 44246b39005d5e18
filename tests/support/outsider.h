/* For jobs in which some processes are not members, or are not meant to be. */
#ifndef SUPPORT_OUTSIDER_H
#define SUPPORT_OUTSIDER_H

#include "support/job.h"
#include "support/sockets.h"

/* Where rank 0 of the job below listens. */
extern char job_root[ADDRESS_TEXT_SIZE];
/* What this process has logged in that job, at every level, as far as it fits. */
extern char member_log[32 * 1024];
#define JOB_KEY "swordfish-opens-every-door"

/* Runs `members` processes with `job.body`, and `job.size - members` more with `outsider`, which
 * start as rank 1 and without a context. */
void job_run_with(struct job job, int members, void (*outsider)(struct member *member));

/* Fails unless a barrier on the world ends so, and its message has `part`. `fates` may be "". */
void barrier_fails(struct member *member, int status, const char *fates, const char *part);
/* The same, with a timeout as by member_time_out. */
void barrier_times_out(struct member *member, int callers, int milliseconds, int status,
                       const char *fates, const char *part);
/* Makes progress for that long. */
void member_serve_for(struct member *member, int milliseconds);
/* For member_allgather: a few hundred bytes, not the same for all. */
size_t uneven_size(int rank);

#endif
