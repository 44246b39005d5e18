/* The roll call: how the members of a group come to one verdict on an operation.
 *
 *   watch.c        a collective suspects something; a shrink always does
 *   inquiry.c      one member's part, as a state machine; rollcall.c feeds it what arrives
 *   alarm.c        up the tree, to whoever is to coordinate
 *   coordinator.c  asks all by a sweep, and spreads the verdict by another
 *   testimony.c    what each answers
 *   evidence.c     the answers, sorted
 *   judge.c        who is to blame
 *   ruling.c       the verdict ends the operation */
#ifndef ENGINE_ROLLCALL_H
#define ENGINE_ROLLCALL_H

#include "engine/collective.h"
#include "engine/sweep.h"

/* rollcall.c */
int inquiry_on_alarm(convene_context *context, struct link *link, const convene_slice *body);
int inquiry_on_verdict(convene_context *context, const convene_slice *body);
void inquiry_on_sweep(struct sweep *sweep);

/* inquiry.c. Asks for a roll call. One that is final comes to a verdict whatever it finds. */
void inquiry_raise(convene_group *group, uint64_t number, bool is_final);
bool inquiry_is_open(const convene_context *context, const struct docket *docket);
bool inquiry_is_final(const convene_context *context, const struct docket *docket);
/* How long an operation should wait for the verdict of a final one. */
int64_t inquiry_time(const convene_group *group);
/* Gives the operation up, here and on every member. Takes `verdict` over; NULL means no memory. */
void inquiry_concede(convene_group *group, struct verdict *verdict);
void inquiries_on_departure(convene_context *context);
/* Whether a verdict of this member's has yet to reach someone who will spread it. */
bool inquiries_are_unheard(const convene_context *context);
/* Whether this member coordinates a roll call that others wait for, past their deadline. */
bool inquiries_are_deciding(const convene_context *context);
void inquiries_close(convene_context *context);

/* ruling.c: verdicts that this member has, and what they do to its operations. */
struct verdict *ruling_find(const convene_context *context, const struct docket *docket);
/* The latest of those on that group that it remembers, or NULL. */
const struct verdict *ruling_latest(const convene_context *context, const struct group_id *group);
/* The operation that it is about, if that is pending here. */
convene_op *ruling_pending_op(const convene_context *context, const struct docket *docket);
/* Applies it, now or when the operation starts. False if there was one already. */
bool ruling_adopt(convene_context *context, struct verdict *verdict);
void ruling_send(struct link *link, const struct verdict *verdict);
void rulings_brief(void *arg, struct link *link);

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

/* Why a group with a restarted member runs no collective. NULL without memory. */
struct verdict *verdict_on_restart(const convene_group *group, uint64_t number);

/* shrink.c */
enum { SHRINK_FUTILE = 1 }; /* as its verdict's code: it makes no group */
convene_op *shrink_find(const convene_group *group, uint64_t number);
void shrink_conclude(convene_op *op, struct verdict *verdict);

#endif
