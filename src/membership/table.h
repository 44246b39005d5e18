/* The membership table has one record for each rank, and stores only those that are not all zeros.
 *
 * Records are totally ordered, and a merge keeps the higher one. Merging is therefore commutative,
 * associative and idempotent, and tables that have seen the same records are equal.
 *
 * Invariant: each rank is in at most one entry, and the three sets summarize the entries. */
#ifndef MEMBERSHIP_TABLE_H
#define MEMBERSHIP_TABLE_H

#include "wire/members.h"

struct table {
    struct tally records;     /* the keys are encoded member records */
    struct table_slot *slots; /* finds the entries of restarted ranks, each of which has its own */
    struct rankset listed;
    struct rankset down; /* are in MEMBER_LOST or a higher state */
    struct rankset left;
    uint64_t digest; /* is 0 if the table is empty, or has changed since table_digest */
};

void table_init(struct table *table, struct pool *pool);
void table_free(struct table *table);
/* Tells whether memory ran out, so that the table may lack a change. */
bool table_failed(const struct table *table);

/* Returns false if the bytes are not a record. The record's detail points into them. */
bool record_decode(convene_slice bytes, struct member_record *record);
/* The detail lasts until the next merge. */
struct member_record table_get(const struct table *table, int rank);

/* Merges a well-formed record for `ranks`, and leaves in `ranks` those for which it is news. Adds
 * to `restarted` those for which it names another process than before. */
void table_merge(struct table *table, convene_slice bytes, struct rankset *ranks,
                 struct rankset *restarted);

uint64_t table_entry_hash(const struct tally_entry *entry);
/* Returns a digest that is equal for equal tables, and 0 for an empty one. */
uint64_t table_digest(struct table *table);

/* This says what a living process does about the record of its own rank. */
enum reaction {
    REACTION_NONE,
    REACTION_REFUTE,  /* it raises its version above that of the record */
    REACTION_SUCCEED, /* it raises its restart count above the record's, or else has to leave */
};
/* `own` has the process's restart count and incarnation, and is changed to its answer. */
enum reaction record_react(const struct member_record *heard, struct member_record *own);

#endif
