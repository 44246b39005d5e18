/* A transport calls these functions. */
#include "link/inner.h"

static struct links *links_of(const convene_transport_host *host) {
    return CONTAINER_OF(port_of(host), struct route_port, port)->links;
}

static void on_sent(convene_frame *frame, bool left) {
    struct outgoing *outgoing = CONTAINER_OF(frame, struct outgoing, frame);
    convene_channel *channel = outgoing->channel;
    struct message *message = outgoing->message;
    channel->queued -= FRAME_WEIGHT + frame->body_size;
    if (frame->slice_count && buffer_is_loan(outgoing->slices[0].buffer)) loan_on_sent(outgoing);
    buffer_drop(outgoing->own);
    pool_free(outgoing);
    if (message) {
        /* If a frame did not leave, only an acknowledgement can settle its message. */
        message->is_spoiled |= !left;
        if (--message->frames_out == 0 && message->is_cut && !message->is_spoiled)
            message_settle(message, true);
        message_unref(message);
    }
    if (left && channel->state == CHANNEL_OPEN) link_pump(channel->link);
    if (channel->state == CHANNEL_REFUSING && !channel->queued) channel_drop(channel);
    channel_unref(channel);
}

static convene_channel *on_accepted(const convene_transport_host *host, void *connection) {
    struct links *links = links_of(host);
    enum route route =
        (enum route)(CONTAINER_OF(port_of(host), struct route_port, port) - links->ports);
    convene_channel *channel =
        limit_admit(links) ? channel_new(links, route, CHANNEL_ACCEPTED) : NULL;
    if (!channel) return NULL;
    channel->connection = connection;
    DL_APPEND(links->unauthenticated, channel);
    links->unauthenticated_count++;
    return channel;
}

static bool frame_fits(const convene_channel *channel, size_t head_size, size_t body_size) {
    size_t most = channel_is_established(channel) ? CONVENE_BODY_MAX : READY_BODY_MAX;
    return head_size >= 8 && head_size <= CONVENE_HEAD_MAX && head_size % 8 == 0 &&
           body_size <= most;
}

static int on_place(convene_channel *channel, const void *head, size_t head_size, size_t body_size,
                    convene_slice *body) {
    if (!frame_fits(channel, head_size, body_size)) {
        channel_break(channel, CONVENE_PEER_CANNOT_TELL, "it sent a frame of an impossible size");
        return CONVENE_EPROTOCOL;
    }
    if (channel_is_established(channel) && !channel->seal &&
        receive_place(channel, head, head_size, body_size, body))
        return CONVENE_OK;
    int status = slice_new(channel->links->loop->pool, body_size, body);
    if (status != CONVENE_OK) receive_break_off(channel, status);
    return status;
}

static void dispatch(convene_channel *channel, const unsigned char *head, size_t head_size,
                     const convene_slice *body) {
    if (channel_is_established(channel) && head[0] == FRAME_REFUSE)
        handshake_on_refuse(channel, head);
    else if (channel_is_established(channel))
        receive_frame(channel, head, head_size, body);
    else if (channel->is_observer)
        channel->links->owner->observers->on_frame(channel, head);
    else if (channel->state == CHANNEL_LIFELINE ||
             (channel->state == CHANNEL_ACCEPTED && head[0] == FRAME_LIFELINE))
        lifeline_on_frame(channel, head, head_size);
    else
        handshake_on_frame(channel, head, head_size, body);
}

static void open_sealed(convene_channel *channel, const unsigned char *head, size_t head_size,
                        const convene_slice *body) {
    size_t inner = seal_open(channel->seal, head, head_size, body);
    if (!frame_fits(channel, inner, 0)) {
        static const char cause[] = "a sealed frame was altered, replayed or dropped";
        if (channel_is_established(channel))
            loop_log(channel->links->loop, CONVENE_LOG_WARNING, "rank %d: %s", channel->rank,
                     cause);
        channel_break(channel, CONVENE_PEER_CANNOT_TELL, cause);
        return;
    }
    convene_slice rest = slice_part(*body, inner, body->size - inner);
    dispatch(channel, body->data, inner, &rest);
}

static void on_received(convene_channel *channel, const void *head, size_t head_size,
                        const convene_slice *body) {
    static const convene_slice nothing = {0};
    if (!body) body = &nothing;
    channel->landing = NULL;
    channel->references++;
    if (!frame_fits(channel, head_size, body->size))
        channel_break(channel, CONVENE_PEER_CANNOT_TELL, "it sent a frame of an impossible size");
    else if (channel->seal)
        open_sealed(channel, head, head_size, body);
    else
        dispatch(channel, head, head_size, body);
    channel_unref(channel);
}

static void on_connected(convene_channel *channel) {
    if (channel->state != CHANNEL_CONNECTING) return;
    if (channel->link->lifeline == channel)
        lifeline_on_connected(channel);
    else
        handshake_on_connected(channel);
}

static void on_closed(convene_channel *channel, convene_peer_condition condition,
                      const char *cause) {
    channel_break(channel, condition, cause ? cause : "the connection was closed");
}

static void on_failed(const convene_transport_host *host, int status, const char *cause) {
    struct links *links = links_of(host);
    if (port_of(host) == &links->ports[ROUTE_BASE].port || links->options.direct_only) {
        links->owner->on_failure(links->arg, status, cause);
        return;
    }
    loop_log(links->loop, CONVENE_LOG_WARNING, "giving up the direct transport: %s", cause);
    links->direct_is_ready = false;
    LINKS_EACH (link, links) {
        convene_channel *channel = link->paths[ROUTE_DIRECT].open;
        if (channel) channel_break(channel, CONVENE_PEER_CANNOT_TELL, cause);
    }
}

static void on_starved(const convene_transport_host *host, const char *cause) {
    limit_on_starved(links_of(host), cause);
}

static const char *setting(const convene_transport_host *host, const char *key) {
    return links_of(host)->owner->setting(links_of(host)->arg, key);
}

static const convene_transport_host channel_host = {
    .setting = setting,
    .accepted = on_accepted,
    .connected = on_connected,
    .place = on_place,
    .received = on_received,
    .sent = on_sent,
    .closed = on_closed,
    .failed = on_failed,
    .starved = on_starved,
};

int links_open_route(struct links *links, enum route route, const convene_transport *transport,
                     void *arg, convene_error *error) {
    convene_transport_host host = channel_host;
    host.rank = links->options.rank;
    host.members = links->options.members;
    host.loopback_only = links->options.loopback_only;
    links->ports[route].links = links;
    return port_open(&links->ports[route].port, links->loop, &host, transport, arg, error);
}
