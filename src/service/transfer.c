#include "service/transfer.h"

#include <inttypes.h>

static struct transfer *transfer_of(const convene_op *op) { return (struct transfer *)op; }

/* Until this member has heard of restarts, the peer is whichever process has that rank. */
static void note_restarts(struct transfer *transfer) {
    const convene_context *context = transfer->op.context;
    if (transfer->knows_restarts || transfer->peer < 0) return;
    transfer->restarts = membership_restarts(&context->membership, transfer->peer);
    transfer->knows_restarts = knows_restarts(context);
}

void *transfer_new(convene_group *group, int rank, uint32_t tag, const struct op_class *class,
                   size_t size) {
    struct mailbox *mailbox = mailbox_of(group_services(group));
    struct transfer *transfer = mailbox ? op_new(group, class, size) : NULL;
    if (!transfer) return NULL;
    mailbox_tidy(mailbox);
    services_hold(mailbox->home);
    transfer->mailbox = mailbox;
    transfer->tag = tag;
    transfer->peer = rank < 0 ? rank : group_to_world(group, rank);
    note_restarts(transfer);
    op_is_stillborn(&transfer->op);
    return transfer;
}

void transfer_stop(struct transfer *transfer) {
    services_unref(transfer->mailbox->home);
    transfer->mailbox = NULL;
}

void transfer_describe(const convene_op *op, const char *verb, struct text *text) {
    const struct transfer *transfer = transfer_of(op);
    if (transfer->peer < 0)
        text_add(text, "%s any rank", verb);
    else
        text_add(text, "%s rank %d", verb, transfer->peer);
    text_add(text, " with tag %" PRIu32, transfer->tag);
}

/* A receive from any rank fails only when all other members are gone. */
static void fail_if_alone(convene_op *op) {
    const struct membership *membership = &op->context->membership;
    int others = op->group->size - 1;
    if (others == 0 || rankset_count(&membership->table.down) < others) return;
    struct rankset fates[FATES];
    for (int fate = 0; fate < FATES; fate++)
        fates[fate] = (struct rankset){.pool = context_pool(op->context)};
    RANKSET_EACH (rank, &op->group->members) {
        convene_fate fate =
            membership_fate(membership, rank, membership_restarts(membership, rank));
        if (fate == CONVENE_PRESENT || rank == op->context->settings.rank) continue;
        rankset_add(&fates[fate], rank);
        others--;
    }
    if (others == 0) op_blame_all(op, CONVENE_EPEER, fates, "");
    for (int fate = 0; fate < FATES; fate++) rankset_clear(&fates[fate]);
}

void transfer_on_change(convene_op *op) {
    struct transfer *transfer = transfer_of(op);
    if (transfer->peer < 0) {
        fail_if_alone(op);
        return;
    }
    note_restarts(transfer);
    convene_fate fate =
        membership_fate(&op->context->membership, transfer->peer, transfer->restarts);
    if (fate != CONVENE_PRESENT && transfer->knows_restarts)
        op_blame(op, CONVENE_EPEER, transfer->peer, fate, "");
}

static bool has_link(const struct transfer *transfer) {
    return transfer->peer >= 0 && transfer->peer != transfer->op.context->settings.rank;
}

void transfer_watch(struct transfer *transfer) {
    convene_op *op = &transfer->op;
    const struct loop *loop = &op->context->loop;
    if (!op_is_pending(op)) return;
    transfer_on_change(op);
    op_wake_at(op, has_link(transfer) ? loop->now + loop->timing.patience : op->deadline);
}

void transfer_on_timer(convene_op *op, const char *if_late) {
    struct transfer *transfer = transfer_of(op);
    convene_context *context = op->context;
    if (context->loop.now < op->deadline) {
        struct link *link =
            has_link(transfer) ? membership_link(&context->membership, transfer->peer) : NULL;
        if (link) link_probe(link);
        transfer_watch(transfer);
    } else if (transfer->peer < 0) {
        op_fail(op, CONVENE_ETIMEDOUT, "no member has sent it");
    } else {
        op_blame_overdue(op, SERIES_GET, transfer->peer, "", if_late);
    }
}

const char *transfer_inspect(const convene_op *op, struct rankset *awaited) {
    const struct transfer *transfer = transfer_of(op);
    if (transfer->peer >= 0) rankset_add(awaited, transfer->peer);
    return "unmatched";
}

void transfer_blocker(const convene_op *op, struct blocker *blocker) {
    if (transfer_of(op)->peer < 0) rankset_add_all(blocker->members, &op->group->members);
    transfer_inspect(op, blocker->members);
    blocker_of_service(blocker, SERIES_GET);
}
