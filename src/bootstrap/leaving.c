/* Leaving.
 *
 *   FLUSH -> CHILDREN -> GOODBYE -> DONE
 *
 * FLUSH waits until the data that others need is acknowledged, so that whoever hears of the
 * goodbye has it all. CHILDREN gives the members below a moment to leave first: when a whole job
 * ends, the news then runs up the tree and nobody has to look for a new uplink. GOODBYE tells every
 * open link, and if no member that stays acknowledges it, looks for one: the heirs. */
#include "bootstrap/inner.h"

#define CHILDREN_TIME (30 * MILLISECOND)
#define GOODBYE_TIME (300 * MILLISECOND)
#define HEIR_TIME (50 * MILLISECOND)
#define KNOCK_TIME (HEIR_TIME / 2)
#define HOST_HOLDS (32 * KIB)

static void wake(struct timer *timer) { (void)timer; /* wireup_leave_step follows every turn */ }

static void enter(struct wireup *wireup, enum leaving_state state, int64_t time) {
    wireup->leaving.state = state;
    wireup->leaving.until = loop_of(wireup)->now + time;
}

void wireup_leave(struct wireup *wireup, int64_t linger, int64_t grace, bool needs_settling) {
    wireup->leaving.trusts_at = loop_of(wireup)->now + grace;
    wireup->leaving.timer.fire = wake;
    wireup->leaving.needs_settling = needs_settling;
    enter(wireup, LEAVING_FLUSH, linger);
}

/* So little of the lane is unacknowledged that the peer's host holds it all. */
static bool fits_its_host(const struct link *link, enum lane lane) {
    uint64_t size = 0;
    for (const struct message *at = link->streams[lane].first; at; at = at->next) {
        size += at->size + CONVENE_HEAD_MAX;
        if (!at->is_cut || at->frames_out || at->is_spoiled || size > HOST_HOLDS) return false;
    }
    return link_is_open(link);
}

/* The peer is busy, and will find the data when it returns. */
static bool is_with_its_host(const struct link *link) {
    return !link->paths[ROUTE_DIRECT].open && !link->links->options.direct_only &&
           fits_its_host(link, LANE_DATA) && link_condition(link) == CONVENE_PEER_SILENT;
}

static bool is_flushed(const struct wireup *wireup) {
    bool trusts = loop_of(wireup)->now >= wireup->leaving.trusts_at;
    if (wireup->leaving.needs_settling && !wireup_is_settled(wireup) &&
        wireup->lineage.own.count > 1)
        return false;
    LINKS_EACH (link, &wireup->links)
        if (!link->is_blamed && !link_is_flushed(link, LANE_DATA) &&
            !(trusts && is_with_its_host(link)))
            return false;
    return true;
}

static bool has_children(const struct wireup *wireup) {
    return rankset_next(&wireup->neighbours, own_rank(wireup)) >= 0;
}

void leaving_say_goodbye(struct wireup *wireup, struct link *link) {
    struct leaving *leaving = &wireup->leaving;
    if (link->is_ended || rankset_has(&leaving->told, link->rank)) return;
    rankset_add(&leaving->told, link->rank);
    wireup->owner->brief(wireup->arg, link);
    struct writer news = {.pool = pool_of(wireup)};
    write_tally(&news, &wireup->roster.news);
    if (link_send(link, LANE_CONTROL, MESSAGE_GOODBYE, &news) == CONVENE_OK)
        rankset_add(&leaving->unanswered, link->rank);
}

static void begin_goodbye(struct wireup *wireup) {
    enter(wireup, LEAVING_GOODBYE, GOODBYE_TIME);
    wireup->leaving.next_heir_at = loop_of(wireup)->now + HEIR_TIME;
    wireup->leaving.knocks_at = loop_of(wireup)->now + KNOCK_TIME;
    wireup->links.is_hasty = true;
    roster_leave(wireup);
    LINKS_EACH (link, &wireup->links)
        if (link_is_open(link) || link->is_lost || !link_is_flushed(link, LANE_CONTROL))
            leaving_say_goodbye(wireup, link);
}

/* One that was blamed may only be late, and its goodbye may need a new connection. */
static int64_t patience_for_blamed(const struct leaving *leaving) {
    return leaving->until - GOODBYE_TIME + HEIR_TIME;
}

/* Ends the links that have acknowledged the goodbye; true if another is worth waiting for. */
static bool collect_answers(struct wireup *wireup) {
    struct leaving *leaving = &wireup->leaving;
    bool is_waiting = false;
    RANKSET_EACH (rank, &leaving->unanswered) {
        struct link *link = link_find(&wireup->links, rank);
        if (!link->is_ended && !link_is_flushed(link, LANE_CONTROL)) {
            is_waiting |= !link->is_blamed || loop_of(wireup)->now < patience_for_blamed(leaving);
            continue;
        }
        leaving->was_heard |= !link->is_ended;
        link_end(link);
        rankset_remove(&leaving->unanswered, rank);
    }
    return is_waiting;
}

/* A goodbye that waits behind a full socket or a handshake is lost with this process. A new dial
 * is not, and shows a peer that is away that this member did not die. */
static void knock_where_stuck(struct wireup *wireup) {
    wireup->leaving.knocks_at = CONVENE_NEVER;
    RANKSET_EACH (rank, &wireup->leaving.unanswered) {
        struct link *link = link_find(&wireup->links, rank);
        if (!fits_its_host(link, LANE_CONTROL) || !fits_its_host(link, LANE_DATA)) link_knock(link);
    }
}

/* The ancestors, then ranks at doubling distances, which no member has much more of than another.
 */
static int next_heir(struct wireup *wireup) {
    int index = wireup->leaving.heirs++;
    if (index < wireup->lineage.depth) return wireup->lineage.ancestors[index];
    int64_t distance = INT64_C(1) << MIN(index - wireup->lineage.depth, 32);
    if (distance >= world_size(wireup)) return -1;
    return (int)((own_rank(wireup) + distance) % world_size(wireup));
}

static bool tell_an_heir(struct wireup *wireup) {
    for (int rank; (rank = next_heir(wireup)) >= 0;) {
        if (rankset_has(&wireup->roster.gone, rank) || rankset_has(&wireup->leaving.told, rank))
            continue;
        struct link *link = wireup_link(wireup, rank);
        if (!link || (is_rendezvous(wireup) && !directory_fill(wireup, link))) continue;
        leaving_say_goodbye(wireup, link);
        wireup->leaving.next_heir_at = loop_of(wireup)->now + HEIR_TIME;
        return true;
    }
    wireup->leaving.next_heir_at = CONVENE_NEVER;
    return false;
}

static bool goodbye_is_over(struct wireup *wireup) {
    struct leaving *leaving = &wireup->leaving;
    bool is_waiting = collect_answers(wireup);
    if (loop_of(wireup)->now >= leaving->knocks_at) knock_where_stuck(wireup);
    if (leaving->was_heard)
        leaving->next_heir_at = CONVENE_NEVER;
    else if (!is_waiting || loop_of(wireup)->now >= leaving->next_heir_at)
        is_waiting |= tell_an_heir(wireup);
    return !is_waiting;
}

static bool advance(struct wireup *wireup) {
    struct leaving *leaving = &wireup->leaving;
    bool is_late = loop_of(wireup)->now >= leaving->until;
    switch (leaving->state) {
    case LEAVING_FLUSH:
        if (!is_late && !is_flushed(wireup)) return false;
        enter(wireup, LEAVING_CHILDREN, CHILDREN_TIME);
        return true;
    case LEAVING_CHILDREN:
        if (!is_late && has_children(wireup)) return false;
        begin_goodbye(wireup);
        return true;
    case LEAVING_GOODBYE:
        if (!goodbye_is_over(wireup) && !is_late) return false;
        enter(wireup, LEAVING_DONE, 0);
        return true;
    case LEAVING_NOT:
    case LEAVING_DONE: break;
    }
    return false;
}

bool wireup_leave_step(struct wireup *wireup) {
    struct leaving *leaving = &wireup->leaving;
    while (advance(wireup)) continue;
    links_acknowledge(&wireup->links);
    if (leaving->state == LEAVING_DONE) return true;
    int64_t due = leaving->until;
    if (loop_of(wireup)->now < leaving->trusts_at) due = MIN(due, leaving->trusts_at);
    if (leaving->state == LEAVING_GOODBYE) {
        due = MIN(due, MIN(leaving->next_heir_at, leaving->knocks_at));
        if (loop_of(wireup)->now < patience_for_blamed(leaving))
            due = MIN(due, patience_for_blamed(leaving));
    }
    timer_set(&loop_of(wireup)->timers, &leaving->timer, due);
    return false;
}
