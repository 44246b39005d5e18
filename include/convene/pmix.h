/* Hosts libpmix's server over convene: convene_pmix_open(3), in libconvene-pmix.
 * One member serves all the tasks of its node. The thread that owns the context owns the server.
 * libpmix itself runs in a child process for each server, as the job's user. */
#ifndef CONVENE_PMIX_H
#define CONVENE_PMIX_H

#include <convene.h>
#include <convene/pmi.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct convene_pmix convene_pmix;

/* A task logs `size` bytes of any kind for its stream 1 or 2. It runs where notify does. */
typedef void (*convene_pmix_print_fn)(int rank, int stream, const char *text, size_t size,
                                      void *arg);

/* Both are NULL for a task that is not bound. */
typedef struct {
    const char *cpus;     /* as in "0-3,8" */
    const char *locality; /* its PMIX_LOCALITY_STRING, as in "SK0:L30:CR0-1:HT0-3" */
} convene_pmix_binding;

/* convene_pmix_open copies this. The fields up to `hosts` must be the same on every member. */
typedef struct {
    size_t size;              /* sizeof (convene_pmix_job) */
    const char *name;         /* the namespace, unique to the job: 1 to 255 bytes */
    int tasks;                /* counts the tasks of the whole job */
    const int *members;       /* for each task, the group's rank that serves it */
    const char *const *hosts; /* for each rank of the group, a name of its own, without commas */
    const char *folder; /* for this member and its tasks alone; the host makes and removes it */
    /* Runs inside convene_progress, convene_pmix_progress or convene_pmix_detach. WAITING and
     * MALFORMED never come. */
    convene_pmi_notify_fn notify;
    void *arg; /* is passed to every callback */

    /* The rest may be 0. The first three must be the same on every member. */
    const convene_pmi_program *programs;
    int program_count;
    int universe;
    const convene_pmi_user *user; /* nobody else can connect; the default is this process's */
    convene_pmi_spawn_fn spawn;   /* spawns are refused without it */
    convene_pmix_print_fn print;  /* tasks' logs are refused without it */
    const convene_pmix_binding *bindings; /* for each task of this member, by rank */
    bool polled; /* the host polls convene_pmix_fd; otherwise a thread does, and posts the work */
} convene_pmix_job;

/* This call is local. Fences run on subgroups of `group`, under its timeout. The host makes no
 * subgroup of it, and keeps it until the close. */
int convene_pmix_open(convene_group *group, const convene_pmix_job *job, convene_pmix **server,
                      convene_error *error);
/* This accepts NULL, and may be called inside notify. */
void convene_pmix_close(convene_pmix *server);

/* Admits a task of this member. `variables` are for its environment: NAME=VALUE texts, then NULL,
 * valid until the next attach or the close. */
int convene_pmix_attach(convene_pmix *server, int rank, const char *const **variables,
                        convene_error *error);
/* Call this when the task has exited. It delivers the task's remaining events, and CONVENE_PMI_LOST
 * if the task did not finalize. */
int convene_pmix_detach(convene_pmix *server, int rank);

/* For a job that is `polled`, these work like convene_pmi_fd and convene_pmi_progress. */
int convene_pmix_fd(const convene_pmix *server);
int convene_pmix_progress(convene_pmix *server);

/* These work like convene_pmi_add and convene_pmi_spawned. */
int convene_pmix_add(convene_pmix *server, const convene_pmi_spawn *spawn, const int *members,
                     convene_error *error);
int convene_pmix_spawned(convene_pmix *server, const convene_pmi_spawn *spawn, int first);

#ifdef __cplusplus
}
#endif

#endif
