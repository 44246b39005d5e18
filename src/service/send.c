/* A send is held in its queue, then posted, and ends when its message has left. One that fails
 * while it is held leaves a notice in its place, so that no receive takes a later message for it.
 */
#include "engine/flow.h"
#include "service/transfer.h"

#define LENT_LEAST (64 * KIB)

struct send {
    struct transfer transfer;
    struct send_record *record;
    struct message *message; /* is set until it is posted */
    struct held *held;
    bool is_lost; /* it was lost with its link */
};

struct held {
    struct queue *queue;
    struct send *send;    /* is NULL for notices */
    uint64_t notices;     /* counts consecutive failed sends, which share the first one's report */
    convene_slice report; /* is empty if there is none */
    struct held *prev, *next;
};

static struct send *send_of(const convene_op *op) { return (struct send *)op; }

/* The link is in the middle of ending, so the timer does the rest. */
static void lose(struct send *send) {
    send->is_lost = true;
    op_wake_at(&send->transfer.op, send->transfer.op.context->loop.now);
}

static void on_sent(void *owner) {
    struct send *send = owner;
    if (send->record->dropped)
        lose(send);
    else
        op_succeed(&send->transfer.op);
}

static void void_offer(const struct held *held) {
    struct queue *queue = held->queue;
    if (queue->held != held || !queue->offered) return;
    queue->owes_offer = true;
    queue->offered = 0;
}

static void release(struct held *held) {
    void_offer(held);
    DL_DELETE(held->queue->held, held);
    held->queue->mailbox->held--;
    if (held->send) held->send->held = NULL;
    slice_drop(&held->report);
    pool_free(held);
}

static size_t size_of(const struct held *held) {
    return held->send ? held->send->message->size : held->report.size;
}

/* The send may end inside this call. */
static void post(struct send *send, struct link *link, bool is_asked_for) {
    struct message *message = send->message;
    send->message = NULL;
    send->record->needed_until = send->transfer.op.deadline;
    flow_post(link, message, is_asked_for);
}

static struct message *message_for(const struct mailbox *mailbox, uint8_t type, uint32_t tag,
                                   const convene_slice *body, struct send_record *record) {
    unsigned char head[TAGGED_HEAD_SIZE];
    store_tagged(head, type, &mailbox->home->group->id, &(struct tagged){.tag = tag});
    return message_new(context_pool(mailbox->home->context), head, sizeof head, body, 1, record);
}

/* Returns false without memory. */
static bool post_first(struct queue *queue, struct link *link, bool is_asked_for) {
    struct held *held = queue->held;
    struct send *send = held->send;
    struct message *notice = send ? NULL
                                  : message_for(queue->mailbox, MESSAGE_TAGGED_NOTICE,
                                                queue->key.tag, &held->report, NULL);
    if (!send && !notice) {
        void_offer(held);
        return false;
    }
    if (send || --held->notices == 0) release(held);
    queue->offered = 0;
    queue->owes_offer = false;
    if (send)
        post(send, link, is_asked_for);
    else
        flow_post(link, notice, is_asked_for);
    return true;
}

/* Posts the held sends that have credit. Then it offers the next, or withdraws the offer. */
static void work_off(struct queue *queue, bool is_asked_for) {
    struct mailbox *mailbox = queue->mailbox;
    struct link *link = membership_link(&mailbox->home->context->membership, queue->key.rank);
    while (link && queue->held && (is_asked_for || flow_has_credit(link, size_of(queue->held))) &&
           post_first(queue, link, is_asked_for))
        is_asked_for = false;
    if (queue->offered || (!queue->held && !queue->owes_offer)) return;
    struct tagged offer = {.tag = queue->key.tag};
    if (queue->held) {
        offer.serial = mailbox->serials = mailbox->serials % UINT32_MAX + 1;
        offer.size = size_of(queue->held);
    }
    queue->owes_offer =
        !mailbox_signal(link, &mailbox->home->group->id, MESSAGE_TAGGED_OFFER, &offer);
    if (queue->owes_offer)
        mailbox_review_within(mailbox, RETRY_FOR_MEMORY);
    else
        queue->offered = offer.serial;
}

void sends_review(struct queue *queue) {
    if (queue->owes_offer) work_off(queue, false);
}

void sends_on_answer(struct queue *queue, uint8_t type) {
    if (type != MESSAGE_TAGGED_REFUSAL) {
        work_off(queue, type == MESSAGE_TAGGED_ASK);
        return;
    }
    while (queue->held) {
        struct send *send = queue->held->send;
        release(queue->held);
        if (send)
            op_blame(&send->transfer.op, CONVENE_EPEER, queue->key.rank, CONVENE_LEFT,
                     "it has freed the group");
    }
    queue->owes_offer = false;
}

void sends_on_ended(struct queue *queue) {
    for (; queue->held; release(queue->held))
        if (queue->held->send) lose(queue->held->send);
    queue->owes_offer = false;
}

/* Takes `later` into `held` if both are notices. */
static void merge(struct held *held, struct held *later) {
    if (!later || held->send || later->send) return;
    held->notices += later->notices;
    release(later);
}

static void leave_notice(struct send *send) {
    struct held *held = send->held;
    struct queue *queue = held->queue;
    struct writer report = {.pool = context_pool(send->transfer.op.context)};
    if (send->transfer.op.report) wire_encode(&report, wire_report, send->transfer.op.report);
    if (report.failed) slice_drop(&report.bytes);
    void_offer(held);
    held->send = NULL;
    held->notices = 1;
    held->report = report.bytes;
    merge(held, held->next);
    if (held != queue->held) merge(held->prev, held);
    work_off(queue, false);
}

static void describe(const convene_op *op, struct text *text) {
    transfer_describe(op, "send to", text);
}

/* The table may not say yet why a link has ended, or the peer may have given this member up. */
static void on_timer(convene_op *op) {
    struct send *send = send_of(op);
    const struct link *link = link_find(&op->context->links, send->transfer.peer);
    if (send->is_lost) transfer_on_change(op);
    if (send->is_lost && !link_has_ended(link))
        op_blame(op, CONVENE_EPEER, link->rank, CONVENE_UNKNOWN, "its link was started afresh");
    if (op_is_pending(op)) transfer_on_timer(op, "it has not received it");
}

static void stop(convene_op *op) {
    struct send *send = send_of(op);
    /* After a close no notice is needed, since the peer learns that this member has left. */
    if (send->held && op->status == CONVENE_ECLOSED) release(send->held);
    if (send->held) leave_notice(send);
    /* A failed send still goes out if it was posted, but a close no longer waits for it. */
    if (send->record && op->status != CONVENE_OK) send->record->needed_until = 0;
    send_record_release(send->record, false);
    if (send->message) message_discard(send->message);
    transfer_stop(&send->transfer);
}

static bool delivers(const convene_op *op) {
    (void)op;
    return true;
}

static const struct op_class send_class = {.describe = describe,
                                           .on_timer = on_timer,
                                           .on_change = transfer_on_change,
                                           .stop = stop,
                                           .inspect = transfer_inspect,
                                           .blocker = transfer_blocker,
                                           .delivers = delivers};

static bool hold(struct send *send) {
    struct transfer *transfer = &send->transfer;
    struct queue *queue = queue_of(transfer->mailbox, transfer->tag, transfer->peer);
    send->held = queue ? pool_alloc(context_pool(transfer->op.context), sizeof *send->held) : NULL;
    if (!send->held) return false;
    *send->held = (struct held){.queue = queue, .send = send};
    DL_APPEND(queue->held, send->held);
    queue->mailbox->held++;
    work_off(queue, false);
    return true;
}

/* A large message that can leave at once does so from the caller's memory. Only a resend needs the
 * copy, so that is made while the peer reads. */
static void post_and_copy(struct send *send, struct link *link, convene_slice lent,
                          convene_slice copy) {
    struct message *message = send->message;
    message->references++;
    post(send, link, false);
    pool_copy(link->links->loop->pool, copy.data, lent.data, lent.size);
    message_set_body(message, slice_hold(copy));
    message_unref(message);
    if (buffer_is_shared(lent.buffer)) links_recall(link->links, lent.buffer);
}

/* `copy` has room for the data. */
static int send_to_peer(struct send *send, const void *data, convene_slice copy) {
    struct transfer *transfer = &send->transfer;
    struct mailbox *mailbox = transfer->mailbox;
    struct pool *pool = context_pool(transfer->op.context);
    struct link *link = membership_link(&transfer->op.context->membership, transfer->peer);
    send->record = link ? send_record_new(pool, on_sent, send) : NULL;
    if (!send->record) return CONVENE_ENOMEM;

    struct queue *queue = mailbox->held ? queue_find(mailbox, transfer->tag, transfer->peer) : NULL;
    bool may_leave =
        !link_has_ended(link) && !(queue && queue->held) && flow_has_credit(link, copy.size);
    convene_slice lent = {NULL, (unsigned char *)data, copy.size};
    if (may_leave && copy.size >= LENT_LEAST && link_can_borrow(link, copy.size))
        lent.buffer = buffer_new_loan(pool);
    if (!lent.buffer) pool_copy(pool, copy.data, data, copy.size);
    send->message = message_for(mailbox, MESSAGE_TAGGED, transfer->tag, lent.buffer ? &lent : &copy,
                                send->record);

    bool has_memory = send->message;
    if (has_memory && lent.buffer)
        post_and_copy(send, link, lent, copy);
    else if (has_memory && may_leave)
        post(send, link, false);
    else if (link_has_ended(link))
        send->is_lost = true;
    else
        has_memory = has_memory && hold(send);
    buffer_drop(lent.buffer);
    if (!has_memory) return CONVENE_ENOMEM;
    transfer_watch(transfer);
    return CONVENE_OK;
}

static int start(struct send *send, const void *data, size_t size) {
    struct transfer *transfer = &send->transfer;
    convene_context *context = transfer->op.context;
    convene_slice body;
    int status = slice_new(context_pool(context), size, &body);
    if (status != CONVENE_OK) return status;
    if (transfer->peer != context->settings.rank) {
        status = send_to_peer(send, data, body);
    } else {
        pool_copy(context_pool(context), body.data, data, size);
        status = receives_on_message(transfer->mailbox, NULL, transfer->tag, (struct envelope){0},
                                     &body, &(bool){0});
        if (status == CONVENE_OK) op_succeed(&transfer->op);
    }
    slice_drop(&body);
    return status;
}

int convene_send(convene_group *group, int rank, uint32_t tag, const void *data, size_t size,
                 convene_op **op) {
    LOCK_OF(group);
    int status = op_check(group, op, "send");
    if (status == CONVENE_OK) status = check_rank(group, "send", rank, 0);
    if (status == CONVENE_OK) status = check_value(group->context, "send", data, size);
    if (status != CONVENE_OK) return status;
    struct send *send = transfer_new(group, rank, tag, &send_class, sizeof *send);
    if (!send) return context_no_memory(group->context);
    if (op_is_pending(&send->transfer.op)) status = start(send, data, size);
    return op_hand_out(&send->transfer.op, status, op);
}
