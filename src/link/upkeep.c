/* Keeps a link up. One timer reviews it. The review compares what is wanted with what there is, and
 * then dials, gives up on a dial, acknowledges or falls back. It also says when to look again. */
#include <stdio.h>

#include "link/inner.h"

/* Setting up a pipe in shared memory costs about as much as sending this much data over the
 * network. */
enum { SHARED_AFTER = 512 * 1024, SHARED_AFTER_MESSAGES = 16 };

static int64_t now_of(const struct link *link) { return link->links->loop->now; }

static void review_at(struct link *link, int64_t when) {
    timer_set_by(&link->links->loop->timers, &link->review, when);
}

static int64_t retry_delay(const struct link *link, enum route route) {
    struct links *links = link->links;
    int attempts = link->paths[route].attempts;
    if (route == ROUTE_SHARED || (route == ROUTE_DIRECT && !links->options.direct_only))
        return loop_backoff(links->loop, 5 * RETRY_FIRST, attempts, 30 * SECOND);
    /* The more members may be dialing one peer, the longer each backs off. */
    int64_t most = RETRY_MOST + (link->rank == 0 ? links->options.members * 20 * MICROSECOND : 0);
    return loop_backoff(links->loop, RETRY_FIRST, attempts, most);
}

static void retry_later(struct link *link, enum route route) {
    struct path *path = &link->paths[route];
    path->due = now_of(link) + retry_delay(link, route);
    path->attempts = MIN(path->attempts + 1, 64);
    review_at(link, path->due);
}

static int connect_channel(struct link *link, enum route route, convene_channel **slot,
                           convene_error *error) {
    struct port *port = &link->links->ports[route].port;
    const char *address = link->paths[route].address;
    convene_channel *channel = channel_new(link->links, route, CHANNEL_CONNECTING);
    if (!channel) return error_no_memory(error);
    channel->link = link;
    channel->rank = link->rank;
    int status = port->transport.connect(port->self, link->rank, address ? address : "", channel,
                                         &channel->connection, error);
    if (status == CONVENE_OK)
        *slot = channel;
    else
        pool_free(channel);
    return status;
}

static void dial(struct link *link, enum route route) {
    struct links *links = link->links;
    struct path *path = &link->paths[route];
    convene_error error = {0};
    int status = connect_channel(link, route, &path->dial, &error);
    if (status == CONVENE_OK) {
        path->due = now_of(link) + DIAL_FIRST +
                    loop_backoff(links->loop, RETRY_FIRST * 50, path->attempts, DIAL_MOST);
        return;
    }
    const char *cause = *error.text ? error.text : convene_strerror(status);
    retry_later(link, route);
    if (route == ROUTE_SHARED) {
        loop_log(links->loop, CONVENE_LOG_INFO, "no shared memory with rank %d: %s", link->rank,
                 cause);
        if (status == CONVENE_EINVAL) replace_text(links->loop->pool, &path->address, NULL);
        return;
    }
    replace_text(links->loop->pool, &link->cause, cause);
    if (status != CONVENE_EINVAL) return;
    if (route == ROUTE_BASE || links->options.direct_only)
        links->owner->on_failure(links->arg, status, cause);
    else if (path->attempts == 1)
        loop_log(links->loop, CONVENE_LOG_WARNING, "rank %d: no direct path: %s", link->rank,
                 cause);
}

/* `given_up` is the epoch of a direct channel that the peer should drop as well, or 0. */
static int tell_direct_address(struct link *link, bool ask, uint32_t given_up) {
    struct direct_address own = {.asks = ask, .given_up = given_up};
    snprintf(own.address, sizeof own.address, "%s", links_address(link->links, ROUTE_DIRECT));
    int status = link_send(link, MESSAGE_DIRECT_ADDRESS, wire_direct_address, &own);
    if (status != CONVENE_OK) {
        review_at(link, now_of(link) + ACK_DELAY);
        return status;
    }
    link->direct.is_told = true;
    link->direct.is_owed = false;
    return CONVENE_OK;
}

int link_on_direct_address(struct link *link, const struct arrival *arrival) {
    struct direct_address peer;
    int status = link_decode(link, arrival, wire_direct_address, &peer);
    if (status != CONVENE_OK) return status;
    struct path *path = &link->paths[ROUTE_DIRECT];
    replace_text(link->links->loop->pool, &path->address, peer.address);
    if (!path->address) return CONVENE_ENOMEM;
    if (path->open && peer.given_up && peer.given_up == path->epoch)
        channel_break(path->open, CONVENE_PEER_CANNOT_TELL, "the peer gave the direct channel up");
    link->direct.is_owed |= peer.asks && !link->direct.is_told;
    review_at(link, now_of(link));
    return CONVENE_OK;
}

/* Tells whether there is an address to dial, and asks for one if not. */
static bool find_address(struct link *link, enum route route) {
    struct links *links = link->links;
    struct path *path = &link->paths[route];
    if (route == ROUTE_DIRECT) {
        if (!path->address && !link->direct.is_told) tell_direct_address(link, true, 0);
        return path->address;
    }
    if (!link_has_address(link)) {
        links->owner->locate(links->arg, link);
        if (!path->address) {
            path->due = now_of(link) +
                        loop_backoff(links->loop, 100 * MILLISECOND, path->attempts++, 2 * SECOND);
            return false;
        }
    }
    return links->keys;
}

static bool needs_channel(const struct link *link, enum route route) {
    const struct path *path = &link->paths[route];
    bool is_wanted = now_of(link) < link->wanted_until;
    if (link_has_ended(link)) return route == ROUTE_BASE && link->is_pinned;
    if (route == ROUTE_SHARED) return false; /* only traffic makes a link dial it */
    if (route == ROUTE_DIRECT)
        return !path->open && link->direct.is_wanted && is_wanted && link->links->direct_is_ready;
    /* Where nobody is restarted, a peer that has refused for this long is not going to return. */
    int64_t refused_since = link->links->options.rejoin ? 0 : link->attempt.refused_since;
    bool is_hopeless =
        refused_since && now_of(link) - refused_since > link->links->loop->timing.timeout;
    if (!path->open) return is_wanted || (link->is_pinned && !is_hopeless);
    /* A channel may have died silently. A new one shows whether the peer has. */
    return is_wanted && link_silence(link) >= STALE_AFTER &&
           channel_condition(path->open) != CONVENE_PEER_SILENT;
}

static void review_path(struct link *link, enum route route) {
    struct path *path = &link->paths[route];
    if (path->dial && now_of(link) >= path->due) {
        convene_peer_condition condition = channel_condition(path->dial);
        char cause[CONVENE_ADDRESS_MAX + 80];
        bool is_unsure =
            condition == CONVENE_PEER_CANNOT_TELL && path->dial->state == CHANNEL_CONNECTING;
        snprintf(cause, sizeof cause, "no answer from %s%s",
                 path->address ? path->address : "its transport",
                 is_unsure && path->address ? ", or to the lookup of its name" : "");
        /* A busy peer finds this dial when it returns. Another dial would only fill its backlog. */
        if (condition != CONVENE_PEER_SILENT)
            channel_break(path->dial, condition, cause);
        else
            path->due = now_of(link) + DIAL_MOST;
    }
    if (!needs_channel(link, route)) return;
    if (!path->dial && now_of(link) >= path->due && find_address(link, route)) dial(link, route);
    if (path->due > now_of(link)) review_at(link, path->due);
}

/* The direct channel is given up if its data stands still while the peer answers on the base. If
 * there is nothing to fall back on, a slow channel is better than a new one. */
static void review_direct_flow(struct link *link) {
    if (link->links->options.direct_only) return;
    convene_channel *direct = link->paths[ROUTE_DIRECT].open;
    if (!direct || !link->direct.stalled_since || now_of(link) >= link->wanted_until) return;
    int64_t suspect_at = link->direct.stalled_since + STALE_AFTER;
    if (now_of(link) < suspect_at) {
        review_at(link, suspect_at);
        return;
    }
    if (link->pinged_at < suspect_at) {
        link->direct.answered_at = 0;
        link_ask(link);
    } else if (!link->asked_at && !link->direct.answered_at) {
        link->direct.answered_at = now_of(link);
    } else if (link->direct.answered_at && now_of(link) >= link->direct.answered_at + STALE_AFTER) {
        channel_break(direct, CONVENE_PEER_CANNOT_TELL, "the direct channel stands still");
        tell_direct_address(link, false, link->paths[ROUTE_DIRECT].epoch);
        return;
    }
    review_at(link, now_of(link) + STALE_AFTER / 4);
}

static void review_lifeline(struct link *link) {
    if (!lifeline_is_wanted(link) || !link_has_address(link)) return;
    if (now_of(link) < link->lifeline_due)
        review_at(link, link->lifeline_due);
    else if (connect_channel(link, ROUTE_BASE, &link->lifeline, &(convene_error){0}) != CONVENE_OK)
        lifeline_on_broken(link);
}

void link_review(struct timer *timer) {
    struct link *link = CONTAINER_OF(timer, struct link, review);
    if (link->is_halted || (link->ends_at && now_of(link) >= link->ends_at)) link_end(link);
    if (link->direct.is_owed && link->links->direct_is_ready) tell_direct_address(link, false, 0);
    for (enum route route = 0; route < ROUTES; route++) review_path(link, route);
    if (link_has_ended(link)) return;
    if (link->ends_at) review_at(link, link->ends_at);
    review_lifeline(link);
    review_direct_flow(link);
    link_pump(link);
    if (!timer_is_armed(&link->ack)) link_acknowledge(link); /* it was due without a channel */
}

void link_demand(struct link *link) {
    link->wanted_until = now_of(link) + link->links->loop->timing.timeout;
    review_at(link, now_of(link));
}

void link_demand_direct(struct link *link) {
    link->direct.is_wanted = true;
    link->wanted_until = now_of(link) + link->links->loop->timing.timeout;
    if (!link->direct.stalled_since && link->streams[LANE_DATA].first)
        link->direct.stalled_since = now_of(link);
    const struct path *path = &link->paths[ROUTE_DIRECT];
    review_at(link, path->open ? now_of(link) + STALE_AFTER : MAX(path->due, now_of(link)));
}

void link_consider_sharing(struct link *link, uint64_t size) {
    const struct path *path = &link->paths[ROUTE_SHARED];
    size += link->unshared + SHARED_AFTER / SHARED_AFTER_MESSAGES;
    link->unshared =
        link->links->options.preconnect ? SHARED_AFTER : (uint32_t)MIN(size, SHARED_AFTER);
    if (link->unshared < SHARED_AFTER || path->dial || now_of(link) < path->due) return;
    link->unshared = 0;
    dial(link, ROUTE_SHARED);
}

void link_ask(struct link *link) {
    if (!link->asked_at) link->asked_at = now_of(link);
    if (!link_is_open(link) || (link->pinged_at && now_of(link) - link->pinged_at < PING_GAP &&
                                link->pinged_at >= link->asked_at))
        return;
    link->pinged_at = now_of(link);
    link_signal(link, link->paths[ROUTE_BASE].open, FRAME_PING);
}

void link_probe(struct link *link) {
    if (link_has_ended(link)) return;
    struct path *path = &link->paths[ROUTE_BASE];
    link_note_condition(link);
    link_ask(link);
    /* What is known of the peer must be fresh. */
    if (!path->dial && path->address) path->due = MIN(path->due, now_of(link) + PING_GAP);
    link_demand(link);
}

void link_on_opened(struct link *link, convene_channel *channel, const struct standing *standing) {
    assert(!link_has_ended(link));
    struct links *links = link->links;
    struct path *path = &link->paths[channel->route];
    links->loop->counters[CONVENE_COUNT_CONNECTIONS]++;
    links->loop->counters[CONVENE_COUNT_CHANNELS]++;
    links->loop->counters[CONVENE_COUNT_RECONNECTIONS] += path->epoch > 0;
    links->is_new = false;
    path->dial = NULL;
    path->open = channel;
    path->epoch = channel->epoch;
    link->asked_at = 0;
    link->lacks_frames = false;
    link_rewind(link, channel->route);
    if (links->open_count > links->options.connections) loop_within(links->loop, &links->tidy, 0);
    if (channel->route == ROUTE_BASE) {
        link->state = LINK_OPEN;
        link->attempt = (struct attempt){0};
        link->lifeline_due = 0;
        replace_text(links->loop->pool, &link->cause, NULL);
        review_lifeline(link);
        links->owner->on_open(links->arg, link, standing);
        if (links->options.preconnect && link->is_pinned) link_demand_direct(link);
    } else if (channel->route == ROUTE_SHARED) {
        path->due = 0;
    } else if (link->streams[LANE_DATA].first) {
        link->direct.stalled_since = 0;
        link_demand_direct(link);
    }
    link_pump(link);
}

static bool has_unacknowledged(const struct link *link) {
    return link->streams[LANE_CONTROL].first || link->streams[LANE_DATA].first;
}

/* What shared memory did not deliver may have to wait for a direct channel. */
static void after_sharing(struct link *link) {
    if (link->streams[LANE_DATA].first && link->links->ports[ROUTE_DIRECT].port.is_open)
        link_demand_direct(link);
    link_pump(link);
}

void link_on_parked(struct link *link, convene_channel *channel) {
    if (channel->route == ROUTE_DIRECT) link->direct.is_wanted = link->streams[LANE_DATA].first;
    if (channel->state == CHANNEL_OPEN) {
        if (channel->route == ROUTE_BASE) link->state = LINK_PARKED;
        link->paths[channel->route].attempts = 0;
        link->paths[channel->route].due = now_of(link) + RETRY_FIRST;
    }
    bool was_shared = channel->route == ROUTE_SHARED;
    channel_drop(channel);
    link->wanted_until = 0;
    if (was_shared) after_sharing(link);
    if (has_unacknowledged(link) || link->is_pinned) link_demand(link);
    link_pump(link);
}

void link_on_broken(struct link *link, const convene_channel *channel, bool was_open,
                    convene_peer_condition condition, enum refusal refusal, const char *cause) {
    struct links *links = link->links;
    int64_t now = now_of(link);
    loop_log(links->loop, was_open ? CONVENE_LOG_INFO : CONVENE_LOG_DEBUG, "rank %d: %s",
             link->rank, cause);
    if (channel->route == ROUTE_SHARED) {
        retry_later(link, ROUTE_SHARED);
        after_sharing(link);
        return;
    }
    if (refusal != REFUSAL_CROSSED) replace_text(links->loop->pool, &link->cause, cause);
    if (was_open) {
        /* A channel that breaks as soon as it is made must not be made again in a tight loop. */
        struct path *path = &link->paths[channel->route];
        path->attempts = now - channel->since > RETRY_MOST ? 0 : MIN(path->attempts, 4);
        link->wanted_until = now + links->loop->timing.timeout;
    }
    if (channel->route == ROUTE_DIRECT) {
        links->loop->counters[CONVENE_COUNT_FALLBACKS] += was_open && !links->options.direct_only;
        retry_later(link, ROUTE_DIRECT);
        link_pump(link);
        return;
    }
    if (was_open && link->state == LINK_OPEN) link->state = LINK_BROKEN;
    if (refusal == REFUSAL_CROSSED && link->asked_at) link->asked_at = now; /* the peer has heard */
    bool is_turned_away = refusal >= REFUSAL_VERSION || condition == CONVENE_PEER_REFUSED ||
                          condition == CONVENE_PEER_GONE;
    int64_t since = link->attempt.refused_since ? link->attempt.refused_since : MAX(now, 1);
    link->attempt = (struct attempt){(uint8_t)(refusal ? CONVENE_PEER_SILENT : condition),
                                     (uint8_t)refusal, is_turned_away ? since : 0};
    retry_later(link, ROUTE_BASE);
    if (!link_has_ended(link)) links->owner->on_broken(links->arg, link);
}
