/* Works out the fates that the promises allow a report to give. */
#ifndef SIM_CLI_ALLOWED_H
#define SIM_CLI_ALLOWED_H

#include "sim/cli/history.h"

#define FATE_BIT(name) (1u << CONVENE_##name)

/* A view is what one member could know when one of its operations ended. */
struct view {
    const struct history *history;
    const struct scene *scene;
    const struct outcome *outcome;
    struct span span;       /* runs from the beginning of the episode until that end */
    struct span wider;      /* also covers the time that links need to recover */
    int64_t deadline;       /* is the earliest deadline whose failure this one may stem from */
    bool is_early;          /* it need not wait for members that are not there yet */
    bool inherits;          /* somebody closed after a failure, whose culprits stand in for it */
    bool is_joining;        /* wire-up was not over when the episode began */
    bool lacks_addresses;   /* rank 0, which hands out the addresses, also had a fault */
    bool may_lack_goodbyes; /* those who heard a goodbye may be gone or out of reach */
};

struct view view_of(const struct history *history, const struct scene *scene,
                    const struct outcome *outcome);
/* Tells whether the member ran, was punctual, made the most common call and had working links. */
bool is_innocent(const struct view *view, int rank);
/* The culprits of a failure stand in for a member that closed after it. That failure's own report
 * is checked where it was made. */
unsigned inherited_fates(const struct view *view, int rank);
/* Returns a bit for each allowed fate. A report is incomplete if it gives CONVENE_PRESENT without
 * that bit. */
unsigned allowed_fates(const struct view *view, int rank);

/* This is in shrinks.c. It checks the promises about a shrink's groups. */
void check_shrink(const struct history *history, const struct scene *scene);

#endif
