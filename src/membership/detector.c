/* The failure detector decides what broken and refused connections prove.
 *
 * A death is certain when a connection was closed in order and the next is refused, when the
 * transport says so, or when another process has the address. Refusals alone may come from a
 * firewall, so they count only after `dead_after`, and the process can refute that. Silence proves
 * nothing. */
#include <stdio.h>

#include "membership/membership.h"

void detector_on_open(struct membership *membership, struct link *link,
                      const struct standing *standing) {
    if (!membership->founder && !membership->rejoin) membership->founder = standing->founder;
    rankset_remove(&membership->misfits, link->rank);
    if (!membership->is_complete) rankset_add(&membership->joined, link->rank);
    membership_check_memory(membership, membership->joined.failed);
}

static bool had_channel(const struct link *link) {
    return link->state == LINK_OPEN || link->state == LINK_BROKEN || link->state == LINK_HUNG_UP;
}

static bool was_stalled(const struct loop *loop) {
    return loop->stalled && loop->now - loop->resumed_at < 2 * loop->timing.dead_after;
}

/* A member that leaves says goodbye on every channel, and makes sure that a member who stays has
 * heard. So a goodbye can have been missed only across a cut, if members are leaving, or if this
 * process was stalled. */
static convene_fate fate_of_vanished(const struct membership *membership, const struct link *link) {
    if (link->state == LINK_HUNG_UP) return CONVENE_DEAD;
    if (was_stalled(membership->links->loop) || link_was_cut(link)) return CONVENE_UNKNOWN;
    return had_channel(link) || rankset_is_empty(&membership->table.left) ? CONVENE_DEAD
                                                                          : CONVENE_UNKNOWN;
}

void detector_on_ended(struct membership *membership, struct link *link) {
    if (link->state == LINK_CLOSING)
        membership_mark(membership, link->rank, MEMBER_LEFT, CONVENE_UNKNOWN);
    else
        membership_mark(membership, link->rank, MEMBER_ENDED, fate_of_vanished(membership, link));
}

void detector_on_replaced(struct membership *membership, struct link *link, int64_t age) {
    int64_t since_complete =
        (int64_t)loop_stamp(membership->links->loop) - membership->completed_at;
    if (!age || (membership->is_complete && age < since_complete))
        detector_on_ended(membership, link);
}

static void fail_refused(const struct link *link) {
    const char *address = link->paths[ROUTE_BASE].address;
    char text[sizeof((convene_error){0}).text];
    snprintf(text, sizeof text, "cannot join by rank %d%s%s: %s", link->rank, address ? " at " : "",
             address ? address : "",
             link->cause ? link->cause : refusal_text(link->attempt.refusal));
    link->links->owner->on_failure(link->links->arg, CONVENE_EREFUSED, text);
}

/* One of the two has the wrong settings. Rank 0's settings count as the job's, so this asks rank
 * 0. */
static void on_misfit(struct membership *membership, struct link *link) {
    rankset_add(&membership->misfits, link->rank);
    struct link *root = membership_rank(membership) > 0 ? membership_link(membership, 0) : NULL;
    if (root && !root->incarnation) link_probe(root);
}

void detector_on_broken(struct membership *membership, struct link *link) {
    const struct loop *loop = membership->links->loop;
    const struct attempt *attempt = &link->attempt;
    /* A peer that knows that this member has left tells it to retry, and needs no goodbye. */
    if (membership->links->is_leaving &&
        (attempt->refused_since || attempt->refusal == REFUSAL_RETRY)) {
        link_end(link);
        return;
    }
    if (!attempt->refused_since) return;
    int64_t lasted = loop->now - attempt->refused_since;
    /* A goodbye may be on its way by gossip, or an earlier run may still hold the address. */
    bool has_lasted = lasted >= 2 * loop->timing.watch;
    bool has_joined = link->incarnation || (rankset_has(&membership->joined, link->rank) &&
                                            !rankset_has(&membership->unseen, link->rank));
    bool has_ended_in_order = link->state == LINK_HUNG_UP || link->state == LINK_CLOSING;
    bool is_gone = attempt->condition == CONVENE_PEER_GONE || has_ended_in_order;

    if (attempt->refusal >= REFUSAL_DUPLICATE ||
        (attempt->refusal && link->rank == 0 && !has_joined)) {
        if (has_lasted) fail_refused(link);
    } else if (!has_joined) {
        if (attempt->refusal && has_lasted) on_misfit(membership, link);
        if (!attempt->refusal) link->attempt.refused_since = 0;
    } else if (is_gone) {
        /* Reporting an end of unknown fate would close the links of members that are about to learn
         * the real one. */
        bool is_in_doubt = !has_ended_in_order && was_stalled(loop) && lasted < loop->timing.doubt;
        if (!is_in_doubt && (has_lasted || had_channel(link))) detector_on_ended(membership, link);
    } else if (lasted >= loop->timing.dead_after) {
        membership_mark(membership, link->rank, MEMBER_LOST, fate_of_vanished(membership, link));
    }
}
