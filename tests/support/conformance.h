/* The cases that every transport passes. All members are in this process: see support/rig.h. */
#ifndef SUPPORT_CONFORMANCE_H
#define SUPPORT_CONFORMANCE_H

#include "support/rig.h"

struct conformance {
    const char *name;
    const convene_transport *transport;
    const char *const *settings; /* keys and values in turn, then NULL */
    /* It may not notice that a peer's transport is closed, or was never opened. */
    bool misses_absence;

    /* These may be NULL. Ranks are below RIG_NODES, and each case opens them afresh. */
    void *(*arg)(int rank);               /* for open */
    void (*opened)(int rank, void *self); /* after open; with a NULL self before close */
    void (*turn)(void);                   /* in every round: carries the host's messages */
};

/* Returns how many failed. CASE=pattern picks cases. */
int conformance_run(const struct conformance *chosen);

#endif
