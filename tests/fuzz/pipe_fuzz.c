/* A pipe whose peer is the input: it writes bytes to the ring and sets both counters at will, while
 * this side receives and sends. */
#include "base/codec.h"
#include "fuzz/fuzz.h"
#include "transport/shm/pipe.h"

static struct pool *pool;
static bool is_sending;

static int place(convene_channel *channel, const void *head, size_t head_size, size_t body_size,
                 convene_slice *body) {
    (void)channel, (void)head;
    REQUIRE(frame_sizes_are_valid(head_size, body_size));
    return slice_new(pool, body_size, body);
}

static void received(convene_channel *channel, const void *head, size_t head_size,
                     const convene_slice *body) {
    (void)channel, (void)head;
    REQUIRE(frame_sizes_are_valid(head_size, body->size));
}

static void sent(convene_frame *frame, bool left) {
    (void)frame;
    REQUIRE(is_sending && left);
    is_sending = false;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const convene_transport_host host = {
        .place = place, .received = received, .sent = sent, .buffer_drop = buffer_drop};
    static struct pipe_side own, peer;
    static unsigned char bytes[2 * RING_SIZE];
    convene_slice body = {.data = bytes};
    convene_frame frame = {.head = bytes, .head_size = 16, .slices = &body, .slice_count = 1};
    struct pipe pipe = {.host = &host, .fd = -1, .own = &own, .peer = &peer};
    struct reader input = reader_of(data, size);
    pool = pool_new(NULL, 0);
    is_sending = false;
    memset(&peer, 0, sizeof peer);
    pipe.channel = (convene_channel *)&pipe;
    /* Both rings start shortly before they wrap. */
    peer.written = peer.read = pipe.written = pipe.read = pipe.room_until = RING_SIZE - 24;
    while (input.left > 0 && !input.failed && !pipe.fault) {
        uint8_t command = read_u8(&input);
        for (int count = 0; command % 4 == 0 && count < command; count++)
            peer.ring[peer.written++ % RING_SIZE] = read_u8(&input);
        if (command % 4 == 1) peer.written += (uint64_t)(int32_t)read_u32(&input);
        if (command % 4 == 2) peer.read += (uint64_t)(int32_t)read_u32(&input);
        if (command % 4 == 3 && !is_sending) {
            frame.body_size = body.size = read_u32(&input) % sizeof bytes;
            frames_push(&pipe.queue, &frame);
            is_sending = true;
        }
        pipe_receive(&pipe);
        pipe_flush(&pipe);
        pipe_may_sleep(&pipe);
        REQUIRE(pipe.written <= pipe.room_until);
    }
    arrival_drop(&pipe.arrival, &host);
    fuzz_close_pool(pool);
    return 0;
}
