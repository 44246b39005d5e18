/* The consensus of a shrink is single-decree Paxos. Every member of the old group is an acceptor,
 * whether or not it has called, and the value is the report of who is left out.
 *
 * Invariant: any two quorums share a member, unless all of the earlier one are certainly gone. So
 * once a value has been chosen, every later ballot that a survivor learns has that value.
 *
 * Each shrink of a group is a consensus of its own, and a member may call the next after a failure.
 * So a member that votes in one votes in no earlier one, and tells what it last accepted there. A
 * new value then needs the members of that earlier group among its callers. */
#ifndef DIAGNOSE_CONSENSUS_H
#define DIAGNOSE_CONSENSUS_H

#include "diagnose/diagnose.h"

/* A quorum is more than half of the members, or half with the group's rank 0, or all who have
 * neither left nor certainly died. The last does not hold if one that left may have gone on in a
 * group, and has forgotten that decision. */
bool is_quorum(const struct view *view, const struct rankset *ranks);
/* Adds the members that could go on in a group that an earlier shrink may have made, by the
 * KEY_EARLIER statements in `answers`. Each that is not gone could, even alone once the others have
 * died, unless it has called this shrink or waits in an earlier one. If a caller has got that group
 * and shrinks the old one all the same, the others are expected to, and it is enough that a quorum
 * of that group is `kept`. With quorum=off, any caller from that group is enough. */
void find_elsewhere(const struct snapshot *snapshot, const struct view *view,
                    const struct tally *answers, const struct rankset *kept,
                    struct rankset *elsewhere);
/* Adds those who may vote. A member whose shrink has ended without a decision has forgotten its
 * promises, and so has a restarted one. */
void find_voters(const struct view *view, struct rankset *voters);

/* Tells whether the report is the decision of another side of a partition, which left this rank
 * out. With quorum=off each side decides for itself, even if the partition heals meanwhile. */
static inline bool is_of_other_side(bool needs_quorum, const struct report *report, int rank) {
    if (needs_quorum || report->status != CONVENE_OK) return false;
    convene_fate fate = report_fate(report, rank);
    return fate != CONVENE_PRESENT && fate != CONVENE_LATE;
}

/* Returns a ballot above `highest` that no other rank can use. Within one round a lower rank's
 * ballot is the higher. */
uint64_t ballot_after(uint64_t highest, int rank);

struct acceptor {
    uint64_t promised;
    struct report *accepted; /* holds a reference; its ballot is that of the acceptance */
};

/* These two add the acceptor's answer to the tally. */
void acceptor_prepare(struct acceptor *acceptor, uint64_t ballot, int rank, struct tally *answers);
void acceptor_accept(struct acceptor *acceptor, struct report *proposal, int rank,
                     struct tally *answers);
/* A decision with a ballot below the promise is not taken. It may come from members that have all
 * died since, after which the survivors alone were a quorum. That cannot be if this member has
 * accepted it, since it is one of those survivors. */
static inline bool acceptor_may_learn(const struct acceptor *acceptor,
                                      const struct report *decision) {
    return decision->ballot >= acceptor->promised ||
           (acceptor->accepted && acceptor->accepted->ballot == decision->ballot);
}

/* Tells whether those who voted in `answers` are a quorum. Raises `highest` to any higher
 * promise. */
bool proposer_has_won(const struct snapshot *snapshot, const struct view *view,
                      const struct tally *answers, uint64_t *highest);
/* Gives the report with the highest ballot among the statements with that key, or NULL. After a
 * successful prepare, the proposer must propose that report if there is one. */
int proposer_choose(const struct snapshot *snapshot, const struct tally *answers, uint8_t key,
                    struct report **chosen);

#endif
