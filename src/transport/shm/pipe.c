#include "transport/shm/pipe.h"

#include "transport/shm/local.h"

/* The other side is told after this many bytes, so that both copy at the same time. */
enum { STRIDE = RING_SIZE / 4 };
enum { SMALL_FRAME_LINES = 3 };

struct prefix {
    uint32_t head_size, body_size;
};

static const char broken_counter[] = "the peer's counter in shared memory is impossible";

/* The fence pairs with the one in pipe_may_sleep, so that no wake-up is lost. */
static void wake_peer(struct pipe *pipe, bool only_for_room) {
    atomic_thread_fence(memory_order_seq_cst);
    uint64_t sleep = atomic_load_explicit(&pipe->peer->sleep, memory_order_relaxed);
    if (!sleep || sleep == pipe->rung || (only_for_room && !(sleep & 1))) return;
    pipe->rung = sleep;
    local_send(pipe->fd, "", 1, -1); /* it fails only if the peer is gone, or has bytes to read */
}

static bool has_room(struct pipe *pipe, size_t size) {
    if (pipe->room_until - pipe->written >= size) return true;
    uint64_t read = atomic_load_explicit(&pipe->peer->read, memory_order_acquire);
    if (pipe->written - read > RING_SIZE || read % 8)
        pipe->fault = broken_counter;
    else
        pipe->room_until = read + RING_SIZE;
    return !pipe->fault && pipe->room_until - pipe->written >= size;
}

static size_t until_wrap(uint64_t position) { return RING_SIZE - position % RING_SIZE; }

static void put(struct pipe *pipe, const void *data, size_t size) {
    size_t first = MIN(size, until_wrap(pipe->written));
    memcpy(pipe->own->ring + pipe->written % RING_SIZE, data, first);
    memcpy(pipe->own->ring, (const unsigned char *)data + first, size - first);
    pipe->written += size;
}

static size_t next_write_size(const struct pipe *pipe) {
    return pipe->is_in_frame ? 8 : sizeof(struct prefix) + pipe->queue.first->head_size;
}

static void write_some(struct pipe *pipe, const convene_frame *frame) {
    if (!pipe->is_in_frame) {
        struct prefix prefix = {(uint32_t)frame->head_size, (uint32_t)frame->body_size};
        put(pipe, &prefix, sizeof prefix);
        put(pipe, frame->head, frame->head_size);
        pipe->body_written = 0;
    }
    size_t size = MIN(frame->body_size - pipe->body_written, STRIDE);
    size = MIN(size, MIN(pipe->room_until - pipe->written, until_wrap(pipe->written)));
    frame_read(frame, pipe->body_written, pipe->own->ring + pipe->written % RING_SIZE, size);
    pipe->written += align8(size);
    pipe->body_written += size;
    pipe->is_in_frame = pipe->body_written < frame->body_size;
}

void pipe_flush(struct pipe *pipe) {
    if (pipe->is_flushing || !pipe->own) return;
    pipe->is_flushing = true;
    while (pipe->queue.first && pipe->channel && has_room(pipe, next_write_size(pipe))) {
        write_some(pipe, pipe->queue.first);
        atomic_store_explicit(&pipe->own->written, pipe->written, memory_order_release);
        wake_peer(pipe, false);
        if (!pipe->is_in_frame) pipe->host->sent(frames_pop(&pipe->queue), true);
    }
    pipe->is_flushing = false;
}

static void take(struct pipe *pipe, void *into, size_t size) {
    size_t first = MIN(size, until_wrap(pipe->read));
    memcpy(into, pipe->peer->ring + pipe->read % RING_SIZE, first);
    memcpy((unsigned char *)into + first, pipe->peer->ring, size - first);
    pipe->read += size;
}

static bool begin_frame(struct pipe *pipe, uint64_t written) {
    struct prefix prefix;
    uint64_t head[CONVENE_HEAD_MAX / 8];
    take(pipe, &prefix, sizeof prefix);
    if (!frame_sizes_are_valid(prefix.head_size, prefix.body_size) ||
        prefix.head_size > written - pipe->read) {
        pipe->fault = "the peer put a frame of an impossible size into shared memory";
        return false;
    }
    take(pipe, head, prefix.head_size);
    return arrival_begin(&pipe->arrival, pipe->host, pipe->channel, head, prefix.head_size,
                         prefix.body_size);
}

/* Tells the writer how much has been read. That need not happen for each frame, since a writer that
 * lacks room is so far ahead that reading its data leads here. */
static void tell_read(struct pipe *pipe) {
    pipe->told = pipe->read;
    atomic_store_explicit(&pipe->own->read, pipe->read, memory_order_release);
    wake_peer(pipe, true);
}

void pipe_receive(struct pipe *pipe) {
    if (!pipe->own || pipe->fault) return;
    struct arrival *arrival = &pipe->arrival;
    /* A small frame then comes from the peer's cache together with the counter, not after it. */
    for (size_t i = 0; i < SMALL_FRAME_LINES; i++)
        __builtin_prefetch(pipe->peer->ring + (pipe->read + i * LINE) % RING_SIZE);
    uint64_t written = atomic_load_explicit(&pipe->peer->written, memory_order_acquire);
    if (written == pipe->read) return;
    if (written - pipe->read > RING_SIZE || written % 8) pipe->fault = broken_counter;
    while (pipe->read != written && pipe->channel && !pipe->fault) {
        if (!arrival->head_size && !begin_frame(pipe, written)) return;
        size_t size = MIN(arrival->body.size - arrival->filled, STRIDE);
        size = MIN(size, MIN(written - pipe->read, until_wrap(pipe->read)));
        arrival_add(arrival, pipe->peer->ring + pipe->read % RING_SIZE, size);
        pipe->read += align8(size);
        if (pipe->read - pipe->told >= STRIDE / 2) tell_read(pipe);
        arrival_deliver_if_whole(arrival, pipe->host, pipe->channel);
    }
}

bool pipe_may_sleep(struct pipe *pipe) {
    if (!pipe->own) return true;
    uint64_t sleep = ++pipe->naps << 1 | (pipe->queue.first != NULL);
    atomic_store_explicit(&pipe->own->sleep, sleep, memory_order_relaxed);
    pipe->is_asleep = true;
    atomic_thread_fence(memory_order_seq_cst);
    return atomic_load_explicit(&pipe->peer->written, memory_order_relaxed) == pipe->read &&
           !(pipe->queue.first && has_room(pipe, next_write_size(pipe))) && !pipe->fault;
}

void pipe_wake_up(struct pipe *pipe) {
    if (pipe->is_asleep) atomic_store_explicit(&pipe->own->sleep, 0, memory_order_relaxed);
    pipe->is_asleep = false;
}
