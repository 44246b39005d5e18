/* Offers the simulated network as a member's transport. */
#include <string.h>
#include <utlist.h>

#include "sim/net.h"

enum { BATCH = 64 };

#define NO_DESCRIPTORS "Too many open files"

static int sim_open(const convene_transport_host *host, void *arg, void **self,
                    convene_error *error) {
    (void)error;
    struct member *member = *self = arg;
    member->host = host;
    member->sim->buffer_drop = host->buffer_drop;
    return CONVENE_OK;
}

static void complete_unsent(struct member *member) {
    while (member->unsent) {
        convene_frame *frame = member->unsent;
        member->unsent = frame->next;
        member->host->sent(frame, false);
    }
}

static void sim_close(void *self) {
    struct member *member = self;
    sim_part(member, NULL);
    net_leave(member, END_OF_TIME);
    complete_unsent(member);
    member->host = NULL;
    if (!member->in_progress) member_forget_context(member);
}

static const char *sim_address(void *self) { return ((struct member *)self)->address; }

static int sim_connect(void *self, int rank, const char *address, convene_channel *channel,
                       void **connection, convene_error *error) {
    (void)rank;
    struct member *member = self, *peer = model_member_at(member->sim, address);
    if (!peer) return error_set(error, CONVENE_EINVAL, "the address is not a simulated one");
    if (member->state != MEMBER_UP) return error_set(error, CONVENE_ESYSTEM, "it has crashed");
    if (member->starved) {
        member->host->starved(member->host, NO_DESCRIPTORS);
        return error_set(error, CONVENE_ESYSTEM, NO_DESCRIPTORS);
    }
    struct end *end = *connection = net_connect(member, peer);
    if (!end) return error_no_memory(error);
    end->channel = channel;
    end_hold(end);
    return CONVENE_OK;
}

static bool completes_late(convene_sim *sim) {
    if (sim->model.completions == COMPLETE_MIXED) return sim_random(sim, 3) == 0;
    return sim->model.completions == COMPLETE_LATE;
}

/* A frame that completes late stays in the process until then, as behind a full socket. */
static void sim_send(void *self, void *connection, convene_frame *frame) {
    struct member *member = self;
    struct end *end = connection;
    turn_touch(member);
    frame->next = NULL;
    if (end->closed) {
        member->host->sent(frame, false);
    } else if (end->outbox) {
        end->outbox_last = end->outbox_last->next = frame;
    } else if (completes_late(member->sim)) {
        end->outbox = end->outbox_last = frame;
        net_drain_later(end);
    } else {
        net_send(end, frame);
        member->host->sent(frame, true);
    }
}

static void sim_disconnect(void *self, void *connection) {
    struct end *end = connection;
    turn_touch(self);
    net_close(end);
    end_drop(end);
}

static void sim_reset(void *self, void *connection) {
    struct end *end = connection;
    if (!end->closed) net_abort(end);
    sim_disconnect(self, end);
}

static void on_writable(struct end *end) {
    convene_frame *frames = end->outbox;
    end->outbox = NULL;
    for (convene_frame *frame = frames; frame; frame = frame->next) net_send(end, frame);
    while (frames) {
        convene_frame *frame = frames;
        frames = frame->next;
        end->member->host->sent(frame, true);
    }
}

static void on_opened(struct end *end) {
    const convene_transport_host *host = end->member->host;
    if (end_is_caller(end)) {
        host->connected(end->channel);
        return;
    }
    if (end->member->starved) {
        host->starved(host, NO_DESCRIPTORS);
        return;
    }
    member_charge(end->member, end->member->sim->model.connect);
    end->channel = host->accepted(host, end);
    if (end->channel) {
        end_hold(end);
        return;
    }
    if (!end->closed) net_abort(end);
    net_close(end);
}

static void on_frame(struct end *end, const struct frame_packet *frame) {
    struct member *member = end->member;
    const convene_transport_host *host = member->host;
    size_t size = frame->head_size + frame->body_size;
    end->backlog -= (int64_t)size;
    if (end->backlog < end->excess) return;
    net_take(end, frame);

    convene_slice body = {0};
    if (frame->body_size &&
        host->place(end->channel, frame->head, frame->head_size, frame->body_size, &body))
        return;
    for (size_t i = 0, at = 0; at < frame->body_size; at += frame->slices[i++].size)
        if (frame->slices[i].size)
            memcpy(body.data + at, frame->slices[i].data, frame->slices[i].size);
    host->received(end->channel, frame->head, frame->head_size, &body);
    if (body.buffer) host->buffer_drop(body.buffer);
}

static void on_closed(struct end *end) {
    const convene_transport_host *host = end->member->host;
    if (end->member->sim->model.blind)
        host->closed(end->channel, CONVENE_PEER_CANNOT_TELL, "connection closed");
    else if (end->refused)
        host->closed(end->channel, CONVENE_PEER_REFUSED, "connection refused");
    else if (end->broken)
        host->closed(end->channel, CONVENE_PEER_CANNOT_TELL, "connection reset");
    else
        host->closed(end->channel, CONVENE_PEER_HUNG_UP, "connection closed");
}

static void deliver(struct packet *packet) {
    struct end *end = packet->to;
    if (end->closed) return;
    if (end->is_meeting) {
        meeting_deliver(packet);
        return;
    }
    if (!end->channel && packet->kind != PACKET_OPENED) { /* it was never accepted */
        if (packet->kind == PACKET_CLOSED) net_close(end);
        return;
    }
    switch (packet->kind) {
    case PACKET_OPENED: on_opened(end); break;
    case PACKET_FRAME: on_frame(end, CONTAINER_OF(packet, struct frame_packet, packet)); break;
    case PACKET_CLOSED: on_closed(end); break;
    case PACKET_WRITABLE: on_writable(end); break;
    }
}

static void sim_progress(void *self) {
    struct member *member = self;
    turn_touch(member);
    if (member->paused) return;
    complete_unsent(member);
    for (int i = 0; i < BATCH && member->inbox; i++) {
        struct packet *packet = member->inbox;
        DL_DELETE(member->inbox, packet);
        packet->to->unread -= packet_must_be_read(packet);
        deliver(packet);
        packet_done(packet);
    }
}

static int64_t sim_deadline(void *self) {
    const struct member *member = self;
    return !member->paused && (member->inbox || member->unsent) ? 0 : CONVENE_NEVER;
}

static convene_peer_condition sim_condition(void *self, void *connection) {
    const struct member *member = self;
    const struct end *end = connection;
    if (member->sim->model.blind) return CONVENE_PEER_CANNOT_TELL;
    if (cuts_block(member, end->peer->member) || cuts_block(end->peer->member, member))
        return CONVENE_PEER_NO_ANSWER;
    return end->refused ? CONVENE_PEER_REFUSED : CONVENE_PEER_SILENT;
}

const convene_transport sim_transport = {
    .size = sizeof(convene_transport),
    .name = "sim",
    .open = sim_open,
    .close = sim_close,
    .address = sim_address,
    .connect = sim_connect,
    .send = sim_send,
    .disconnect = sim_disconnect,
    .progress = sim_progress,
    .deadline = sim_deadline,
    .condition = sim_condition,
    .meet = sim_meet,
    .tell = sim_tell,
    .part = sim_part,
    .reset = sim_reset,
};
