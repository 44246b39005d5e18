/* A job whose members all live in this process, and talk through a courier. */
#ifndef SUPPORT_CARRIED_JOB_H
#define SUPPORT_CARRIED_JOB_H

#include "support/courier.h"
#include "support/test.h"

struct carried_job {
    struct courier courier;
    int size;
    int rounds; /* of carried_job_exchange, so far */
    convene_context *contexts[COURIER_RANKS];
    void (*meddle)(struct carried_job *job); /* in each turn; may be NULL */
    char log[8192];
};

/* `settings` has keys and values in turn, then NULL. */
void carried_job_open(struct carried_job *job, int size, const char *const *settings);
/* Serves the members that are due, and sleeps a little if none is. NULL contexts are left out. */
void carried_job_turn(struct carried_job *job);
/* Starts four allgathers of uneven blocks, up to `most` bytes, and checks every byte. */
void carried_job_exchange(struct carried_job *job, size_t most);
/* Returns the sum over the members. */
uint64_t carried_job_count(const struct carried_job *job, convene_counter counter);
void carried_job_close(struct carried_job *job);

int64_t carried_job_seconds(void);
#define CARRIED_JOB_UNTIL(job, condition)                                                   \
    for (int64_t give_up = carried_job_seconds() + 60; !(condition); carried_job_turn(job)) \
        if (carried_job_seconds() > give_up) fail_msg("never came true: %s", #condition)

#endif
