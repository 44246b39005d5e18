/* What the launcher of this process tells through the environment. */
#ifndef BOOTSTRAP_LAUNCHER_H
#define BOOTSTRAP_LAUNCHER_H

#include <convene/platform.h>

#include "base/error.h"

/* Where several were set by one process and agree, the first of them counts. */
enum launcher_kind {
    LAUNCHER_OWN, /* convene-run, whose variables are settings */
    LAUNCHER_OPEN_MPI,
    LAUNCHER_PMI,
    LAUNCHER_SLURM,
    LAUNCHER_TORCH,
    LAUNCHER_NONE
};

struct launcher {
    enum launcher_kind kind;
    int rank, size; /* the size is 0 if there is no launcher */
    bool has_pmi, has_pmix;
    bool store_reconnects;          /* a task may connect again after it has finalized */
    bool is_local;                  /* all tasks are on this host */
    char root[CONVENE_ADDRESS_MAX]; /* rank 0's host and ":0", or "" if it does not say */
    char job[200];                  /* "" if it does not say */
    const char *advice;             /* for a user whose settings lack something */
};

/* The innermost launcher whose variables this process has. Fails, naming two, if it cannot tell. */
int launcher_choose(enum launcher_kind *chosen, convene_error *error);
/* Whether the environment holds what convene-run tells a task. */
bool launcher_own_is_present(void);
/* Fails if the launcher's variables are incomplete or wrong. Under `mpiexec -pmi-port` they hold no
 * rank, so it asks the launcher's process on this host, within a short bound. */
int launcher_read(enum launcher_kind kind, struct launcher *launcher, convene_error *error);

#endif
