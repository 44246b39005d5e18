/* These helpers are for transports that copy frames into packets of their own, and back. */
#ifndef TRANSPORT_FRAMES_H
#define TRANSPORT_FRAMES_H

#include <convene/transport.h>
#include <string.h>

#include "base/util.h"

/* This starts zeroed. */
struct frame_queue {
    convene_frame *first, *last;
};

static inline void frames_push(struct frame_queue *queue, convene_frame *frame) {
    frame->next = NULL;
    *(queue->first ? &queue->last->next : &queue->first) = frame;
    queue->last = frame;
}

static inline convene_frame *frames_pop(struct frame_queue *queue) {
    convene_frame *frame = queue->first;
    if (frame) queue->first = frame->next;
    return frame;
}

static inline void frames_give_up(const convene_transport_host *host, struct frame_queue *queue) {
    while (queue->first) host->sent(frames_pop(queue), false);
}

/* Copies `size` bytes of the body, from `offset` on. */
static inline void frame_read(const convene_frame *frame, size_t offset, unsigned char *into,
                              size_t size) {
    for (const convene_slice *slice = frame->slices; size > 0; slice++) {
        if (offset >= slice->size) {
            offset -= slice->size;
            continue;
        }
        size_t part = MIN(size, slice->size - offset);
        memcpy(into, slice->data + offset, part);
        into += part;
        size -= part;
        offset = 0;
    }
}

/* An arrival is a frame on its way in. It starts zeroed, and head_size is 0 between frames. */
struct arrival {
    uint64_t head[CONVENE_HEAD_MAX / 8];
    size_t head_size;
    convene_slice body;
    size_t filled;
};

static inline bool frame_sizes_are_valid(size_t head_size, size_t body_size) {
    return head_size >= 8 && head_size <= CONVENE_HEAD_MAX && head_size % 8 == 0 &&
           body_size <= CONVENE_BODY_MAX;
}

/* Returns false if the library refused the frame. It has then disconnected the channel. */
static inline bool arrival_begin(struct arrival *arrival, const convene_transport_host *host,
                                 convene_channel *channel, const void *head, size_t head_size,
                                 size_t body_size) {
    convene_slice body = {0};
    memcpy(arrival->head, head, head_size);
    if (host->place(channel, arrival->head, head_size, body_size, &body) != CONVENE_OK)
        return false;
    arrival->head_size = head_size;
    arrival->body = (convene_slice){body.buffer, body.data, body_size};
    arrival->filled = 0;
    return true;
}

/* Returns false if the bytes belong to no frame. */
static inline bool arrival_add(struct arrival *arrival, const void *data, size_t size) {
    if (!arrival->head_size || size > arrival->body.size - arrival->filled) return false;
    if (size) memcpy(arrival->body.data + arrival->filled, data, size);
    arrival->filled += size;
    return true;
}

static inline void arrival_drop(struct arrival *arrival, const convene_transport_host *host) {
    if (arrival->head_size) host->buffer_drop(arrival->body.buffer);
    arrival->head_size = 0;
}

static inline void arrival_deliver_if_whole(struct arrival *arrival,
                                            const convene_transport_host *host,
                                            convene_channel *channel) {
    if (!arrival->head_size || arrival->filled < arrival->body.size) return;
    size_t head_size = arrival->head_size;
    convene_slice body = arrival->body;
    arrival->head_size = 0;
    host->received(channel, arrival->head, head_size, &body);
    host->buffer_drop(body.buffer);
}

#endif
