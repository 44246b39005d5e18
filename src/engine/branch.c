/* Handing a sweep's targets to forwarders, and routing around those that fail. */
#include "engine/branch.h"

/* The nanoseconds that a byte may take to reach each of a forwarder's branches. */
enum { BYTE_TIME = 10 * SPAN_FANOUT };
/* A member that is cut off from all must not dial them all. */
enum { BRANCHES_MOST = 512 };

static bool send_ask(struct sweep *sweep, struct link *link, const struct rankset *rest) {
    const struct sweep_request *request = &sweep->request;
    unsigned char head[ASK_SIZE] = {MESSAGE_ASK, request->kind};
    store32(head + ASK_ORIGIN, (uint32_t)sweep->origin);
    store64(head + ASK_ID, sweep->id);
    store64(head + ASK_BUDGET, (uint64_t)MAX(sweep->until - sweep_now(sweep) - SWEEP_MARGIN, 0));
    store64(head + ASK_LEAST_WAIT, (uint64_t)request->least_wait);
    store64(head + ASK_PAYLOAD, request->payload.size);
    store32(head + ASK_LIFE, wireup_life(&sweep->context->wireup, link->rank));
    struct writer targets = {.pool = rest->pool};
    write_rankset(&targets, rest);
    convene_slice body[] = {request->payload, targets.bytes};
    struct message *message =
        targets.failed ? NULL
                       : message_new(rest->pool, head, sizeof head, body, LENGTH_OF(body), NULL);
    slice_drop(&targets.bytes);
    if (message) link_post(link, sweep_lane(sweep, request->payload.size), message);
    return message;
}

/* Moves the first `count` ranks of `from` to `to`. */
static void take_first(struct rankset *from, int count, struct rankset *to) {
    int last = rankset_nth(from, count - 1);
    for (int i = 0; i < from->length && from->ranges[i].first <= last; i++)
        rankset_add_range(to, from->ranges[i].first, MIN(from->ranges[i].last, last));
    rankset_remove_range(from, 0, last);
}

static void branch_out(struct sweep *sweep, struct rankset *ranks, int count) {
    convene_context *context = sweep->context;
    struct branch *branch = pool_alloc(context_pool(context), sizeof *branch);
    sweep->tally.failed |= !branch;
    if (!branch) return;
    *branch = (struct branch){.head = rankset_next(ranks, -1), .rest.pool = ranks->pool};
    take_first(ranks, count, &branch->rest);
    rankset_remove(&branch->rest, branch->head);
    LL_PREPEND(sweep->branches, branch);
    sweep->branch_count++;
    struct link *link = wireup_link(&context->wireup, branch->head);
    sweep->tally.failed |= !link || !send_ask(sweep, link, &branch->rest);
    if (link && link->is_ended) absences_mark_gone(sweep, branch->head);
    bool is_suspect =
        !link || link->is_ended || link->is_blamed || link_silence(link) >= sweep_patience(context);
    /* To route around one that is still receiving would only send the payload more often. */
    int64_t transit =
        MIN((int64_t)sweep->request.payload.size * BYTE_TIME, sweep->request.budget / 4);
    if (sweep_lane(sweep, sweep->request.payload.size) == LANE_CONTROL) transit = 0;
    branch->expect_by = sweep_now(sweep) + (is_suspect ? 0 : sweep_patience(context) + transit);
    if (is_suspect) loop_within(&context->loop, &sweep->timer, 0);
}

void branches_fan_out(struct sweep *sweep, struct rankset *ranks) {
    rankset_keep_only(ranks, &sweep->pending);
    struct span whole = {0, rankset_count(ranks)};
    for (int i = 0; span_part(whole, i).count > 0 && !ranks->failed; i++)
        branch_out(sweep, ranks, span_part(whole, i).count);
    sweep->tally.failed |= ranks->failed;
    rankset_clear(ranks);
}

void branches_tend(struct sweep *sweep) {
    struct wireup *wireup = &sweep->context->wireup;
    for (struct branch *branch = sweep->branches; branch; branch = branch->next) {
        struct link *link = link_find(&wireup->links, branch->head);
        if (link && rankset_has(&sweep->pending, branch->head)) link_probe(link);
        if (sweep_now(sweep) >= branch->expect_by && sweep->branch_count < BRANCHES_MOST &&
            !wireup_is_cut_off(wireup))
            branches_fan_out(sweep, &branch->rest);
    }
}

void branches_on_answer(struct sweep *sweep, int head, int64_t next_within) {
    for (struct branch *branch = sweep->branches; branch; branch = branch->next)
        if (branch->head == head)
            branch->expect_by = sweep_now(sweep) + next_within + sweep_patience(sweep->context);
}

void branches_free(struct sweep *sweep) {
    for (struct branch *branch; (branch = sweep->branches); pool_free(branch)) {
        sweep->branches = branch->next;
        rankset_clear(&branch->rest);
    }
}

void sweeps_on_ended(convene_context *context, const struct link *link) {
    for (struct sweep *sweep = context->sweeps; sweep; sweep = sweep->hh.next) {
        for (struct branch *branch = sweep->branches; branch; branch = branch->next) {
            if (branch->head != link->rank) continue;
            if (rankset_has(&sweep->pending, link->rank)) absences_mark_gone(sweep, link->rank);
            branch->expect_by = sweep_now(sweep);
            loop_within(&context->loop, &sweep->timer, 0);
        }
    }
}

bool sweeps_are_forwarding(const convene_context *context) {
    for (const struct sweep *sweep = context->sweeps; sweep; sweep = sweep->hh.next) {
        for (const struct branch *branch = sweep->branches; branch; branch = branch->next)
            if (rankset_overlaps(&branch->rest, &sweep->pending)) return true;
    }
    return false;
}
