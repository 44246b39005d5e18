#include "engine/diagnosis.h"
#include "engine/flow.h"

static struct collective *collective_of(const convene_op *op) { return (struct collective *)op; }

/* Fails the collective here with `status`, and on the others as cancelled. */
static void give_up(struct collective *collective, int status, const char *why) {
    convene_op *op = &collective->op;
    char line[200];
    struct text text = text_in(line, sizeof line);
    text_add(&text, "%s by rank %d%s%s", why ? "given up" : "cancelled", op->context->settings.rank,
             why ? ": " : "", why ? why : "");
    struct op_id id = collective_id(collective);
    struct report *report = report_new(context_pool(op->context), &id, CONVENE_ECANCELED, line);
    op_fail(op, status, "%s", line);
    op_excuse(op->context, report);
    diagnosis_concede(op->group, report);
}

void collective_end_if_complete(struct collective *collective) {
    if (collective->is_stepping || collective->record->unsent > 0 || !collective->has_begun ||
        !collective->class->is_done(collective->machine))
        return;
    /* A gather has not succeeded if its block never left. For any other lost send, the receiver
     * fails. */
    if (collective->record->dropped && collective->call[CALL_KIND] == COLL_GATHER) return;
    if (collective->record->lent && collective_lingers(collective)) return;
    int status =
        collective->class->finish ? collective->class->finish(collective->machine) : CONVENE_OK;
    if (collective->call[CALL_KIND] == COLL_SPLIT) status = split_finish(collective);
    if (status == CONVENE_OK)
        op_succeed(&collective->op);
    else
        op_fail(&collective->op, status, "%s", convene_strerror(status));
}

static void on_sent(void *owner) { collective_end_if_complete(owner); }

static void on_send(void *arg, const struct coll_send *send) {
    struct collective *collective = arg;
    convene_context *context = collective->op.context;
    unsigned char head[HEAD_SIZE];
    collective_head(collective, MESSAGE_BLOCK, head);
    head[HEAD_IS_EXPECTED] = send->expected;
    store16(head + HEAD_HOSTS, collective->hosts);
    for (size_t i = 0; i < LENGTH_OF(send->tag.words); i++)
        store32(head + HEAD_TAG + 4 * i, send->tag.words[i]);
    collective->last_receiver = group_to_world(collective->op.group, send->to);
    struct link *link = membership_link(&context->membership, collective->last_receiver);
    struct message *message = link
                                  ? message_new(context_pool(context), head, sizeof head,
                                                send->slices, send->slice_count, collective->record)
                                  : NULL;
    if (message) message->is_followed = send->is_followed;
    if (!message || flow_send(context, link, message) != CONVENE_OK)
        collective->is_short_of_memory = true;
}

/* Runs after each event of the machine. `from` is the world rank that sent its message, if any. */
static void after_event(struct collective *collective, int status, int from) {
    collective->is_stepping = false;
    if (!op_is_pending(&collective->op)) return;
    if (status == CONVENE_EPROTOCOL) {
        char why[64];
        struct text text = text_in(why, sizeof why);
        text_add(&text, "rank %d sent a malformed block", from);
        give_up(collective, status, why);
    } else if (status != CONVENE_OK || collective->is_short_of_memory) {
        give_up(collective, CONVENE_ENOMEM, convene_strerror(CONVENE_ENOMEM));
    } else {
        collective_end_if_complete(collective);
    }
}

static struct coll_tag tag_of(const unsigned char *head) {
    struct coll_tag tag;
    for (size_t i = 0; i < LENGTH_OF(tag.words); i++)
        tag.words[i] = load32(head + HEAD_TAG + 4 * i);
    return tag;
}

/* The caller holds a reference to the operation. */
static void take_block(struct collective *collective, int from, const unsigned char *head,
                       const convene_slice *body) {
    convene_group *group = collective->op.group;
    if (memcmp(head + HEAD_CALL, collective->call, CALL_SIZE) != 0) {
        collective_suspect(collective);
        return;
    }
    /* With `rejoin`, one of the two began before a restart, the news of which will fail the
     * collective. Otherwise a member that runs was declared dead during wire-up. */
    if (load16(head + HEAD_HOSTS) != collective->hosts) {
        if (!group->context->settings.rejoin)
            give_up(collective, CONVENE_EPROTOCOL, "the members disagree on who shares a host");
        return;
    }
    struct coll_tag tag = tag_of(head);
    int rank = group_from_world(group, from);
    struct coll_actions out = {on_send, collective};
    collective->is_stepping = true;
    int status = rank < 0 ? CONVENE_EPROTOCOL
                 : body   ? collective->class->message(collective->machine, rank, &tag, body, &out)
                          : CONVENE_ENOMEM;
    after_event(collective, status, from);
}

int collective_start_machine(struct collective *collective, const struct coll_actions *out) {
    const convene_op *op = &collective->op;
    bool follows = collective->layout_use != LAYOUT_UNUSED && group_knows_hosts(op->group);
    const struct layout *layout = follows ? group_layout(op->group) : NULL;
    if (layout && collective->layout_use == LAYOUT_AWAITED &&
        (op->context->settings.rejoin || layout_has_teams(layout)))
        collective->hosts = (uint16_t)(layout_digest(layout) % UINT16_MAX + 1);
    return follows && !layout ? CONVENE_ENOMEM
                              : collective->class->start(collective->machine, layout, out);
}

void collective_step(struct collective *collective,
                     int (*event)(struct collective *collective, const struct coll_actions *out),
                     int from) {
    collective->is_stepping = true;
    after_event(collective, event(collective, &(struct coll_actions){on_send, collective}), from);
}

static void begin(struct collective *collective) {
    convene_op *op = &collective->op;
    if (!op->group->has_epoch) group_fix_epoch(op->group);
    struct unexpected *queue = unexpected_take(op->group, collective->number);
    collective->has_begun = true;
    collective_step(collective, collective_start_machine, -1);
    for (struct unexpected_block *at = queue ? queue->blocks : NULL; at; at = at->next) {
        if (at->incarnation != at->link->incarnation) continue; /* its sender was restarted */
        if (op_is_pending(op))
            take_block(collective, at->link->rank, at->head, &at->body);
        else if (op->status == CONVENE_OK)
            collective_on_check(op->context, at->link, at->head);
    }
    unexpected_free(op->context, queue);
}

void collective_begin_if_due(struct collective *collective) {
    if (!collective->has_begun && !collective_is_held(collective) &&
        collective_settle_hosts(collective))
        begin(collective);
}

void collective_insist(struct collective *collective) {
    if (collective->layout_use != LAYOUT_IF_KNOWN || !collective->has_begun ||
        !collective->class->insist)
        return;
    collective->is_stepping = true;
    collective->class->insist(collective->machine, &(struct coll_actions){on_send, collective});
    after_event(collective, CONVENE_OK, -1);
}

static void begin_if_held(convene_op *op, void *arg);

void collectives_on_settled(convene_context *context) { ops_each(context, begin_if_held, NULL); }

static void describe(const convene_op *op, struct text *text) {
    text_add(text, "%s %llu", call_name(collective_of(op)->call),
             (unsigned long long)collective_of(op)->number + 1);
}

static void on_cancel(convene_op *op) { give_up(collective_of(op), CONVENE_ECANCELED, NULL); }

static void on_free(convene_op *op) {
    struct collective *collective = collective_of(op);
    if (!collective->class->detach) return;
    collective->is_stepping = true;
    after_event(collective, collective_return_loan(collective), -1);
}

static void stop(convene_op *op) {
    struct collective *collective = collective_of(op);
    convene_context *context = op->context;
    bool has_failed = op->status != CONVENE_OK;
    bool has_unsent = collective->record && collective->record->unsent > 0;
    if (op->group->newest == collective) op->group->newest = NULL;
    if (collective->hh.tbl) HASH_DEL(op->group->pending, collective);
    if (!op->group->newest && !op->group->pending) timer_stop(&op->group->watch);
    if (collective->record) {
        /* An operation with practically no deadline must not keep a close waiting forever. */
        bool is_endless = op->deadline - op->ended_at > 365 * 24 * 3600 * SECOND;
        collective->record->needed_until =
            is_endless ? op->ended_at + op->group->settings.timeout : op->deadline;
    }
    send_record_release(collective->record, has_failed);
    collective->record = NULL;
    if (collective->class->detach) collective_return_loan(collective);
    if (op->suspicions) {
        struct op_id id = collective_id(collective);
        diagnosis_withdraw(op, &id);
    }
    int64_t wait = MIN(((op->ended_at - op->started_at) >> 10) + 1, UINT32_MAX);
    op->group->waits[collective->number % WAITS_KEPT] =
        collective->synchronizes && !has_failed ? (uint32_t)wait : 0;
    context->ops.has_succeeded |= !has_failed;
    if (!has_failed) {
        op->group->succeeded = MAX(op->group->succeeded, collective->number + 1);
        return;
    }
    if (op->status == CONVENE_ECLOSED || context->errors.failure) {
        op->group->cut_short_bits |= UINT64_C(1) << collective->number % 64;
        op->group->cut_short = MIN(op->group->cut_short, collective->number);
        op->group->cut_short_end = MAX(op->group->cut_short_end, collective->number + 1);
    }
    if (!collective->has_begun)
        unexpected_free(context, unexpected_take(op->group, collective->number));
    context->review.needs_pruning |= has_unsent;
    if (has_unsent) loop_within(&context->loop, &context->review.timer, 0);
}

static void on_timer(convene_op *op) {
    struct op_id id = collective_id(collective_of(op));
    diagnosis_on_timer(op, &id);
}

static void blocker(const convene_op *op, struct blocker *blocker) {
    blocker->id = collective_id(collective_of(op));
    rankset_add_all(blocker->members, &op->group->members);
}

static bool delivers(const convene_op *op) { return !collective_of(op)->synchronizes; }

static void destroy(convene_op *op) { collective_of(op)->class->free(collective_of(op)->machine); }

static const void *result(const convene_op *op, int rank, size_t *size) {
    const struct collective *collective = collective_of(op);
    if (op->status != CONVENE_OK || !collective->class->result ||
        collective->call[CALL_KIND] == COLL_SPLIT)
        return NULL;
    return collective->class->result(collective->machine, rank, size);
}

static const char *inspect(const convene_op *op, struct rankset *awaited) {
    const struct collective *collective = collective_of(op);
    if (collective_is_held(collective)) return "setting up shared memory";
    if (collective_awaits_census(collective)) return "until all know the hosts";
    if (!collective->has_begun) return "until all members have joined";
    collective_awaited(collective, awaited);
    return collective->class->is_done(collective->machine)
               ? "sending"
               : collective->class->state_name(collective->machine);
}

static const struct op_class collective_class = {.describe = describe,
                                                 .on_timer = on_timer,
                                                 .on_change = collective_on_change,
                                                 .on_cancel = on_cancel,
                                                 .on_free = on_free,
                                                 .stop = stop,
                                                 .destroy = destroy,
                                                 .result = result,
                                                 .inspect = inspect,
                                                 .blocker = blocker,
                                                 .delivers = delivers,
                                                 .next_link = collective_next_link,
                                                 .is_collective = true};

static void begin_if_held(convene_op *op, void *arg) {
    (void)arg;
    if (op->class != &collective_class) return;
    if (collective_of(op)->has_begun)
        collective_insist(collective_of(op));
    else
        collective_begin_if_due(collective_of(op));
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
    context_catch_up(group->context);
    return collective_launch(group, call, class, machine, op);
}

int collective_launch(convene_group *group, const struct coll_call *call,
                      const struct machine_class *class, void *machine, convene_op **op) {
    convene_context *context = group->context;
    struct pool *pool = context_pool(context);
    struct collective *collective =
        machine ? op_new_now(group, &collective_class, sizeof *collective) : NULL;
    if (!collective) {
        if (machine) class->free(machine);
        return context_no_memory(context);
    }
    *op = &collective->op;
    collective->class = class;
    collective->machine = machine;
    collective->number = group->started++;
    store_call(collective->call, call);
    collective->synchronizes = call_synchronizes(collective->call);
    collective->layout_use = collective_layout_use(collective);
    bool is_noted =
        collective->synchronizes || history_add(group, collective->number, collective->call);
    if (!group->has_epoch && context->bootstrap.layout) group_fix_epoch(group);
    if (group->offers) flow_answer_offers(group);
    if (op_is_stillborn(*op)) return CONVENE_OK;

    if (group->reports) {
        struct op_id id = collective_id(collective);
        struct report *report = reports_take(group, &id);
        if (report) op_fail_by(*op, report, "");
        report_unref(report);
    }
    if (!rankset_is_empty(&group->restarted) && op_is_pending(*op)) collective_on_change(*op);
    if (!op_is_pending(*op)) return CONVENE_OK;
    collective->record = send_record_new(pool, on_sent, collective);
    if (!is_noted || !collective->record || !enlist(collective)) {
        give_up(collective, CONVENE_ENOMEM, convene_strerror(CONVENE_ENOMEM));
        return CONVENE_OK;
    }
    collective_begin_if_due(collective);
    if (!op_is_pending(*op)) return CONVENE_OK;
    group->watch.fire = group_watch;
    loop_within(&context->loop, &group->watch, context->loop.timing.watch);
    if (!rankset_is_empty(&context->membership.table.down)) collective_on_change(*op);
    return CONVENE_OK;
}

void *collective_machine(const convene_op *op, const struct machine_class *class) {
    bool is_such = op && op->class == &collective_class && op->status == CONVENE_OK &&
                   collective_of(op)->class == class;
    return is_such ? collective_of(op)->machine : NULL;
}

struct link *collective_next_link(const convene_op *op) {
    const struct collective *collective = collective_of(op);
    if (!collective->has_begun || !collective->class->next_sender || collective->record->unsent > 0)
        return NULL;
    int rank = collective->class->next_sender(collective->machine);
    return rank < 0 ? NULL : link_find(&op->context->links, group_to_world(op->group, rank));
}

bool collective_wants(convene_context *context, const struct link *link, const unsigned char *head,
                      size_t size) {
    if (!head[HEAD_IS_EXPECTED]) return flow_has_room(link, size);
    struct group_id id = load_group_id(head + HEAD_GROUP);
    const convene_group *group = group_find(context, &id);
    return group && collective_find(group, load64(head + HEAD_NUMBER));
}

bool collective_place(convene_context *context, const struct link *link, const unsigned char *head,
                      size_t size, convene_slice *place) {
    struct group_id id = load_group_id(head + HEAD_GROUP);
    const convene_group *group = group_find(context, &id);
    const struct collective *collective =
        group ? collective_find(group, load64(head + HEAD_NUMBER)) : NULL;
    if (!collective || !collective->has_begun || !collective->class->place ||
        memcmp(head + HEAD_CALL, collective->call, CALL_SIZE) != 0 ||
        load16(head + HEAD_HOSTS) != collective->hosts)
        return false;
    struct coll_tag tag = tag_of(head);
    return collective->class->place(collective->machine, group_from_world(group, link->rank), &tag,
                                    size, place);
}

int collective_on_block(convene_context *context, struct link *link, const unsigned char *head,
                        const convene_slice *body, size_t size) {
    struct group_id id = load_group_id(head + HEAD_GROUP);
    uint64_t number = load64(head + HEAD_NUMBER);
    convene_group *group;
    int status = group_expect(context, &id, &group);
    struct collective *collective = group ? collective_find(group, number) : NULL;
    /* A block that is marked as expected before its operation has started was meant for an earlier
     * process. */
    bool is_unexpected = collective ? !collective->has_begun
                                    : group && !group->is_freed && number >= group->started &&
                                          !head[HEAD_IS_EXPECTED];
    if (status == CONVENE_OK) status = flow_check(link, head, size);
    if (status == CONVENE_OK && is_unexpected) status = unexpected_keep(group, link, head, body);
    if (status != CONVENE_OK) return status;

    /* The block's credit may let the last send leave, which ends it. */
    if (collective) op_hold(&collective->op);
    flow_on_block(context, link, head, size, is_unexpected);
    if (!collective) {
        if (!is_unexpected) collective_on_check(context, link, head);
        return CONVENE_OK;
    }
    if (!is_unexpected && op_is_pending(&collective->op))
        take_block(collective, link->rank, head, body);
    if (collective->layout_use == LAYOUT_BY_CENSUS && op_is_pending(&collective->op))
        collective_begin_if_due(collective);
    op_unref(&collective->op);
    return CONVENE_OK;
}
