/* One table turns what is known of an absent member into its fate. Collectives, shrinks and
 * services all use it, so that one fault reads the same everywhere. */
#ifndef DIAGNOSE_FATE_H
#define DIAGNOSE_FATE_H

#include "wire/diagnosis.h"

struct absentees {
    struct rankset fates[FATES];
    /* These are those of fate CONVENE_UNKNOWN that are down, or refuse connections. */
    struct rankset refusing;
    struct rankset unasked; /* have no fate, since their asker lacked an address or a descriptor */
    struct rankset hinderers[FATES]; /* are to blame for that, and need not be members */
};

/* Sorts those of `members` that are down or gave no answer, by the tally of a multicast. */
void absentees_find(struct absentees *absentees, const struct tally *tally,
                    const struct rankset *members);
/* Returns false if memory had run out. */
bool absentees_clear(struct absentees *absentees);

/* Adds the lines that members noted about those who have a fate, or about their own troubles. */
void describe_notes(const struct tally *tally, const struct rankset fates[FATES],
                    struct text *text);

#endif
