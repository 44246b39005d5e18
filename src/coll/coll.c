/* Decides which passes a call has, and handles the events that drive them. */
#include "base/table.h"
#include "coll/algorithms/algorithms.h"
#include "coll/payloads/payloads.h"

static const struct payload no_payload;

static const struct kind {
    enum pattern pattern;
    int (*init)(struct coll *coll, const struct coll_input *input);
    const struct payload *first;
    const struct payload *second; /* carries the blocks that the first pass announces */
} kinds[COLL_KINDS] = {
    [COLL_BARRIER] = {PATTERN_BARRIER, NULL, &no_payload, NULL},
    [COLL_BCAST] = {PATTERN_BCAST, records_init, &records_payload, &value_payload},
    [COLL_GATHER] = {PATTERN_GATHER, records_init, &records_payload, NULL},
    [COLL_SCATTER] = {PATTERN_SCATTER, records_init, &records_payload, NULL},
    [COLL_ALLGATHER] = {PATTERN_ALLGATHER, records_init, &records_payload, &records_payload},
    [COLL_ALLREDUCE] = {PATTERN_ALLREDUCE, value_init, &value_payload, NULL},
    [COLL_ALLGATHER_INTO] = {PATTERN_ALLGATHER, array_init, &array_payload, NULL},
    [COLL_BCAST_INTO] = {PATTERN_BCAST, value_init, &value_payload, NULL},
    [COLL_ALLTOALL] = {PATTERN_ALLTOALL, routed_init, &routed_payload, &direct_payload},
    [COLL_SPLIT] = {PATTERN_ALLGATHER, records_init, &records_payload, &records_payload},
};

struct parked {
    struct parked *prev, *next;
    int from;
    struct coll_tag tag;
    convene_slice body;
};

static struct situation situation_of(const struct coll *coll) {
    return (struct situation){.call = &coll->call,
                              .pattern = coll->schedule.pattern,
                              .members = coll->places.members,
                              .layout = coll->layout,
                              .keeps_order = coll->keeps_order};
}

struct coll *coll_new(struct pool *pool, const struct coll_call *call,
                      const struct coll_input *input) {
    const struct kind *kind = &kinds[call->kind];
    struct coll *coll = pool_alloc(pool, sizeof *coll);
    if (!coll) return NULL;
    memset(coll, 0, offsetof(struct coll, schedule));
    coll->pool = pool;
    coll->call = *call;
    coll->rank = input->rank;
    coll->keeps_order = input->keeps_order;
    coll->host = input->host;
    coll->payload = kind->first;
    coll->announcer = -1;
    coll->small = NEVER_ANNOUNCE;
    coll->places.members = input->members;
    schedule_init(&coll->schedule, pool, &coll->places, kind->pattern);
    if (!kind->init) return coll;
    if (kind->pattern == PATTERN_BCAST || kind->pattern == PATTERN_ALLTOALL) {
        struct situation situation = situation_of(coll);
        coll->small = plan_small_limit(&situation);
    }
    if (kind->init(coll, input) == CONVENE_OK) return coll;
    coll_free(coll);
    return NULL;
}

static void unpark(struct coll *coll, struct parked *parked) {
    DL_DELETE(coll->parked, parked);
    slice_drop(&parked->body);
    pool_free(parked);
}

void coll_free(struct coll *coll) {
    if (!coll) return;
    while (coll->parked) unpark(coll, coll->parked);
    for (convene_slice *body = coll->kept; body && body->buffer; body++) buffer_drop(body->buffer);
    pool_free(coll->kept);
    schedule_clear(&coll->schedule);
    if (coll->records.own.buffer || coll->records.index) records_close(&coll->records);
    if (coll->buffers.output.buffer) buffers_close(&coll->buffers);
    if (coll->routed) routed_close(coll);
    buffer_drop(coll->value.aside.buffer);
    buffer_drop(coll->value.saved.buffer);
    pool_free(coll->layout);
    pool_free(coll);
}

static int begin_schedule(struct coll *coll, const struct situation *situation) {
    struct plan plan = plan_pass(situation);
    if (plan.is_striped) {
        struct places before = coll->places;
        places_make_stripes(&coll->places, coll->rank);
        if (coll->records.index && records_reorder(coll, &before) != CONVENE_OK)
            return CONVENE_ENOMEM;
    }
    coll->is_large = situation->is_large;
    coll->among = plan.among;
    coll->value.segment = plan.first_segment;
    coll->value.next_segment = plan.segment;
    places_form_teams(&coll->places, plan.team_size);
    write_pass(&coll->schedule, plan.width, plan.among, plan.among_width);
    if (coll->schedule.failed) return CONVENE_ENOMEM;
    executor_rewind(coll);
    return coll->payload->begin ? coll->payload->begin(coll) : CONVENE_OK;
}

static int begin_first_pass(struct coll *coll) {
    const struct coll_call *call = &coll->call;
    struct situation situation = situation_of(coll);
    places_init(&coll->places, plan_follows_hosts(&situation) ? coll->layout : NULL, call->root,
                coll->rank);
    if (situation.pattern == PATTERN_ALLGATHER) coll->small = plan_small_limit(&situation);
    if (call->size > coll->small) { /* all know the size, so nothing needs announcing */
        uint64_t blocks = situation.pattern == PATTERN_BCAST ? 1 : (uint64_t)situation.members;
        situation.is_large = true;
        situation.largest = call->size;
        situation.total = call->size * blocks;
    }
    return begin_schedule(coll, &situation);
}

static void clear_schedule(struct coll *coll, enum pattern pattern) {
    schedule_clear(&coll->schedule);
    schedule_init(&coll->schedule, coll->pool, &coll->places, pattern);
}

static bool needs_hosts(const struct coll *coll) {
    return !coll->layout && coll->host && coll->call.algorithm == COLL_AUTO &&
           coll->places.members > 2;
}

static int begin_hosts_pass(struct coll *coll) {
    clear_schedule(coll, PATTERN_ALLGATHER);
    coll->payload = &records_payload;
    places_init(&coll->places, NULL, 0, coll->rank);
    struct situation situation = situation_of(coll);
    int status = hosts_init(coll);
    return status == CONVENE_OK ? begin_schedule(coll, &situation) : status;
}

static int end_hosts_pass(struct coll *coll) {
    int status = hosts_finish(coll);
    clear_schedule(coll, kinds[coll->call.kind].pattern);
    coll->payload = kinds[coll->call.kind].first;
    return status == CONVENE_OK ? begin_first_pass(coll) : status;
}

/* Results point into the bodies of the first pass, which therefore outlive its schedule. */
static int keep_bodies(struct coll *coll) {
    struct schedule *schedule = &coll->schedule;
    convene_slice *kept = coll->kept =
        pool_zalloc(coll->pool, ((size_t)schedule->receive_count + 1) * sizeof *kept);
    if (!kept) return CONVENE_ENOMEM;
    for (int i = 0; i < schedule->receive_count; i++) {
        if (schedule->receives[i].body.buffer) *kept++ = slice_hold(schedule->receives[i].body);
        coll->announcer = schedule->receives[i].from;
    }
    clear_schedule(coll, schedule->pattern);
    return CONVENE_OK;
}

static int begin_second_pass(struct coll *coll) {
    struct situation situation = situation_of(coll);
    situation.is_large = true;
    situation.total = coll->announced.total;
    situation.largest = coll->announced.largest;
    coll->payload = kinds[coll->call.kind].second;
    int status = keep_bodies(coll);
    return status == CONVENE_OK ? begin_schedule(coll, &situation) : status;
}

static int file_parked(struct coll *coll) {
    struct parked *parked, *next;
    DL_FOREACH_SAFE (coll->parked, parked, next) {
        if (parked->tag.words[BLOCK_TAG_PASS] != coll->pass) continue;
        int status = executor_file(coll, parked->from, &parked->tag, &parked->body);
        unpark(coll, parked);
        if (status != CONVENE_OK) return status;
    }
    return CONVENE_OK;
}

static int end_pass(struct coll *coll) {
    int status = CONVENE_OK;
    if (coll->payload->repeats && coll->payload->repeats(coll)) {
        coll->has_repeated = true;
        executor_rewind(coll);
    } else if (needs_hosts(coll)) {
        status = end_hosts_pass(coll);
    } else if (coll->announced.count > 0 && !coll->is_large) {
        status = begin_second_pass(coll);
    } else if (coll->parked) {
        return CONVENE_EPROTOCOL;
    } else {
        coll->state = COLL_DONE;
        buffers_finish(coll);
        return CONVENE_OK;
    }
    coll->pass++;
    return status == CONVENE_OK ? file_parked(coll) : status;
}

static int run(struct coll *coll, const struct coll_actions *out) {
    int status = CONVENE_OK;
    while (status == CONVENE_OK && coll->state == COLL_RUNNING) {
        status = executor_run(coll, out);
        if (status != CONVENE_OK || coll->taken < coll->schedule.receive_count) break;
        status = end_pass(coll);
    }
    return status;
}

int coll_on_start(struct coll *coll, const struct layout *layout, const struct coll_actions *out) {
    coll->state = COLL_RUNNING;
    if (layout) coll->layout = layout_hold(layout);
    coll->is_plain = !layout;
    int status = needs_hosts(coll) ? begin_hosts_pass(coll) : begin_first_pass(coll);
    return status == CONVENE_OK ? run(coll, out) : status;
}

static int park(struct coll *coll, int from, const struct coll_tag *tag,
                const convene_slice *body) {
    /* Only a bcast's sender can be more than one pass ahead. */
    uint32_t limit = coll_synchronizes(&coll->call) ? coll->pass + 2 : BLOCK_PASSES_MAX;
    bool may_follow =
        coll->payload->repeats || needs_hosts(coll) ||
        (kinds[coll->call.kind].second && !coll->is_large && coll->small != NEVER_ANNOUNCE);
    if (coll->state == COLL_DONE || !may_follow || tag->words[BLOCK_TAG_PASS] >= limit)
        return CONVENE_EPROTOCOL;
    struct parked *parked = pool_alloc(coll->pool, sizeof *parked);
    if (!parked) return CONVENE_ENOMEM;
    *parked = (struct parked){.from = from, .tag = *tag, .body = slice_hold(*body)};
    DL_APPEND(coll->parked, parked);
    return CONVENE_OK;
}

void coll_insist(struct coll *coll, const struct coll_actions *out) {
    const struct schedule *schedule = &coll->schedule;
    if (coll->layout || coll->has_insisted || coll->pass > 0 || !coll_synchronizes(&coll->call))
        return;
    coll->has_insisted = true;
    struct coll_send send = {.to = -1, .tag.words[BLOCK_TAG_MODE] = BLOCK_INSISTS};
    for (int i = coll->taken; i < schedule->receive_count; i++) {
        if (schedule->receives[i].has_arrived || schedule->receives[i].from == send.to) continue;
        send.to = schedule->receives[i].from;
        out->send(out->arg, &send);
    }
}

static int fall_back(struct coll *coll, const struct coll_actions *out) {
    int status = coll->payload->undo ? coll->payload->undo(coll) : CONVENE_OK;
    clear_schedule(coll, coll->schedule.pattern);
    pool_free(coll->layout);
    coll->layout = NULL;
    coll->places = (struct places){.members = coll->places.members};
    coll->announced = (struct announced){0};
    return status == CONVENE_OK ? coll_on_start(coll, NULL, out) : status;
}

/* Handles a sender that runs without the layout. This member then does without it too. */
static int on_other_mode(struct coll *coll, uint32_t mode, const struct coll_actions *out) {
    if (mode > BLOCK_INSISTS || !coll_synchronizes(&coll->call)) return CONVENE_EPROTOCOL;
    int status = CONVENE_OK;
    if (!coll->is_plain) status = may_fall_back(coll) ? fall_back(coll, out) : CONVENE_EPROTOCOL;
    if (status == CONVENE_OK) coll_insist(coll, out);
    return status;
}

int coll_on_message(struct coll *coll, int from, const struct coll_tag *tag,
                    const convene_slice *body, const struct coll_actions *out) {
    uint32_t mode = tag->words[BLOCK_TAG_MODE];
    if (mode != mode_of(coll)) {
        int status = on_other_mode(coll, mode, out);
        if (status != CONVENE_OK || mode != BLOCK_PLAIN) return status;
    }
    if (tag->words[BLOCK_TAG_PASS] > coll->pass) return park(coll, from, tag, body);
    if (tag->words[BLOCK_TAG_PASS] < coll->pass) return CONVENE_OK; /* the block is a repeat */
    int status = executor_file(coll, from, tag, body);
    return status == CONVENE_OK ? run(coll, out) : status;
}

bool coll_place(const struct coll *coll, int from, const struct coll_tag *tag, size_t size,
                convene_slice *place) {
    if (coll->state != COLL_RUNNING || !coll->payload->place ||
        tag->words[BLOCK_TAG_PASS] != coll->pass || tag->words[BLOCK_TAG_MODE] != mode_of(coll))
        return false;
    const struct receive *receive = executor_find(coll, from, tag);
    return receive && !receive->has_arrived && coll->payload->place(coll, receive, place) &&
           place->size == size;
}
