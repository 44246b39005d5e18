#include "link/message.h"

#include <assert.h>
#include <string.h>

struct send_record *send_record_new(struct pool *pool, void (*on_sent)(void *owner), void *owner) {
    struct send_record *record = pool_alloc(pool, sizeof *record);
    if (record) *record = (struct send_record){.references = 1, .on_sent = on_sent, .owner = owner};
    return record;
}

static void record_unref(struct send_record *record) {
    if (record && --record->references == 0) pool_free(record);
}

void send_record_release(struct send_record *record, bool abandon) {
    if (!record) return;
    record->owner = NULL;
    record->abandoned = abandon;
    record_unref(record);
}

struct message *message_new(struct pool *pool, const void *head, size_t head_size,
                            const convene_slice *slices, size_t count, struct send_record *record) {
    assert(head_size >= 8 && head_size <= MESSAGE_HEAD_MAX && head_size % 8 == 0);
    struct message *message = pool_alloc(pool, sizeof *message + count * sizeof *slices);
    if (!message) return NULL;
    memset(message, 0, offsetof(struct message, head));
    message->references = 1;
    message->head_size = (uint8_t)head_size;
    memcpy(message->head, head, head_size);
    for (size_t i = 0; i < count; i++) {
        if (slices[i].size == 0) continue;
        message->slices[message->slice_count++] = slice_hold(slices[i]);
        message->size += slices[i].size;
    }
    message->record = record;
    if (record) {
        record->references++;
        record->unsent++;
        message->is_lent = message->slice_count && buffer_is_loan(message->slices[0].buffer);
        if (message->is_lent) record->lent += message->size;
    }
    return message;
}

void message_settle(struct message *message, bool left) {
    struct send_record *record = message->record;
    if (message->is_settled || !record) return;
    message->is_settled = true;
    record->dropped |= !left;
    if (--record->unsent == 0 && record->owner) record->on_sent(record->owner);
}

static void drop_body(struct message *message) {
    for (size_t i = 0; i < message->slice_count; i++) buffer_drop(message->slices[i].buffer);
    if (message->is_lent) message->record->lent -= message->size;
    message->is_lent = false;
}

void message_set_body(struct message *message, convene_slice body) {
    drop_body(message);
    message->slices[0] = body;
    message->slice_count = 1;
    message->skipped = message->size - body.size;
}

bool message_copy_body(struct message *message, struct pool *pool, uint64_t from) {
    convene_slice copy;
    if (slices_join(pool, message->slices, message->slice_count, from, &copy) != CONVENE_OK)
        return false;
    message_set_body(message, copy);
    return true;
}

void message_unref(struct message *message) {
    if (--message->references > 0) return;
    struct send_record *record = message->record;
    bool was_lent = message->is_lent;
    drop_body(message);
    if (was_lent && record->unsent == 0 && record->owner) record->on_sent(record->owner);
    record_unref(record);
    pool_free(message);
}

void message_discard(struct message *message) {
    message_settle(message, false);
    message_unref(message);
}
