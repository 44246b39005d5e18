/* Sends the services' messages, and checks their arguments. */
#include "service/services.h"

int service_send(convene_context *context, int rank, uint8_t type, const struct group_id *id,
                 wire_layout *layout, const void *content) {
    if (context->state > (type == MESSAGE_BOUNCE ? CONTEXT_FLUSHING : CONTEXT_DRAINING))
        return CONVENE_OK;
    unsigned char head[SERVICE_HEAD_SIZE] = {type};
    struct writer body = {.pool = context_pool(context)};
    store_group_id(head + SERVICE_GROUP, id);
    wire_encode(&body, layout, content);
    struct link *link = body.failed ? NULL : membership_link(&context->membership, rank);
    struct message *message =
        link ? message_new(body.pool, head, sizeof head, &body.bytes, 1, NULL) : NULL;
    slice_drop(&body.bytes);
    if (!message) return CONVENE_ENOMEM;
    if (type == MESSAGE_VALUE || type == MESSAGE_REPLIES)
        message->needed_until = context->loop.now + context->settings.group.timeout;
    link_post(link, LANE_DATA, message);
    return CONVENE_OK;
}

int service_group(const struct arrival *arrival, struct group_id *id) {
    if (arrival->head_size < SERVICE_HEAD_SIZE) return CONVENE_EPROTOCOL;
    *id = load_group_id(arrival->head + SERVICE_GROUP);
    return arrival->body ? CONVENE_OK : CONVENE_ENOMEM;
}

int op_hand_out(convene_op *op, int status, convene_op **to) {
    if (status != CONVENE_OK) op_fail(op, status, "%s", convene_strerror(status));
    if (status == CONVENE_OK && to) {
        *to = op;
        return CONVENE_OK;
    }
    status = op_is_pending(op) ? CONVENE_OK : op->status;
    if (status != CONVENE_OK) context_refuse(op->context, status, "%s", convene_op_message(op));
    convene_op_free(op);
    return status;
}

bool is_predecessor(const convene_context *context, int rank, uint32_t restarts,
                    uint64_t incarnation) {
    struct member_record record = table_get(&context->membership.table, rank);
    return restarts < record.restarts && incarnation != record.incarnation;
}

int check_open(const convene_group *group, const char *call) {
    if (!group) return CONVENE_EINVAL;
    if (group->context->state == CONTEXT_RUNNING) return CONVENE_OK;
    return context_refuse(group->context, CONVENE_ECLOSED, "%s: the context is shut down", call);
}

int check_name(convene_context *context, const char *call, const char *what, const char *name) {
    if (!name || !*name)
        return context_refuse(context, CONVENE_EINVAL, "%s: the %s is %s", call, what,
                              name ? "empty" : "NULL");
    if (strnlen(name, CONVENE_NAME_MAX + 1) <= CONVENE_NAME_MAX) return CONVENE_OK;
    return context_refuse(context, CONVENE_ELIMIT, "%s: the %s is longer than %d bytes", call, what,
                          CONVENE_NAME_MAX);
}

int check_rank(const convene_group *group, const char *call, int rank, int least) {
    if (rank >= least && rank < group->size) return CONVENE_OK;
    return context_refuse(group->context, CONVENE_EINVAL, "%s: rank %d is not within 0-%d", call,
                          rank, group->size - 1);
}

int check_value(convene_context *context, const char *call, const void *data, size_t size) {
    if (!data && size)
        return context_refuse(context, CONVENE_EINVAL, "%s: the data is NULL, and its size %zu",
                              call, size);
    if (size <= CONVENE_VALUE_MAX) return CONVENE_OK;
    return context_refuse(context, CONVENE_ELIMIT, "%s: the size %zu is above %d", call, size,
                          CONVENE_VALUE_MAX);
}

void describe_named(struct text *text, const char *call, const char *name) {
    char shown[64];
    size_t length = strlen(name);
    error_printable(shown, sizeof shown, name, length);
    text_add(text, "%s \"%s%s\"", call, shown, length < sizeof shown ? "" : "...");
}
