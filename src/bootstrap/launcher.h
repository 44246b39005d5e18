/* What the launcher of this process tells through the environment. */
#ifndef BOOTSTRAP_LAUNCHER_H
#define BOOTSTRAP_LAUNCHER_H

#include "base/error.h"

struct launcher {
    int rank, size; /* the size is 0 if there is no launcher */
    bool has_pmi;
    char job[128];    /* "" if it does not say */
    char advice[400]; /* for a user whose settings lack something */
};

/* Fails only if a launcher's variables are incomplete or wrong. Under `mpiexec -pmi-port` they
 * hold no rank, so it asks the launcher's process on this host, within a short bound. */
int launcher_detect(struct launcher *launcher, convene_error *error);

#endif
