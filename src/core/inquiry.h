/* What inquiry.c, which has the states, shares with coordinator.c. */
#ifndef CORE_INQUIRY_H
#define CORE_INQUIRY_H

#include "core/rollcall.h"
#include "core/testimony.h"

enum inquiry_state {
    INQUIRY_NEW,
    INQUIRY_ALARMED,
    INQUIRY_HEARD,
    INQUIRY_ANSWERED,
    INQUIRY_ASKING,
    INQUIRY_RESTING
};

struct inquiry {
    struct docket docket;
    UT_hash_handle hh;
    convene_context *context;
    enum inquiry_state state;
    struct rankset members;
    struct rankset alarmed; /* the superiors that were told */
    uint64_t acknowledged;  /* by them, until the latest was told */
    int next_superior, rounds, retries;
    int coordinator; /* of the latest query, or -1 */
    uint64_t ballot; /* the highest seen: a round, and then a lower rank counts for more */
    uint64_t own_ballot;
    int64_t opened_at, asked_at;
    int64_t undecided_at;  /* when a final hearing first found nobody */
    bool is_final, is_own; /* an operation of this member's has asked for it */
    bool asks_again, found_nobody, was_cut_off;
    struct verdict *refused; /* for a promise; those who did take it may have closed since */
    struct sweep *sweep;
    struct timer timer;
};

/* Any state but ASKING, with its timer. */
void inquiry_enter(struct inquiry *inquiry, enum inquiry_state state);
/* Calls the roll from here, afresh; or spreads the verdict, if this member has one. */
void inquiry_coordinate(struct inquiry *inquiry);
/* How long one sweep over so many members may take. */
int64_t inquiry_budget(const convene_context *context, int members, bool is_final);

#endif
