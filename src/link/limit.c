/* Bounds descriptors and memory. Unauthenticated channels are few and short-lived. Idle channels
 * are parked, which means closed by agreement. */
#include "link/inner.h"

#define HANDSHAKE_TIME (10 * SECOND)
/* A channel that has shown a good HELLO gets this long, since it may be a member on a busy host. */
#define GREETED_TIME (250 * MILLISECOND)
/* A parking channel is still read, for frames that crossed the PARK. */
#define PARKING_TIME (100 * MILLISECOND)

static convene_channel *least_promising(const struct links *links) {
    convene_channel *channel;
    DL_FOREACH (links->unauthenticated, channel)
        if (channel->state == CHANNEL_ACCEPTED || channel->state == CHANNEL_REFUSING)
            return channel;
    channel = links->unauthenticated;
    return links->loop->now - channel->since >= GREETED_TIME ? channel : NULL;
}

bool limit_admit(struct links *links) {
    if (links->unauthenticated_count >= links->options.connections / 2) {
        convene_channel *victim = least_promising(links);
        if (!victim) return false;
        channel_break(victim, CONVENE_PEER_CANNOT_TELL, "too many are waiting to authenticate");
    }
    loop_within(links->loop, &links->tidy, HANDSHAKE_TIME);
    return true;
}

/* A recorded HELLO can be sent again and again, but holds one place at most. */
void limit_on_hello(convene_channel *channel, uint32_t nonce) {
    convene_channel *other;
    DL_FOREACH (channel->links->unauthenticated, other)
        if (other->state == CHANNEL_SENT_CHALLENGE && other->nonce == nonce) break;
    if (other) channel_break(other, CONVENE_PEER_CANNOT_TELL, "its HELLO was replayed");
    channel->nonce = nonce;
}

/* The host process may use up descriptors too, so no share of the limit is safe. */
void limit_on_starved(struct links *links, const char *cause) {
    replace_text(links->loop->pool, &links->starvation, cause);
    links->starved_at = links->loop->now;
    links->must_shed = true;
    links->owner->on_starved(links->arg);
    loop_within(links->loop, &links->tidy, 0);
}

static bool can_park(const convene_channel *channel) {
    const struct link *link = channel->link;
    return !link->is_pinned && !link->streams[LANE_CONTROL].first &&
           !link->streams[LANE_DATA].first && !link->streams[LANE_DATA].assembly;
}

static void park(convene_channel *channel) {
    struct link *link = channel->link;
    link_signal(link, channel, FRAME_PARK);
    channel->is_end_announced = true;
    channel->state = CHANNEL_PARKING;
    channel->since = link->links->loop->now;
    link->links->open_count--;
    link->paths[channel->route] = (struct path){.address = link->paths[channel->route].address,
                                                .dial = link->paths[channel->route].dial,
                                                .epoch = channel->epoch};
    link->wanted_until = 0;
    if (channel->route == ROUTE_BASE) link->state = LINK_PARKED;
    link->direct.is_wanted &= channel->route != ROUTE_DIRECT;
}

/* First parks the channels that have not been used since the last time, and then any. */
static void park_surplus(struct links *links) {
    int most = links->must_shed ? 0 : links->options.connections;
    convene_channel *channel;
    for (int pass = 0; pass < 2; pass++) {
        DL_FOREACH (links->open, channel) {
            if (links->open_count <= most) return;
            if (channel->state == CHANNEL_OPEN && !channel->was_used && can_park(channel))
                park(channel);
            channel->was_used = false;
        }
    }
}

void limit_tidy(struct timer *timer) {
    struct links *links = CONTAINER_OF(timer, struct links, tidy);
    struct loop *loop = links->loop;
    convene_channel *channel;
    convene_channel *next;
    DL_FOREACH_SAFE (links->unauthenticated, channel, next) {
        if (loop->now - channel->since >= (links->must_shed ? GREETED_TIME : HANDSHAKE_TIME))
            channel_break(channel, CONVENE_PEER_CANNOT_TELL, "it did not authenticate in time");
        else
            timer_set_by(&loop->timers, timer, channel->since + HANDSHAKE_TIME);
    }
    park_surplus(links);
    if (links->must_shed) {
        LINKS_EACH (link, links) lifeline_drop(link);
    }
    links->must_shed = false;
    DL_FOREACH_SAFE (links->open, channel, next) {
        if (channel->state != CHANNEL_PARKING) continue;
        if (loop->now - channel->since >= PARKING_TIME)
            channel_drop(channel);
        else
            timer_set_by(&loop->timers, timer, channel->since + PARKING_TIME);
    }
    if (links->open_count > links->options.connections) loop_within(loop, timer, PARKING_TIME);
}
