/* What a roll call has found: the members' testimony, sorted into one set of ranks for each fact.
 */
#ifndef ENGINE_EVIDENCE_H
#define ENGINE_EVIDENCE_H

#include "engine/testimony.h"

/* Bits, so that `A | B` can name the members of whom both hold. */
enum fact {
    /* By their own word, or their farewell's. */
    ANSWERED = 1 << 0,
    CALLED = 1 << 1,
    DISSENTING = 1 << 2, /* with another call than most */
    FINISHED = 1 << 3,
    IDLE = 1 << 4,    /* has not made the call, ... */
    BLOCKED = 1 << 5, /* ... perhaps since it waits in another operation, ... */
    HELD = 1 << 6,    /* ... which is an earlier collective of this group */
    FREED = 1 << 7,   /* no longer has the group */

    /* By the word of others. */
    JOINED = 1 << 8,
    VOUCHED = 1 << 9, /* known to have made the call */
    AWAITED = 1 << 10,
    MISSED = 1 << 11, /* awaited, and gone */
    CUT = 1 << 12,    /* awaited, and no answer comes from it */
    BROKEN = 1 << 13, /* ... and connections to it fail */

    /* Each that is GONE is just one of the next four. */
    GONE = 1 << 14,
    LEFT = 1 << 15,
    PARTED = 1 << 16, /* closed, and its goodbye was lost */
    DEAD = 1 << 17,
    VANISHED = 1 << 18, /* nobody knows how */

    /* Of those that LEFT. */
    TOLD = 1 << 19,       /* its farewell has arrived, and says that for it the operation ... */
    ENDED = 1 << 20,      /* ... had ended, ... */
    UNFINISHED = 1 << 21, /* ... or had not */
    EXCUSED = 1 << 22,    /* its last collective had failed */

    /* Why the others gave no answer. */
    UNSEEN = 1 << 23,
    MISFIT = 1 << 24,
    SILENT = 1 << 25,
    NO_ANSWER = 1 << 26,
    CANNOT_TELL = 1 << 27,
    UNASKED = 1 << 28,

    BLAMED = 1 << 29 /* so far; the judge adds to it */
};
enum { FACTS = 30, ANYONE = 0, NOBODY = 0 };

struct evidence {
    const struct rankset *members;
    const struct tally *tally;
    struct rankset sets[FACTS]; /* these may hold ranks outside the group too */
    struct rankset chosen;
    const struct tally_entry *majority; /* the call that most made, or NULL */
    bool synchronizes;                  /* that call needs every member */
    bool failed;
};

void evidence_sort(struct evidence *evidence, const struct rankset *members,
                   const struct tally *tally);
/* Whether memory ran out, so that nothing chosen from it can be trusted. */
bool evidence_failed(const struct evidence *evidence);
void evidence_clear(struct evidence *evidence);

static inline struct rankset *evidence_set(struct evidence *evidence, enum fact fact) {
    return &evidence->sets[__builtin_ctz(fact)];
}
/* The members of whom all facts of `all` hold, and none of `none`. The caller may change the
 * result, which lasts until the next call. */
struct rankset *evidence_choose(struct evidence *evidence, unsigned all, unsigned none);

/* Such as "rank 2 called barrier, but 3 of 4 called allgather". */
void evidence_describe_calls(const struct evidence *evidence, struct text *text);
/* Such as "answered 0-3; called 0-2; idle 3", for the log. */
void evidence_describe(struct evidence *evidence, struct text *text);

#endif
