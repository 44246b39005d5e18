/* Decides which process may speak for a rank. A newcomer whose restart count is that of an earlier
 * process is told so, raises its count, and comes again. */
#include "membership/membership.h"

/* Two processes claim one rank. The first keeps it for as long as it answers. */
static enum refusal contest(struct link *link) {
    const struct loop *loop = link->links->loop;
    if (!link->claimed_at || loop->now - link->claimed_at > loop->timing.dead_after) {
        link->claimed_at = loop->now;
        link_probe(link);
    }
    convene_peer_condition condition = link_condition(link);
    if (condition == CONVENE_PEER_REFUSED || condition == CONVENE_PEER_GONE) return REFUSAL_NONE;
    if (loop->now - link->claimed_at < loop->timing.claim) return REFUSAL_RETRY;
    if (link_is_open(link) && !link->asked_at) return REFUSAL_DUPLICATE;
    if (condition == CONVENE_PEER_SILENT)
        return link_is_open(link) ? REFUSAL_DUPLICATE : REFUSAL_RETRY;
    return link_silence(link) >= loop->timing.grace ? REFUSAL_NONE : REFUSAL_RETRY;
}

/* Tells whether the peer differs from the process that has held its rank. If that one's incarnation
 * is not known, a peer differs if it has met nobody or was started after all had joined. */
static bool is_another_process(const struct membership *membership, const struct link *link,
                               const struct member_record *known, const struct claim *claim) {
    uint64_t incarnation = known->restarts ? known->incarnation : link->incarnation;
    if (!incarnation && link->rank == 0) incarnation = membership->founder;
    if (incarnation) return incarnation != claim->incarnation;
    const struct standing *standing = &claim->ready->standing;
    return claim->was_complete &&
           (standing->is_new ||
            (!standing->is_complete &&
             (int64_t)standing->age < claim->asked_at - membership->completed_at));
}

static enum refusal admit_successor(struct membership *membership, const struct link *link,
                                    const struct claim *claim) {
    if (!membership->rejoin) return REFUSAL_RESTARTED;
    struct address_record address = {.rank = link->rank, .incarnation = claim->incarnation};
    memcpy(address.host, claim->ready->host, sizeof address.host);
    memcpy(address.address, claim->ready->address, sizeof address.address);
    const struct standing *standing = &claim->ready->standing;
    membership_announce_successor(
        membership, (struct member_record){.restarts = standing->restarts, .host = standing->host},
        &address);
    return REFUSAL_NONE;
}

enum refusal membership_admit(struct membership *membership, struct link *link,
                              struct claim *claim) {
    const struct standing *standing = &claim->ready->standing;
    if (membership_is_new(membership) && standing->is_complete && membership->restarts == 0) {
        if (!membership->rejoin) return REFUSAL_NEWCOMER;
        membership_on_stale(membership, 0);
    }
    /* One of the two may be left over from an earlier job of the same name, unless they have met.
     * Or rank 0 was restarted while they joined. This process's age lets the peer tell which. */
    bool have_met =
        link->incarnation == claim->incarnation || claim->ready->peer_session == link->session;
    if (link->rank != 0 && !have_met && membership->founder && standing->founder &&
        membership->founder != standing->founder) {
        uint64_t age = membership_standing(membership).age / MILLISECOND + 1;
        if (membership_rank(membership) > 0) claim->detail = (uint32_t)MIN(age, UINT32_MAX);
        return REFUSAL_NEWCOMER;
    }
    struct member_record known = table_get(&membership->table, link->rank);
    bool is_another = is_another_process(membership, link, &known, claim);
    bool is_successor = standing->restarts > known.restarts;
    if (!is_successor && !is_another && known.state < MEMBER_ENDED) return REFUSAL_NONE;
    /* A member that is leaving admits no new process, which would then miss this member's
     * successor. */
    if (membership->links->is_leaving) return REFUSAL_RETRY;
    if (is_successor) return admit_successor(membership, link, claim);

    bool is_same = link->incarnation == claim->incarnation;
    if (known.state == MEMBER_LEFT && !membership->rejoin) return REFUSAL_RETRY;
    if (known.state == MEMBER_DECLARED && is_same) return REFUSAL_RESTARTED;
    if (known.state < MEMBER_ENDED) {
        if (!link->incarnation && !membership->rejoin && !claim->is_dialed)
            return REFUSAL_RESTARTED;
        enum refusal refusal = link->incarnation ? contest(link) : REFUSAL_NONE;
        if (refusal) return refusal;
        detector_on_ended(membership, link);
    }
    claim->detail = known.restarts;
    return membership->rejoin ? REFUSAL_STALE : REFUSAL_RESTARTED;
}
