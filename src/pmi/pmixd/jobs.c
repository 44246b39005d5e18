#include <stdio.h>
#include <stdlib.h>

#include "pmi/pmixd/pmixd.h"
#include "pmi/spawn.h"

struct setup setup;

static const struct job *_Atomic newest;

/* The job points into `data`. */
const struct job *jobs_add(const struct message *message, struct reader data) {
    struct job *job = must(calloc(1, sizeof *job));
    job->name = message_read_text(&data);
    job->first = message->task;
    job->parent = message->code;
    job->size = read_below(&data, CONVENE_MEMBERS_MAX + 1);
    job->members = must(calloc((size_t)job->size, sizeof *job->members));
    for (int rank = 0; rank < job->size; rank++) {
        job->members[rank] = read_below(&data, setup.members);
        job->local_count += job->members[rank] == setup.own;
    }
    job->locals = must(calloc((size_t)job->local_count + 1, sizeof *job->locals));
    for (int rank = 0, count = 0; rank < job->size; rank++) {
        if (job->members[rank] != setup.own) continue;
        struct local *local = &job->locals[count++];
        local->number = job->first + rank;
        local->cpus = message_read_text(&data);
        local->locality = message_read_text(&data);
    }
    convene_pmi_spawn *programs = NULL;
    pmi_spawn_decode(data.at, data.left, &programs);
    job->programs = must(programs);
    job->older = newest;
    newest = job;
    return job;
}

const struct job *jobs_newest(void) { return newest; }

const struct job *jobs_named(const char *name) {
    const struct job *job = newest;
    while (job && strncmp(job->name, name, sizeof(pmix_nspace_t)) != 0) job = job->older;
    return job;
}

const struct job *jobs_of(int number) {
    const struct job *job = newest;
    while (job && number < job->first) job = job->older;
    return job && number - job->first < job->size ? job : NULL;
}

static int compare_local(const void *number, const void *local) {
    return *(const int *)number - ((const struct local *)local)->number;
}

struct local *jobs_local(int number) {
    const struct job *job = jobs_of(number);
    if (!job) return NULL;
    return bsearch(&number, job->locals, (size_t)job->local_count, sizeof *job->locals,
                   compare_local);
}

int jobs_number(const pmix_proc_t *proc) {
    const struct job *job = proc ? jobs_named(proc->nspace) : NULL;
    return job && proc->rank < (pmix_rank_t)job->size ? job->first + (int)proc->rank : -1;
}

pmix_proc_t job_proc(const struct job *job, pmix_rank_t rank) {
    pmix_proc_t proc = {.rank = rank};
    snprintf(proc.nspace, sizeof proc.nspace, "%s", job->name);
    return proc;
}

pmix_proc_t jobs_proc(int number) {
    const struct job *job = jobs_of(number);
    return job ? job_proc(job, (pmix_rank_t)(number - job->first))
               : (pmix_proc_t){.rank = PMIX_RANK_UNDEF};
}
