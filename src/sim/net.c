#include "sim/net.h"

#include <stdlib.h>
#include <string.h>
#include <utlist.h>

static convene_sim *sim_of(const struct end *end) { return end->member->sim; }

static bool is_local(const struct end *end) {
    return end->member->machine == end->peer->member->machine;
}

static int64_t time_for(size_t size, int64_t rate) { return (int64_t)size * SECOND / rate; }

/* Returns the CPU time that one side spends on a frame. */
static int64_t net_frame_cost(const struct end *end, size_t size) {
    const struct model *model = &sim_of(end)->model;
    return (is_local(end) ? model->local_cpu : model->cpu) + time_for(size, model->copy);
}

void end_hold(struct end *end) { end->connection->references++; }

void end_drop(struct end *end) {
    if (--end->connection->references == 0) free(end->connection);
}

static void packet_free(struct packet *packet) {
    if (packet->kind != PACKET_FRAME) return;
    struct frame_packet *frame = CONTAINER_OF(packet, struct frame_packet, packet);
    for (size_t i = 0; i < frame->slice_count; i++)
        if (frame->slices[i].buffer) sim_of(packet->to)->buffer_drop(frame->slices[i].buffer);
    free(frame);
}

void packet_done(struct packet *packet) {
    struct end *end = packet->to;
    packet_free(packet);
    end_drop(end);
}

static void to_inbox(struct packet *packet) {
    struct member *member = packet->to->member;
    end_hold(packet->to);
    packet->to->unread += packet_must_be_read(packet);
    DL_APPEND(member->inbox, packet);
    turn_request(member);
}

static void plan_arrival(struct end *end) {
    convene_sim *sim = sim_of(end);
    if (end->flight && !end->stalled)
        timer_set(&sim->timers, &end->arrival, MAX(end->flight->due, sim->now));
    else
        timer_stop(&end->arrival);
}

/* The delay is mostly small and sometimes the maximum, so that one link overtakes another by
 * far. */
static int64_t jitter(convene_sim *sim) {
    if (!sim->model.jitter) return 0;
    uint64_t most = (uint64_t)sim->model.jitter >> sim_random(sim, 6);
    return (int64_t)sim_random(sim, most + 1);
}

/* Hosts' interfaces carry one frame at a time, each way. */
static void launch(struct packet *packet, size_t size) {
    struct end *to = packet->to;
    struct member *from = to->peer->member;
    convene_sim *sim = from->sim;
    packet->due = packet->sent_at = member_now(from);
    if (size && !is_local(to)) {
        packet->wire_time = time_for(size, sim->model.bandwidth);
        packet->due = MAX(packet->due, from->machine->sending_until) + packet->wire_time;
        from->machine->sending_until = packet->due;
    }
    packet->due += is_local(to) ? sim->model.local_latency : sim->model.latency;
    packet->due += jitter(sim) + from->delay + to->member->delay;
    DL_APPEND(to->flight, packet);
    if (to->flight == packet) plan_arrival(to);
}

static void send_end(struct end *to, bool broken) {
    if (to->closed || to->closing) return;
    to->closing = true;
    to->broken = broken;
    launch(&to->last, 0);
}

/* Loses the packets on their way to an end that were sent after that time. */
static void lose_since(struct end *end, int64_t time) {
    while (end->flight && end->flight->prev->sent_at > time) {
        struct packet *packet = end->flight->prev;
        DL_DELETE(end->flight, packet);
        if (packet == &end->last) end->closing = false;
        packet_free(packet);
    }
    plan_arrival(end);
}

static void unstall(struct end *end) {
    if (end->stalled) DL_DELETE2(sim_of(end)->stalled, end, prev_stalled, next_stalled);
    end->stalled = false;
}

static void close_here(struct end *end) {
    end->closed = true;
    unstall(end);
    lose_since(end, -1);
    timer_stop(&end->drained);
    if (end->bound) DL_DELETE(end->member->ends, end);
    end->bound = false;
    if (end->outbox) {
        end->outbox_last->next = end->member->unsent;
        end->member->unsent = end->outbox;
        end->outbox = NULL;
    }
}

/* As with TCP, the end is orderly unless data was left unread or the host has lost its state. Data
 * for which the peer has no room is lost, since any reply to a closed socket resets it. */
void net_close(struct end *end) {
    if (end->closed) return;
    close_here(end);
    if (end->peer->bound) {
        int64_t buffer = sim_of(end)->model.buffer;
        if (buffer) end->peer->excess = MAX(end->peer->backlog - buffer, 0);
        end->peer->broken |= end->peer->excess > 0;
        send_end(end->peer,
                 end->peer->broken || end->unread || end->member->unplugged || end->peer->refused);
    } else if (!end->peer->closed) { /* the listener has not heard of it yet */
        close_here(end->peer);
        end->connection->references--;
    }
    end_drop(end);
}

static void lose_some(struct end *end) {
    if (!end->flight) return;
    int64_t first = end->flight->sent_at, last = end->flight->prev->sent_at;
    lose_since(end, first - 1 + (int64_t)sim_random(sim_of(end), (uint64_t)(last - first) + 1));
}

void net_abort(struct end *end) {
    if (!end->peer->bound) return;
    lose_some(end->peer);
    send_end(end->peer, true);
}

void net_reset(struct end *end) {
    net_abort(&end->connection->ends[1]);
    net_abort(&end->connection->ends[0]);
}

void net_reject(struct end *end) {
    lose_since(end, -1);
    send_end(end, true);
}

void net_leave(struct member *member, int64_t when) {
    while (member->ends) {
        lose_since(member->ends->peer, when);
        net_close(member->ends);
    }
    while (member->inbox) {
        struct packet *packet = member->inbox;
        DL_DELETE(member->inbox, packet);
        packet_done(packet);
    }
}

void net_resume(convene_sim *sim) {
    while (sim->stalled) {
        struct end *end = sim->stalled;
        unstall(end);
        plan_arrival(end);
    }
}

static void bind_end(struct end *end) {
    end->bound = true;
    DL_APPEND(end->member->ends, end);
}

/* The listener's kernel answers, whether or not its process runs. */
static void on_call(struct end *end) {
    if (end->member->state != MEMBER_UP || !end->member->host ||
        cuts_reject(end->member, end->peer->member)) {
        end->peer->refused = true;
        net_close(end);
        return;
    }
    bind_end(end);
    if (!end->peer->closing) launch(&end->peer->first, 0);
    if (end->peer->closing) send_end(end, true);
    to_inbox(&end->first);
}

static bool has_left_the_wire(struct packet *packet) {
    struct machine *machine = packet->to->member->machine;
    int64_t now = machine->sim->now;
    if (!packet->wire_time) return true;
    packet->due = machine->receiving_until = MAX(now, machine->receiving_until + packet->wire_time);
    packet->wire_time = 0;
    return packet->due == now;
}

static void on_arrival(struct timer *timer) {
    struct end *end = CONTAINER_OF(timer, struct end, arrival);
    struct packet *packet = end->flight;
    bool is_call = packet == &end->first && !end_is_caller(end);
    if (cuts_block(end->peer->member, end->member) ||
        (is_call && cuts_block(end->member, end->peer->member))) {
        end->stalled = true;
        DL_APPEND2(sim_of(end)->stalled, end, prev_stalled, next_stalled);
        return;
    }
    bool is_here = has_left_the_wire(packet);
    if (is_here) DL_DELETE(end->flight, packet);
    plan_arrival(end);
    if (is_call)
        on_call(end);
    else if (is_here)
        to_inbox(packet);
}

static void on_drained(struct timer *timer) {
    to_inbox(&CONTAINER_OF(timer, struct end, drained)->writable);
}

void net_drain_later(struct end *end) {
    convene_sim *sim = sim_of(end);
    int64_t delay = (int64_t)sim_random(sim, 2 * (uint64_t)sim->model.latency + 1) + jitter(sim);
    timer_set(&sim->timers, &end->drained, member_now(end->member) + delay);
}

struct end *net_connect(struct member *from, struct member *to) {
    struct connection *connection = malloc(sizeof *connection);
    if (!connection) return NULL;
    connection->references = 2;
    for (int side = 0; side < 2; side++) {
        struct end *end = &connection->ends[side];
        *end = (struct end){.connection = connection,
                            .peer = &connection->ends[!side],
                            .member = side ? to : from,
                            .arrival.fire = on_arrival,
                            .drained.fire = on_drained,
                            .first = {.to = end, .kind = PACKET_OPENED},
                            .last = {.to = end, .kind = PACKET_CLOSED},
                            .writable = {.to = end, .kind = PACKET_WRITABLE}};
    }
    bind_end(connection->ends);
    member_charge(from, from->sim->model.connect);
    launch(&connection->ends[1].first, 0);
    return connection->ends;
}

/* Only the size and the first bytes of a body go into the digest. */
static void add_to_digest(convene_sim *sim, const struct frame_packet *frame) {
    uint64_t digest = hash_mix(sim->digest, (uint64_t)frame->packet.due);
    digest = hash_mix(digest, frame->body_size << 24 | (uint64_t)frame->packet.to->member->rank);
    for (size_t i = 0; i < frame->head_size / 8; i++) digest = hash_mix(digest, frame->head[i]);
    for (size_t i = 0; i < frame->slice_count; i++) {
        uint64_t word = 0;
        if (frame->slices[i].size)
            memcpy(&word, frame->slices[i].data, MIN(frame->slices[i].size, sizeof word));
        digest = hash_mix(digest, word);
    }
    sim->digest = digest;
}

static bool launch_frame(struct end *end, const convene_frame *frame, uint64_t id) {
    struct frame_packet *copy = malloc(sizeof *copy + frame->slice_count * sizeof *copy->slices);
    if (!copy) return false;
    *copy = (struct frame_packet){.packet = {.to = end->peer, .kind = PACKET_FRAME},
                                  .id = id,
                                  .head_size = frame->head_size,
                                  .body_size = frame->body_size,
                                  .slice_count = frame->slice_count};
    memcpy(copy->head, frame->head, frame->head_size);
    for (size_t i = 0; i < frame->slice_count; i++) {
        copy->slices[i] = frame->slices[i];
        if (copy->slices[i].buffer) end->member->host->buffer_hold(copy->slices[i].buffer);
    }
    end->peer->backlog += (int64_t)(frame->head_size + frame->body_size);
    launch(&copy->packet, frame->head_size + frame->body_size);
    add_to_digest(sim_of(end), copy);
    return true;
}

void net_take(struct end *end, const struct frame_packet *frame) {
    size_t size = frame->head_size + frame->body_size;
    int64_t cost = net_frame_cost(end, size);
    trace_frame(end->member, end->peer->member, false, frame->id, size, cost);
    member_charge(end->member, cost);
    end->member->counters[CONVENE_SIM_FRAMES_RECEIVED]++;
}

void net_send(struct end *end, const convene_frame *frame) {
    struct member *member = end->member;
    convene_sim *sim = member->sim;
    size_t size = frame->head_size + frame->body_size;
    int64_t cost = net_frame_cost(end, size);
    trace_frame(member, end->peer->member, true, ++sim->frames, size, cost);
    member_charge(member, cost);
    member->counters[CONVENE_SIM_FRAMES_SENT]++;
    member->counters[CONVENE_SIM_BYTES_SENT] += size;
    if (!is_local(end)) member->counters[CONVENE_SIM_REMOTE_BYTES] += size;
    member->counters[CONVENE_SIM_REMOTE_FRAMES] += !is_local(end);
    if (end->peer->closed || end->peer->closing) return;
    if (!launch_frame(end, frame, sim->frames) ||
        (sim->model.reset_every && sim_random(sim, (uint64_t)sim->model.reset_every) == 0))
        net_reset(end);
}
