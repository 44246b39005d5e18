/* A job on one node: its tasks, and the PMI and PMIx servers through which they find the others. */
#ifndef MINIRM_TASKS_H
#define MINIRM_TASKS_H

#include <convene/pmix.h>
#include <uv.h>

#include "protocol.h"

struct job {
    int number;
    convene_context *context;
    convene_group *pmi_group, *pmix_group;
    convene_pmi *pmi;
    convene_pmix *pmix;
    uv_poll_t *pmi_poll, *pmix_poll;
    char folder[TEXT_MAX];
    struct task *tasks; /* lists the tasks that have not exited */
    int status;         /* is the first exit status that was not 0 */
    bool is_killed;
    struct job *next;
};

/* Returns NULL if the job did not start. The job submits a report when its last task has exited. */
struct job *job_start(convene_context *context, const struct launch *launch, convene_error *error);
void job_kill(struct job *job);
/* Kills the job's remaining tasks, and sends no report. */
void job_free(struct job *job);

#endif
