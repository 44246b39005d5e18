/* Channels and their frames: the functions that a transport calls, and sealing on the way. */
#include "link/inner.h"

/* What a frame weighs beside its body, so that many small ones fill the window too. */
enum { FRAME_WEIGHT = 512 };

static struct port *port_for(const convene_channel *channel) {
    return &channel->links->ports[channel->route].port;
}

static struct links *links_of(const convene_transport_host *host) {
    return CONTAINER_OF(port_of(host), struct route_port, port)->links;
}

convene_channel *channel_new(struct links *links, enum route route, enum channel_state state) {
    convene_channel *channel = pool_alloc(links->loop->pool, sizeof *channel);
    if (!channel) return NULL;
    *channel = (convene_channel){
        .links = links, .route = route, .state = state, .since = links->loop->now, .references = 1};
    return channel;
}

void channel_authenticate(convene_channel *channel, struct link *link) {
    assert(!channel->link);
    DL_DELETE(channel->links->unauthenticated, channel);
    channel->links->unauthenticated_count--;
    channel->link = link;
}

void channel_unref(convene_channel *channel) {
    if (--channel->references == 0) pool_free(channel);
}

static bool is_established(const convene_channel *channel) {
    return channel->state == CHANNEL_OPEN || channel->state == CHANNEL_PARKING;
}

void channel_drop(convene_channel *channel) {
    if (!channel || channel->state == CHANNEL_GONE) return;
    struct links *links = channel->links;
    if (is_established(channel)) {
        DL_DELETE(links->open, channel);
        links->open_count -= channel->state == CHANNEL_OPEN;
        links->loop->counters[CONVENE_COUNT_CHANNELS]--;
    } else if (!channel->link) {
        DL_DELETE(links->unauthenticated, channel);
        links->unauthenticated_count--;
        links->loop->counters[CONVENE_COUNT_STRANGERS] +=
            channel->state != CHANNEL_QUESTIONED && channel->state != CHANNEL_ANSWERED;
    }
    channel->state = CHANNEL_GONE;
    if (channel->link) {
        struct path *path = &channel->link->paths[channel->route];
        if (channel->link->lifeline == channel) channel->link->lifeline = NULL;
        if (path->dial == channel) path->dial = NULL;
        if (path->open == channel) {
            path->open = NULL;
            link_rewind(channel->link, channel->route);
        }
    }
    seal_free(channel->seal);
    proof_free(channel->proof);
    channel->seal = NULL;
    channel->proof = NULL;
    struct port *port = port_for(channel);
    port->transport.disconnect(port->self, channel->connection);
    channel_unref(channel);
}

void channel_break(convene_channel *channel, convene_peer_condition condition, const char *cause) {
    if (channel->state == CHANNEL_GONE) return;
    bool was_open = channel->state == CHANNEL_OPEN;
    struct link *link = channel->state == CHANNEL_PARKING ? NULL : channel->link;
    bool is_lifeline = link && link->lifeline == channel;
    if (!channel->link)
        loop_log(channel->links->loop, CONVENE_LOG_DEBUG, "an unauthenticated peer: %s", cause);
    channel->references++;
    channel_drop(channel);
    if (is_lifeline)
        lifeline_on_broken(link, condition == CONVENE_PEER_HUNG_UP);
    else if (link)
        link_on_broken(link, channel, was_open, condition, REFUSAL_NONE, cause);
    channel_unref(channel);
}

convene_peer_condition channel_condition(const convene_channel *channel) {
    struct port *port = port_for(channel);
    return port->transport.condition ? port->transport.condition(port->self, channel->connection)
                                     : CONVENE_PEER_CANNOT_TELL;
}

/* Replaces the frame by a SEALED one that holds it. */
static bool seal_outgoing(struct outgoing *outgoing, struct pool *pool, struct seal *seal) {
    convene_frame *frame = &outgoing->frame;
    convene_slice body;
    if (slice_new(pool, frame->head_size + frame->body_size, &body) != CONVENE_OK) return false;
    unsigned char head[SEALED_SIZE];
    if (!seal_frame(seal, frame, head, body.data)) {
        slice_drop(&body);
        return false;
    }
    memcpy(outgoing->head, head, sizeof head);
    outgoing->own = body.buffer;
    outgoing->slices[0] = body;
    frame->head_size = SEALED_SIZE;
    frame->slice_count = 1;
    frame->body_size = body.size;
    return true;
}

bool channel_send(convene_channel *channel, const unsigned char *head, size_t head_size,
                  const convene_slice *slices, size_t count, struct message *message) {
    struct loop *loop = channel->links->loop;
    assert(message || count <= 1);
    struct outgoing *outgoing =
        pool_alloc(loop->pool, sizeof *outgoing + MAX(count, 1) * sizeof *slices);
    if (!outgoing) return false;
    outgoing->frame = (convene_frame){.head = outgoing->head,
                                      .head_size = head_size,
                                      .slices = outgoing->slices,
                                      .slice_count = count};
    outgoing->channel = channel;
    outgoing->message = message;
    outgoing->own = NULL;
    memcpy(outgoing->head, head, head_size);
    for (size_t i = 0; i < count; i++) {
        outgoing->slices[i] = slices[i];
        outgoing->frame.body_size += slices[i].size;
    }
    bool is_ready = channel->seal ? seal_outgoing(outgoing, loop->pool, channel->seal)
                                  : !message || !message->is_lent || loan_on_send(outgoing);
    if (!is_ready) {
        pool_free(outgoing);
        return false;
    }
    if (!message && !channel->seal && count) buffer_hold(outgoing->own = slices[0].buffer);
    if (message) {
        message->references++;
        message->frames_out++;
    }
    channel->references++;
    channel->queued += FRAME_WEIGHT + outgoing->frame.body_size;
    loop->counters[CONVENE_COUNT_FRAMES_SENT]++;
    loop->counters[CONVENE_COUNT_DIRECT_FRAMES] += channel->route == ROUTE_DIRECT && message;
    loop->counters[CONVENE_COUNT_SHARED_FRAMES] += channel->route == ROUTE_SHARED && message;
    struct port *port = port_for(channel);
    port->transport.send(port->self, channel->connection, &outgoing->frame);
    return true;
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
        /* After a rewind it is the acknowledgement that settles a message in doubt. */
        message->is_spoiled |= !left;
        if (--message->frames_out == 0 && message->is_cut && !message->is_spoiled)
            message_settle(message, true);
        message_unref(message);
    }
    if (left && channel->state == CHANNEL_OPEN) link_pump(channel->link);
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
    size_t most = is_established(channel) ? CONVENE_BODY_MAX : READY_BODY_MAX;
    return head_size >= 8 && head_size <= CONVENE_HEAD_MAX && head_size % 8 == 0 &&
           body_size <= most;
}

static int on_place(convene_channel *channel, const void *head, size_t head_size, size_t body_size,
                    convene_slice *body) {
    if (!frame_fits(channel, head_size, body_size)) {
        channel_break(channel, CONVENE_PEER_CANNOT_TELL, "it sent a frame of an impossible size");
        return CONVENE_EPROTOCOL;
    }
    if (is_established(channel) && !channel->seal &&
        receive_place(channel, head, head_size, body_size, body))
        return CONVENE_OK;
    int status = slice_new(channel->links->loop->pool, body_size, body);
    if (status != CONVENE_OK) channel_break(channel, CONVENE_PEER_CANNOT_TELL, "out of memory");
    return status;
}

static void dispatch(convene_channel *channel, const unsigned char *head, size_t head_size,
                     const convene_slice *body) {
    if (is_established(channel))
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
        if (is_established(channel))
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

const convene_transport_host channel_host = {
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
