/* The sender's side of a submission. It waits in the backlog for a slot, which stays taken until
 * the answer comes, also if the operation has ended by then: that is the back-pressure.
 *
 *   backlog -> in a slot -> ended; back to the backlog if no handler came and time is left */
#include "service/relay.h"

/* No more take a slot while so many bytes are on their way. */
#define FLYING_MOST (256 * KIB)
#define RESTARTS_UNKNOWN UINT32_MAX

struct slot {
    uint64_t serial; /* 0 if it is free */
    struct submission *submission;
};

struct submission {
    convene_op op;
    struct relay *relay; /* while it is pending */
    int slot;            /* -1 in the backlog */
    uint32_t root_restarts;
    int code;
    convene_slice record, reply;
    struct submission *prev, *next;
    char topic[];
};

static const char unknown[] = "whether it was served is unknown";

static struct submission *submission_of(const convene_op *op) { return (struct submission *)op; }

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

/* The lowest that is free, so that rank 0 remembers no more than were needed at once. */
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

static int admit(struct relay *relay, struct submission *submission) {
    convene_context *context = relay->context;
    const struct membership *membership = &context->membership;
    convene_slice *bytes = &submission->record;
    int slot = free_slot(relay);
    if (slot < 0) return CONVENE_ENOMEM;
    if (submission->root_restarts == RESTARTS_UNKNOWN)
        submission->root_restarts = membership_restarts(membership, relay->root);
    struct record record = {.ticket = {(uint32_t)context->settings.rank, (uint32_t)slot,
                                       membership->links->incarnation,
                                       ++context->services->serials},
                            .whole = *bytes};
    store32(bytes->data + RECORD_ORIGIN, record.ticket.origin);
    store32(bytes->data + RECORD_SLOT, record.ticket.slot);
    store64(bytes->data + RECORD_INCARNATION, record.ticket.incarnation);
    store64(bytes->data + RECORD_SERIAL, record.ticket.serial);
    store32(bytes->data + RECORD_RESTARTS, membership_restarts(membership, context->settings.rank));
    store32(bytes->data + RECORD_ROOT_RESTARTS, submission->root_restarts);
    store64(bytes->data + RECORD_PATIENCE,
            (uint64_t)MAX(submission->op.deadline - context->loop.now, 0));
    int status = relay_take(relay, &record, context->settings.rank, context->settings.batch_window);
    if (status != CONVENE_OK) return status;
    leave_backlog(submission);
    submission->slot = slot;
    relay->slots[slot] = (struct slot){record.ticket.serial, submission};
    relay->flying_count++;
    relay->flying_size += bytes->size;
    return CONVENE_OK;
}

void submissions_admit(struct relay *relay) {
    while (relay->backlog && relay->flying_count < SLOTS && relay->flying_size < FLYING_MOST)
        if (admit(relay, relay->backlog) != CONVENE_OK) op_fail_without_memory(&relay->backlog->op);
}

bool submissions_are_pending(const struct relay *relay) {
    for (int slot = 0; slot < relay->slot_count; slot++)
        if (relay->slots[slot].submission) return true;
    return relay->backlog;
}

static void end_by(struct submission *submission, const struct relayed *item) {
    convene_op *op = &submission->op;
    int root = submission->relay->root;
    switch (item->outcome) {
    case OUTCOME_REPLIED:
        submission->code = item->code;
        /* An empty reply is there all the same. */
        submission->reply =
            slice_hold(item->reply.buffer ? item->reply : slice_part(item->record, 0, 0));
        op_succeed(op);
        break;
    case OUTCOME_NO_HANDLER:
        if (op->context->loop.now < op->deadline)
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
        op_blame(op, CONVENE_EPEER, root,
                 item->outcome == OUTCOME_LEFT ? CONVENE_LEFT : CONVENE_DEAD,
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
    *slot = (struct slot){0};
    relay->flying_count--;
    relay->flying_size -= item->record.size;
    if (submission) end_by(submission, item);
    if (relay->backlog) relay_expect_flush(relay, relay->context->settings.batch_window);
}

static void describe(const convene_op *op, struct text *text) {
    describe_named(text, "submission", submission_of(op)->topic);
}

static void on_timer(convene_op *op) {
    const struct submission *submission = submission_of(op);
    const char *note =
        submission->slot >= 0 ? unknown : "this was not sent, as earlier ones have no reply";
    if (op->context->loop.now < op->deadline)
        op_wake_at(op, op->deadline);
    else
        op_blame_overdue(op, SERIES_REPLY, submission->relay->root, note, note);
}

static void stop(convene_op *op) {
    struct submission *submission = submission_of(op);
    struct relay *relay = submission->relay;
    if (relay && submission->slot < 0) leave_backlog(submission);
    if (relay && submission->slot >= 0) relay->slots[submission->slot].submission = NULL;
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
    submission->root_restarts = knows_restarts(context)
                                    ? membership_restarts(&context->membership, relay->root)
                                    : RESTARTS_UNKNOWN;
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
    size_t topic_size = strlen(topic) + 1;
    struct submission *submission =
        relay ? op_new(group, &submission_class, sizeof *submission + topic_size) : NULL;
    if (!submission) return context_no_memory(context);
    memcpy(submission->topic, topic, topic_size);
    if (!op_is_stillborn(&submission->op)) status = begin(submission, relay, data, size);
    return op_hand_out(&submission->op, status, op);
}
