/* Hosts libpmix's server over convene: convene_pmix_open(3), in libconvene-pmix.
 * One member serves all the tasks of its node. The thread that owns the context owns the server.
 * libpmix allows one server in a process, and runs threads of its own. */
#ifndef CONVENE_PMIX_H
#define CONVENE_PMIX_H

#include <convene.h>
#include <convene/pmi.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct convene_pmix convene_pmix;

/* Copied by convene_pmix_open. Up to `hosts`, it must be the same on every member. */
typedef struct {
    size_t size;              /* sizeof (convene_pmix_job) */
    const char *name;         /* the namespace, unique to the job: 1 to 255 bytes */
    int tasks;                /* in the whole job */
    const int *members;       /* for each task, the group's rank that serves it; each serves some */
    const char *const *hosts; /* for each rank of the group, a name of its own, without commas */
    const char *folder; /* for this member and its tasks alone; the host makes and removes it */
    /* Runs inside convene_progress or convene_pmix_detach. WAITING and MALFORMED never come. */
    convene_pmi_notify_fn notify;
    void *arg;
} convene_pmix_job;

/* Local. Fences run on subgroups of `group`, under its timeout; the host makes none of its own
 * there and keeps it until the close. */
int convene_pmix_open(convene_group *group, const convene_pmix_job *job, convene_pmix **server,
                      convene_error *error);
/* Takes NULL, and may be called inside notify. */
void convene_pmix_close(convene_pmix *server);

/* Admits a task of this member, which runs as this process's user and group. `variables` are for
 * its environment: NAME=VALUE texts, then NULL, valid until the next attach or the close. */
int convene_pmix_attach(convene_pmix *server, int rank, const char *const **variables,
                        convene_error *error);
/* The task has exited: tells what it still did, and LOST if it did not finalize. */
int convene_pmix_detach(convene_pmix *server, int rank);

#ifdef __cplusplus
}
#endif

#endif
