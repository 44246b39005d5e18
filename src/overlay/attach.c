/* Chooses the links that stay open. Each member attaches to the nearest superior in the world's
 * tree that answers (see span_superior). That is its uplink, and the two are then neighbours.
 *
 * Invariant: an uplink has a lower rank, so the neighbours form a forest. It becomes one tree again
 * after a partition, since a member keeps redialing the nearest superior that may still come
 * back. */
#include <assert.h>

#include "overlay/overlay.h"

static int identity(const void *arg, int position) {
    (void)arg;
    return position;
}

static void send_attach(struct overlay *overlay, struct link *link, bool is_attached) {
    struct membership *membership = overlay->membership;
    struct attach attach = {is_attached, membership->is_complete, table_digest(&membership->table)};
    (is_attached ? rankset_add : rankset_remove)(&membership->neighbours, link->rank);
    membership_check_memory(membership, link_send(link, MESSAGE_ATTACH, wire_attach, &attach) ||
                                            membership->neighbours.failed);
}

static int first_that_may_return(const struct overlay *overlay) {
    const struct link_options *own = &overlay->links->options;
    const struct membership *membership = overlay->membership;
    for (int index = 0;; index++) {
        int rank = span_superior(own->rank, own->members, index);
        if (rank < 0 || membership->rejoin ||
            table_get(&membership->table, rank).state < MEMBER_ENDED)
            return rank;
    }
}

static void keep_open(struct overlay *overlay, const int wanted[KEPT_OPEN]) {
    for (int i = 0; i < KEPT_OPEN; i++) {
        int rank = overlay->kept[i];
        bool is_wanted = rank < 0;
        for (int j = 0; j < KEPT_OPEN && !is_wanted; j++) is_wanted = wanted[j] == rank;
        if (!is_wanted) link_pin(link_find(overlay->links, rank), false);
        struct link *link = wanted[i] < 0 ? NULL : membership_link(overlay->membership, wanted[i]);
        membership_check_memory(overlay->membership, wanted[i] >= 0 && !link);
        overlay->kept[i] = link ? link->rank : -1;
        if (link) link_pin(link, true);
    }
}

/* A restarted member may know nobody, or only members that are down. So the root of a tree redials
 * rank 0, and the other lower ranks in turns. */
static void seek_lower_ranks(struct overlay *overlay, int wanted[1 + SOUGHT_AT_ONCE]) {
    const struct loop *loop = overlay->loop;
    int lower = membership_rank(overlay->membership) - 1;
    wanted[0] = 0;
    if (lower > SOUGHT_AT_ONCE) {
        if (loop->now >= overlay->sought_at) {
            overlay->sought = (overlay->sought + SOUGHT_AT_ONCE) % lower;
            overlay->sought_at = loop->now + loop->timing.patience;
        }
        overlay_review_within(overlay, overlay->sought_at - loop->now);
    }
    for (int i = 0; i < MIN(lower, SOUGHT_AT_ONCE); i++)
        wanted[1 + i] = 1 + (overlay->sought + i) % lower;
}

/* Until all have joined, a silent parent has most likely not been started yet, and is waited for.
 */
static struct link *choose_uplink(struct overlay *overlay) {
    const struct membership *membership = overlay->membership;
    bool passes_over = membership->is_complete || membership->rejoin;
    struct upstream tree = {.position = membership_rank(membership),
                            .count = overlay->links->options.members,
                            .rank_at = identity,
                            .patience = passes_over ? overlay->loop->timing.grace : INT64_MAX,
                            .is_exhaustive = true};
    struct link *uplink = overlay_upstream(overlay, &tree);
    /* That search ends after many silent ranks, so any lower rank that has answered a redial will
     * do. */
    for (int i = 0; i < KEPT_OPEN && !uplink; i++) {
        struct link *link = link_find(overlay->links, overlay->kept[i]);
        if (!link || !link_is_open(link) || membership_is_down(membership, link->rank)) continue;
        if (link_silence(link) < tree.patience) uplink = link;
        link_probe(link);
    }
    if (uplink && passes_over && !link_is_open(uplink))
        overlay_review_within(overlay, tree.patience);
    return uplink;
}

static void review(struct timer *timer) {
    struct overlay *overlay = CONTAINER_OF(timer, struct overlay, review);
    struct membership *membership = overlay->membership;
    if (overlay->leave.state >= LEAVE_SAYING_GOODBYE) return;
    struct link *link = choose_uplink(overlay);
    int uplink = link ? link->rank : -1;
    assert(uplink < membership_rank(membership));
    int wanted[KEPT_OPEN];
    memset(wanted, -1, sizeof wanted);
    wanted[0] = uplink;
    wanted[1] = first_that_may_return(overlay);
    if (!link && membership->rejoin && membership_rank(membership) > 0)
        seek_lower_ranks(overlay, wanted + 2);
    keep_open(overlay, wanted);
    /* A stopped member keeps its channel, so only an answer shows that it is back. */
    const struct link *nearest = link_find(overlay->links, overlay->kept[1]);
    if (nearest && nearest != link && link_is_open(nearest))
        overlay_review_within(overlay, overlay->loop->timing.grace);
    if (overlay->loop->now < overlay->confirm_at)
        overlay_review_within(overlay, overlay->confirm_at - overlay->loop->now);
    if (uplink == overlay->uplink && (!link || rankset_has(&membership->neighbours, uplink)))
        return;
    if (overlay->uplink >= 0 && rankset_has(&membership->neighbours, overlay->uplink))
        send_attach(overlay, link_find(overlay->links, overlay->uplink), false);
    overlay->uplink = uplink;
    if (link) send_attach(overlay, link, true);
    overlay->owner->on_uplink(overlay->arg);
}

void overlay_init(struct overlay *overlay, struct membership *membership,
                  const struct overlay_owner *owner, void *arg) {
    struct loop *loop = membership->links->loop;
    *overlay = (struct overlay){.membership = membership,
                                .links = membership->links,
                                .loop = loop,
                                .owner = owner,
                                .arg = arg,
                                .uplink = -1,
                                .review.fire = review,
                                .leave = {.told.pool = loop->pool, .unanswered.pool = loop->pool}};
    memset(overlay->kept, -1, sizeof overlay->kept);
    membership->spread.fire = gossip_spread;
}

void overlay_review_within(struct overlay *overlay, int64_t delay) {
    loop_within(overlay->loop, &overlay->review, delay);
}

void overlay_on_news(struct overlay *overlay) {
    overlay->confirm_at = overlay->loop->now + overlay->loop->timing.grace;
    overlay_review_within(overlay, 0);
}

void overlay_on_open(struct overlay *overlay, struct link *link) {
    if (overlay->leave.state == LEAVE_SAYING_GOODBYE) overlay_say_goodbye(overlay, link);
    if (link->is_pinned && link->rank < membership_rank(overlay->membership) &&
        link->rank != overlay->uplink)
        overlay_review_within(overlay, 0);
}

void overlay_on_ended(struct overlay *overlay, struct link *link) {
    struct membership *membership = overlay->membership;
    rankset_remove(&membership->neighbours, link->rank);
    if (link->rank > membership_rank(membership)) return;
    /* If the job is ending, this member is likely to leave before it has to find another uplink. */
    bool has_left = rankset_has(&membership->table.left, link->rank);
    overlay_review_within(overlay, has_left ? overlay->loop->timing.batch : 0);
}

int overlay_on_attach(struct overlay *overlay, struct link *link, const struct arrival *arrival) {
    struct membership *membership = overlay->membership;
    struct attach attach;
    int status = link_decode(link, arrival, wire_attach, &attach);
    if (status != CONVENE_OK) return status;
    if (link->rank < membership_rank(membership)) return CONVENE_EPROTOCOL;
    (attach.is_attached ? rankset_add : rankset_remove)(&membership->neighbours, link->rank);
    membership_check_memory(membership, membership->neighbours.failed);
    link->is_pinned = attach.is_attached;
    if (!attach.is_attached) return CONVENE_OK;
    link_pin(link, true);
    gossip_compare(membership, link, attach.digest, true);
    if (!attach.is_complete) overlay->owner->on_newcomer(overlay->arg, link);
    return CONVENE_OK;
}

void overlay_free(struct overlay *overlay) {
    timer_stop(&overlay->review);
    timer_stop(&overlay->heartbeat.timer);
    rankset_clear(&overlay->heartbeat.suspects);
    slice_drop(&overlay->leave.record);
    rankset_clear(&overlay->leave.told);
    rankset_clear(&overlay->leave.unanswered);
}
