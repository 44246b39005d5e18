/* Who is let in, and what it means to be turned away. */
#include <stdio.h>

#include "bootstrap/inner.h"

/* How long the first claimant of a rank must outlast a second for the two to be duplicates. */
#define CLAIM_TIME (300 * MILLISECOND)
#define CLAIM_FORGOTTEN (5 * SECOND)

bool admit_has_joined(void *arg, const struct link *link) {
    const struct wireup *wireup = arg;
    return link->incarnation || wireup_is_settled(wireup) ||
           rankset_has(&wireup->joining.reported, link->rank);
}

/* Whoever had reached nobody when all had joined cannot be one of them. The finding is kept, as the
 * bound on a claimant's first channel loosens with its age. */
static bool is_latecomer(struct wireup *wireup, const struct claim *claim) {
    struct tally *known = &wireup->roster.latecomers;
    if (!wireup_is_settled(wireup) || claim->opened_at <= wireup->joining.settled_at)
        return rankset_has(tally_get(known, &claim->incarnation, sizeof claim->incarnation),
                           claim->rank);
    tally_add(known, &claim->incarnation, sizeof claim->incarnation, claim->rank);
    return true;
}

static bool is_successor(struct wireup *wireup, const struct link *link,
                         const struct claim *claim) {
    struct card card = {0};
    if (link->incarnation) return link->incarnation != claim->incarnation;
    if (directory_find(wireup, claim->rank, &card)) return card.incarnation != claim->incarnation;
    return rankset_has(&wireup->roster.gone, claim->rank) || is_latecomer(wireup, claim);
}

/* Two processes claim one rank. Whether the first still lives decides what the second is. */
static enum refusal contest(struct wireup *wireup, struct link *link) {
    int64_t now = loop_of(wireup)->now;
    if (!link->claimed_at || now - link->claimed_at > CLAIM_FORGOTTEN) {
        link->claimed_at = now;
        link_probe(link);
    }
    bool lives =
        link_is_open(link) && (!link->asked_at || link_condition(link) == CONVENE_PEER_SILENT);
    return lives && now - link->claimed_at >= CLAIM_TIME ? REFUSAL_DUPLICATE : REFUSAL_RETRY;
}

static enum refusal judge(struct wireup *wireup, struct link *link, const struct claim *claim) {
    convene_fate fate = wireup_fate(wireup, claim->rank);
    if (!is_successor(wireup, link, claim)) {
        if (!wireup_is_gone(wireup, claim->rank) && !link->is_ended) return REFUSAL_NONE;
        return fate == CONVENE_LEFT || wireup->leaving.state ? REFUSAL_RETRY : REFUSAL_RESTARTED;
    }
    if (wireup->leaving.state) return REFUSAL_RETRY; /* it may be meant for this one's successor */
    if (!rankset_has(&wireup->roster.gone, claim->rank)) {
        /* Unless nothing is known of its predecessor but this very address. */
        if (link->incarnation || !wireup->options.rejoin) return contest(wireup, link);
    } else if (!wireup->options.rejoin) {
        return fate == CONVENE_DEAD ? REFUSAL_RESTARTED : REFUSAL_RETRY;
    }
    roster_rejoin(wireup, claim);
    return link->is_ended ? REFUSAL_RETRY : REFUSAL_NONE;
}

enum refusal admit_claim(void *arg, struct link *link, const struct claim *claim) {
    struct wireup *wireup = arg;
    enum refusal refusal = judge(wireup, link, claim);
    if (refusal) return refusal;
    struct card card = {claim->incarnation, claim->host, claim->address};
    if (is_rendezvous(wireup) && own_rank(wireup) == 0) directory_put(wireup, claim->rank, &card);
    directory_fill(wireup, link); /* a given address counts for more than the one it claims */
    return REFUSAL_NONE;
}

static void fail_refused(struct wireup *wireup, const struct link *link) {
    const char *address = link->paths[ROUTE_BASE].address;
    char text[sizeof((convene_error){0}).text];
    snprintf(text, sizeof text, "cannot join by rank %d%s%s: %s", link->rank, address ? " at " : "",
             address ? address : "", link->cause ? link->cause : refusal_text(link->refusal));
    wireup->owner->on_failure(wireup->arg, CONVENE_EREFUSED, text);
}

/* One would have come by the channel that it had, or else have been announced by a dial. */
static bool said_no_goodbye(const struct link *link) {
    return (link->is_lost || link_is_open(link)) && !link->has_parted;
}

void admit_on_turned_away(void *arg, struct link *link, bool had_joined) {
    struct wireup *wireup = arg;
    bool is_leaving = wireup->leaving.state >= LEAVING_GOODBYE;
    bool is_by_the_job = link->refusal && link->rank == 0 && !had_joined;
    if (!is_leaving && (link->refusal >= REFUSAL_DUPLICATE || is_by_the_job)) {
        fail_refused(wireup, link);
    } else if (!is_leaving && had_joined && said_no_goodbye(link)) {
        wireup_declare_dead(wireup, link->rank);
    } else if (is_leaving || had_joined) {
        roster_vanish(wireup, link);
    } else if (link->refusal) {
        /* One of the two has the wrong settings, and those of rank 0 are the job's. */
        rankset_add(&wireup->roster.misfits, link->rank);
        struct link *root = own_rank(wireup) > 0 ? wireup_link(wireup, 0) : NULL;
        if (root && !root->incarnation) link_probe(root);
    }
}
