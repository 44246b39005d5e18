/* Runs the consensus of a shrink over the overlay: a prepare, and then an accept.
 *
 * Both go to all members, as the query did. Other targets would give other forwarders, which may
 * not reach the same voters. */
#include "engine/diagnosis.h"

static const struct view *view_of(const struct ballot *ballot) {
    return ballot->round->snapshot.views[0];
}

static bool has_won(struct ballot *ballot, const struct multicast *multicast) {
    return proposer_has_won(&ballot->round->snapshot, view_of(ballot), &multicast->tally,
                            &ballot->round->context->diagnoses.ballot);
}

static void on_accepted(void *arg, struct multicast *multicast) {
    struct ballot *ballot = arg;
    ballot->done(ballot->arg, has_won(ballot, multicast) ? ballot->value : NULL);
}

/* A voter may have accepted a value in an earlier shrink since the snapshot. */
static bool may_propose(const struct ballot *ballot, const struct tally *answers) {
    const struct snapshot *snapshot = &ballot->round->snapshot;
    if (ballot->value->ballot || !snapshot->needs_quorum) return true;
    struct rankset elsewhere = {.pool = snapshot->pool};
    struct rankset kept = elsewhere;
    rankset_add_all(&kept, &view_of(ballot)->members);
    report_remove_named(ballot->value, &kept);
    find_elsewhere(snapshot, view_of(ballot), answers, &kept, &elsewhere);
    bool may = rankset_is_empty(&elsewhere) && !elsewhere.failed;
    rankset_clear(&elsewhere);
    rankset_clear(&kept);
    return may;
}

static void on_prepared(void *arg, struct multicast *multicast) {
    struct ballot *ballot = arg;
    struct round *round = ballot->round;
    /* A fresh proposal has the ballot 0. Any other is a decision, which needs no new quorum. */
    if (!has_won(ballot, multicast)) {
        ballot->done(ballot->arg, ballot->value->ballot ? ballot->value : NULL);
        return;
    }
    if (proposer_choose(&round->snapshot, &multicast->tally, KEY_ACCEPTED, &ballot->value) ||
        !may_propose(ballot, &multicast->tally)) {
        ballot->done(ballot->arg, NULL);
        return;
    }
    ballot->value->ballot = ballot->number;
    ballot->multicast =
        multicast_message(&round->context->overlay, MULTICAST_ACCEPT, wire_report, ballot->value,
                          &view_of(ballot)->members, on_accepted, ballot);
    multicast_release(multicast);
    if (!ballot->multicast) ballot->done(ballot->arg, NULL);
}

/* A decision that is known needs no quorum to be passed on. */
static void on_known(void *arg, struct multicast *multicast) {
    struct ballot *ballot = arg;
    (void)multicast;
    ballot->done(ballot->arg, ballot->value);
}

/* The voters' promises are at least this high, also for the decision of another side. */
static uint64_t highest_decided(const struct round *round) {
    struct snapshot any_side = round->snapshot;
    struct report *decision = report_hold(round->reports[0]);
    any_side.needs_quorum = true;
    proposer_choose(&any_side, &any_side.views[0]->tally, KEY_REPORT, &decision);
    uint64_t highest = decision->ballot;
    report_unref(decision);
    return highest;
}

bool ballot_start(struct ballot *ballot, struct round *round,
                  void (*done)(void *arg, struct report *decision), void *arg) {
    convene_context *context = round->context;
    struct rankset voters = {.pool = context_pool(context)};
    /* A number must never be used twice, even after the diagnosis that used it has been freed. */
    uint64_t number = ballot_after(MAX(highest_decided(round), context->diagnoses.ballot),
                                   context->settings.rank);
    context->diagnoses.ballot = number;
    *ballot = (struct ballot){round, NULL, number, report_hold(round->reports[0]), done, arg};
    find_voters(view_of(ballot), &voters);
    bool is_known =
        ballot->value->ballot && context->settings.quorum && !is_quorum(view_of(ballot), &voters);
    if (is_known) rankset_clear(&voters);
    ballot->multicast = multicast_message(&context->overlay, MULTICAST_PREPARE, wire_prepare,
                                          &(struct prepare){view_of(ballot)->id, number},
                                          is_known ? &voters : &view_of(ballot)->members,
                                          is_known ? on_known : on_prepared, ballot);
    rankset_clear(&voters);
    return ballot->multicast;
}

bool ballot_is_futile(convene_context *context, const struct view *view,
                      const struct report *report) {
    convene_group *group =
        report->status == CONVENE_OK ? group_find(context, &view->id.group) : NULL;
    if (!group || !context->settings.quorum || group_may_learn(group, report)) return false;
    struct rankset voters = {.pool = context_pool(context)};
    find_voters(view, &voters);
    bool is_futile = !is_quorum(view, &voters);
    rankset_clear(&voters);
    return is_futile;
}

void ballot_stop(struct ballot *ballot) {
    multicast_release(ballot->multicast);
    report_unref(ballot->value);
    *ballot = (struct ballot){0};
}

void ballot_note_accepted(convene_group *group, struct report *value) {
    if (group->accepted &&
        index_distance(report_first_op(group->accepted).index, report_first_op(value).index) < 0)
        return;
    report_hold(value);
    report_unref(group->accepted);
    group->accepted = value;
}

void ballot_say_earlier(const convene_group *group, int index, struct tally *tally) {
    if (group->accepted && index_distance(index, report_first_op(group->accepted).index) < 0)
        wire_state(tally, KEY_EARLIER, wire_report, group->accepted,
                   RANKSET_OF(group->context->settings.rank));
}

/* A member that has the decision answers with its ballot, since an earlier one may have another
 * value. Every later ballot has the same value, so the member need not remember its votes. */
static void vote_as_decided(struct report *decision, uint64_t ballot, int rank,
                            struct tally *answers) {
    acceptor_prepare(&(struct acceptor){decision->ballot, decision}, ballot, rank, answers);
}

/* `proposal` is NULL for a prepare. */
static void vote_as_acceptor(convene_group *group, int index, uint64_t ballot,
                             struct report *proposal, struct tally *answers) {
    const struct settings *settings = &group->context->settings;
    struct acceptor *acceptor = group_acceptor(group, index, true);
    if (!acceptor) return;
    group->references++; /* an earlier shrink that ends here may have held the last one */
    if (settings->quorum) {
        /* This vote ends that shrink, and no decision awaits a later call. */
        if (group->pending_shrinks && !group->reports && !group_is_past_shrink(group, index))
            tally_say(answers, KEY_SHRINKING, RANKSET_OF(settings->rank));
        shrinks_end_before(group, index);
        if (!proposal) ballot_say_earlier(group, index, answers);
    }
    if (proposal) {
        acceptor_accept(acceptor, proposal, settings->rank, answers);
        if (acceptor->accepted == proposal) ballot_note_accepted(group, proposal);
    } else {
        acceptor_prepare(acceptor, ballot, settings->rank, answers);
    }
    group_unref(group);
}

bool ballot_vote(convene_context *context, struct multicast *multicast, struct op_id *id) {
    struct report *proposal = NULL;
    struct prepare prepare;
    convene_slice payload = multicast->request.payload;
    if (multicast->request.kind == MULTICAST_PREPARE) {
        if (wire_decode(NULL, 0, payload, wire_prepare, &prepare) != CONVENE_OK) return false;
        *id = prepare.id;
    } else {
        if (report_decode(context_pool(context), context->settings.size, payload, &proposal))
            return false;
        *id = report_first_op(proposal);
    }
    bool is_valid = id->series == SERIES_SHRINK && id->index >= 0;
    struct report *decision = is_valid ? reports_find(context, id) : NULL;
    convene_group *group = NULL;
    if (is_valid && !decision) group_expect(context, &id->group, &group);
    uint64_t ballot = proposal ? proposal->ballot : prepare.ballot;
    if (decision && decision->status == CONVENE_OK)
        vote_as_decided(decision, ballot, context->settings.rank, &multicast->tally);
    else if (group)
        vote_as_acceptor(group, id->index, ballot, proposal, &multicast->tally);
    report_unref(proposal);
    return is_valid;
}
