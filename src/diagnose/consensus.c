#include "diagnose/consensus.h"

#include <assert.h>

static void remove_gone(const struct tally *tally, struct rankset *ranks) {
    rankset_remove_all(ranks, tally_said(tally, KEY_CERTAIN));
    rankset_remove_all(ranks, tally_said(tally, KEY_CLOSING));
    rankset_remove_all(ranks, tally_said(tally, KEY_RESTARTED));
}

bool is_quorum(const struct view *view, const struct rankset *ranks) {
    const struct tally *tally = &view->tally;
    int twice = 2 * rankset_count(ranks);
    int size = rankset_count(&view->members);
    if (twice > size || (twice == size && rankset_overlaps(ranks, tally_said(tally, KEY_FIRST))))
        return true;
    struct rankset others = {.pool = tally->pool};
    rankset_add_all(&others, &view->members);
    rankset_remove_all(&others, ranks);
    remove_gone(tally, &others);
    rankset_add_all(&others, tally_said(tally, KEY_FORGOT));
    bool are_all_survivors = twice > 0 && rankset_is_empty(&others) && !others.failed;
    rankset_clear(&others);
    return are_all_survivors;
}

void find_elsewhere(const struct snapshot *snapshot, const struct view *view,
                    const struct tally *answers, const struct rankset *kept,
                    struct rankset *elsewhere) {
    TALLY_EACH (entry, answers) {
        struct report *report;
        if (entry->key[0] != KEY_EARLIER) continue;
        elsewhere->failed |=
            report_decode(snapshot->pool, snapshot->world_size, wire_statement(entry), &report);
        if (!report) continue;
        struct view earlier = {view->id, {.pool = snapshot->pool}, view->tally};
        struct rankset here = earlier.members;
        rankset_add_all(&earlier.members, &view->members);
        report_remove_named(report, &earlier.members);
        rankset_add_common(&here, &earlier.members, tally_said(&view->tally, KEY_PENDING));
        bool is_repeated = rankset_overlaps(&here, tally_said(&view->tally, KEY_WENT_ON));
        if (is_repeated) rankset_add_common(&here, &earlier.members, kept);
        if (snapshot->needs_quorum)
            rankset_add_common(&here, &earlier.members, tally_said(answers, KEY_SHRINKING));
        if (snapshot->needs_quorum ? !is_repeated || !is_quorum(&earlier, &here)
                                   : rankset_is_empty(&here)) {
            rankset_remove_all(&earlier.members, &here);
            remove_gone(&view->tally, &earlier.members);
            rankset_add_all(elsewhere, &earlier.members);
        }
        elsewhere->failed |= earlier.members.failed || here.failed;
        rankset_clear(&earlier.members);
        rankset_clear(&here);
        report_unref(report);
    }
}

void find_voters(const struct view *view, struct rankset *voters) {
    rankset_add_common(voters, &view->members, tally_said(&view->tally, KEY_ANSWERED));
    static const uint8_t barred[] = {KEY_FINISHED, KEY_CLOSING, KEY_RESTARTED, KEY_CERTAIN};
    for (size_t i = 0; i < LENGTH_OF(barred); i++)
        rankset_remove_all(voters, tally_said(&view->tally, barred[i]));
}

uint64_t ballot_after(uint64_t highest, int rank) {
    return ((highest >> 32) + 1) << 32 | ~(uint32_t)rank;
}

static bool vote(struct acceptor *acceptor, uint64_t ballot, int rank, struct tally *answers) {
    if (ballot < acceptor->promised) {
        wire_state(answers, KEY_OUTBID, wire_ballot, &acceptor->promised, RANKSET_OF(rank));
        return false;
    }
    acceptor->promised = ballot;
    tally_say(answers, KEY_VOTED, RANKSET_OF(rank));
    return true;
}

void acceptor_prepare(struct acceptor *acceptor, uint64_t ballot, int rank, struct tally *answers) {
    if (vote(acceptor, ballot, rank, answers) && acceptor->accepted)
        wire_state(answers, KEY_ACCEPTED, wire_report, acceptor->accepted, RANKSET_OF(rank));
    assert(!acceptor->accepted || acceptor->accepted->ballot <= acceptor->promised);
}

void acceptor_accept(struct acceptor *acceptor, struct report *proposal, int rank,
                     struct tally *answers) {
    if (!vote(acceptor, proposal->ballot, rank, answers)) return;
    report_hold(proposal);
    report_unref(acceptor->accepted);
    acceptor->accepted = proposal;
}

bool proposer_has_won(const struct snapshot *snapshot, const struct view *view,
                      const struct tally *answers, uint64_t *highest) {
    bool is_outbid = false;
    TALLY_EACH (entry, answers) {
        uint64_t ballot;
        if (entry->key[0] != KEY_OUTBID ||
            wire_decode(NULL, 0, wire_statement(entry), wire_ballot, &ballot) != CONVENE_OK)
            continue;
        *highest = MAX(*highest, ballot);
        is_outbid = true;
    }
    struct rankset voted = {.pool = snapshot->pool};
    find_voters(view, &voted);
    rankset_keep_only(&voted, tally_said(answers, KEY_VOTED));
    /* Members that have promised a higher ballot would not take this one's decision. */
    bool has_won = !answers->failed && !is_outbid && !rankset_is_empty(&voted) &&
                   (!snapshot->needs_quorum || is_quorum(view, &voted));
    rankset_clear(&voted);
    return has_won;
}

int proposer_choose(const struct snapshot *snapshot, const struct tally *answers, uint8_t key,
                    struct report **chosen) {
    TALLY_EACH (entry, answers) {
        struct report *report;
        if (entry->key[0] != key) continue;
        int status =
            report_decode(snapshot->pool, snapshot->world_size, wire_statement(entry), &report);
        if (status != CONVENE_OK) return status;
        bool is_higher = (!*chosen || report->ballot > (*chosen)->ballot) &&
                         !is_of_other_side(snapshot->needs_quorum, report, snapshot->rank);
        report_unref(is_higher ? *chosen : report);
        if (is_higher) *chosen = report;
    }
    return CONVENE_OK;
}
