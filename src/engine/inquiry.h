/* What inquiry.c, which has the states, shares with the files that serve it. */
#ifndef ENGINE_INQUIRY_H
#define ENGINE_INQUIRY_H

#include "engine/rollcall.h"
#include "engine/testimony.h"

enum inquiry_state {
    INQUIRY_NEW,
    INQUIRY_ALARMED,
    INQUIRY_HEARD,
    INQUIRY_ANSWERED,
    INQUIRY_ASKING,
    INQUIRY_RESTING
};

struct alarm {
    struct rankset told;   /* superiors */
    uint64_t acknowledged; /* by them, until the latest was told */
    int next_superior, rounds;
};

struct inquiry {
    struct docket docket;
    UT_hash_handle hh;
    convene_context *context;
    enum inquiry_state state;
    struct rankset members;
    struct alarm alarm;
    int retries;     /* alarms that brought no verdict */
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

/* An alarm of another member. */
struct plea {
    const struct rankset *members;
    uint64_t ballot;
    bool is_final;
    bool is_urgent; /* it brought a verdict that is news here */
};

struct query {
    struct docket docket;
    uint64_t ballot;
    int coordinator;
    bool is_final;
};

/* inquiry.c. Any state but ASKING, with its timer. */
void inquiry_enter(struct inquiry *inquiry, enum inquiry_state state);
/* Sees to it that a verdict which this member has adopted is spread. */
void inquiry_pass_on(convene_group *group, uint64_t number);
int inquiry_take_alarm(convene_context *context, const struct docket *docket,
                       const struct plea *plea);
/* Adds this member's testimony to `tally`. */
void inquiry_take_query(convene_context *context, const struct query *query, struct tally *tally);
/* Whether it is adopted: not if there is one already, or a higher ballot was promised. */
bool inquiry_take_verdict(convene_context *context, struct verdict *verdict);

/* alarm.c. Tells the next round of superiors; false if none of them is worth waiting for. */
bool alarm_escalate(struct inquiry *inquiry);
bool alarm_is_heard(const struct inquiry *inquiry);
/* All who were told are gone. */
bool alarm_is_stranded(const struct inquiry *inquiry);
void alarm_reset(struct alarm *alarm);

/* coordinator.c. Calls the roll from here, afresh; or spreads the verdict, if this member has one.
 */
void inquiry_coordinate(struct inquiry *inquiry);
/* How long one sweep over so many members may take. */
int64_t inquiry_budget(const convene_context *context, int members, bool is_final);

#endif
