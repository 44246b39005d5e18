/* Sends heartbeats. Each member probes its uplink, so that the tree repairs itself. It also probes
 * the next rank around the ring that is neither down nor suspected, so that every member is watched
 * by one that runs. */
#include "overlay/overlay.h"

/* A member that has just been stalled has yet to read its answers. */
static void suspect_if_silent(struct overlay *overlay, const struct link *link) {
    const struct loop *loop = overlay->loop;
    struct heartbeat *heartbeat = &overlay->heartbeat;
    int64_t period = loop->timing.heartbeat;
    bool is_again = rankset_has(&heartbeat->suspects, link->rank);
    if (link_silence(link) < period || loop->now - loop->resumed_at < period ||
        (is_again && loop->now < heartbeat->suspect_at))
        return;
    convene_peer_condition condition = link_condition(link);
    membership_mark(overlay->membership, link->rank, MEMBER_SUSPECTED,
                    condition == CONVENE_PEER_SILENT      ? CONVENE_LATE
                    : condition == CONVENE_PEER_NO_ANSWER ? CONVENE_UNREACHABLE
                                                          : CONVENE_UNKNOWN);
    /* If only this link is cut, the member refutes each suspicion and all hear of both, so repeats
     * are spaced out. */
    if (is_again) heartbeat->suspect_at = loop->now + link_silence(link);
    rankset_add(&heartbeat->suspects, link->rank);
}

/* Returns whether the next rank has answered. */
static bool watch_ring(struct overlay *overlay, int64_t patience, bool is_beat) {
    struct membership *membership = overlay->membership;
    struct rankset ring = {.pool = overlay->loop->pool};
    rankset_add_all(&ring, &membership->joined);
    rankset_remove_all(&ring, &membership->table.down);
    rankset_remove_all(&ring, &membership->suspicion.suspected);
    rankset_remove(&ring, membership_rank(membership));
    bool is_calm = true;
    struct probed probed = {0};
    int rank = membership_rank(membership);
    int left = rankset_count(&ring);
    while (left-- > 0 && may_probe_more(probed)) {
        rank = rankset_next(&ring, rank);
        if (rank < 0) rank = rankset_next(&ring, -1);
        struct link *link = membership_link(membership, rank);
        if (!link) break;
        bool is_silent = link_silence(link) >= patience;
        bool has_answered = link_is_open(link) && !link->asked_at;
        if (is_beat || probed.silent || !has_answered) link_probe(link);
        is_calm &= !link->asked_at;
        suspect_if_silent(overlay, link);
        probed.silent += is_silent;
        probed.others += !is_silent;
        if (has_answered && !probed.silent) break;
    }
    rankset_clear(&ring);
    return is_calm;
}

/* While wire-up waits for somebody, only the table can tell the others who has joined. */
static void publish_joined(struct membership *membership) {
    struct rankset unlisted = {.pool = membership->joined.pool};
    rankset_add_all(&unlisted, &membership->joined);
    rankset_remove_all(&unlisted, &membership->table.listed);
    membership_announce_all(membership, &unlisted, &(struct member_record){.version = 1});
    rankset_clear(&unlisted);
}

/* After each beat the timer keeps checking the answers, for as long as somebody is silent. */
static void beat(struct timer *timer) {
    struct overlay *overlay = CONTAINER_OF(timer, struct overlay, heartbeat.timer);
    struct heartbeat *heartbeat = &overlay->heartbeat;
    struct loop *loop = overlay->loop;
    if (overlay->leave.state != LEAVE_STAYING) return;
    bool is_beat = loop->now >= heartbeat->due;
    int64_t patience = MIN(loop->timing.heartbeat, loop->timing.patience);
    if (is_beat) heartbeat->due = loop->now + loop->timing.heartbeat;
    if (is_beat && !overlay->membership->is_complete) publish_joined(overlay->membership);
    struct link *uplink = link_find(overlay->links, overlay->uplink);
    if (is_beat && uplink) link_probe(uplink);
    bool lacks_uplink = uplink && uplink->asked_at;
    if (is_beat || lacks_uplink) overlay_review_within(overlay, 0);
    if (!watch_ring(overlay, patience, is_beat) || lacks_uplink) {
        loop_after(loop, timer, patience);
        return;
    }
    heartbeat->suspect_at = 0;
    rankset_clear(&heartbeat->suspects);
    timer_set(&loop->timers, timer, heartbeat->due);
}

void heartbeat_start(struct overlay *overlay) {
    overlay->heartbeat =
        (struct heartbeat){.timer.fire = beat, .suspects.pool = overlay->loop->pool};
    if (overlay->loop->timing.heartbeat)
        loop_after(overlay->loop, &overlay->heartbeat.timer, overlay->loop->timing.heartbeat);
}
