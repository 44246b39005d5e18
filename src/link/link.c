/* Keeps the table of links, and begins and ends each. */

#include <stdio.h>

#include "link/inner.h"

void replace_text(struct pool *pool, char **text, const char *with) {
    char *copy = with ? pool_strdup(pool, with) : NULL;
    pool_free(*text);
    *text = copy;
}

void links_init(struct links *links, struct loop *loop, const struct link_options *options,
                const struct link_owner *owner, void *arg) {
    *links = (struct links){.loop = loop,
                            .options = *options,
                            .owner = owner,
                            .arg = arg,
                            .is_new = true,
                            .tidy.fire = limit_tidy};
    loop_random(loop, &links->incarnation, sizeof links->incarnation);
    links->incarnation |= 1;
    loop_random(loop, &links->sessions, sizeof links->sessions);
    links->sessions >>= 1;
}

const char *links_address(const struct links *links, enum route route) {
    const struct port *port = &links->ports[route].port;
    const char *address =
        port->is_open && port->transport.address ? port->transport.address(port->self) : NULL;
    return address ? address : "";
}

void links_own_record(const struct links *links, struct address_record *record) {
    *record = (struct address_record){links->options.rank, links->incarnation, "", ""};
    snprintf(record->host, sizeof record->host, "%s", links->options.host);
    snprintf(record->address, sizeof record->address, "%s", links_address(links, ROUTE_BASE));
}

static void review_all(struct links *links) {
    LINKS_EACH (link, links) loop_within(links->loop, &link->review, 0);
}

void links_set_keys(struct links *links, const struct keyring *keys) {
    links->keys = keys;
    review_all(links);
}

void links_enable_direct(struct links *links) {
    links->direct_is_ready = true;
    review_all(links);
}

void links_acknowledge(struct links *links) {
    LINKS_EACH (link, links) link_acknowledge(link);
}

struct link *link_get(struct links *links, int rank) {
    struct link *link = link_find(links, rank);
    if (link) return link;
    struct pool *pool = links->loop->pool;
    link = pool_alloc(pool, sizeof *link);
    if (!link) return NULL;
    *link = (struct link){.rank = rank,
                          .links = links,
                          .session = ++links->sessions,
                          .review.fire = link_review,
                          .ack.fire = link_on_ack_due};
    for (int lane = 0; lane < LANES; lane++) stream_reset(&link->streams[lane]);
    HASH_ADD_BYHASHVALUE(hh, links->table, rank, sizeof rank, (unsigned)rank, link);
    if (!TABLE_ADD_FAILED(link)) return link;
    pool_free(link);
    return NULL;
}

int link_set_address(struct link *link, const char *address) {
    struct path *path = &link->paths[ROUTE_BASE];
    if (path->address) return CONVENE_OK;
    path->address = pool_strdup(link->links->loop->pool, address);
    if (!path->address) return CONVENE_ENOMEM;
    path->attempts = 0;
    path->due = 0;
    /* The peer can be asked only from now on. */
    if (link->asked_at) link->asked_at = link->links->loop->now;
    loop_within(link->links->loop, &link->review, 0);
    return CONVENE_OK;
}

void link_pin(struct link *link, bool pinned) {
    link->is_pinned = pinned;
    if (!pinned) {
        if (!lifeline_is_kept(link)) lifeline_drop(link);
        return;
    }
    if (!link_is_open(link) || lifeline_is_wanted(link))
        loop_within(link->links->loop, &link->review, 0);
    if (link->links->options.preconnect) link_demand_direct(link);
}

void link_rest(struct link *link) {
    if (link->state != LINK_NEW || link->is_pinned || link_is_opening(link) ||
        !link_is_flushed(link, LANE_CONTROL) || !link_is_flushed(link, LANE_DATA))
        return;
    channel_drop(link->paths[ROUTE_BASE].dial);
    link->wanted_until = link->asked_at = link->paths[ROUTE_BASE].due = 0;
    link->paths[ROUTE_BASE].attempts = 0;
    link->attempt = (struct attempt){0};
    replace_text(link->links->loop->pool, &link->cause, NULL);
}

void link_defer(struct link *link, int64_t delay) {
    link->paths[ROUTE_BASE].due = link->links->loop->now + delay;
}

bool link_poll(struct link *link) {
    convene_channel *channel = link->paths[link_data_route(link)].open;
    if (!channel) channel = link->paths[ROUTE_BASE].open;
    if (!channel) return false;
    struct port *port = &link->links->ports[channel->route].port;
    if (port->transport.poll) port->transport.poll(port->self, channel->connection);
    return port->transport.poll;
}

static void drop_traffic(struct link *link) {
    convene_channel *channel;
    convene_channel *next;
    if (link->links->loop->counters[CONVENE_COUNT_CHANNELS] > (uint64_t)link->links->open_count) {
        DL_FOREACH_SAFE (link->links->open, channel, next)
            if (channel->link == link && channel->state == CHANNEL_PARKING) channel_drop(channel);
    }
    lifeline_drop(link);
    for (int route = 0; route < ROUTES; route++) channel_drop(link->paths[route].open);
    link->direct = (struct direct){0};
    link->owed_weight = 0;
    timer_stop(&link->ack);
    for (int lane = 0; lane < LANES; lane++) stream_reset(&link->streams[lane]);
}

void link_restart(struct link *link) {
    link->state = LINK_BROKEN;
    drop_traffic(link);
    link->links->owner->on_ended(link->links->arg, link);
}

static void tear_down(struct link *link) {
    link->state = LINK_ENDED;
    link->is_pinned = false;
    link->ends_at = 0;
    link->is_halted = link->lacks_frames = false;
    link->session = ++link->links->sessions;
    link->peer_session = 0;
    timer_stop(&link->review);
    for (int route = 0; route < ROUTES; route++) channel_drop(link->paths[route].dial);
    /* Either the peer is gone, or this member is leaving and its goodbye is the last message. */
    if (link_is_open(link))
        link->paths[ROUTE_BASE].open->is_end_announced = !link->streams[LANE_CONTROL].cursor;
    drop_traffic(link);
    assert(!link_is_open(link) && link_is_flushed(link, LANE_CONTROL) &&
           link_is_flushed(link, LANE_DATA));
}

void link_end(struct link *link) {
    if (link_has_ended(link)) return;
    /* Otherwise the peer would be blamed for what this member has dropped. */
    if (link->lacks_frames)
        link->links->owner->on_failure(
            link->links->arg, CONVENE_ENOMEM,
            "out of memory for the last messages of a member that has gone");
    link_acknowledge(link);
    tear_down(link);
    link->links->owner->on_ended(link->links->arg, link);
}

void link_end_soon(struct link *link) {
    if (!link_is_open(link) && !link->paths[link_data_route(link)].open) {
        link_end(link);
    } else if (!link->ends_at) {
        link->ends_at = link->links->loop->now + link->links->loop->timing.in_flight;
        loop_within(link->links->loop, &link->review, link->links->loop->timing.in_flight);
    }
}

static void forget_texts(struct link *link) {
    struct pool *pool = link->links->loop->pool;
    replace_text(pool, &link->host, NULL);
    replace_text(pool, &link->cause, NULL);
    for (int route = 0; route < ROUTES; route++)
        replace_text(pool, &link->paths[route].address, NULL);
}

void link_expect(struct link *link, uint64_t incarnation) {
    assert(link->state == LINK_NEW || link->state == LINK_ENDED);
    convene_channel *dial = link->paths[ROUTE_BASE].dial;
    if (dial && dial->incarnation != incarnation) channel_drop(dial);
    forget_texts(link);
    link->state = LINK_NEW;
    link->incarnation = incarnation;
    link->attempt = (struct attempt){0};
    link->asked_at = link->claimed_at = 0;
    link->paths[ROUTE_BASE].attempts = 0;
    if (!link->paths[ROUTE_BASE].dial) link->paths[ROUTE_BASE].due = 0;
    loop_within(link->links->loop, &link->review, 0);
}

bool link_is_opening(const struct link *link) {
    const convene_channel *dial = link->paths[ROUTE_BASE].dial;
    return dial && dial->state == CHANNEL_SENT_READY;
}

int64_t link_silence(const struct link *link) {
    return link->asked_at ? link->links->loop->now - link->asked_at : 0;
}

static convene_peer_condition present_condition(const struct link *link) {
    const struct path *path = &link->paths[ROUTE_BASE];
    if (path->open) return channel_condition(path->open);
    /* A dial that has only just begun knows less than the one before it. */
    if (path->dial && (path->dial->state != CHANNEL_CONNECTING || !link->cause ||
                       link->links->loop->now - path->dial->since > 2 * PING_GAP))
        return channel_condition(path->dial);
    return link->attempt.condition;
}

convene_peer_condition link_condition(const struct link *link) {
    convene_peer_condition condition = present_condition(link);
    bool was_cut = link->asked_at && link_was_cut(link);
    bool is_vague = condition == CONVENE_PEER_SILENT || condition == CONVENE_PEER_CANNOT_TELL;
    return is_vague && was_cut ? CONVENE_PEER_NO_ANSWER : condition;
}

void link_note_condition(struct link *link) {
    const struct loop *loop = link->links->loop;
    const convene_channel *dial = link->paths[ROUTE_BASE].dial;
    bool is_dialing = !link_is_open(link) && dial && loop->now - dial->since < loop->timing.watch;
    if (link_silence(link) >= loop->timing.watch && !is_dialing &&
        present_condition(link) == CONVENE_PEER_NO_ANSWER)
        link->cut_at = loop->now;
}

void links_stop(struct links *links) {
    LINKS_EACH (link, links) tear_down(link);
    while (links->open) channel_drop(links->open);
    while (links->unauthenticated) channel_drop(links->unauthenticated);
    for (int route = ROUTES; route-- > 0;) port_close(&links->ports[route].port);
    timer_stop(&links->tidy);
}

void links_close(struct links *links) {
    struct link *link = links->table;
    HASH_CLEAR(hh, links->table);
    for (struct link *next; link; link = next) {
        next = link->hh.next;
        forget_texts(link);
        pool_free(link->upper);
        pool_free(link);
    }
    replace_text(links->loop->pool, &links->starvation, NULL);
    pool_free(links->last_refusal);
    links->last_refusal = NULL;
}
