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
#include "core/inquiry.h"

/* Each round of alarms goes to eight times as many superiors; after the last it coordinates itself.
 */
enum { ALARM_ROUNDS = 3, SILENT_MOST = 128, RETRY_DOUBLINGS = 3 };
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
                                .alarmed.pool = pool,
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
    rankset_clear(&inquiry->alarmed);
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

static void send_alarm(struct inquiry *inquiry, struct link *link) {
    const struct verdict *own = ruling_find(inquiry->context, &inquiry->docket);
    bool carries = own && !docket_is_shrink(&inquiry->docket);
    struct writer body = {.pool = context_pool(inquiry->context)};
    write_docket(&body, &inquiry->docket);
    write_u8(&body, inquiry->is_final);
    write_u64(&body, inquiry->ballot);
    write_rankset(&body, &inquiry->members);
    write_u8(&body, carries);
    if (carries) write_verdict(&body, own);
    if (link_send(link, LANE_CONTROL, MESSAGE_ALARM, &body) != CONVENE_OK) return;
    rankset_add(&inquiry->alarmed, link->rank);
    loop_log(&inquiry->context->loop, CONVENE_LOG_DEBUG, "asking rank %d for a roll call",
             link->rank);
    link_probe(link);
}

/* A sum that changes whenever a superior acknowledges something. */
static uint64_t acknowledged(const struct inquiry *inquiry) {
    uint64_t sum = 0;
    RANKSET_EACH (rank, &inquiry->alarmed)
        sum += link_find(&inquiry->context->wireup.links, rank)->streams[LANE_CONTROL].acknowledged;
    return sum;
}

/* Tells the next superiors. One that is known to be silent is told too, but not waited for. */
static void escalate(struct inquiry *inquiry) {
    convene_context *context = inquiry->context;
    struct wireup *wireup = &context->wireup;
    struct lineage lineage = span_lineage(rankset_index(&inquiry->members, context->settings.rank),
                                          rankset_count(&inquiry->members));
    int hopeful = 0;
    int silent = 0;
    while (inquiry->rounds < ALARM_ROUNDS && hopeful < 1 << 3 * inquiry->rounds &&
           silent < SILENT_MOST && !wireup_is_cut_off(wireup)) {
        int position = span_superior(&lineage, inquiry->next_superior++);
        if (position < 0) break;
        int rank = rankset_nth(&inquiry->members, position);
        if (rankset_has(&wireup->roster.gone, rank) || rankset_has(&inquiry->alarmed, rank))
            continue;
        struct link *link = wireup_link(wireup, rank);
        if (!link) continue;
        if (link->is_blamed || link_silence(link) >= sweep_patience(context))
            silent++;
        else
            hopeful++;
        send_alarm(inquiry, link);
    }
    inquiry->rounds++;
    inquiry->acknowledged = acknowledged(inquiry);
    if (hopeful)
        inquiry_enter(inquiry, INQUIRY_ALARMED);
    else
        inquiry_coordinate(inquiry);
}

static void climb(struct inquiry *inquiry) {
    rankset_clear(&inquiry->alarmed);
    inquiry->next_superior = inquiry->rounds = 0;
    escalate(inquiry);
}

/* To be heard from is not enough: across a one-way cut, it does not hear. */
static bool superior_lives(const struct inquiry *inquiry) {
    bool some_hear = acknowledged(inquiry) != inquiry->acknowledged;
    RANKSET_EACH (rank, &inquiry->alarmed) {
        const struct link *link = link_find(&inquiry->context->wireup.links, rank);
        if (link_is_open(link) && link_is_flushed(link, LANE_CONTROL)) return true;
        if (link_is_open(link) && !link->asked_at && some_hear) return true;
    }
    return false;
}

static bool has_own_stake(const struct inquiry *inquiry) {
    const struct verdict *verdict = ruling_find(inquiry->context, &inquiry->docket);
    return inquiry->is_own &&
           (verdict ? !verdict->is_spread
                    : ruling_pending_op(inquiry->context, &inquiry->docket) != NULL);
}

static bool some_superior_remains(const struct inquiry *inquiry) {
    RANKSET_EACH (rank, &inquiry->alarmed)
        if (!rankset_has(&inquiry->context->wireup.roster.gone, rank)) return true;
    return false;
}

/* It passed an alarm on, for others perhaps, to superiors that have all gone without a verdict. */
static bool is_let_down(const struct inquiry *inquiry) {
    return !rankset_is_empty(&inquiry->alarmed) && !some_superior_remains(inquiry) &&
           !ruling_find(inquiry->context, &inquiry->docket);
}

static void on_timer(struct timer *timer) {
    struct inquiry *inquiry = CONTAINER_OF(timer, struct inquiry, timer);
    switch (inquiry->state) {
    case INQUIRY_ALARMED:
        if (superior_lives(inquiry))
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

/* `is_urgent` says that what was passed up so far lacks something: finality, or a verdict. */
static void on_alarm(struct inquiry *inquiry, bool is_final, bool is_urgent) {
    is_urgent |= is_final && !inquiry->is_final;
    if (inquiry->is_final && !is_urgent && inquiry->state == INQUIRY_ANSWERED &&
        inquiry->coordinator >= 0 &&
        !rankset_has(&inquiry->context->wireup.roster.gone, inquiry->coordinator) &&
        inquiry->context->loop.now < inquiry->timer.due - sweep_patience(inquiry->context))
        return; /* the verdict is on its way */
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

static bool set_members(struct inquiry *inquiry, const struct rankset *members) {
    if (rankset_is_empty(&inquiry->members)) rankset_add_all(&inquiry->members, members);
    if (!inquiry->members.failed) return true;
    drop(inquiry);
    return false;
}

static void raise_own(convene_group *group, uint64_t number, bool is_final, bool is_urgent) {
    convene_context *context = group->context;
    if (context->state >= CONTEXT_LEAVING) return;
    struct inquiry *inquiry = get(context, &(struct docket){group->id, number});
    if (!inquiry || !set_members(inquiry, &group->members)) {
        context_fail(context, CONVENE_ENOMEM, "out of memory in a roll call");
        return;
    }
    inquiry->is_own = true;
    on_alarm(inquiry, is_final, is_urgent);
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
    if (ruling_adopt(group->context, verdict))
        raise_own(group, verdict->docket.number, false, true);
    verdict_unref(verdict);
    group_unref(group);
}

static int take_alarm(convene_context *context, struct link *link, const struct docket *docket,
                      bool is_final, uint64_t ballot, const struct rankset *members,
                      struct verdict *carried) {
    bool is_news = carried && ruling_adopt(context, carried);
    const struct verdict *known = ruling_find(context, docket);
    if (known && known->is_spread && !docket_is_shrink(docket)) {
        ruling_send(link, known);
        return CONVENE_OK;
    }
    /* One who aborts during wire-up may lack the addresses to tell everyone. */
    const struct verdict *abort =
        ruling_find(context, &(struct docket){docket->group, NUMBER_OF_ABORT});
    if (!abort) abort = context->world->abort;
    if (abort && docket->number != NUMBER_OF_ABORT) ruling_send(link, abort);
    if (context->state >= CONTEXT_SHUT) return CONVENE_OK;
    struct inquiry *inquiry = get(context, docket);
    if (!inquiry || !set_members(inquiry, members)) return CONVENE_ENOMEM;
    inquiry->ballot = MAX(inquiry->ballot, ballot);
    on_alarm(inquiry, is_final, is_news);
    return CONVENE_OK;
}

int inquiry_on_alarm(convene_context *context, struct link *link, const convene_slice *body) {
    struct reader reader = reader_of(body->data, body->size);
    struct rankset members = {.pool = context_pool(context)};
    struct verdict *carried = NULL;
    struct docket docket = read_docket(&reader);
    bool is_final = read_u8(&reader);
    uint64_t ballot = read_u64(&reader);
    read_rankset(&reader, &members, context->settings.size);
    int status = read_u8(&reader) ? read_verdict(&reader, context, &carried) : CONVENE_OK;
    if (members.failed) status = CONVENE_ENOMEM;
    if (status == CONVENE_OK && (reader.failed || !rankset_has(&members, context->settings.rank)))
        status = CONVENE_EPROTOCOL;
    if (status == CONVENE_OK)
        status = take_alarm(context, link, &docket, is_final, ballot, &members, carried);
    verdict_unref(carried);
    rankset_clear(&members);
    return status;
}

/* False if this member has promised a higher ballot. */
static bool take_verdict(convene_context *context, struct verdict *verdict, uint64_t ballot) {
    struct inquiry *inquiry = find(context, &verdict->docket);
    if (inquiry && docket_is_shrink(&verdict->docket) && ballot < inquiry->ballot &&
        !ruling_find(context, &verdict->docket)) {
        verdict_unref(inquiry->refused);
        inquiry->refused = verdict_hold(verdict);
        return false;
    }
    if (inquiry && verdict->is_spread) drop(inquiry);
    verdict->ballot = ballot;
    return ruling_adopt(context, verdict);
}

int inquiry_on_verdict(convene_context *context, const convene_slice *body) {
    struct reader reader = reader_of(body->data, body->size);
    struct verdict *verdict;
    int status = read_verdict(&reader, context, &verdict);
    if (status != CONVENE_OK) return status;
    uint64_t ballot = read_u64(&reader);
    verdict->is_spread = read_u8(&reader);
    struct docket docket = verdict->docket;
    /* From a goodbye: its sender will not see to the others. */
    bool needs_spreading = take_verdict(context, verdict, ballot) && !verdict->is_spread;
    verdict_unref(verdict);
    convene_group *group = group_find(context, &docket.group);
    if (needs_spreading && group && group->is_made) raise_own(group, docket.number, false, true);
    return CONVENE_OK;
}

static void on_query(struct sweep *sweep, struct reader *query) {
    convene_context *context = sweep->context;
    struct docket docket = read_docket(query);
    bool is_final = read_u8(query);
    uint64_t ballot = read_u64(query);
    if (query->failed) return;
    bool is_decided = ruling_find(context, &docket);
    struct inquiry *inquiry = is_decided ? find(context, &docket) : get(context, &docket);
    testify(context, &docket, inquiry ? inquiry->refused : NULL, &sweep->tally);
    sweep->tally.failed |= !inquiry && !is_decided;
    if (!inquiry) return;
    inquiry->ballot = MAX(inquiry->ballot, ballot);
    /* A coordinator that has not heard of the deadline will not do. */
    if (is_coordinating(inquiry) || (inquiry->is_final && !is_final)) return;
    inquiry->is_final |= is_final;
    inquiry->coordinator = sweep->origin;
    inquiry_enter(inquiry, INQUIRY_ANSWERED);
}

void inquiry_on_sweep(struct sweep *sweep) {
    struct reader reader = reader_of(sweep->request.payload.data, sweep->request.payload.size);
    struct verdict *verdict = NULL;
    if (sweep->request.kind == SWEEP_QUERY) {
        on_query(sweep, &reader);
    } else if (read_verdict(&reader, sweep->context, &verdict) == CONVENE_OK) {
        verdict->is_spread = true;
        take_verdict(sweep->context, verdict, read_u64(&reader));
        verdict_unref(verdict);
    }
    sweep_answer(sweep);
}

void inquiries_on_departure(convene_context *context) {
    const struct rankset *gone = &context->wireup.roster.gone;
    for (struct inquiry *inquiry = context->inquiries; inquiry; inquiry = inquiry->hh.next) {
        if (is_coordinating(inquiry)) {
            inquiry->asks_again = true;
        } else if (inquiry->state == INQUIRY_ALARMED) {
            if (!some_superior_remains(inquiry)) loop_within(&context->loop, &inquiry->timer, 0);
        } else if (rankset_overlaps(&inquiry->alarmed, gone) ||
                   rankset_has(gone, inquiry->coordinator) || docket_is_shrink(&inquiry->docket)) {
            loop_within(&context->loop, &inquiry->timer, 0);
        }
    }
}

bool inquiries_are_unheard(const convene_context *context) {
    for (const struct inquiry *inquiry = context->inquiries; inquiry; inquiry = inquiry->hh.next)
        if (inquiry->state == INQUIRY_ALARMED && ruling_find(context, &inquiry->docket) &&
            !superior_lives(inquiry))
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
