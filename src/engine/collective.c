#include "engine/flow.h"
#include "engine/rollcall.h"

static struct collective *collective_of(const convene_op *op) { return (struct collective *)op; }

/* Fails it here with `status`, and on the others as cancelled. */
static void give_up(struct collective *collective, int status, const char *why) {
    convene_op *op = &collective->op;
    char line[200];
    struct text text = text_in(line, sizeof line);
    text_add(&text, "%s by rank %d%s%s", why ? "given up" : "cancelled", op->context->settings.rank,
             why ? ": " : "", why ? why : "");
    struct docket docket = {op->group->id, collective->number};
    op_fail(op, status, "%s", line);
    inquiry_concede(op->group,
                    verdict_new(context_pool(op->context), &docket, CONVENE_ECANCELED, line));
}

static void end_if_complete(void *owner) {
    struct collective *collective = owner;
    if (collective->is_stepping || collective->record->unsent > 0 || !collective->has_begun ||
        !collective->class->is_done(collective->machine))
        return;
    /* A gather is for nothing if its block never left; any other send is the receiver's loss. */
    if (collective->record->dropped && collective->call[0] == COLL_GATHER) {
        op_wake_at(&collective->op, 0);
        return;
    }
    int status =
        collective->class->finish ? collective->class->finish(collective->machine) : CONVENE_OK;
    if (status == CONVENE_OK)
        op_succeed(&collective->op);
    else
        op_fail(&collective->op, status, "%s", convene_strerror(status));
}

static void make_head(const struct collective *collective, uint8_t type, unsigned char *head) {
    store64(head, type);
    store_group_id(head + HEAD_GROUP, &collective->op.group->id);
    store64(head + HEAD_NUMBER, collective->number);
    memcpy(head + HEAD_CALL, collective->call, CALL_SIZE);
}

void collective_send_check(const struct collective *collective, struct link *link) {
    unsigned char head[HEAD_SIZE] = {0};
    make_head(collective, MESSAGE_CHECK, head);
    struct message *message =
        message_new(context_pool(collective->op.context), head, sizeof head, NULL, 0, NULL);
    if (message) link_post(link, LANE_CONTROL, message);
}

static void on_send(void *arg, const struct coll_send *send) {
    struct collective *collective = arg;
    convene_context *context = collective->op.context;
    unsigned char head[HEAD_SIZE];
    make_head(collective, MESSAGE_BLOCK, head);
    head[HEAD_IS_EXPECTED] = send->expected;
    for (size_t i = 0; i < LENGTH_OF(send->tag.words); i++)
        store32(head + HEAD_TAG + 4 * i, send->tag.words[i]);
    collective->last_receiver = group_to_world(collective->op.group, send->to);
    struct link *link = wireup_link(&context->wireup, collective->last_receiver);
    struct message *message = link
                                  ? message_new(context_pool(context), head, sizeof head,
                                                send->slices, send->slice_count, collective->record)
                                  : NULL;
    if (!message || flow_send(context, link, message) != CONVENE_OK)
        collective->is_short_of_memory = true;
}

/* After each event of the machine; `from` is the world rank of its message, if any. */
static void after_event(struct collective *collective, int status, int from) {
    collective->is_stepping = false;
    if (status == CONVENE_EPROTOCOL) {
        char why[64];
        struct text text = text_in(why, sizeof why);
        text_add(&text, "rank %d sent a malformed block", from);
        give_up(collective, status, why);
    } else if (status != CONVENE_OK || collective->is_short_of_memory) {
        give_up(collective, CONVENE_ENOMEM, convene_strerror(CONVENE_ENOMEM));
    } else {
        end_if_complete(collective);
    }
}

/* The caller holds the operation. */
static void take_block(struct collective *collective, int from, const unsigned char *head,
                       const convene_slice *body) {
    convene_group *group = collective->op.group;
    if (memcmp(head + HEAD_CALL, collective->call, CALL_SIZE) != 0) {
        collective_doubt(collective);
        return;
    }
    struct coll_tag tag;
    for (size_t i = 0; i < LENGTH_OF(tag.words); i++)
        tag.words[i] = load32(head + HEAD_TAG + 4 * i);
    int rank = group_from_world(group, from);
    struct coll_actions out = {on_send, collective};
    collective->is_stepping = true;
    int status = rank < 0 ? CONVENE_EPROTOCOL
                 : body   ? collective->class->message(collective->machine, rank, &tag, body, &out)
                          : CONVENE_ENOMEM;
    after_event(collective, status, from);
}

/* One that needs the whole world anyway waits until all have joined. Then it knows the layout, and
 * whoever finishes it knows that all have their addresses. */
static bool follows_layout(const struct collective *collective) {
    const convene_group *group = collective->op.group;
    return group->run_count == 1 && group->size == group->context->settings.size &&
           call_synchronizes(collective->call);
}

static void begin(struct collective *collective) {
    convene_op *op = &collective->op;
    struct round *round = round_take(op->group, collective->number);
    struct coll_actions out = {on_send, collective};
    const struct layout *layout = follows_layout(collective) ? op->context->layout : NULL;
    collective->has_begun = collective->is_stepping = true;
    after_event(collective, collective->class->start(collective->machine, layout, &out), -1);
    for (struct early *early = round ? round->messages : NULL; early; early = early->next) {
        if (op_is_pending(op))
            take_block(collective, early->link->rank, early->head, &early->body);
        else if (op->status == CONVENE_OK)
            collective_on_check(op->context, early->head);
    }
    round_free(op->context, round);
}

static bool may_begin(const struct collective *collective) {
    return !collective->is_late && !collective->has_begun &&
           (collective->op.context->layout || !follows_layout(collective));
}

static void begin_if_held(convene_op *op, void *arg);

void collectives_on_settled(convene_context *context) { ops_each(context, begin_if_held, NULL); }

static void describe(const convene_op *op, struct text *text) {
    text_add(text, "%s %llu", call_name(collective_of(op)->call),
             (unsigned long long)collective_of(op)->number + 1);
}

static void on_cancel(convene_op *op) { give_up(collective_of(op), CONVENE_ECANCELED, NULL); }

static void stop(convene_op *op) {
    struct collective *collective = collective_of(op);
    convene_context *context = op->context;
    bool has_failed = op->status != CONVENE_OK;
    bool has_unsent = collective->record && collective->record->unsent > 0;
    if (op->group->newest == collective) op->group->newest = NULL;
    if (collective->hh.tbl) HASH_DEL(op->group->pending, collective);
    send_record_release(collective->record, has_failed);
    collective->record = NULL;
    context->has_succeeded |= !has_failed;
    if (op->status != CONVENE_ECLOSED) context->failed_at = has_failed ? MAX(op->ended_at, 1) : 0;
    if (!has_failed) {
        if (op->ended_at - op->started_at > context->settings.grace)
            context->let_out_at = op->ended_at;
        return;
    }
    if (op->status == CONVENE_ECLOSED)
        op->group->cut_short = MIN(op->group->cut_short, collective->number);
    if (!collective->has_begun) round_free(context, round_take(op->group, collective->number));
    context->needs_pruning |= has_unsent;
    if (has_unsent) loop_within(&context->loop, &context->review, 0);
}

static void destroy(convene_op *op) { collective_of(op)->class->free(collective_of(op)->machine); }

static const void *result(const convene_op *op, int rank, size_t *size) {
    const struct collective *collective = collective_of(op);
    if (op->status != CONVENE_OK || !collective->class->result) return NULL;
    return collective->class->result(collective->machine, rank, size);
}

static const char *inspect(const convene_op *op, struct rankset *awaited) {
    const struct collective *collective = collective_of(op);
    collective_awaited(collective, awaited);
    if (collective->is_late) return "too late, until the verdict comes";
    if (!collective->has_begun) return "until all members have joined";
    return collective->class->is_done(collective->machine)
               ? "sending"
               : collective->class->state_name(collective->machine);
}

static const struct op_class collective_class = {.describe = describe,
                                                 .on_timer = collective_on_timer,
                                                 .on_departure = collective_on_departure,
                                                 .on_cancel = on_cancel,
                                                 .stop = stop,
                                                 .destroy = destroy,
                                                 .result = result,
                                                 .inspect = inspect,
                                                 .blocks = true};

static void begin_if_held(convene_op *op, void *arg) {
    (void)arg;
    if (op->class == &collective_class && may_begin(collective_of(op))) begin(collective_of(op));
}

static bool enlist(struct collective *collective) {
    convene_group *group = collective->op.group;
    struct pool *pool = context_pool(group->context);
    struct collective *older = group->newest;
    if (older) {
        HASH_ADD_BYHASHVALUE(hh, group->pending, number, sizeof older->number,
                             (unsigned)older->number, older);
        if (TABLE_ADD_FAILED(older)) return false;
    }
    group->newest = collective;
    return true;
}

int collective_start(convene_group *group, const struct coll_call *call,
                     const struct machine_class *class, void *machine, convene_op **op) {
    convene_context *context = group->context;
    struct pool *pool = context_pool(context);
    context_catch_up(context);
    struct collective *collective =
        machine ? op_new(group, &collective_class, sizeof *collective) : NULL;
    if (!collective) {
        if (machine) class->free(machine);
        return context_no_memory(context);
    }
    *op = &collective->op;
    collective->class = class;
    collective->machine = machine;
    collective->number = group->started++;
    store_call(collective->call, call);
    memcpy(group->calls[collective->number % CALL_HISTORY], collective->call, CALL_SIZE);
    if (group->offers) flow_answer_offers(group);
    if (op_is_stillborn(*op)) return CONVENE_OK;

    struct round *round = group->rounds ? round_find(group, collective->number) : NULL;
    if (round && round->verdict) {
        op_fail_by(*op, round->verdict);
        return CONVENE_OK;
    }
    collective->record = send_record_new(pool, end_if_complete, collective);
    if (!collective->record || !enlist(collective)) {
        give_up(collective, CONVENE_ENOMEM, convene_strerror(CONVENE_ENOMEM));
        return CONVENE_OK;
    }
    op_wake_at(*op, (*op)->started_at + WATCH_FIRST);
    collective->is_late =
        context->inquiries &&
        inquiry_is_final(context, &(struct docket){group->id, collective->number});
    if (may_begin(collective)) begin(collective);
    if (context->departures || context->inquiries) collective_on_start(collective);
    return CONVENE_OK;
}

void *collective_machine(const convene_op *op, const struct machine_class *class) {
    bool is_such = op && op->class == &collective_class && op->status == CONVENE_OK &&
                   collective_of(op)->class == class;
    return is_such ? collective_of(op)->machine : NULL;
}

struct link *collective_next_link(const convene_op *op) {
    const struct collective *collective = collective_of(op);
    if (op->class != &collective_class || !collective->has_begun ||
        !collective->class->next_sender || collective->record->unsent > 0)
        return NULL;
    int rank = collective->class->next_sender(collective->machine);
    return rank < 0 ? NULL : link_find(&op->context->wireup.links, group_to_world(op->group, rank));
}

bool collective_wants(convene_context *context, const struct link *link, const unsigned char *head,
                      size_t size) {
    if (!head[HEAD_IS_EXPECTED]) return flow_has_room(link, size);
    struct group_id id = load_group_id(head + HEAD_GROUP);
    const convene_group *group = group_find(context, &id);
    return group && collective_find(group, load64(head + HEAD_NUMBER));
}

void collective_on_check(convene_context *context, const unsigned char *head) {
    struct group_id id = load_group_id(head + HEAD_GROUP);
    uint64_t number = load64(head + HEAD_NUMBER);
    convene_group *group = group_find(context, &id);
    if (!group || number >= group->started) return;
    struct collective *collective = collective_find(group, number);
    const unsigned char *call = group_call(group, number);
    if (!call || memcmp(call, head + HEAD_CALL, CALL_SIZE) == 0) return;
    if (collective)
        collective_doubt(collective);
    else if (!ruling_find(context, &(struct docket){id, number}))
        inquiry_raise(group, number, false);
}

const unsigned char *group_call(const convene_group *group, uint64_t number) {
    const struct collective *collective = collective_find(group, number);
    if (collective) return collective->call;
    return group->started - number <= CALL_HISTORY ? group->calls[number % CALL_HISTORY] : NULL;
}

int collective_on_block(convene_context *context, struct link *link, const unsigned char *head,
                        const convene_slice *body, size_t size) {
    struct group_id id = load_group_id(head + HEAD_GROUP);
    uint64_t number = load64(head + HEAD_NUMBER);
    convene_group *group;
    int status = group_expect(context, &id, &group);
    struct collective *collective = group ? collective_find(group, number) : NULL;
    /* One that is expected before its operation has started was meant for a predecessor. */
    bool is_early = collective ? !collective->has_begun
                               : group && !group->is_freed && number >= group->started &&
                                     !head[HEAD_IS_EXPECTED];
    if (status == CONVENE_OK) status = flow_check(link, head, size);
    if (status == CONVENE_OK && is_early) status = round_keep(context, group, link, head, body);
    if (status != CONVENE_OK) return status;

    if (collective) op_hold(&collective->op); /* credit may let its last send leave */
    flow_on_block(context, link, head, size, is_early);
    if (!collective) {
        collective_on_check(context, head);
        return CONVENE_OK;
    }
    if (!is_early && op_is_pending(&collective->op)) take_block(collective, link->rank, head, body);
    op_unref(&collective->op);
    return CONVENE_OK;
}
