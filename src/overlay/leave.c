/* Leaves the job. The members below get a moment to leave first, so that at the end of a job the
 * leave records run up the tree and nobody has to look for a new uplink. Then the goodbye goes to
 * every link that has or had a channel. If no member that stays acknowledges it, fallbacks are
 * tried. */
#include "overlay/overlay.h"

static void enter(struct overlay *overlay, enum leave_state state) {
    overlay->leave.state = state;
    overlay->leave.since = overlay->loop->now;
}

void overlay_leave(struct overlay *overlay, convene_slice record) {
    overlay->leave.record = record;
    enter(overlay, LEAVE_AWAITING_CHILDREN);
}

void overlay_say_goodbye(struct overlay *overlay, struct link *link) {
    struct leave *leave = &overlay->leave;
    if (link_has_ended(link) || rankset_has(&leave->told, link->rank)) return;
    rankset_add(&leave->told, link->rank);
    if (gossip_send_table(overlay->membership, link, MESSAGE_GOODBYE) == CONVENE_OK)
        rankset_add(&leave->unanswered, link->rank);
}

static void begin_goodbye(struct overlay *overlay) {
    enter(overlay, LEAVE_SAYING_GOODBYE);
    overlay->leave.next_fallback_at = overlay->loop->now + overlay->loop->timing.batch;
    membership_leave(overlay->membership, overlay->leave.record);
    LINKS_EACH (link, overlay->links)
        if (link_is_open(link) || link->state == LINK_BROKEN ||
            !link_is_flushed(link, LANE_CONTROL))
            overlay_say_goodbye(overlay, link);
}

/* Ends the links that have acknowledged the goodbye. Returns true if another is worth waiting
 * for. */
static bool collect_answers(struct overlay *overlay) {
    struct leave *leave = &overlay->leave;
    const struct timing *timing = &overlay->loop->timing;
    bool is_early = overlay->loop->now < leave->since + timing->batch;
    bool is_waiting = false;
    RANKSET_EACH (rank, &leave->unanswered) {
        struct link *link = link_find(overlay->links, rank);
        if (!link_has_ended(link) && !link_is_flushed(link, LANE_CONTROL)) {
            is_waiting |= is_early || link_silence(link) < timing->grace;
            continue;
        }
        leave->was_heard |= !link_has_ended(link);
        link_end(link);
        rankset_remove(&leave->unanswered, rank);
    }
    return is_waiting;
}

/* Returns the ancestors, then ranks at doubling distances, and then -1. So no member gets many more
 * of these goodbyes than another. */
static int next_fallback(struct overlay *overlay) {
    const struct link_options *own = &overlay->links->options;
    struct lineage lineage = span_lineage(own->rank, own->members);
    int index = overlay->leave.fallbacks++;
    if (index < lineage.depth) return lineage.ancestors[index];
    int64_t distance = INT64_C(1) << MIN(index - lineage.depth, 32);
    return distance < own->members ? (int)((own->rank + distance) % own->members) : -1;
}

/* If the next fallback is down or has been told, this takes the first rank after it that is
 * neither. */
static bool tell_a_fallback(struct overlay *overlay) {
    struct leave *leave = &overlay->leave;
    struct rankset untold = {.pool = leave->told.pool};
    int from = next_fallback(overlay);
    if (from >= 0) rankset_add_range(&untold, 0, overlay->links->options.members - 1);
    rankset_remove_all(&untold, &overlay->membership->table.down);
    rankset_remove_all(&untold, &leave->told);
    rankset_remove(&untold, overlay->links->options.rank);
    int rank = rankset_next(&untold, from - 1);
    if (rank < 0) rank = rankset_next(&untold, -1);
    rankset_clear(&untold);
    struct link *link = rank < 0 ? NULL : membership_link(overlay->membership, rank);
    if (link) overlay_say_goodbye(overlay, link);
    leave->next_fallback_at =
        link ? overlay->loop->now + overlay->loop->timing.batch : CONVENE_NEVER;
    return link;
}

int64_t overlay_leave_step(struct overlay *overlay) {
    struct leave *leave = &overlay->leave;
    const struct timing *timing = &overlay->loop->timing;
    int64_t now = overlay->loop->now;
    links_acknowledge(overlay->links);
    if (leave->state == LEAVE_AWAITING_CHILDREN) {
        bool has_children =
            rankset_next(&overlay->membership->neighbours, overlay->links->options.rank) >= 0;
        if (has_children && now < leave->since + timing->batch) return leave->since + timing->batch;
        begin_goodbye(overlay);
    }
    LINKS_EACH (link, overlay->links)
        if (link_is_opening(link)) overlay_say_goodbye(overlay, link);
    bool is_waiting = collect_answers(overlay);
    if (!leave->was_heard && (!is_waiting || now >= leave->next_fallback_at))
        is_waiting |= tell_a_fallback(overlay);
    bool was_stalled = overlay->loop->resumed_at > leave->since;
    int64_t until = leave->since + timing->goodbye + (was_stalled ? timing->stall : 0);
    if (is_waiting && now < until) return MIN(now + timing->batch, until);
    enter(overlay, LEAVE_LEFT);
    return 0;
}
