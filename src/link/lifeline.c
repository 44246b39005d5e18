/* A lifeline is a second connection to a peer that carries nothing after its first frame.
 *
 * A process that dies with unread data resets that connection, which a firewall can do too. It has
 * nothing unread on a lifeline, so the lifeline ends in order and proves that the process is gone.
 * A member that leaves says PARK on it first. */
#include "link/inner.h"

enum { SMALL_JOB = 32 };

static bool send_head(convene_channel *channel, enum frame_type type) {
    unsigned char head[LIFELINE_SIZE] = {(unsigned char)type};
    store32(head + LIFELINE_FROM, (uint32_t)channel->links->options.rank);
    store64(head + LIFELINE_SESSION, channel->link->peer_session);
    return channel_send(channel, head, sizeof head, NULL, 0, NULL);
}

/* A small job can afford one for every link between hosts. There the death of rank 0 would
 * otherwise take the only lifeline of every member that dies with it. */
bool lifeline_is_kept(const struct link *link) {
    const struct link_options *own = &link->links->options;
    const convene_channel *open = link->paths[ROUTE_BASE].open;
    return link->is_pinned ||
           (open && !open->mark && own->members <= MIN(SMALL_JOB, own->connections / 2));
}

bool lifeline_is_wanted(const struct link *link) {
    const struct links *links = link->links;
    return link_is_open(link) && !link->lifeline && link->rank < links->options.rank &&
           lifeline_is_kept(link) && !links_starvation(links) &&
           links->ports[ROUTE_BASE].port.transport.reset;
}

/* A new lifeline shows that the peer is alive, so an earlier hang-up came from something in
 * between, such as a proxy. */
static void establish(convene_channel *channel) {
    struct link *link = channel->link;
    channel->state = CHANNEL_LIFELINE;
    link->lifeline = channel;
    if (link->state == LINK_HUNG_UP && link_is_open(link)) link->state = LINK_OPEN;
}

void lifeline_on_connected(convene_channel *channel) {
    establish(channel);
    send_head(channel, FRAME_LIFELINE);
}

void lifeline_drop(struct link *link) {
    convene_channel *channel = link->lifeline;
    if (channel && channel->state == CHANNEL_LIFELINE && link->links->is_leaving)
        channel->is_end_announced = send_head(channel, FRAME_PARK);
    channel_drop(channel);
}

static void accept_lifeline(convene_channel *channel, const unsigned char *head) {
    struct links *links = channel->links;
    struct link *link = link_find(links, (int)(load32(head + LIFELINE_FROM) & INT32_MAX));
    if (!link || !link_is_open(link) || link->session != load64(head + LIFELINE_SESSION)) {
        channel_drop(channel);
        return;
    }
    channel_drop(link->lifeline); /* its dialer has given it up */
    channel_authenticate(channel, link);
    establish(channel);
}

void lifeline_on_frame(convene_channel *channel, const unsigned char *head, size_t head_size) {
    struct link *link = channel->link;
    if (!link && head_size >= LIFELINE_SIZE) {
        accept_lifeline(channel, head);
        return;
    }
    if (link && head[0] == FRAME_PARK) link->state = LINK_CLOSING;
    channel_break(channel, CONVENE_PEER_CANNOT_TELL, "the lifeline was given up");
}

void lifeline_on_broken(struct link *link) {
    struct loop *loop = link->links->loop;
    link->lifeline_due = loop->now + STALE_AFTER;
    loop_within(loop, &link->review, STALE_AFTER);
}
