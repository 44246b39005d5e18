#include "support/rig.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "base/codec.h"

struct outgoing {
    convene_frame frame;
    struct end *end;
    convene_slice whole;
    convene_slice slices[CONVENE_SLICES_MAX];
    _Alignas(8) unsigned char head[CONVENE_HEAD_MAX];
};

static struct node *node_of(const convene_transport_host *host) { return (struct node *)host; }

static uint64_t word_at(uint32_t number, size_t offset) {
    return (((uint64_t)number << 32) + offset + 1) * UINT64_C(0x9e3779b97f4a7c15);
}

static void pattern_fill(uint32_t number, unsigned char *data, size_t size) {
    for (size_t at = 0; at < size; at += 8) {
        uint64_t word = word_at(number, at);
        if (size - at >= 8)
            memcpy(data + at, &word, 8);
        else
            memcpy(data + at, &word, size - at);
    }
}

static void pattern_check(uint32_t number, const unsigned char *data, size_t size) {
    for (size_t at = 0; at < size; at += 8) {
        uint64_t word = word_at(number, at), found = word;
        if (size - at >= 8)
            memcpy(&found, data + at, 8);
        else
            memcpy(&found, data + at, size - at);
        if (found != word) fail_msg("frame %u differs at byte %zu of %zu", number, at, size);
    }
}

void frame_fill(uint32_t number, unsigned char *head, size_t head_size, unsigned char *body,
                size_t body_size) {
    store32(head, number);
    store32(head + 4, (uint32_t)(body_size << 8 | head_size));
    pattern_fill(~number, head + 8, head_size - 8);
    pattern_fill(number, body, body_size);
}

static uint32_t check_head(const unsigned char *head, size_t head_size, size_t body_size) {
    assert_int_equal(load32(head + 4), body_size << 8 | head_size);
    pattern_check(~load32(head), head + 8, head_size - 8);
    return load32(head);
}

static struct end *end_new(struct node *node) {
    assert_true(node->end_count < RIG_ENDS);
    struct end *end = &node->ends[node->end_count++];
    *end = node->model;
    end->node = node;
    return end;
}

static struct end *called_up(convene_channel *channel) {
    struct end *end = (struct end *)channel;
    assert_true(end->node->may_call_up);
    assert_non_null(end->connection);
    assert_false(end->closed);
    return end;
}

static convene_channel *on_accepted(const convene_transport_host *host, void *connection) {
    struct node *node = node_of(host);
    assert_true(node->may_call_up);
    if (node->refuses) return NULL;
    struct end *end = end_new(node);
    end->connection = connection;
    end->up = true;
    if (end->on_up) end->on_up(end);
    return (convene_channel *)end;
}

static void on_connected(convene_channel *channel) {
    struct end *end = called_up(channel);
    assert_false(end->up);
    end->up = true;
    if (end->on_up) end->on_up(end);
}

static int on_place(convene_channel *channel, const void *head, size_t head_size, size_t body_size,
                    convene_slice *body) {
    struct end *end = called_up(channel);
    assert_true(check_head(head, head_size, body_size) >= (uint32_t)end->received);
    if (end->on_place) end->on_place(end);
    if (!end->connection || slice_new(end->node->loop.pool, body_size, body) != CONVENE_OK) {
        end_disconnect(end);
        return CONVENE_ENOMEM;
    }
    end->place = *body;
    return CONVENE_OK;
}

static void on_received(convene_channel *channel, const void *head, size_t head_size,
                        const convene_slice *body) {
    struct end *end = called_up(channel);
    struct node *node = end->node;
    assert_true(end->up);
    uint32_t number = check_head(head, head_size, body->size);
    assert_int_equal(number, end->received++);
    assert_true(body->buffer || body->size == 0);
    pattern_check(number, body->data, body->size);
    end->placed += body->size && body->data == end->place.data;
    end->place = (convene_slice){0};
    if (node->keeps && node->kept_count < RIG_KEPT) {
        pattern_fill(number + 7, body->data, body->size); /* as opening a seal in place would */
        node->kept[node->kept_count].body = slice_hold(*body);
        node->kept[node->kept_count++].number = number + 7;
    }
    if (end->on_received) end->on_received(end);
}

static void on_sent(convene_frame *frame, bool left) {
    struct outgoing *outgoing = (struct outgoing *)frame;
    struct end *end = outgoing->end;
    if (outgoing->whole.size) memset(outgoing->whole.data, 0xdd, outgoing->whole.size);
    slice_drop(&outgoing->whole);
    free(outgoing);
    assert_true(end->sent++ < end->queued);
    end->left += left;
    end->node->unsent--;
    if (end->on_sent) end->on_sent(end);
}

static void on_closed(convene_channel *channel, convene_peer_condition condition,
                      const char *cause) {
    struct end *end = called_up(channel);
    assert_true(cause && *cause);
    end->closed = true;
    end->condition = condition;
    snprintf(end->cause, sizeof end->cause, "%s", cause);
    if (end->on_closed) end->on_closed(end);
    end_disconnect(end);
}

static void on_failed(const convene_transport_host *host, int status, const char *cause) {
    assert_true(node_of(host)->may_call_up);
    error_set(&node_of(host)->failure, status, "%s", cause);
}

static void on_starved(const convene_transport_host *host, const char *cause) {
    assert_true(*cause);
    node_of(host)->starvations++;
}

static const char *setting_of(const convene_transport_host *host, const char *key) {
    for (const char *const *at = node_of(host)->settings; at && *at; at += 2)
        if (strcmp(*at, key) == 0) return at[1];
    return NULL;
}

static void on_log(convene_log_level level, const char *line, void *arg) {
    (void)level;
    struct node *node = arg;
    size_t length = strlen(node->log);
    snprintf(node->log + length, sizeof node->log - length, "%s\n", line);
}

static int choose_variant(struct port *port, convene_error *error) {
    const char *offers = port->transport.offers ? port->transport.offers(port->self) : NULL;
    if (!offers) return CONVENE_OK;
    char best[CONVENE_ADDRESS_MAX];
    snprintf(best, sizeof best, "%.*s", (int)strcspn(offers, ","), offers);
    return port->transport.choose(port->self, best, error);
}

int node_open(struct rig *rig, int rank, const convene_transport *transport, void *arg,
              convene_error *error) {
    struct node *node = &rig->nodes[rank];
    struct platform platform = {.allocator = test_allocator(&node->heap),
                                .log = on_log,
                                .log_arg = node,
                                .log_most = CONVENE_LOG_INFO};
    struct pool *pool = pool_new(&platform.allocator, 64 * MIB);
    if (!pool) return error_no_memory(error);
    assert_ok(loop_open(&node->loop, &platform, pool, NULL));
    node->end_count = 0;
    convene_transport_host host = {.rank = rank,
                                   .members = RIG_NODES,
                                   .loopback_only = node->keyless,
                                   .setting = setting_of,
                                   .accepted = on_accepted,
                                   .connected = on_connected,
                                   .place = on_place,
                                   .received = on_received,
                                   .sent = on_sent,
                                   .closed = on_closed,
                                   .failed = on_failed,
                                   .starved = on_starved};
    int status = port_open(&node->port, &node->loop, &host, transport, arg, error);
    if (status == CONVENE_OK) status = choose_variant(&node->port, error);
    if (status != CONVENE_OK) node_close(node);
    return status;
}

void node_close(struct node *node) {
    if (!node->loop.pool) return;
    for (int i = 0; i < node->end_count; i++) end_disconnect(&node->ends[i]);
    port_close(&node->port);
    assert_int_equal(node->unsent, 0);
    assert_null(node->loop.watches);
    loop_close(&node->loop);
    for (; node->kept_count > 0; node->kept_count--) {
        convene_slice *body = &node->kept[node->kept_count - 1].body;
        pattern_check(node->kept[node->kept_count - 1].number, body->data, body->size);
        slice_drop(body);
    }
    pool_close(node->loop.pool);
    node->loop.pool = NULL;
    assert_int_equal(node->heap.live_bytes, 0);
}

const char *node_address(struct node *node) {
    struct port *port = &node->port;
    return port->transport.flags & CONVENE_TRANSPORT_BY_RANK ? NULL
                                                             : port->transport.address(port->self);
}

static bool swap_may_call_up(struct node *node, bool may) {
    bool before = node->may_call_up;
    node->may_call_up = may;
    return before;
}

int node_connect(struct node *node, int rank, const char *address, struct end **end,
                 convene_error *error) {
    *end = end_new(node);
    loop_tick(&node->loop);
    bool before = swap_may_call_up(node, false);
    int status = node->port.transport.connect(node->port.self, rank, address,
                                              (convene_channel *)*end, &(*end)->connection, error);
    swap_may_call_up(node, before);
    if (status != CONVENE_OK) (*end)->connection = NULL;
    return status;
}

bool end_send(struct end *end, size_t head_size, size_t body_size, size_t slice_count) {
    struct node *node = end->node;
    convene_slice whole = {0};
    if (body_size && slice_new(node->loop.pool, body_size, &whole) != CONVENE_OK) return false;
    struct outgoing *outgoing = malloc(sizeof *outgoing);
    assert_non_null(outgoing);
    *outgoing = (struct outgoing){.frame = {.head = outgoing->head,
                                            .head_size = head_size,
                                            .slices = outgoing->slices,
                                            .slice_count = slice_count,
                                            .body_size = body_size},
                                  .end = end,
                                  .whole = whole};
    frame_fill((uint32_t)end->queued++, outgoing->head, head_size, whole.data, body_size);
    for (size_t i = 0; i < slice_count; i++) {
        size_t from = body_size * i / slice_count, to = body_size * (i + 1) / slice_count;
        outgoing->slices[i] = slice_part(whole, from, to - from);
    }
    node->unsent++;
    bool before = swap_may_call_up(node, false);
    node->port.transport.send(node->port.self, end->connection, &outgoing->frame);
    swap_may_call_up(node, before);
    return true;
}

void end_disconnect(struct end *end) {
    void *connection = end->connection;
    if (!connection) return;
    end->connection = NULL;
    bool before = swap_may_call_up(end->node, false);
    end->node->port.transport.disconnect(end->node->port.self, connection);
    swap_may_call_up(end->node, before);
}

void end_poll(struct end *end) {
    end->node->may_call_up = true;
    end->node->port.transport.poll(end->node->port.self, end->connection);
    end->node->may_call_up = false;
}

convene_peer_condition end_condition(struct end *end) {
    return end->node->port.transport.condition(end->node->port.self, end->connection);
}

struct rig *rig_new(void) {
    struct rig *rig = calloc(1, sizeof *rig);
    assert_non_null(rig);
    return rig;
}

void rig_free(struct rig *rig) {
    for (int i = 0; i < RIG_NODES; i++) node_close(&rig->nodes[i]);
    free(rig);
}

int64_t rig_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

static bool is_running(const struct node *node) { return node->port.is_open && !node->paused; }

/* A node runs only when its descriptor or its deadline asks for it: a lost wake-up is a hang. */
void rig_turn(struct rig *rig) {
    if (rig->turn) rig->turn();
    struct pollfd fds[RIG_NODES];
    int64_t due[RIG_NODES], first = CONVENE_NEVER;
    for (int i = 0; i < RIG_NODES; i++) {
        struct node *node = &rig->nodes[i];
        fds[i] = (struct pollfd){is_running(node) ? node->loop.epoll : -1, POLLIN, 0};
        due[i] = is_running(node) ? port_deadline(&node->port) : CONVENE_NEVER;
        first = MIN(first, due[i]);
    }
    poll(fds, RIG_NODES, first <= rig_now() ? 0 : 1);
    for (int i = 0; i < RIG_NODES; i++) {
        struct node *node = &rig->nodes[i];
        if (!fds[i].revents && due[i] > rig_now()) continue;
        node->may_call_up = true;
        loop_poll(&node->loop, 0);
        port_progress(&node->port);
        node->may_call_up = false;
    }
}

void rig_run_for(struct rig *rig, int64_t duration) {
    for (int64_t end = rig_now() + duration; rig_now() < end;) rig_turn(rig);
}

void rig_join(struct rig *rig, int from, int to, const char *address, struct end **dialer,
              struct end **acceptor) {
    struct node *target = &rig->nodes[to];
    int index = target->end_count;
    convene_error error;
    if (node_connect(&rig->nodes[from], to, address ? address : node_address(target), dialer,
                     &error) != CONVENE_OK)
        fail_msg("%s", error.text);
    RIG_UNTIL(rig, (*dialer)->up || (*dialer)->closed);
    if ((*dialer)->closed) fail_msg("%s", (*dialer)->cause);
    end_send(*dialer, 8, 0, 0);
    *acceptor = &target->ends[index];
    RIG_UNTIL(rig, target->end_count > index && (*acceptor)->received && (*dialer)->sent);
}
