/* The roll call: how the members of a group come to one verdict on an operation. */
#ifndef CORE_ROLLCALL_H
#define CORE_ROLLCALL_H

#include "core/collective.h"
#include "core/sweep.h"

/* inquiry.c. Asks for a roll call. One that is final comes to a verdict whatever it finds. */
void inquiry_raise(convene_group *group, uint64_t number, bool is_final);
bool inquiry_is_open(const convene_context *context, const struct docket *docket);
bool inquiry_is_final(const convene_context *context, const struct docket *docket);
/* How long an operation should wait for the verdict of a final one. */
int64_t inquiry_time(const convene_group *group);
/* Gives the operation up, here and on every member. Takes `verdict` over; NULL means no memory. */
void inquiry_concede(convene_group *group, struct verdict *verdict);
int inquiry_on_alarm(convene_context *context, struct link *link, const convene_slice *body);
int inquiry_on_verdict(convene_context *context, const convene_slice *body);
void inquiry_on_sweep(struct sweep *sweep);
void inquiries_on_departure(convene_context *context);
/* Whether a verdict of this member's has yet to reach someone who will spread it. */
bool inquiries_are_unheard(const convene_context *context);
/* Whether this member coordinates a roll call that others wait for, past their deadline. */
bool inquiries_are_deciding(const convene_context *context);
void inquiries_close(convene_context *context);

/* ruling.c: verdicts that this member has, and what they do to its operations. */
struct verdict *ruling_find(const convene_context *context, const struct docket *docket);
/* The operation that it is about, if that is pending here. */
convene_op *ruling_pending_op(const convene_context *context, const struct docket *docket);
/* Applies it, now or when the operation starts. False if there was one already. */
bool ruling_adopt(convene_context *context, struct verdict *verdict);
void ruling_send(struct link *link, const struct verdict *verdict);
void rulings_brief(void *arg, struct link *link);

/* testimony.c: what a member answers to a query. The first bytes of its keys; they travel. */
enum {
    SAID_CALLED = SWEEP_KEYS, /* and the call, if it is still known */
    SAID_FINISHED,
    SAID_IDLE,    /* it has not made the call, ... */
    SAID_BLOCKED, /* ... perhaps since it waits in another operation */
    SAID_FREED,   /* it no longer has the group */
    SAID_VERDICT, /* and the verdict */
    SAID_NOTE,    /* and a line on what went wrong with a connection */
    /* The rest are about others. */
    SAID_AWAITED,
    SAID_MISSED, /* awaited, and gone */
    SAID_CUT,    /* awaited, and no answer comes from it */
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
    SAID_HELD     /* of itself: what blocks it is an earlier collective of the same group */
};
#define NO_ADDRESSES "rank 0, which hands out the addresses, does not answer"
/* `refused` may be NULL. */
void testify(convene_context *context, const struct docket *docket, const struct verdict *refused,
             struct tally *tally);
/* What a coordinator may have learnt since it asked: goodbyes, and a verdict that came with one. */
void testify_again(convene_context *context, const struct docket *docket,
                   const struct verdict *refused, struct tally *tally);

/* judge.c */
struct hearing {
    struct docket docket;
    const struct rankset *members;
    const struct tally *tally;
    bool is_final;
    bool is_last;     /* a final one has found nobody to blame already */
    bool overslept;   /* this member noticed its deadline only after the others had given up */
    bool was_cut_off; /* from the addresses, when it asked or now */
    bool was_away;    /* the coordinator, for long, since the operation started */
    bool is_overdue;  /* the roll call has gone on for longer than the grace */
};
/* With CONVENE_OK, `verdict` is NULL if it is too early to tell. After an error, ask again soon. */
int judge(convene_context *context, const struct hearing *hearing, struct verdict **verdict);

/* watch.c */
#define WATCH_MOST SECOND /* between two looks at a pending collective */

/* shrink.c */
enum { SHRINK_FUTILE = 1 }; /* as its verdict's code: it makes no group */
convene_op *shrink_find(const convene_group *group, uint64_t number);
void shrink_conclude(convene_op *op, struct verdict *verdict);

#endif
