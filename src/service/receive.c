/* A message goes to the oldest receive that matches it, and a receive takes the oldest message.
 * Invariant: no kept message matches a pending receive. */
#include "engine/flow.h"
#include "service/transfer.h"

struct receive {
    struct transfer transfer;
    struct queue *queue; /* is set while it waits */
    int sender;          /* is a rank of the group, or CONVENE_ANY_RANK until it has a message */
    convene_slice body;
    struct receive *prev, *next;
};

/* A kept message is in its sender's queue, and also in that of any rank. */
struct kept {
    struct queue *queue, *any;
    struct link *creditor; /* is NULL unless the message holds credit */
    bool is_notice;
    convene_slice body;
    struct kept *prev, *next, *prev_of_any, *next_of_any;
};

static struct receive *receive_of(const convene_op *op) { return (struct receive *)op; }

static convene_context *context_of(const struct queue *queue) {
    return queue->mailbox->home->context;
}

static struct queue *any_of(const struct queue *queue) {
    return queue_find(queue->mailbox, queue->key.tag, CONVENE_ANY_RANK);
}

static bool answer(const struct queue *queue, uint8_t type) {
    return mailbox_signal(link_find(&context_of(queue)->links, queue->key.rank),
                          &queue->mailbox->home->group->id, type,
                          &(struct tagged){queue->key.tag, queue->offer_serial, 0});
}

static void set_offer(struct queue *queue, enum offer_state state) {
    if (queue->offer == state) return;
    struct queue *any = any_of(queue);
    if (queue->offer == OFFER_OPEN) DL_DELETE(any->open_offers, queue);
    if (state == OFFER_OPEN) DL_APPEND(any->open_offers, queue);
    any->asked_for_any += (state == OFFER_ASKED_FOR_ANY) - (queue->offer == OFFER_ASKED_FOR_ANY);
    any->offer_count += (state != OFFER_NONE) - (queue->offer != OFFER_NONE);
    queue->offer = state;
}

static bool ask(struct queue *queue, enum offer_state state) {
    bool is_sent = answer(queue, MESSAGE_TAGGED_ASK);
    if (is_sent)
        set_offer(queue, state);
    else
        mailbox_review_within(queue->mailbox, RETRY_FOR_MEMORY);
    return is_sent;
}

/* Asks for as many offered messages as there are receives to take them. */
void receives_review(struct queue *queue) {
    if (queue->offer == OFFER_OPEN && queue->receives) ask(queue, OFFER_ASKED);
    while (queue->open_offers && queue->asked_for_any < queue->receive_count)
        if (!ask(queue->open_offers, OFFER_ASKED_FOR_ANY)) return;
}

/* Takes ownership of the body. A notice fails the receive in the way that its send failed. */
static void complete(struct receive *receive, int sender, bool is_notice, convene_slice body) {
    convene_op *op = &receive->transfer.op;
    receive->sender = group_from_world(op->group, sender);
    receive->body = body;
    if (!is_notice) {
        op_succeed(op);
        return;
    }
    struct report *report = NULL;
    if (body.size)
        report_decode(context_pool(op->context), op->context->settings.size, body, &report);
    if (report) op_fail_by(op, report, "the send has failed");
    op_fail(op, CONVENE_ECANCELED, "rank %d gave the send up", sender);
    report_unref(report);
}

static int keep(struct mailbox *mailbox, uint32_t tag, int sender, struct link *creditor,
                bool is_notice, convene_slice body) {
    struct pool *pool = context_pool(mailbox->home->context);
    struct queue *queue = queue_of(mailbox, tag, sender);
    struct queue *any = queue ? queue_of(mailbox, tag, CONVENE_ANY_RANK) : NULL;
    struct kept *kept = any ? pool_alloc(pool, sizeof *kept) : NULL;
    if (!kept) return CONVENE_ENOMEM;
    *kept = (struct kept){queue, any, creditor, is_notice, .body = body};
    DL_APPEND(queue->kept, kept);
    DL_APPEND2(any->kept, kept, prev_of_any, next_of_any);
    pool_charge(pool, flow_cost(body.size));
    return CONVENE_OK;
}

/* Frees the kept message, and hands its body to the caller. */
static convene_slice take(struct kept *kept) {
    convene_context *context = context_of(kept->queue);
    convene_slice body = kept->body;
    struct link *creditor = kept->creditor;
    DL_DELETE(kept->queue->kept, kept);
    DL_DELETE2(kept->any->kept, kept, prev_of_any, next_of_any);
    pool_free(kept);
    pool_refund(context_pool(context), flow_cost(body.size));
    if (creditor) flow_release(context, creditor, body.size);
    return body;
}

static struct receive *oldest_receive(const struct queue *queue, const struct queue *any) {
    struct receive *own = queue ? queue->receives : NULL;
    struct receive *other = any ? any->receives : NULL;
    return !other || (own && own->transfer.op.serial < other->transfer.op.serial) ? own : other;
}

int receives_on_message(struct mailbox *mailbox, struct link *link, uint32_t tag,
                        struct envelope envelope, const convene_slice *body, bool *is_kept) {
    convene_context *context = mailbox->home->context;
    int sender = link ? link->rank : context->settings.rank;
    struct queue *queue = queue_find(mailbox, tag, sender);
    struct queue *any = queue_find(mailbox, tag, CONVENE_ANY_RANK);
    struct receive *receive = oldest_receive(queue, any);
    convene_slice own;
    int status = slice_keep(context_pool(context), body, &own);
    if (status == CONVENE_OK && !receive)
        status =
            keep(mailbox, tag, sender, envelope.has_credit ? link : NULL, envelope.is_notice, own);
    if (status != CONVENE_OK) {
        slice_drop(&own);
        return status;
    }
    *is_kept = !receive;
    if (receive) complete(receive, sender, envelope.is_notice, own);
    if (queue) set_offer(queue, OFFER_NONE);
    if (any) receives_review(any);
    return CONVENE_OK;
}

/* If more credit makes room for the message, its sender need not wait for a receive. */
int receives_on_offer(struct mailbox *mailbox, struct link *link, const struct tagged *offer) {
    struct queue *queue = queue_of(mailbox, offer->tag, link->rank);
    struct queue *any = queue ? queue_of(mailbox, offer->tag, CONVENE_ANY_RANK) : NULL;
    if (!any || !flow_widen(mailbox->home->context, link)) return CONVENE_ENOMEM;
    set_offer(queue, offer->serial ? OFFER_OPEN : OFFER_NONE);
    queue->offer_serial = offer->serial;
    receives_review(queue);
    receives_review(any);
    if (queue->offer == OFFER_OPEN && offer->size <= CONVENE_VALUE_MAX &&
        flow_has_room(link, offer->size))
        answer(queue, MESSAGE_TAGGED_ROOM);
    return CONVENE_OK;
}

/* What has arrived can still be received, but the link's credit starts afresh. */
void receives_on_ended(struct queue *queue) {
    for (struct kept *kept = queue->kept; kept; kept = kept->next) kept->creditor = NULL;
    if (queue->offer == OFFER_ASKED_FOR_ANY) mailbox_review_within(queue->mailbox, 0);
    set_offer(queue, OFFER_NONE);
}

void receives_close(struct queue *queue) {
    while (queue->kept) {
        convene_slice body = take(queue->kept);
        slice_drop(&body);
    }
    if (queue->offer && context_of(queue)->state == CONTEXT_RUNNING)
        answer(queue, MESSAGE_TAGGED_REFUSAL);
}

static void describe(const convene_op *op, struct text *text) {
    transfer_describe(op, "receive from", text);
}

static void on_timer(convene_op *op) { transfer_on_timer(op, "it has not sent it"); }

static void stop(convene_op *op) {
    struct receive *receive = receive_of(op);
    if (receive->queue) {
        DL_DELETE(receive->queue->receives, receive);
        receive->queue->receive_count--;
    }
    transfer_stop(&receive->transfer);
}

static void destroy(convene_op *op) { slice_drop(&receive_of(op)->body); }

static int owner(const convene_op *op) { return receive_of(op)->sender; }

static const void *result(const convene_op *op, int rank, size_t *size) {
    static const uint64_t nothing;
    const convene_slice *body = &receive_of(op)->body;
    *size = body->size;
    if (rank != owner(op) || op->status != CONVENE_OK) return NULL;
    return body->size ? body->data : (const void *)&nothing;
}

static struct link *next_link(const convene_op *op) {
    int peer = receive_of(op)->transfer.peer;
    return peer < 0 ? NULL : link_find(&op->context->links, peer);
}

static const struct op_class receive_class = {.describe = describe,
                                              .on_timer = on_timer,
                                              .on_change = transfer_on_change,
                                              .stop = stop,
                                              .destroy = destroy,
                                              .result = result,
                                              .owner = owner,
                                              .next_link = next_link,
                                              .inspect = transfer_inspect,
                                              .blocker = transfer_blocker};

static int start(struct receive *receive) {
    struct transfer *transfer = &receive->transfer;
    struct queue *queue = queue_of(transfer->mailbox, transfer->tag, transfer->peer);
    if (!queue) return CONVENE_ENOMEM;
    if (queue->kept) {
        int sender = queue->kept->queue->key.rank;
        bool is_notice = queue->kept->is_notice;
        complete(receive, sender, is_notice, take(queue->kept));
        return CONVENE_OK;
    }
    receive->queue = queue;
    DL_APPEND(queue->receives, receive);
    queue->receive_count++;
    receives_review(queue);
    transfer_watch(transfer);
    return CONVENE_OK;
}

int convene_receive(convene_group *group, int rank, uint32_t tag, convene_op **op) {
    LOCK_OF(group);
    int status = op_check(group, op, "receive");
    if (status == CONVENE_OK) status = check_rank(group, "receive", rank, CONVENE_ANY_RANK);
    if (status != CONVENE_OK) return status;
    struct receive *receive = transfer_new(group, rank, tag, &receive_class, sizeof *receive);
    if (!receive) return context_no_memory(group->context);
    receive->sender = rank;
    if (op_is_pending(&receive->transfer.op)) status = start(receive);
    return op_hand_out(&receive->transfer.op, status, op);
}
