/* The sender's side of a submission. It waits in the backlog for a slot, which stays taken until
 * the answer comes, also if the operation has ended by then: that is the back-pressure.
 *
 *   backlog -> in a slot -> ended; back to the backlog if no handler came and time is left
 *              in a slot <-> parked, while rank 0 is down and may return
 *
 * Only the sender addresses a submission to a successor of rank 0, and only while it has no reply.
 * A parked one keeps its ticket, so a rank 0 that was wrongly held dead knows it for a repeat. */
#include "service/relay.h"

/* No further submission takes a slot while this many bytes are on their way. */
#define FLYING_MOST (256 * KIB)

struct slot {
    uint64_t serial; /* is 0 if the slot is free */
    struct submission *submission;
};

struct submission {
    convene_op op;
    struct relay *relay; /* is set while it is pending */
    int slot;            /* is -1 in the backlog */
    uint64_t number;
    bool is_parked;
    bool is_unattended; /* the host has no operation through which to learn of a failure */
    int code;
    convene_slice record, reply;
    struct submission *prev, *next;
    char topic[];
};

static const char unknown[] = "whether it was served is unknown";

static struct submission *submission_of(const convene_op *op) { return (struct submission *)op; }

/* Nobody would hear of such a submission's failure, so it waits for rank 0 for as long as its group
 * is in use. */
static bool outlasts_root(const struct submission *submission) {
    const convene_op *op = &submission->op;
    return submission->is_unattended && op->context->settings.rejoin && !op->group->is_freed &&
           op->context->state == CONTEXT_RUNNING;
}

static size_t weight_of(const struct submission *submission) {
    return sizeof *submission + submission->record.size;
}

static void enter_backlog(struct submission *submission) {
    struct relay *relay = submission->relay;
    submission->slot = -1;
    DL_APPEND(relay->backlog, submission);
    relay->backlog_size += weight_of(submission);
}

static void leave_backlog(struct submission *submission) {
    DL_DELETE(submission->relay->backlog, submission);
    submission->relay->backlog_size -= weight_of(submission);
}

/* Takes the lowest free slot, so that rank 0 remembers no more slots than were needed at once. */
static int free_slot(struct relay *relay) {
    int slot = 0;
    while (slot < relay->slot_count && relay->slots[slot].serial) slot++;
    if (slot < relay->slot_count) return slot;
    struct slot *slots =
        pool_grow(context_pool(relay->context), relay->slots, (size_t)(slot + 1) * sizeof *slots);
    if (!slots) return -1;
    relay->slots = slots;
    slots[relay->slot_count++] = (struct slot){0};
    return slot;
}

static int send_in_slot(struct relay *relay, struct submission *submission, int slot,
                        uint64_t serial) {
    convene_context *context = relay->context;
    const struct membership *membership = &context->membership;
    convene_slice *bytes = &submission->record;
    if (outlasts_root(submission))
        submission->op.deadline = context->loop.now + submission->op.group->settings.timeout;
    struct record record = {.ticket = {(uint32_t)context->settings.rank, (uint32_t)slot,
                                       membership->links->incarnation, serial},
                            .whole = *bytes};
    store32(bytes->data + RECORD_ORIGIN, record.ticket.origin);
    store32(bytes->data + RECORD_SLOT, record.ticket.slot);
    store64(bytes->data + RECORD_INCARNATION, record.ticket.incarnation);
    store64(bytes->data + RECORD_SERIAL, record.ticket.serial);
    store32(bytes->data + RECORD_RESTARTS, membership_restarts(membership, context->settings.rank));
    store32(bytes->data + RECORD_ROOT_RESTARTS, membership_restarts(membership, relay->root));
    store64(bytes->data + RECORD_NUMBER, submission->number);
    store64(bytes->data + RECORD_PATIENCE,
            (uint64_t)MAX(submission->op.deadline - context->loop.now, 0));
    return relay_take(relay, &record, context->settings.rank, context->settings.batch_window);
}

static int admit(struct relay *relay, struct submission *submission) {
    int slot = free_slot(relay);
    uint64_t serial = ++relay->context->services->serials;
    int status = slot < 0 ? CONVENE_ENOMEM : send_in_slot(relay, submission, slot, serial);
    if (status != CONVENE_OK) return status;
    leave_backlog(submission);
    submission->slot = slot;
    relay->slots[slot] = (struct slot){serial, submission};
    relay->flying_count++;
    relay->flying_size += submission->record.size;
    return CONVENE_OK;
}

static void vacate(struct relay *relay, int slot, size_t size) {
    relay->slots[slot] = (struct slot){0};
    relay->flying_count--;
    relay->flying_size -= size;
}

static void park(struct relay *relay, struct submission *submission) {
    struct submission *later = relay->parked;
    while (later && later->number < submission->number) later = later->next;
    DL_PREPEND_ELEM(relay->parked, later, submission);
    submission->is_parked = true;
    /* The member that turned it back may have yet to hear of rank 0's return. */
    struct loop *loop = &relay->context->loop;
    loop_within(loop, &relay->flush, loop->timing.patience);
}

static void unpark(struct submission *submission) {
    DL_DELETE(submission->relay->parked, submission);
    submission->is_parked = false;
}

/* Submissions that went to an earlier rank 0 must come back first, or newer ones would overtake
 * them. */
static bool awaits_root(const struct relay *relay) {
    const struct membership *membership = &relay->context->membership;
    if (!membership->rejoin || relay->root == membership_rank(membership)) return false;
    uint32_t restarts = membership_restarts(membership, relay->root);
    for (int slot = 0; slot < relay->slot_count; slot++) {
        const struct submission *submission = relay->slots[slot].submission;
        if (submission && !submission->is_parked &&
            load32(submission->record.data + RECORD_ROOT_RESTARTS) < restarts)
            return true;
    }
    return membership_is_down(membership, relay->root);
}

void submissions_admit(struct relay *relay) {
    if ((!relay->parked && !relay->backlog) || awaits_root(relay)) return;
    for (struct submission *first; (first = relay->parked);) {
        if (send_in_slot(relay, first, first->slot, relay->slots[first->slot].serial) == CONVENE_OK)
            unpark(first);
        else
            op_fail_without_memory(&first->op);
    }
    while (relay->backlog && relay->flying_count < SLOTS && relay->flying_size < FLYING_MOST)
        if (admit(relay, relay->backlog) != CONVENE_OK) op_fail_without_memory(&relay->backlog->op);
}

bool submissions_are_pending(const struct relay *relay) {
    for (int slot = 0; slot < relay->slot_count; slot++)
        if (relay->slots[slot].submission) return true;
    return relay->backlog;
}

/* Returns rank 0's fate, which is CONVENE_PRESENT unless the outcome says that it is down. */
static convene_fate fate_of_root(unsigned outcome) {
    return outcome == OUTCOME_DEAD       ? CONVENE_DEAD
           : outcome == OUTCOME_LEFT     ? CONVENE_LEFT
           : outcome == OUTCOME_VANISHED ? CONVENE_UNKNOWN
                                         : CONVENE_PRESENT;
}

static void end_by(struct submission *submission, const struct relayed *item) {
    convene_op *op = &submission->op;
    int root = submission->relay->root;
    switch (item->outcome) {
    case OUTCOME_REPLIED:
        submission->code = item->code;
        /* Even an empty reply needs a buffer, to count as present. */
        submission->reply =
            slice_hold(item->reply.buffer ? item->reply : slice_part(item->record, 0, 0));
        op_succeed(op);
        break;
    case OUTCOME_NO_HANDLER:
        if (op->context->loop.now < op->deadline && !submission->is_unattended)
            enter_backlog(submission); /* it has been given more time */
        else
            op_blame(op, CONVENE_ETIMEDOUT, root, CONVENE_LATE,
                     "it has no handler, so this was not served");
        break;
    case OUTCOME_NO_GROUP:
        op_blame(op, CONVENE_EPEER, root, CONVENE_LEFT, "it has freed the group");
        break;
    case OUTCOME_NO_MEMORY:
        op_fail(op, CONVENE_ENOMEM, "rank %d had no memory for its reply", root);
        break;
    case OUTCOME_DEAD:
    case OUTCOME_LEFT:
    case OUTCOME_VANISHED:
        op_blame(op, CONVENE_EPEER, root, fate_of_root(item->outcome),
                 item->was_sent ? unknown : "this was not sent");
        break;
    default: op_fail(op, CONVENE_EREFUSED, "rank %d takes it for a predecessor's", root);
    }
}

void submission_on_answer(struct relay *relay, const struct relayed *item) {
    if (item->ticket.slot >= (uint32_t)relay->slot_count) return;
    struct slot *slot = &relay->slots[item->ticket.slot];
    if (slot->serial != item->ticket.serial) return;
    struct submission *submission = slot->submission;
    if (submission && relay->context->settings.rejoin && fate_of_root(item->outcome) &&
        relay->root != relay->context->settings.rank) {
        park(relay, submission);
        return;
    }
    vacate(relay, (int)item->ticket.slot, item->record.size);
    if (submission) end_by(submission, item);
    if (relay->backlog || relay->parked)
        relay_expect_flush(relay, relay->context->settings.batch_window);
}

static void describe(const convene_op *op, struct text *text) {
    describe_named(text, "submission", submission_of(op)->topic);
}

static void on_timer(convene_op *op) {
    const struct submission *submission = submission_of(op);
    const struct membership *membership = &op->context->membership;
    int root = submission->relay->root;
    const char *note = submission->slot >= 0 ? unknown
                       : awaits_root(submission->relay)
                           ? "this was not sent"
                           : "this was not sent, as earlier ones have no reply";
    if (op->context->loop.now >= op->deadline && outlasts_root(submission))
        op->deadline = op->context->loop.now + MAX(op->group->settings.timeout, SECOND);
    if (op->context->loop.now < op->deadline)
        op_wake_at(op, op->deadline);
    else if (membership_is_down(membership, root))
        op_blame(op, CONVENE_EPEER, root, table_get(&membership->table, root).fate, note);
    else
        op_blame_overdue(op, SERIES_REPLY, root, note, note);
}

static void stop(convene_op *op) {
    struct submission *submission = submission_of(op);
    struct relay *relay = submission->relay;
    if (relay && submission->slot < 0) leave_backlog(submission);
    if (relay && submission->slot >= 0) relay->slots[submission->slot].submission = NULL;
    if (submission->is_parked) {
        unpark(submission);
        vacate(relay, submission->slot, submission->record.size);
    }
    if (relay && (relay->backlog || relay->parked))
        relay_expect_flush(relay, op->context->settings.batch_window);
    if (relay) services_unref(relay->home);
    slice_drop(&submission->record);
}

static void destroy(convene_op *op) { slice_drop(&submission_of(op)->reply); }

static const void *result(const convene_op *op, int rank, size_t *size) {
    *size = submission_of(op)->reply.size;
    return rank == 0 ? submission_of(op)->reply.data : NULL;
}

static const char *inspect(const convene_op *op, struct rankset *awaited) {
    rankset_add(awaited, submission_of(op)->relay->root);
    return submission_of(op)->slot < 0 ? "not sent yet" : "sent";
}

static void blocker(const convene_op *op, struct blocker *blocker) {
    inspect(op, blocker->members);
    blocker_of_service(blocker, SERIES_REPLY);
}

static bool delivers(const convene_op *op) {
    (void)op;
    return true;
}

static const struct op_class submission_class = {.describe = describe,
                                                 .on_timer = on_timer,
                                                 .stop = stop,
                                                 .destroy = destroy,
                                                 .result = result,
                                                 .inspect = inspect,
                                                 .blocker = blocker,
                                                 .delivers = delivers};

const int *submission_code(const convene_op *op) {
    return op->class == &submission_class ? &submission_of(op)->code : NULL;
}

static int begin(struct submission *submission, struct relay *relay, const void *data,
                 size_t size) {
    convene_context *context = relay->context;
    struct writer record = {.pool = context_pool(context)};
    wire_encode(&record, wire_request_body,
                &(struct request_body){RECORD_SIZE, (unsigned char[RECORD_SIZE]){0},
                                       submission->topic, wire_bytes(data, size)});
    submission->record = record.bytes;
    if (record.failed) return CONVENE_ENOMEM;
    submission->relay = relay;
    submission->number = ++context->services->serials;
    services_hold(relay->home);
    enter_backlog(submission);
    relay_expect_flush(relay, context->settings.batch_window);
    return CONVENE_OK;
}

int convene_submit(convene_group *group, const char *topic, const void *data, size_t size,
                   convene_op **op) {
    LOCK_OF(group);
    convene_op *unwanted;
    int status = op_check(group, op ? op : &unwanted, "submit");
    if (status == CONVENE_OK) status = check_name(group->context, "submit", "topic", topic);
    if (status == CONVENE_OK) status = check_value(group->context, "submit", data, size);
    if (status != CONVENE_OK) return status;
    convene_context *context = group->context;
    struct relay *relay = relay_of(group_services(group));
    if (relay && relay->backlog && relay->backlog_size + size > context->settings.memory_limit)
        return context_refuse(context, CONVENE_ELIMIT,
                              "submit: %zu bytes wait for rank 0 already, and memory_limit is %zu",
                              relay->backlog_size, context->settings.memory_limit);
    if (!op && relay && !context->settings.rejoin &&
        membership_is_down(&context->membership, relay->root))
        return context_refuse(context, CONVENE_EPEER, "submit: rank %d is gone", relay->root);
    size_t topic_size = strlen(topic) + 1;
    struct submission *submission =
        relay ? op_new(group, &submission_class, sizeof *submission + topic_size) : NULL;
    if (!submission) return context_no_memory(context);
    memcpy(submission->topic, topic, topic_size);
    submission->is_unattended = !op;
    if (!op_is_stillborn(&submission->op)) status = begin(submission, relay, data, size);
    return op_hand_out(&submission->op, status, op);
}
