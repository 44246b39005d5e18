#include "engine/flow.h"

#include "engine/collective.h"

/* Every link starts with this credit. A receiver grants more while memory_limit allows. */
#define CREDIT_FIRST (8 * KIB)
/* This holds two blocks of 1 MiB, since a fast member runs one operation ahead. */
#define CREDIT_MOST (2 * MIB + 64 * KIB)

/* A backlog has one group's blocks that wait for one peer, by number. The first is on offer. */
struct backlog {
    struct backlog *next;
    struct message *first, *last;
    bool is_offered;
};

/* Each link has a flow. Credit that this member has given is with the peer, `held` here, or
 * `owed`. */
struct flow {
    size_t credit;
    struct backlog *backlogs;
    size_t window, held, owed;
};

/* An offer says that a peer has blocks for that operation of a group. */
struct offer {
    struct offer *next;
    struct link *link;
    uint64_t number;
};

static struct flow *flow_of(struct link *link) {
    if (link->upper) return link->upper;
    struct flow *flow = link->upper = pool_alloc(link->links->loop->pool, sizeof *flow);
    if (flow) *flow = (struct flow){.credit = CREDIT_FIRST, .window = CREDIT_FIRST};
    return flow;
}

static uint64_t number_of(const struct message *message) {
    return load64(message->head + HEAD_NUMBER);
}

/* Sends a head alone, with the credit that is owed. `about` is a head, or NULL. */
static bool send_signal(convene_context *context, struct link *link, uint8_t type,
                        const unsigned char *about) {
    struct flow *flow = link->upper;
    unsigned char head[HEAD_SIZE] = {0};
    if (about) memcpy(head, about, HEAD_CALL);
    store32(head, type);
    store32(head + HEAD_CREDIT, flow ? (uint32_t)flow->owed : 0);
    struct message *message = message_new(context_pool(context), head, sizeof head, NULL, 0, NULL);
    if (!message) {
        loop_within(&context->loop, &context->flows.retry, RETRY_FOR_MEMORY);
        return false;
    }
    if (flow) flow->owed = 0;
    link_post(link, LANE_CONTROL, message);
    return true;
}

bool flow_has_credit(struct link *link, size_t size) {
    const struct flow *flow = flow_of(link);
    return flow && flow_cost(size) <= flow->credit;
}

void flow_post(struct link *link, struct message *message, bool is_expected) {
    struct flow *flow = link->upper;
    if (!is_expected) flow->credit -= flow_cost(message->size);
    message->head[HEAD_IS_EXPECTED] = is_expected;
    /* A block that uses or returns credit must arrive, or the credit would be lost. */
    message->is_optional = is_expected && flow->owed == 0;
    store32(message->head + HEAD_CREDIT, (uint32_t)flow->owed);
    flow->owed = 0;
    link_post(link, LANE_DATA, message);
}

/* An offer cannot be taken back, so one for a long-silent peer waits until that peer is heard. */
static void offer(convene_context *context, struct link *link, struct backlog *backlog) {
    bool may_send = link_silence(link) < LONG_SILENCE;
    backlog->is_offered =
        may_send && send_signal(context, link, MESSAGE_OFFER, backlog->first->head);
    if (may_send) return;
    link_probe(link);
    loop_within(&context->loop, &context->flows.retry, context->loop.timing.patience);
}

/* Sends the blocks that have credit or a number below `begun`, and then offers the rest. */
static void work_off(convene_context *context, struct link *link, struct backlog *backlog,
                     uint64_t begun) {
    struct flow *flow = link->upper;
    for (struct message *message; (message = backlog->first);) {
        bool is_expected = number_of(message) < begun;
        bool is_wanted = !message_is_abandoned(message);
        if (is_wanted && !is_expected && flow_cost(message->size) > flow->credit) break;
        backlog->first = message->next;
        if (is_wanted)
            flow_post(link, message, is_expected);
        else
            message_discard(message);
    }
    if (backlog->first && !backlog->is_offered) offer(context, link, backlog);
}

static bool is_same_group(const unsigned char *head, const unsigned char *other) {
    return memcmp(head + HEAD_GROUP, other + HEAD_GROUP, GROUP_ID_SIZE) == 0;
}

/* `go` is the head of a GO, or NULL. */
static void work_all_off(convene_context *context, struct link *link, const unsigned char *go) {
    struct flow *flow = link->upper;
    if (!flow) return;
    for (struct backlog **slot = &flow->backlogs, *backlog; (backlog = *slot);) {
        bool may_go = go && is_same_group(go, backlog->first->head);
        if (may_go) backlog->is_offered = false;
        work_off(context, link, backlog, may_go ? load64(go + HEAD_NUMBER) : 0);
        if (backlog->first) {
            slot = &backlog->next;
        } else {
            *slot = backlog->next;
            pool_free(backlog);
        }
    }
}

static int hold_back(convene_context *context, struct link *link, struct message *message) {
    struct flow *flow = link->upper;
    struct backlog *backlog = flow->backlogs;
    while (backlog && !is_same_group(message->head, backlog->first->head)) backlog = backlog->next;
    if (!backlog) {
        backlog = pool_zalloc(context_pool(context), sizeof *backlog);
        if (!backlog) return CONVENE_ENOMEM;
        LL_PREPEND(flow->backlogs, backlog);
    }
    struct message **slot = &backlog->first;
    if (backlog->last && number_of(backlog->last) <= number_of(message))
        slot = &backlog->last->next;
    while (*slot && number_of(*slot) <= number_of(message)) slot = &(*slot)->next;
    message->next = *slot;
    *slot = message;
    if (!message->next) backlog->last = message;
    if (slot == &backlog->first) offer(context, link, backlog);
    return CONVENE_OK;
}

int flow_send(convene_context *context, struct link *link, struct message *message) {
    bool is_expected = message->head[HEAD_IS_EXPECTED];
    struct flow *flow = link_has_ended(link) ? NULL : flow_of(link);
    if (flow && (is_expected || flow_cost(message->size) <= flow->credit)) {
        flow_post(link, message, is_expected);
        return CONVENE_OK;
    }
    if (flow && hold_back(context, link, message) == CONVENE_OK) return CONVENE_OK;
    message_discard(message);
    return link_has_ended(link) ? CONVENE_OK : CONVENE_ENOMEM;
}

/* Half of memory_limit may be granted in all, and a sixteenth of that to one peer. */
static void widen(convene_context *context, struct flow *flow) {
    size_t budget = context->settings.memory_limit / 2;
    size_t window =
        MIN(MIN(CREDIT_MOST, budget / 16), flow->window + budget - context->flows.granted);
    if (window <= flow->window) return;
    context->flows.granted += window - flow->window;
    flow->owed += window - flow->window;
    flow->window = window;
}

bool flow_widen(convene_context *context, struct link *link) {
    struct flow *flow = flow_of(link);
    if (!flow) return false;
    widen(context, flow);
    if (flow->owed) send_signal(context, link, MESSAGE_CREDIT, NULL);
    return true;
}

static void return_if_due(convene_context *context, struct link *link) {
    struct flow *flow = link->upper;
    if (flow->owed < flow->window / 4 * 3) return;
    widen(context, flow);
    send_signal(context, link, MESSAGE_CREDIT, NULL);
}

void flow_release(convene_context *context, struct link *link, size_t size) {
    struct flow *flow = link->upper;
    if (!flow || link_has_ended(link)) return;
    flow->held -= flow_cost(size);
    flow->owed += flow_cost(size);
    return_if_due(context, link);
}

bool flow_has_room(const struct link *link, size_t size) {
    const struct flow *flow = link->upper;
    return flow_cost(size) <= (flow ? flow->window - flow->held - flow->owed : CREDIT_FIRST);
}

int flow_check(struct link *link, const unsigned char *head, size_t size) {
    if (!flow_of(link)) return CONVENE_ENOMEM;
    return head[HEAD_IS_EXPECTED] || flow_has_room(link, size) ? CONVENE_OK : CONVENE_EPROTOCOL;
}

void flow_on_block(convene_context *context, struct link *link, const unsigned char *head,
                   size_t size, bool is_kept) {
    struct flow *flow = link->upper;
    flow->credit += load32(head + HEAD_CREDIT);
    if (!head[HEAD_IS_EXPECTED]) {
        flow->held += flow_cost(size);
        if (!is_kept) flow_release(context, link, size);
    }
    if (flow->backlogs) work_all_off(context, link, NULL);
}

static bool say_go(convene_context *context, struct link *link, const struct group_id *id,
                   uint64_t begun) {
    unsigned char head[HEAD_CALL];
    store_group_id(head + HEAD_GROUP, id);
    store64(head + HEAD_NUMBER, begun);
    return send_signal(context, link, MESSAGE_GO, head);
}

void flow_answer_offers(convene_group *group) {
    for (struct offer **slot = &group->offers, *offer; (offer = *slot);) {
        bool may_go = offer->number < group->started || group->is_freed;
        if (!may_go || (!say_go(group->context, offer->link, &group->id,
                                group->is_freed ? UINT64_MAX : group->started) &&
                        !group->is_freed)) {
            slot = &offer->next;
            continue;
        }
        *slot = offer->next;
        pool_free(offer);
    }
}

static int on_offer(convene_context *context, struct link *link, const unsigned char *head) {
    struct group_id id = load_group_id(head + HEAD_GROUP);
    uint64_t number = load64(head + HEAD_NUMBER);
    convene_group *group;
    if (group_expect(context, &id, &group) != CONVENE_OK) return CONVENE_ENOMEM;
    if (!group) return say_go(context, link, &id, UINT64_MAX) ? CONVENE_OK : CONVENE_ENOMEM;
    struct offer *offer;
    LL_SEARCH_SCALAR(group->offers, offer, link, link);
    if (!offer) {
        offer = pool_alloc(context_pool(context), sizeof *offer);
        if (!offer) return CONVENE_ENOMEM;
        LL_PREPEND(group->offers, offer);
    }
    offer->link = link;
    offer->number = number;
    group->references++;
    flow_answer_offers(group);
    group_unref(group);
    flow_widen(context, link);
    return CONVENE_OK;
}

int flow_on_signal(convene_context *context, struct link *link, const unsigned char *head) {
    struct flow *flow = flow_of(link);
    int status = !flow                      ? CONVENE_ENOMEM
                 : head[0] == MESSAGE_OFFER ? on_offer(context, link, head)
                                            : CONVENE_OK;
    if (status != CONVENE_OK) return status;
    flow->credit += load32(head + HEAD_CREDIT);
    work_all_off(context, link, head[0] == MESSAGE_GO ? head : NULL);
    return CONVENE_OK;
}

/* Looks only at the front of a queue, since what is further back waits for that anyway. */
static bool holds_unsent(const struct message *message, const struct send_record *record) {
    for (int seen = 0; message && seen < 64; message = message->next) {
        if (message->is_settled) continue;
        if (message->record == record) return true;
        seen++;
    }
    return false;
}

void flow_blocked_on(convene_context *context, const struct send_record *record,
                     struct rankset *ranks) {
    LINKS_EACH (link, &context->links) {
        const struct flow *flow = link->upper;
        if (!flow) continue;
        bool is_blocked = holds_unsent(link->streams[LANE_DATA].first, record);
        for (const struct backlog *backlog = flow->backlogs; backlog; backlog = backlog->next)
            is_blocked |= holds_unsent(backlog->first, record);
        if (is_blocked) rankset_add(ranks, link->rank);
    }
}

void flow_recall(convene_context *context, const convene_buffer *loan) {
    LINKS_EACH (link, &context->links) {
        const struct flow *flow = link->upper;
        for (struct backlog *at = flow ? flow->backlogs : NULL; at;
             at = link->upper ? at->next : NULL)
            link_recall(link, at->first, loan);
    }
}

void flow_prune(convene_context *context) {
    LINKS_EACH (link, &context->links) work_all_off(context, link, NULL);
    links_prune(&context->links);
}

void flow_retry(struct timer *timer) {
    convene_context *context = CONTAINER_OF(timer, convene_context, flows.retry);
    flow_prune(context);
    flow_answer_offers(context->groups.world);
    for (convene_group *group = context->groups.table; group; group = group->hh.next)
        flow_answer_offers(group);
}

void flow_on_ended(convene_context *context, struct link *link) {
    struct flow *flow = link->upper;
    if (!flow) return;
    link->upper = NULL;
    context->flows.granted -= flow->window - CREDIT_FIRST;
    for (struct backlog *backlog; (backlog = flow->backlogs); pool_free(backlog)) {
        flow->backlogs = backlog->next;
        for (struct message *message; (message = backlog->first); message_discard(message))
            backlog->first = message->next;
    }
    pool_free(flow);
}
