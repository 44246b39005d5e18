/* A job, as the launcher describes it to every daemon. */
#ifndef RUN_JOB_H
#define RUN_JOB_H

#include "base/codec.h"
#include "run/program.h"

enum job_mpi {
    MPI_PMI = 1,
    MPI_PMIX = 2,
    MPI_BOTH = MPI_PMI | MPI_PMIX /* nothing was asked for */
};

struct job {
    int tasks;
    struct strings hosts;       /* one name for each node; every node has a task */
    int *node_of;               /* by rank; rank 0 is on node 0 */
    struct strings command;     /* the program and its arguments */
    struct strings environment; /* laid over the daemon's own */
    char *name;
    char *key;             /* the daemons' own secret */
    char *directory;       /* "" leaves the tasks where the daemon is */
    char *root_host;       /* how the others reach node 0; "" means by any of its addresses */
    int64_t start_timeout; /* for the daemons to answer, and then to meet */
    unsigned mpi;
    bool one_machine;
    bool terminal; /* the launcher's standard output is one */
};

/* Where the daemons' rank 0 listens, and the tasks'. */
struct roots {
    char daemons[CONVENE_ADDRESS_MAX];
    char tasks[CONVENE_ADDRESS_MAX];
};

void job_encode(const struct job *job, struct writer *writer);
/* False if it is malformed, or from another release. */
bool job_decode(struct job *job, const void *bytes, size_t size);
/* Whether that inherited NAME=VALUE tells a place in some other job, so that no task may see it. */
bool job_withholds(const char *variable);

#endif
