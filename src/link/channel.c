/* Makes and drops channels, and sends their frames. */
#include "link/inner.h"

static struct port *port_for(const convene_channel *channel) {
    return &channel->links->ports[channel->route].port;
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

void channel_drop(convene_channel *channel) {
    if (!channel || channel->state == CHANNEL_GONE) return;
    struct links *links = channel->links;
    if (channel_is_established(channel)) {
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
    if (port->transport.reset && (!channel->is_end_announced || channel->queued))
        port->transport.reset(port->self, channel->connection);
    else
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
    if (condition == CONVENE_PEER_HUNG_UP) {
        if (link && (was_open || is_lifeline) && channel->route == ROUTE_BASE &&
            port_for(channel)->transport.reset && link->state != LINK_CLOSING)
            link->state = LINK_HUNG_UP;
        condition = CONVENE_PEER_CANNOT_TELL;
    }
    if (is_lifeline)
        lifeline_on_broken(link);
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
