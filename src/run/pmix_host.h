/* A daemon's PMIx service, through libconvene-pmix, which is loaded only now. Where PMIx is not
 * served, a decoy takes its place: Open MPI would otherwise run each task as a world of one. */
#ifndef RUN_PMIX_HOST_H
#define RUN_PMIX_HOST_H

#include <convene/pmi.h>

#include "run/daemon.h"

struct pmix_host;

/* These two fail only after daemon_fail. It serves the job that the PMI server does. */
struct pmix_host *pmix_host_open(struct daemon *daemon, convene_group *group,
                                 const convene_pmi_job *like);
bool pmix_host_attach(struct pmix_host *host, int rank, struct strings *environment);
void pmix_host_detach(struct pmix_host *host, int rank);
int pmix_host_add(struct pmix_host *host, const convene_pmi_spawn *spawn, const int *node_of,
                  convene_error *error);
void pmix_host_spawned(struct pmix_host *host, const convene_pmi_spawn *spawn, int first);
/* Takes NULL. */
void pmix_host_close(struct pmix_host *host);

#endif
