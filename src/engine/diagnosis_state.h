/* One member's state in the diagnosis of a group's collectives, or of its shrinks. Only diagnosis.c
 * and diagnosis_input.c use it. */
#ifndef ENGINE_DIAGNOSIS_STATE_H
#define ENGINE_DIAGNOSIS_STATE_H

#include "engine/diagnosis.h"

struct diagnosis {
    struct op_id series; /* its index is 0 */
    UT_hash_handle hh;
    convene_context *context;
    struct rankset members;
    struct timer timer;

    /* These are sets of operations' indexes, by urgency. */
    struct rankset own[URGENCIES]; /* are pending here */
    /* Await the superior or the next round, and include those of others. */
    struct rankset unsent[URGENCIES];
    /* Stay here until the superior acknowledges them, or the round ends. */
    struct rankset sent[URGENCIES];
    struct report_list *unpublished;
    struct rankset suspecters;
    struct rankset others; /* have gone on with another side of a partition, under quorum=off */
    bool has_news;

    int superior;      /* is the latest that was chosen, or -1 */
    int leader;        /* a lower rank that has coordinated lately, or -1 */
    bool insists;      /* this member coordinates even if another does */
    bool is_unserved;  /* it does so until the round of a lower rank serves it */
    bool needs_ballot; /* a promise keeps it from adopting the decision, so it needs a new ballot */
    int64_t repeat_at, repeat_period;
    int64_t next_at, gap; /* these pace the messages to the superior, and the rounds */
    int64_t served_at;    /* is when a query last came, or there was nothing to wait for */
    /* Since then, no round has explained an overdue operation; 0 if one has. */
    int64_t unexplained_since;
    int fruitless; /* how many of those rounds were at SNAPSHOT_LASTING or later */

    struct round *round;
    struct rankset answered; /* answered the latest round of a shrink */
    int64_t steady_at;       /* after this time no further member is expected to answer */
    int64_t rival_until;     /* until then a lower rank's ballot may finish undisturbed */
    struct ballot ballot;
    /* This is a shrink's failure, which counts unless a ballot follows in time. */
    struct report *refusal;
    int64_t refusal_at;
    struct report *set_aside; /* a refusal that a ballot followed; it counts at the last moment */
    int64_t overdue_at;       /* is when its oldest own operation passed its deadline */
};

static inline int self_of(const struct diagnosis *diagnosis) {
    return diagnosis->context->settings.rank;
}

static inline void wake(struct diagnosis *diagnosis) {
    loop_within(&diagnosis->context->loop, &diagnosis->timer, 0);
}

static inline bool has_any(const struct rankset sets[URGENCIES]) {
    return !rankset_is_empty(&sets[SUSPECTED]) || !rankset_is_empty(&sets[OVERDUE]);
}

static inline void move_all(struct rankset from[URGENCIES], struct rankset *to) {
    for (int i = 0; i < URGENCIES; i++) {
        if (to) rankset_add_all(&to[i], &from[i]);
        rankset_clear(&from[i]);
    }
}

/* An operation ends within five times `grace` of its deadline, whatever is still being tried. */
static inline int64_t last_moment(const struct diagnosis *diagnosis) {
    if (rankset_is_empty(&diagnosis->own[OVERDUE])) return CONVENE_NEVER;
    return diagnosis->overdue_at + diagnosis->context->loop.timing.overtime;
}

/* These are in diagnosis.c. */
struct diagnosis *diagnosis_find(const convene_context *context, const struct op_id *id);
/* Makes the diagnosis if it is missing. `members` may be NULL if it only notes a query. */
struct diagnosis *diagnosis_get(convene_context *context, const struct op_id *id,
                                const struct rankset *members);
void diagnosis_stop_round(struct diagnosis *diagnosis);
bool diagnosis_add_unpublished(struct diagnosis *diagnosis, struct report *report);
/* Takes the operations on which this member has a report out of `ops`, and sends those reports to
 * `link`. */
void diagnosis_drop_reported(struct diagnosis *diagnosis, struct rankset *ops, struct link *link);
/* The wait for a superior starts with this member's first own suspicion or report. */
void diagnosis_note_concern(struct diagnosis *diagnosis);

#endif
