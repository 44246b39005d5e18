/* What a member answers when a roll call asks about an operation: where it stands itself, and what
 * it knows of the others. Each statement is a key of the sweep's tally. */
#ifndef ENGINE_TESTIMONY_H
#define ENGINE_TESTIMONY_H

#include "engine/sweep.h"
#include "engine/verdict.h"

/* The first byte of a statement; evidence.h says what they mean. These numbers travel. */
enum {
    SAID_CALLED = SWEEP_KEYS, /* and the call, if it is still known */
    SAID_FINISHED,
    SAID_IDLE,
    SAID_BLOCKED,
    SAID_FREED,
    SAID_VERDICT, /* and the verdict */
    SAID_NOTE,    /* and a line on what went wrong with a connection */
    SAID_AWAITED,
    SAID_MISSED,
    SAID_CUT,
    SAID_VOUCHED,
    SAID_JOINED,
    SAID_UNSEEN,
    SAID_MISFIT,
    SAID_DEAD,
    SAID_LEFT,
    SAID_LEFT_FINISHED,
    SAID_LEFT_UNFINISHED,
    SAID_LEFT_AFTER_FAILURE,
    SAID_REFUSED, /* and a verdict on a shrink, which it did not take because of a promise */
    SAID_HELD,
    SAID_PARTED,
    SAID_KINDS
};

#define NO_ADDRESSES "rank 0, which hands out the addresses, does not answer"

/* `refused` may be NULL. */
void testify(convene_context *context, const struct docket *docket, const struct verdict *refused,
             struct tally *tally);
/* What a coordinator may have learnt since it asked: goodbyes, and a verdict that came with one. */
void testify_again(convene_context *context, const struct docket *docket,
                   const struct verdict *refused, struct tally *tally);

#endif
