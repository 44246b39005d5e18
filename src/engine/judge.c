/* From evidence to a verdict.
 *
 * Before the deadline nobody is late: only a member that is gone, or a differing call, can end an
 * operation. At the deadline the plainly absent are blamed too. Those who have an excuse (they are
 * held up elsewhere, are known to have called, or closed after a failure) are blamed only if nobody
 * else explains the failure, the weakest excuse first. */
#include "engine/evidence.h"
#include "engine/rollcall.h"

enum { NOTES_MOST = 2, DEATHS_ANNOUNCED = 1024 };

struct court {
    convene_context *context;
    const struct hearing *hearing;
    struct evidence evidence;
    struct rankset fates[FATES];
    bool is_explained; /* someone who is blamed is awaited, or has not done its part */
    bool is_deserted;  /* the late answer for members that closed */
    bool is_futile;    /* a shrink that fails on all */
    struct text note;
};

/* These take the members of whom all facts of `all` hold, and none of `none`. */
static struct rankset *those(struct court *court, unsigned all, unsigned none) {
    return evidence_choose(&court->evidence, all, none);
}

static int count(struct court *court, unsigned all, unsigned none) {
    return rankset_count(those(court, all, none));
}

static bool any(struct court *court, unsigned all, unsigned none) {
    return count(court, all, none) > 0;
}

/* The first fate that a member is given stands. */
static void blame_ranks(struct court *court, convene_fate fate, struct rankset *ranks) {
    struct rankset *blamed = evidence_set(&court->evidence, BLAMED);
    rankset_remove_all(ranks, blamed);
    rankset_add_all(blamed, ranks);
    rankset_add_all(&court->fates[fate], ranks);
    court->is_explained |= any(court, BLAMED | AWAITED, NOBODY) || any(court, BLAMED, VOUCHED) ||
                           !rankset_is_empty(&court->fates[CONVENE_MISMATCHED]) ||
                           (court->hearing->overslept && any(court, BLAMED, NOBODY));
}

static void blame(struct court *court, convene_fate fate, unsigned all, unsigned none) {
    blame_ranks(court, fate, those(court, all, none));
}

static struct text *next_note(struct court *court) {
    if (court->note.length) text_add(&court->note, "; ");
    return &court->note;
}

/* The coordinator was away, and is now alone. Nobody is left to say which of the others died. */
static bool lost_track(struct court *court) {
    return court->hearing->was_away && !any(court, DEAD, NOBODY) &&
           count(court, VANISHED, NOBODY) > 1 && count(court, ANSWERED, NOBODY) == 1;
}

/* The coordinator slept through its deadline, and wakes to a job that has broken up. Those who look
 * dead will have given up on it, with goodbyes that did not reach it. */
static bool was_given_up(struct court *court) {
    return lost_track(court) ||
           (court->hearing->overslept && any(court, GONE, NOBODY) &&
            (any(court, VANISHED, NOBODY) ||
             count(court, ANYONE, DEAD | ANSWERED) >= count(court, ANSWERED, NOBODY)));
}

static void blame_the_coordinator(struct court *court) {
    rankset_add(&court->fates[CONVENE_LATE], court->context->settings.rank);
    rankset_add(evidence_set(&court->evidence, BLAMED), court->context->settings.rank);
    court->is_explained = true;
}

/* A goodbye goes to one's wire-up parent, or around it if it is gone. So a member that vanished
 * under a parent that died or went silent hardly said one. But the parent may have died with it,
 * so this holds only against those who cannot have closed with a good conscience. */
static void blame_orphans(struct court *court) {
    struct evidence *evidence = &court->evidence;
    if (!evidence->synchronizes || !rankset_is_empty(evidence_set(evidence, EXCUSED))) return;
    struct rankset *orphans = those(court, VANISHED, VOUCHED);
    RANKSET_EACH (rank, orphans) {
        struct lineage lineage = span_lineage(rank, court->context->settings.size);
        int parent = lineage.depth ? lineage.ancestors[0] : -1;
        if (!rankset_has(orphans, parent) && !rankset_has(&court->fates[CONVENE_DEAD], parent) &&
            !rankset_has(evidence_set(evidence, DEAD), parent) &&
            !rankset_has(evidence_set(evidence, SILENT), parent) &&
            !rankset_has(evidence_set(evidence, NO_ANSWER), parent))
            rankset_remove(orphans, rank);
    }
    blame_ranks(court, CONVENE_DEAD, orphans);
}

/* Goodbyes are known to have been lost; or after a death more have vanished than answer. Then the
 * vanished will have closed too, while those who answer now were not listening. */
static bool looks_deserted(struct court *court) {
    return any(court, PARTED, NOBODY) ||
           (any(court, DEAD, NOBODY) &&
            count(court, VANISHED, NOBODY) > count(court, ANSWERED, NOBODY));
}

static void blame_the_gone(struct court *court) {
    blame(court, CONVENE_DEAD, DEAD, NOBODY);
    if (!looks_deserted(court)) {
        blame(court, CONVENE_DEAD, VANISHED | MISSED, NOBODY);
        blame_orphans(court);
    }
    if (!any(court, DISSENTING, NOBODY)) blame(court, CONVENE_LEFT, LEFT | MISSED, EXCUSED);
    if (court->evidence.synchronizes) blame(court, CONVENE_LEFT, UNFINISHED, EXCUSED);
}

/* Of the silent, only those of whom all of `all` and none of `none` holds. */
static void blame_the_absent(struct court *court, unsigned all, unsigned none) {
    blame(court, CONVENE_MISMATCHED, MISFIT, NOBODY);
    blame(court, CONVENE_UNSEEN, UNSEEN, NOBODY);
    blame(court, CONVENE_UNREACHABLE, NO_ANSWER, NOBODY);
    blame(court, CONVENE_LATE, IDLE, GONE);
    blame(court, CONVENE_LATE, SILENT | all, none);
    blame(court, CONVENE_UNKNOWN, CANNOT_TELL | all, none);
}

/* A member that closed after a failure did so because of that failure's culprits. While those have
 * still not made the call, they answer for it. */
static void blame_earlier_culprits(struct court *court) {
    const struct verdict *earlier = ruling_latest(court->context, &court->hearing->docket.group);
    if (!earlier || !any(court, EXCUSED, NOBODY)) return;
    for (convene_fate fate = 0; fate <= CONVENE_UNKNOWN; fate++) {
        struct rankset *culprits = those(court, ANYONE, CALLED | ENDED);
        rankset_keep_only(culprits, &earlier->fates[fate]);
        blame_ranks(court, fate, culprits);
    }
}

/* Members have closed with a verdict, or a goodbye, that none of those who remain has heard. */
static void blame_those_who_missed_it(struct court *court) {
    unsigned closers = any(court, PARTED, NOBODY) ? PARTED : ENDED | EXCUSED | MISSED;
    if (!any(court, closers, NOBODY) || !any(court, ANSWERED, GONE | FINISHED)) return;
    struct text *note = next_note(court);
    describe_ranks(those(court, closers, NOBODY), note);
    text_add(note, " had closed by then");
    blame(court, CONVENE_LATE, ANSWERED, GONE | FINISHED);
    court->is_explained = court->is_deserted = true;
}

static void blame_those_who_left(struct court *court) {
    blame(court, CONVENE_LEFT, LEFT | MISSED, any(court, DISSENTING, NOBODY) ? ENDED : NOBODY);
    if (court->evidence.synchronizes) blame(court, CONVENE_LEFT, LEFT, VOUCHED);
}

static void blame_the_silent(struct court *court) {
    blame(court, CONVENE_LATE, SILENT | AWAITED, NOBODY);
    blame(court, CONVENE_UNKNOWN, CANNOT_TELL | AWAITED, NOBODY);
}

static void blame_the_missing(struct court *court) {
    if (court->evidence.synchronizes) blame(court, CONVENE_DEAD, VANISHED, VOUCHED);
    blame(court, CONVENE_DEAD, VANISHED | CUT, NOBODY);
    blame(court, CONVENE_UNSEEN, CUT, JOINED);
}

static void blame_the_dissenting(struct court *court) {
    blame(court, CONVENE_MISMATCHED, DISSENTING, NOBODY);
}

static void blame_the_busy(struct court *court) {
    if (court->hearing->was_cut_off) return;
    blame(court, CONVENE_LATE, BLOCKED, HELD);
    blame(court, CONVENE_LATE, FREED | AWAITED, NOBODY);
}

/* They do not answer a member that waits for them. One that does not answer the coordinator
 * either, over connections that hold, may as well be stopped. */
static void blame_the_cut_off(struct court *court) {
    if (!court->hearing->is_last || court->hearing->was_cut_off) return;
    blame(court, CONVENE_UNKNOWN, CUT, GONE | ANSWERED | BROKEN);
    blame(court, CONVENE_UNREACHABLE, CUT, GONE);
}

static void blame_the_excused(struct court *court) {
    static const struct {
        void (*apply)(struct court *court);
        bool needs_deadline;
    } rules[] = {{blame_earlier_culprits, false}, {blame_those_who_missed_it, false},
                 {blame_those_who_left, false},   {blame_the_silent, true},
                 {blame_the_missing, true},       {blame_the_dissenting, true},
                 {blame_the_busy, true},          {blame_the_cut_off, true}};
    for (size_t i = 0; i < LENGTH_OF(rules) && !court->is_explained; i++)
        if (court->hearing->is_final || !rules[i].needs_deadline) rules[i].apply(court);
}

/* Someone waits for a member that is gone; or all need one that has given nothing to anybody. */
static bool is_doomed(struct court *court) {
    /* Where calls differ, a member may be missed that left with its own call finished. */
    if (any(court, DISSENTING, NOBODY) && !any(court, GONE, ENDED)) return false;
    return any(court, MISSED, NOBODY) ||
           (court->evidence.synchronizes && any(court, GONE, VOUCHED) &&
            !any(court, ANYONE, ANSWERED | GONE | UNSEEN));
}

/* Calls differ, and those that are not known can hardly change which one most have made. */
static bool is_majority_plain(struct court *court) {
    if (!any(court, DISSENTING, NOBODY)) return false;
    int members = count(court, ANYONE, NOBODY);
    int unknown = count(court, ANYONE, CALLED | GONE);
    if (court->hearing->is_final) return 2 * unknown < members;
    return unknown == 0 || (court->hearing->is_overdue &&
                            2 * rankset_count(&court->evidence.majority->ranks) > members);
}

/* This and try_shrink say whether there is a verdict. */
static bool try_collective(struct court *court) {
    bool is_final = court->hearing->is_final;
    bool is_plain = is_majority_plain(court);
    if (!is_final && (lost_track(court) || (!is_plain && !is_doomed(court)))) return false;
    if (was_given_up(court))
        blame_the_coordinator(court);
    else
        blame_the_gone(court);
    if (is_plain) blame_the_dissenting(court);
    if (is_plain || (is_final && any(court, DISSENTING, NOBODY)))
        evidence_describe_calls(&court->evidence, next_note(court));
    /* Whoever is silent may have finished and gone off to compute, unless nobody can finish. */
    if (is_final) blame_the_absent(court, court->evidence.synchronizes ? ANYONE : AWAITED, VOUCHED);
    blame_the_excused(court);
    /* With nobody to blame it may be about to finish, and gets one more hearing. */
    return any(court, BLAMED, NOBODY) || (is_final && court->hearing->is_last);
}

/* Leaving members out would be wrong if they only wait for a culprit themselves, or if they may be
 * well and shrinking too, but their addresses are not to be had. */
static bool is_futile(struct court *court) {
    const struct hearing *hearing = court->hearing;
    if (hearing->was_cut_off && any(court, UNASKED, NOBODY)) {
        text_add(&court->note, NO_ADDRESSES);
    } else if (was_given_up(court) || (hearing->overslept && any(court, ANYONE, CALLED | GONE))) {
        text_add(&court->note, "rank %d was away until the deadline",
                 court->context->settings.rank);
    } else if (any(court, HELD, NOBODY)) {
        text_add(&court->note, "an earlier operation still holds up ");
        describe_ranks(those(court, HELD, NOBODY), &court->note);
    }
    return court->note.length;
}

static bool try_shrink(struct court *court) {
    if (!court->hearing->is_final && (any(court, ANYONE, CALLED | GONE) || lost_track(court)))
        return false;
    if (!court->hearing->is_last && any(court, BLOCKED, NOBODY)) return false;
    court->is_futile = is_futile(court);
    if (was_given_up(court)) {
        blame_the_coordinator(court);
        return true;
    }
    blame(court, CONVENE_LEFT, GONE, DEAD | VANISHED);
    blame(court, CONVENE_DEAD, GONE, NOBODY);
    blame_the_absent(court, ANYONE, NOBODY);
    if (court->is_futile) return true;
    blame(court, CONVENE_LATE, ANSWERED, CALLED);
    blame(court, CONVENE_UNKNOWN, ANYONE, CALLED);
    return true;
}

/* What went wrong with the connections to those who could not be reached. */
static void add_causes(struct court *court) {
    bool is_blameless = !any(court, BLAMED, NOBODY);
    struct rankset *unreached = those(court, BLAMED | MISFIT, NOBODY);
    rankset_add_all(unreached, &court->fates[CONVENE_UNSEEN]);
    rankset_add_all(unreached, &court->fates[CONVENE_UNREACHABLE]);
    rankset_add_all(unreached, &court->fates[CONVENE_UNKNOWN]);
    if (rankset_is_empty(unreached) && !is_blameless) return;
    int notes = 0;
    TALLY_EACH (entry, court->hearing->tally)
        if (entry->key[0] == SAID_NOTE && notes++ < NOTES_MOST)
            text_add(next_note(court), "%.*s", (int)entry->size - 1, (const char *)entry->key + 1);
    const struct link *link = link_find(&court->context->wireup.links, rankset_next(unreached, -1));
    if (!notes && link && link->cause) text_add(next_note(court), "%s", link->cause);
    if (!court->note.length && is_blameless && !docket_is_shrink(&court->hearing->docket))
        text_add(&court->note, "no member is to blame: it needed more time");
}

static int status_of(const struct court *court) {
    const struct rankset *fates = court->fates;
    if (docket_is_shrink(&court->hearing->docket)) return CONVENE_ETIMEDOUT; /* where it fails */
    if (court->is_deserted || !rankset_is_empty(&fates[CONVENE_DEAD]) ||
        !rankset_is_empty(&fates[CONVENE_LEFT]))
        return CONVENE_EPEER;
    return rankset_is_empty(&fates[CONVENE_MISMATCHED]) ? CONVENE_ETIMEDOUT : CONVENE_EMISMATCH;
}

static struct verdict *pronounce(struct court *court) {
    add_causes(court);
    struct verdict *verdict =
        verdict_blaming(court->context, &court->hearing->docket, status_of(court), court->fates,
                        court->hearing->tally, court->note.data);
    if (verdict && court->is_futile) verdict->code = SHRINK_FUTILE;
    return verdict;
}

/* Of the deaths that the verdict has inferred there has been no news. */
static void announce_deaths(struct court *court) {
    struct rankset *inferred = those(court, VANISHED, NOBODY);
    rankset_keep_only(inferred, &court->fates[CONVENE_DEAD]);
    int announced = 0;
    RANKSET_EACH (rank, inferred)
        if (announced++ < DEATHS_ANNOUNCED) wireup_declare_dead(&court->context->wireup, rank);
}

static void log_evidence(struct court *court) {
    char line[VERDICT_TEXT_MAX];
    struct text text = text_in(line, sizeof line);
    if (court->context->loop.platform.log_most < CONVENE_LOG_DEBUG) return;
    evidence_describe(&court->evidence, &text);
    loop_log(&court->context->loop, CONVENE_LOG_DEBUG, "the roll call found: %s", line);
}

static int hear(struct court *court, struct verdict **verdict) {
    const struct hearing *hearing = court->hearing;
    /* Some left while the roll was being called, and what they had to say is still on its way. */
    if (!hearing->is_final && !hearing->is_overdue && any(court, LEFT, TOLD))
        return CONVENE_EPENDING;
    if (!(docket_is_shrink(&hearing->docket) ? try_shrink(court) : try_collective(court)))
        return CONVENE_OK;
    *verdict = evidence_failed(&court->evidence) ? NULL : pronounce(court);
    if (!*verdict) return CONVENE_ENOMEM;
    announce_deaths(court);
    return CONVENE_OK;
}

static int find_verdict(convene_context *context, const struct hearing *hearing, unsigned char what,
                        struct verdict **verdict) {
    TALLY_EACH (entry, hearing->tally) {
        if (entry->key[0] != what) continue;
        struct reader reader = reader_of(entry->key + 1, entry->size - 1);
        int status = read_verdict(&reader, context, verdict);
        if (status != CONVENE_EPROTOCOL) return status;
    }
    return CONVENE_OK;
}

int judge(convene_context *context, const struct hearing *hearing, struct verdict **verdict) {
    *verdict = NULL;
    if (hearing->tally->failed) return CONVENE_ENOMEM;
    int status = find_verdict(context, hearing, SAID_VERDICT, verdict);
    if (status == CONVENE_OK && !*verdict)
        status = find_verdict(context, hearing, SAID_REFUSED, verdict);
    if (status != CONVENE_OK || *verdict) return status;

    char note[VERDICT_TEXT_MAX];
    struct court court = {
        .context = context, .hearing = hearing, .note = text_in(note, sizeof note)};
    for (int fate = 0; fate < FATES; fate++) court.fates[fate].pool = context_pool(context);
    evidence_sort(&court.evidence, hearing->members, hearing->tally);
    status = hear(&court, verdict);
    log_evidence(&court);
    if (!*verdict && evidence_failed(&court.evidence)) status = CONVENE_ENOMEM;
    evidence_clear(&court.evidence);
    for (int fate = 0; fate < FATES; fate++) rankset_clear(&court.fates[fate]);
    return status;
}
