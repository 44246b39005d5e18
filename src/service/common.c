/* The services' messages and the checks of their arguments. */
#include "service/services.h"

int service_send(convene_context *context, int rank, uint8_t type, const struct group_id *id,
                 struct writer *body) {
    unsigned char head[SERVICE_HEAD_SIZE] = {type};
    store_group_id(head + SERVICE_GROUP, id);
    bool is_needed = context->state <= CONTEXT_DRAINING;
    struct link *link = is_needed && !body->failed ? wireup_link(&context->wireup, rank) : NULL;
    struct message *message =
        link ? message_new(context_pool(context), head, sizeof head, &body->bytes, 1, NULL) : NULL;
    slice_drop(&body->bytes);
    if (message) link_post(link, LANE_DATA, message);
    return message || !is_needed ? CONVENE_OK : CONVENE_ENOMEM;
}

void write_padding(struct writer *writer) {
    write_raw(writer, &(uint64_t){0}, align8(writer->bytes.size) - writer->bytes.size);
}

convene_slice read_padded(struct reader *reader, const convene_slice *whole, uint64_t size) {
    size_t offset = whole->size - reader->left;
    reader->failed |= size > CONVENE_VALUE_MAX;
    if (!reader->failed) read_raw(reader, align8((size_t)size));
    return reader->failed ? (convene_slice){0} : slice_part(*whole, offset, (size_t)size);
}

void write_name(struct writer *writer, const char *name) {
    write_blob(writer, name, strlen(name) + 1);
    write_padding(writer);
}

const char *read_name(struct reader *reader) {
    size_t size;
    const char *name = read_blob(reader, &size);
    reader->failed |=
        !name || size < 2 || size > CONVENE_NAME_MAX + 1 || strnlen(name, size) != size - 1;
    if (!reader->failed) read_raw(reader, align8(size) - size);
    return reader->failed ? NULL : name;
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
