/* Compares the signatures of the members' calls, and finds who differs from the majority. */
#ifndef DIAGNOSE_SIGNATURE_H
#define DIAGNOSE_SIGNATURE_H

#include "coll/coll.h"
#include "wire/diagnosis.h"

void store_call(unsigned char *at, const struct coll_call *call);
struct coll_call load_call(const unsigned char *at);
/* Tells whether no member can finish until all have made the call. */
bool call_synchronizes(const unsigned char *call);
const char *call_name(const unsigned char *call);

/* This sums up the signatures in a tally's KEY_CALL statements for a group's members. */
struct signatures {
    const struct tally_entry *most; /* is the most common, or NULL if none is known */
    bool differ;
    bool is_decided; /* `most` stays the most common, whatever the unknown ones are */
};
/* On a tie the signature of the group's rank 0 counts, and failing that of the lowest rank. */
struct signatures signatures_compare(const struct tally *tally, const struct rankset *members);
/* Adds those who made another call than the most common. */
void signatures_minority(const struct tally *tally, const struct signatures *signatures,
                         struct rankset *ranks);
/* Writes a text such as "rank 2 called barrier, but 3 of 4 called allgather". */
void signatures_describe(const struct tally *tally, const struct signatures *signatures,
                         int members, struct text *text);

#endif
