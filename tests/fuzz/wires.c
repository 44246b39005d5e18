#include "fuzz/wires.h"

#include "base/table.h"
#include "fuzz/fuzz.h"

/* A corrupt size may ask for anything, and the library must cope with a refusal. */
#define ALLOCATION_MAX (4 * MIB)
enum { ROUNDS_MAX = 20000 };

/* One end of a channel. Both ends live until the close. */
struct end {
    struct end *prev, *next, *other;
    struct member *member;
    convene_channel *channel; /* NULL until it is accepted */
    struct wire_frame *arrivals;
    bool is_up, is_broken, is_gone;
};

struct member {
    convene_context *context;
    const convene_transport_host *host;
    char address[2];
    struct end *ends;
};

static struct {
    struct member members[WIRES_MAX], outsider;
    int count;
    struct end *dead_ends;
    void (*hook)(struct wire_frame *frame);
    int64_t now;
    uint64_t seed;
    size_t live_bytes;
} wires;

static int on_open(const convene_transport_host *host, void *arg, void **self,
                   convene_error *error) {
    (void)error;
    ((struct member *)arg)->host = host;
    *self = arg;
    return CONVENE_OK;
}

static void on_disconnect(void *self, void *connection) {
    struct end *end = connection;
    for (struct wire_frame *frame; (frame = end->arrivals); free(frame))
        end->arrivals = frame->next;
    end->is_gone = end->other->is_broken = true;
    DL_DELETE(((struct member *)self)->ends, end);
    DL_APPEND(wires.dead_ends, end);
}

static void on_close(void *self) {
    struct member *member = self;
    while (member->ends) {
        REQUIRE(!member->ends->channel);
        on_disconnect(member, member->ends);
    }
    member->host = NULL;
}

static const char *on_address(void *self) { return ((struct member *)self)->address; }

static struct end *end_new(struct member *member) {
    struct end *end = calloc(1, sizeof *end);
    REQUIRE(end);
    end->member = member;
    DL_APPEND(member->ends, end);
    return end;
}

static int on_connect(void *self, int rank, const char *address, convene_channel *channel,
                      void **connection, convene_error *error) {
    (void)rank, (void)error;
    if (*address < 'a' || *address >= 'a' + wires.count) return CONVENE_EINVAL;
    struct member *peer = &wires.members[*address - 'a'];
    struct end *near = end_new(self), *far = end_new(peer);
    near->other = far;
    far->other = near;
    near->channel = channel;
    if (!peer->host) on_disconnect(peer, far);
    *connection = near;
    return CONVENE_OK;
}

static void on_send(void *self, void *connection, convene_frame *sent) {
    struct end *far = ((struct end *)connection)->other;
    struct wire_frame *frame = calloc(1, sizeof *frame + sent->body_size + WIRES_ROOM);
    REQUIRE(frame);
    frame->copies = 1;
    frame->head_size = sent->head_size;
    memcpy(frame->head, sent->head, sent->head_size);
    for (size_t i = 0; i < sent->slice_count; frame->body_size += sent->slices[i++].size)
        if (sent->slices[i].size)
            memcpy(frame->body + frame->body_size, sent->slices[i].data, sent->slices[i].size);
    wires.hook(frame);
    for (struct wire_frame *next; frame && far->is_gone; frame = next) {
        next = frame->next;
        free(frame);
    }
    LL_CONCAT(far->arrivals, frame);
    ((struct member *)self)->host->sent(sent, true);
}

static void deliver(struct end *end, const struct wire_frame *frame) {
    const convene_transport_host *host = end->member->host;
    convene_slice body = {0};
    if (frame->body_size) {
        if (host->place(end->channel, frame->head, frame->head_size, frame->body_size, &body))
            return;
        memcpy(body.data, frame->body, frame->body_size);
        body.size = frame->body_size;
    }
    host->received(end->channel, frame->head, frame->head_size, &body);
    host->buffer_drop(body.buffer);
}

static struct end *next_busy(const struct member *member) {
    struct end *end = member->ends;
    while (end && end->is_up && !end->arrivals && !end->is_broken) end = end->next;
    return end;
}

static void serve(struct end *end) {
    const convene_transport_host *host = end->member->host;
    struct wire_frame *frame = end->arrivals;
    if (!end->channel) {
        end->is_up = true;
        end->channel = host->accepted(host, end);
        if (!end->channel) on_disconnect(end->member, end);
    } else if (!end->is_up && !end->is_broken) {
        end->is_up = true;
        host->connected(end->channel);
    } else if (end->is_up && frame && frame->copies >= 0) {
        end->arrivals = frame->next;
        while (frame->copies-- > 0 && !end->is_gone) deliver(end, frame);
        free(frame);
    } else {
        bool refused = !end->other->member->host;
        host->closed(end->channel, refused ? CONVENE_PEER_REFUSED : CONVENE_PEER_CANNOT_TELL,
                     "cut");
        REQUIRE(end->is_gone);
    }
}

static void on_progress(void *self) {
    struct end *end;
    for (int i = 0; i < 16 && (end = next_busy(self)); i++) serve(end);
}

static int64_t on_deadline(void *self) { return next_busy(self) ? 0 : CONVENE_NEVER; }

static const convene_transport transport = {.size = sizeof transport,
                                            .open = on_open,
                                            .close = on_close,
                                            .address = on_address,
                                            .connect = on_connect,
                                            .send = on_send,
                                            .disconnect = on_disconnect,
                                            .progress = on_progress,
                                            .deadline = on_deadline};

static int64_t read_clock(void *arg) {
    (void)arg;
    return wires.now;
}

static void fill_random(void *bytes, size_t size, void *arg) {
    (void)arg;
    for (size_t i = 0; i < size; i++)
        ((unsigned char *)bytes)[i] = (unsigned char)(wires.seed = hash_mix(wires.seed, 0));
}

static void *allocate(size_t size, void *arg) {
    (void)arg;
    if (size > ALLOCATION_MAX) return NULL;
    wires.live_bytes += size;
    return malloc(size);
}

static void release(void *memory, size_t size, void *arg) {
    (void)arg;
    wires.live_bytes -= size;
    free(memory);
}

static void set_number(convene_config *config, const char *key, int number) {
    char text[16];
    snprintf(text, sizeof text, "%d", number);
    convene_config_set(config, key, text, NULL);
}

void wires_open(int count, const char *const *settings, void (*hook)(struct wire_frame *frame),
                convene_context **contexts) {
    memset(&wires, 0, sizeof wires);
    wires.count = count;
    wires.hook = hook;
    wires.now = SECOND;
    convene_config *config = convene_config_new();
    set_number(config, "size", count);
    convene_config_set(config, "root", "a", NULL);
    for (; *settings; settings += 2)
        REQUIRE(convene_config_set(config, settings[0], settings[1], NULL) == CONVENE_OK);
    convene_config_set_clock(config, read_clock, NULL);
    convene_config_set_random(config, fill_random, NULL);
    convene_config_set_allocator(config, allocate, release, NULL);
    convene_config_set_poller(config, &(convene_poller){.size = sizeof(convene_poller)}, NULL);
    for (int i = 0; i < wires.count; i++) {
        struct member *member = &wires.members[i];
        member->address[0] = (char)('a' + i);
        set_number(config, "rank", i);
        convene_config_set(config, "host", i < 2 ? "node0" : "node1", NULL);
        convene_config_set_transport(config, &transport, member);
        REQUIRE(convene_open(config, &member->context, NULL) == CONVENE_OK);
        contexts[i] = member->context;
    }
    convene_config_free(config);
}

void wires_add_outsider(struct port *port, struct loop *loop, const convene_transport_host *owner) {
    REQUIRE(port_open(port, loop, owner, &transport, &wires.outsider, NULL) == CONVENE_OK);
}

void wires_run(bool (*done)(void), int seconds) {
    int64_t end = wires.now + seconds * SECOND;
    for (int round = 0; !done() && wires.now < end; round++) {
        REQUIRE(round < ROUNDS_MAX); /* more rounds mean that somebody is spinning */
        int sleep = next_busy(&wires.outsider) ? 0 : INT32_MAX;
        on_progress(&wires.outsider);
        for (int i = 0; i < wires.count; i++) {
            int timeout = convene_poll_timeout(wires.members[i].context);
            if (timeout == 0) convene_progress(wires.members[i].context);
            if (timeout >= 0) sleep = MIN(sleep, timeout);
        }
        if (next_busy(&wires.outsider)) sleep = 0;
        wires.now = MIN(wires.now + sleep * MILLISECOND + MICROSECOND, end);
    }
}

void wires_close(void) {
    for (int i = 0; i < wires.count; i++) convene_close(wires.members[i].context);
    for (struct end *end; (end = wires.dead_ends); free(end)) wires.dead_ends = end->next;
    REQUIRE(wires.live_bytes == 0);
}
