/* Reads what this process's launcher has put into the environment. */
#ifndef BOOTSTRAP_LAUNCHER_H
#define BOOTSTRAP_LAUNCHER_H

#include <convene/platform.h>

#include "base/error.h"

/* If one process has set the variables of several kinds and they agree, the first kind counts. */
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
    bool store_reconnects; /* a task may connect again after it has finalized */
    bool is_local;         /* all tasks are on this host */
    /* This is rank 0's host and ":0", or "" if the launcher does not say. */
    char root[CONVENE_ADDRESS_MAX];
    char job[200];      /* is "" if the launcher does not say */
    const char *advice; /* is shown to a user whose settings lack something */
};

/* Chooses the innermost launcher whose variables this process has. If it cannot tell which that is,
 * it fails and names two. */
int launcher_choose(enum launcher_kind *chosen, convene_error *error);
/* Tells whether the environment holds what convene-run gives a task. */
bool launcher_own_is_present(void);
/* Fails if the launcher's variables are incomplete or wrong. Under `mpiexec -pmi-port` they hold no
 * rank, so it asks the launcher's process on this host, within a short bound. */
int launcher_read(enum launcher_kind kind, struct launcher *launcher, convene_error *error);

#endif
