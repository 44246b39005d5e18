/* Gives a daemon its PMIx service, by loading libconvene-pmix. Where PMIx is not served, a decoy
 * socket catches the clients, since Open MPI would otherwise run each task as a world of one. */
#ifndef RUN_PMIX_HOST_H
#define RUN_PMIX_HOST_H

#include <convene/pmi.h>

#include "run/daemon.h"

struct pmix_host;

/* These two fail only after daemon_fail. The job is the same as the PMI server's, `like`. */
struct pmix_host *pmix_host_open(struct daemon *daemon, convene_group *group,
                                 const convene_pmi_job *like);
bool pmix_host_attach(struct pmix_host *host, int rank, struct strings *environment);
void pmix_host_detach(struct pmix_host *host, int rank);
int pmix_host_add(struct pmix_host *host, const convene_pmi_spawn *spawn, const int *node_of,
                  convene_error *error);
void pmix_host_spawned(struct pmix_host *host, const convene_pmi_spawn *spawn, int first);
/* The host may be NULL. */
void pmix_host_close(struct pmix_host *host);

#endif
