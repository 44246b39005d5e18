/* An inquiry is one member's part in the roll call for one operation.
 *
 * An alarm climbs the group's tree, around members that are silent or gone. Whoever finds nobody
 * above it coordinates: it sweeps the group with a query, judges the answers, and sweeps the
 * verdict out. Two coordinators do no harm, as they see the same facts.
 *
 *              alarm                  a superior lives            query
 *    (none) ----------> ALARMED ---------------------> HEARD -----------> ANSWERED
 *                        |   ^-------- alarm, or no verdict in time ---------'
 *          nobody above  v
 *                       ASKING <-----> RESTING      while it is too early to tell
 *
 * A verdict that is being spread ends it in any state. A member forwards one alarm for each query
 * that it answers, so none handles more messages as the group grows.
 *
 * A shrink needs the same verdict everywhere even if the faults move. There a query is also a
 * promise to take no verdict of a lower ballot, and a coordinator hears every survivor first. */
#include "engine/inquiry.h"

enum { RETRY_DOUBLINGS = 3 };
#define REST (10 * MILLISECOND)

static void on_timer(struct timer *timer);

static struct inquiry *find(const convene_context *context, const struct docket *docket) {
    struct inquiry *inquiry;
    HASH_FIND(hh, context->inquiries, docket, sizeof *docket, inquiry);
    return inquiry;
}

bool inquiry_is_open(const convene_context *context, const struct docket *docket) {
    return find(context, docket);
}

bool inquiry_is_final(const convene_context *context, const struct docket *docket) {
    const struct inquiry *inquiry = find(context, docket);
    return inquiry && inquiry->is_final;
}

static bool is_coordinating(const struct inquiry *inquiry) {
    return inquiry->state == INQUIRY_ASKING || inquiry->state == INQUIRY_RESTING;
}

static struct inquiry *get(convene_context *context, const struct docket *docket) {
    struct pool *pool = context_pool(context);
    struct inquiry *inquiry = find(context, docket);
    if (inquiry) return inquiry;
    inquiry = pool_alloc(pool, sizeof *inquiry);
    if (!inquiry) return NULL;
    *inquiry = (struct inquiry){.docket = *docket,
                                .context = context,
                                .members.pool = pool,
                                .alarm.told.pool = pool,
                                .coordinator = -1,
                                .opened_at = context->loop.now,
                                .timer.fire = on_timer};
    HASH_ADD(hh, context->inquiries, docket, sizeof *docket, inquiry);
    if (!TABLE_ADD_FAILED(inquiry)) return inquiry;
    pool_free(inquiry);
    return NULL;
}

static void drop(struct inquiry *inquiry) {
    HASH_DEL(inquiry->context->inquiries, inquiry);
    timer_stop(&inquiry->timer);
    sweep_release(inquiry->sweep);
    verdict_unref(inquiry->refused);
    rankset_clear(&inquiry->members);
    alarm_reset(&inquiry->alarm);
    pool_free(inquiry);
}

static int64_t verdict_time(const convene_context *context, int members) {
    return inquiry_budget(context, members, true) + 4 * sweep_patience(context);
}

int64_t inquiry_time(const convene_group *group) {
    return 3 * verdict_time(group->context, group->size);
}

void inquiry_enter(struct inquiry *inquiry, enum inquiry_state state) {
    convene_context *context = inquiry->context;
    int64_t delay = verdict_time(context, rankset_count(&inquiry->members));
    if (!inquiry->is_final) delay <<= MIN(inquiry->retries, RETRY_DOUBLINGS);
    if (state == INQUIRY_ALARMED) delay = sweep_patience(context);
    if (state == INQUIRY_RESTING)
        delay = MAX(inquiry->found_nobody
                        ? inquiry->asked_at + sweep_patience(context) - context->loop.now
                        : 0,
                    REST);
    inquiry->state = state;
    loop_after(&context->loop, &inquiry->timer, delay);
}

static void escalate(struct inquiry *inquiry) {
    if (alarm_escalate(inquiry))
        inquiry_enter(inquiry, INQUIRY_ALARMED);
    else
        inquiry_coordinate(inquiry);
}

static void climb(struct inquiry *inquiry) {
    alarm_reset(&inquiry->alarm);
    escalate(inquiry);
}

static bool has_own_stake(const struct inquiry *inquiry) {
    const struct verdict *verdict = ruling_find(inquiry->context, &inquiry->docket);
    return inquiry->is_own &&
           (verdict ? !verdict->is_spread
                    : ruling_pending_op(inquiry->context, &inquiry->docket) != NULL);
}

/* It passed an alarm on, for others perhaps, to superiors that have all gone without a verdict. */
static bool is_let_down(const struct inquiry *inquiry) {
    return !rankset_is_empty(&inquiry->alarm.told) && alarm_is_stranded(inquiry) &&
           !ruling_find(inquiry->context, &inquiry->docket);
}

static void on_timer(struct timer *timer) {
    struct inquiry *inquiry = CONTAINER_OF(timer, struct inquiry, timer);
    switch (inquiry->state) {
    case INQUIRY_ALARMED:
        if (alarm_is_heard(inquiry))
            inquiry_enter(inquiry, INQUIRY_HEARD);
        else
            escalate(inquiry);
        break;
    case INQUIRY_RESTING: inquiry_coordinate(inquiry); break;
    case INQUIRY_NEW:
    case INQUIRY_HEARD:
    case INQUIRY_ANSWERED:
        if (has_own_stake(inquiry) || is_let_down(inquiry)) {
            inquiry->retries++;
            climb(inquiry);
        } else if (docket_is_shrink(&inquiry->docket) &&
                   ruling_pending_op(inquiry->context, &inquiry->docket)) {
            inquiry_enter(inquiry, INQUIRY_ANSWERED); /* its promise holds */
        } else {
            drop(inquiry);
        }
        break;
    case INQUIRY_ASKING: break;
    }
}

static bool expects_verdict(const struct inquiry *inquiry) {
    const convene_context *context = inquiry->context;
    return inquiry->is_final && inquiry->state == INQUIRY_ANSWERED && inquiry->coordinator >= 0 &&
           !rankset_has(&context->wireup.roster.gone, inquiry->coordinator) &&
           context->loop.now < inquiry->timer.due - sweep_patience(context);
}

/* `is_urgent` says that what was passed up so far lacks something: finality, or a verdict. */
static void on_alarm(struct inquiry *inquiry, bool is_final, bool is_urgent) {
    is_urgent |= is_final && !inquiry->is_final;
    if (!is_urgent && expects_verdict(inquiry)) return;
    inquiry->is_final |= is_final;
    switch (inquiry->state) {
    case INQUIRY_ALARMED:
    case INQUIRY_HEARD:
        if (is_urgent) climb(inquiry);
        break;
    case INQUIRY_NEW:
    case INQUIRY_ANSWERED: climb(inquiry); break;
    case INQUIRY_ASKING:
    case INQUIRY_RESTING:
        inquiry->asks_again = true;
        if (is_urgent) inquiry_coordinate(inquiry);
        break;
    }
}

/* NULL without memory. */
static struct inquiry *open_for(convene_context *context, const struct docket *docket,
                                const struct rankset *members) {
    struct inquiry *inquiry = get(context, docket);
    if (!inquiry) return NULL;
    if (rankset_is_empty(&inquiry->members)) rankset_add_all(&inquiry->members, members);
    if (!inquiry->members.failed) return inquiry;
    drop(inquiry);
    return NULL;
}

static void raise_own(convene_group *group, uint64_t number, bool is_final, bool is_urgent) {
    convene_context *context = group->context;
    if (context->state >= CONTEXT_LEAVING) return;
    struct inquiry *inquiry =
        open_for(context, &(struct docket){group->id, number}, &group->members);
    if (!inquiry) {
        context_fail(context, CONVENE_ENOMEM, "out of memory in a roll call");
        return;
    }
    inquiry->is_own = true;
    on_alarm(inquiry, is_final, is_urgent);
}

void inquiry_pass_on(convene_group *group, uint64_t number) {
    raise_own(group, number, false, true);
}

void inquiry_raise(convene_group *group, uint64_t number, bool is_final) {
    raise_own(group, number, is_final, false);
}

void inquiry_concede(convene_group *group, struct verdict *verdict) {
    if (!verdict) {
        context_fail(group->context, CONVENE_ENOMEM, "out of memory in a roll call");
        return;
    }
    group->references++;
    if (ruling_adopt(group->context, verdict)) inquiry_pass_on(group, verdict->docket.number);
    verdict_unref(verdict);
    group_unref(group);
}

int inquiry_take_alarm(convene_context *context, const struct docket *docket,
                       const struct plea *plea) {
    struct inquiry *inquiry = open_for(context, docket, plea->members);
    if (!inquiry) return CONVENE_ENOMEM;
    inquiry->ballot = MAX(inquiry->ballot, plea->ballot);
    on_alarm(inquiry, plea->is_final, plea->is_urgent);
    return CONVENE_OK;
}

void inquiry_take_query(convene_context *context, const struct query *query, struct tally *tally) {
    const struct docket *docket = &query->docket;
    bool is_decided = ruling_find(context, docket);
    struct inquiry *inquiry = is_decided ? find(context, docket) : get(context, docket);
    testify(context, docket, inquiry ? inquiry->refused : NULL, tally);
    tally->failed |= !inquiry && !is_decided;
    if (!inquiry) return;
    inquiry->ballot = MAX(inquiry->ballot, query->ballot);
    /* A coordinator that has not heard of the deadline will not do. */
    if (is_coordinating(inquiry) || (inquiry->is_final && !query->is_final)) return;
    inquiry->is_final = query->is_final;
    inquiry->coordinator = query->coordinator;
    inquiry_enter(inquiry, INQUIRY_ANSWERED);
}

bool inquiry_take_verdict(convene_context *context, struct verdict *verdict) {
    struct inquiry *inquiry = find(context, &verdict->docket);
    if (inquiry && docket_is_shrink(&verdict->docket) && verdict->ballot < inquiry->ballot &&
        !ruling_find(context, &verdict->docket)) {
        verdict_unref(inquiry->refused);
        inquiry->refused = verdict_hold(verdict);
        return false;
    }
    if (inquiry && verdict->is_spread) drop(inquiry);
    return ruling_adopt(context, verdict);
}

void inquiries_on_departure(convene_context *context) {
    const struct rankset *gone = &context->wireup.roster.gone;
    for (struct inquiry *inquiry = context->inquiries; inquiry; inquiry = inquiry->hh.next) {
        if (is_coordinating(inquiry)) {
            inquiry->asks_again = true;
        } else if (inquiry->state == INQUIRY_ALARMED) {
            if (alarm_is_stranded(inquiry)) loop_within(&context->loop, &inquiry->timer, 0);
        } else if (rankset_overlaps(&inquiry->alarm.told, gone) ||
                   rankset_has(gone, inquiry->coordinator) || docket_is_shrink(&inquiry->docket)) {
            loop_within(&context->loop, &inquiry->timer, 0);
        }
    }
}

bool inquiries_are_unheard(const convene_context *context) {
    for (const struct inquiry *inquiry = context->inquiries; inquiry; inquiry = inquiry->hh.next)
        if (inquiry->state == INQUIRY_ALARMED && ruling_find(context, &inquiry->docket) &&
            !alarm_is_heard(inquiry))
            return true;
    return false;
}

bool inquiries_are_deciding(const convene_context *context) {
    for (const struct inquiry *inquiry = context->inquiries; inquiry; inquiry = inquiry->hh.next)
        if (inquiry->is_final && is_coordinating(inquiry)) return true;
    return false;
}

void inquiries_close(convene_context *context) {
    while (context->inquiries) drop(context->inquiries);
}
