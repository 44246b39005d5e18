/* From the members' testimony to a verdict.
 *
 * Before the deadline nobody is late: only a member that is gone, or a differing call, can end an
 * operation. At the deadline the plainly absent are blamed. Those who have an excuse (they are held
 * up elsewhere, are known to have called, or closed after a failure) are blamed only if nobody else
 * explains the failure. */
#include "core/rollcall.h"

/* The sets of members that a hearing is about. */
enum set {
    ANSWERED,
    CALLED,
    AWAITED,
    VOUCHED, /* known to have made the call */
    JOINED,
    DEAD,
    LEFT,
    VANISHED, /* gone, and nobody knows how */
    GONE,     /* all three */
    UNSEEN,
    MISFIT,
    SILENT, /* this one and the next two had joined */
    NO_ANSWER,
    CANNOT_TELL,
    SCRATCH,
    SETS
};

enum { NOTES_MOST = 2, CALLS_SHOWN = 3, DEATHS_ANNOUNCED = 1024 };

struct court {
    convene_context *context;
    const struct hearing *hearing;
    struct rankset sets[SETS];
    struct rankset fates[FATES];
    const struct tally_entry *majority; /* the call that most made, or NULL */
    int calls;                          /* how many different ones there are */
    bool synchronizes, failed;
    bool is_futile; /* a shrink that fails on all */
    struct text note;
};

static const struct rankset *said(const struct court *court, unsigned char what) {
    return tally_get(court->hearing->tally, &what, 1);
}

static void add_absent(struct court *court, enum set to, enum absence absence) {
    sweep_absent(court->hearing->tally, absence, &court->sets[to]);
}

/* The ranks of `ranks` that are within `only` and not in `but`; either may be NULL. The result
 * lasts until the next call. */
static const struct rankset *pick(struct court *court, const struct rankset *ranks,
                                  const struct rankset *only, const struct rankset *but) {
    struct rankset picked = {.pool = context_pool(court->context)};
    rankset_add_all(&picked, ranks);
    rankset_keep_only(&picked, court->hearing->members);
    if (only) rankset_keep_only(&picked, only);
    if (but) rankset_remove_all(&picked, but);
    court->failed |= picked.failed;
    rankset_clear(&court->sets[SCRATCH]);
    court->sets[SCRATCH] = picked;
    return &court->sets[SCRATCH];
}

/* The first fate that a member is given stands. */
static void blame(struct court *court, convene_fate fate, const struct rankset *ranks,
                  const struct rankset *only, const struct rankset *but) {
    pick(court, ranks, only, but);
    for (int other = 0; other < FATES; other++)
        rankset_remove_all(&court->sets[SCRATCH], &court->fates[other]);
    rankset_add_all(&court->fates[fate], &court->sets[SCRATCH]);
}

static bool is_call(const struct tally_entry *entry) {
    return entry->key[0] == SAID_CALLED && entry->size == 1 + CALL_SIZE;
}

/* On a tie, the call of the lowest rank. */
static void count_calls(struct court *court) {
    TALLY_EACH (entry, court->hearing->tally) {
        if (entry->key[0] == SAID_CALLED) rankset_add_all(&court->sets[CALLED], &entry->ranks);
        if (!is_call(entry)) continue;
        court->calls++;
        const struct tally_entry *best = court->majority;
        int lead = best ? rankset_count(&entry->ranks) - rankset_count(&best->ranks) : 1;
        if (lead > 0 ||
            (lead == 0 && rankset_next(&entry->ranks, -1) < rankset_next(&best->ranks, -1)))
            court->majority = entry;
    }
    court->synchronizes = court->majority && call_synchronizes(court->majority->key + 1);
}

static void sort_the_gone(struct court *court) {
    struct rankset *sets = court->sets;
    rankset_add_all(&sets[LEFT], said(court, SAID_LEFT));
    add_absent(court, LEFT, ABSENT_LEFT);
    rankset_add_all(&sets[DEAD], said(court, SAID_DEAD));
    add_absent(court, DEAD, ABSENT_DEAD);
    rankset_remove_all(&sets[DEAD], &sets[LEFT]);
    add_absent(court, VANISHED, ABSENT_REFUSED);
    rankset_keep_only(&sets[VANISHED], &sets[JOINED]);
    add_absent(court, VANISHED, ABSENT_VANISHED);
    rankset_add_all(&sets[VANISHED], pick(court, said(court, SAID_MISSED), NULL, &sets[ANSWERED]));
    rankset_remove_all(&sets[VANISHED], &sets[LEFT]);
    rankset_remove_all(&sets[VANISHED], &sets[DEAD]);
    for (int set = DEAD; set <= VANISHED; set++) rankset_add_all(&sets[GONE], &sets[set]);
}

static void sort_the_silent(struct court *court) {
    static const enum absence absences[] = {ABSENT_SILENT, ABSENT_NO_ANSWER, ABSENT_CANNOT_TELL};
    struct rankset *sets = court->sets;
    rankset_add_all(&sets[UNSEEN], said(court, SAID_UNSEEN));
    add_absent(court, UNSEEN, ABSENT_REFUSED);
    add_absent(court, UNSEEN, ABSENT_UNLISTED);
    for (size_t i = 0; i < LENGTH_OF(absences); i++) {
        add_absent(court, UNSEEN, absences[i]);
        add_absent(court, (enum set)(SILENT + i), absences[i]);
        rankset_keep_only(&sets[SILENT + i], &sets[JOINED]);
        rankset_remove_all(&sets[SILENT + i], &sets[GONE]);
    }
    rankset_remove_all(&sets[UNSEEN], &sets[JOINED]);
    rankset_add_all(&sets[MISFIT], said(court, SAID_MISFIT));
    add_absent(court, MISFIT, ABSENT_MISFIT);
    rankset_remove_all(&sets[MISFIT], &sets[JOINED]);
}

static void sort_members(struct court *court) {
    struct rankset *sets = court->sets;
    count_calls(court);
    rankset_add_all(&sets[ANSWERED], said(court, KEY_ANSWERED));
    rankset_add_all(&sets[AWAITED], said(court, SAID_AWAITED));
    rankset_add_all(&sets[JOINED], said(court, SAID_JOINED));
    rankset_add_all(&sets[JOINED], &sets[ANSWERED]);
    sort_the_gone(court);
    rankset_add_all(&sets[JOINED], &sets[GONE]);
    sort_the_silent(court);
    rankset_add_all(&sets[VOUCHED], said(court, SAID_VOUCHED));
    rankset_add_all(&sets[VOUCHED], &sets[CALLED]);
    if (court->synchronizes && court->calls == 1 &&
        (!rankset_is_empty(said(court, SAID_FINISHED)) ||
         !rankset_is_empty(pick(court, said(court, SAID_LEFT_FINISHED), NULL,
                                said(court, SAID_LEFT_AFTER_FAILURE)))))
        rankset_add_all(&sets[VOUCHED], court->hearing->members);
}

/* A goodbye goes to one's wire-up parent, or around it if it is gone. So a member that vanished
 * under a parent that died or went silent hardly said one. But the parent may have died with it,
 * so this holds only against those who cannot have closed with a good conscience. */
static void blame_orphans(struct court *court) {
    const struct rankset *sets = court->sets;
    if (!court->synchronizes || !rankset_is_empty(said(court, SAID_LEFT_AFTER_FAILURE))) return;
    const struct rankset *suspects = pick(court, &sets[VANISHED], NULL, &sets[VOUCHED]);
    RANKSET_EACH (rank, suspects) {
        struct lineage lineage = span_lineage(rank, court->context->settings.size);
        int parent = lineage.depth ? lineage.ancestors[0] : -1;
        if (rankset_has(&sets[DEAD], parent) || rankset_has(&court->fates[CONVENE_DEAD], parent) ||
            rankset_has(&sets[SILENT], parent) || rankset_has(&sets[NO_ANSWER], parent))
            rankset_add(&court->fates[CONVENE_DEAD], rank);
    }
}

/* After a death, more have vanished than answer. They will have closed because of it, while those
 * who answer now were not listening. */
static bool looks_deserted(const struct court *court) {
    return !rankset_is_empty(&court->fates[CONVENE_DEAD]) &&
           rankset_count(&court->sets[VANISHED]) > rankset_count(&court->sets[ANSWERED]);
}

/* This member was away, and is now alone. Which of the others died, if any, nobody is left to say.
 */
static bool lost_track(const struct court *court) {
    const struct rankset *sets = court->sets;
    return court->hearing->was_away && rankset_is_empty(&sets[DEAD]) &&
           rankset_count(&sets[VANISHED]) > 1 && rankset_count(&sets[ANSWERED]) == 1;
}

/* This member slept through its deadline, and wakes to a job that has broken up. Those who look
 * dead will have given up on it, with goodbyes that did not reach it. */
static bool was_given_up(struct court *court) {
    const struct rankset *sets = court->sets;
    if (lost_track(court)) return true;
    if (!court->hearing->overslept || rankset_is_empty(&sets[GONE])) return false;
    int answered = rankset_count(&sets[ANSWERED]);
    int others = rankset_count(pick(court, court->hearing->members, NULL, &sets[DEAD])) - answered;
    return !rankset_is_empty(&sets[VANISHED]) || others >= answered;
}

static void blame_the_gone(struct court *court) {
    const struct rankset *sets = court->sets;
    const struct rankset *excused = said(court, SAID_LEFT_AFTER_FAILURE);
    if (was_given_up(court)) {
        rankset_add(&court->fates[CONVENE_LATE], court->context->settings.rank);
        return;
    }
    blame(court, CONVENE_DEAD, &sets[DEAD], NULL, NULL);
    if (!looks_deserted(court)) {
        blame(court, CONVENE_DEAD, &sets[VANISHED], said(court, SAID_MISSED), NULL);
        blame_orphans(court);
    }
    if (court->calls < 2)
        blame(court, CONVENE_LEFT, &sets[LEFT], said(court, SAID_MISSED), excused);
    if (court->synchronizes)
        blame(court, CONVENE_LEFT, said(court, SAID_LEFT_UNFINISHED), NULL, excused);
}

static void blame_other_calls(struct court *court) {
    if (court->calls < 2) return;
    int shown = 0;
    TALLY_EACH (entry, court->hearing->tally) {
        if (!is_call(entry) || entry == court->majority) continue;
        blame(court, CONVENE_MISMATCHED, &entry->ranks, NULL, NULL);
        if (shown++ >= CALLS_SHOWN) continue;
        describe_ranks(&entry->ranks, &court->note);
        text_add(&court->note, " called ");
        call_describe(entry->key + 1, &court->note);
        text_add(&court->note, ", ");
    }
    text_add(&court->note, "but %d of %d called ", rankset_count(&court->majority->ranks),
             rankset_count(court->hearing->members));
    call_describe(court->majority->key + 1, &court->note);
}

static void blame_the_absent(struct court *court, const struct rankset *silent_only,
                             const struct rankset *silent_but) {
    const struct rankset *sets = court->sets;
    blame(court, CONVENE_MISMATCHED, &sets[MISFIT], NULL, NULL);
    blame(court, CONVENE_UNSEEN, &sets[UNSEEN], NULL, NULL);
    blame(court, CONVENE_UNREACHABLE, &sets[NO_ANSWER], NULL, NULL);
    blame(court, CONVENE_LATE, said(court, SAID_IDLE), NULL, &sets[GONE]);
    blame(court, CONVENE_LATE, &sets[SILENT], silent_only, silent_but);
    blame(court, CONVENE_UNKNOWN, &sets[CANNOT_TELL], silent_only, silent_but);
}

/* Whether someone who is blamed is awaited, or has not done its part. */
static bool is_explained(struct court *court) {
    for (int fate = 0; fate < FATES; fate++) {
        const struct rankset *blamed = &court->fates[fate];
        if (rankset_overlaps(blamed, &court->sets[AWAITED]) ||
            !rankset_is_empty(
                pick(court, blamed, NULL,
                     fate == CONVENE_MISMATCHED || court->hearing->overslept || lost_track(court)
                         ? NULL
                         : &court->sets[VOUCHED])))
            return true;
    }
    return false;
}

/* A member that closed after a failure did so because of that failure's culprits. While those have
 * still not made the call, they answer for it. */
static void blame_earlier_culprits(struct court *court) {
    for (size_t i = 0; i < RECENT_VERDICTS && court->context->verdicts[i]; i++) {
        const struct verdict *earlier = court->context->verdicts[i];
        if (!group_id_equal(&earlier->docket.group, &court->hearing->docket.group)) continue;
        for (int fate = 0; fate < FATES; fate++)
            blame(court, (convene_fate)fate, &earlier->fates[fate], NULL, &court->sets[CALLED]);
        return;
    }
}

static void blame_the_excused(struct court *court) {
    const struct rankset *sets = court->sets;
    const struct rankset *quitters = said(court, SAID_LEFT_AFTER_FAILURE);
    if (rankset_overlaps(quitters, court->hearing->members)) blame_earlier_culprits(court);
    if (is_explained(court)) return;
    blame(court, CONVENE_LEFT, &sets[LEFT], said(court, SAID_MISSED),
          court->calls > 1 ? said(court, SAID_LEFT_FINISHED) : NULL);
    if (court->synchronizes) blame(court, CONVENE_LEFT, &sets[LEFT], NULL, &sets[VOUCHED]);
    if (is_explained(court) || !court->hearing->is_final) return;
    blame(court, CONVENE_LATE, &sets[SILENT], &sets[AWAITED], NULL);
    blame(court, CONVENE_UNKNOWN, &sets[CANNOT_TELL], &sets[AWAITED], NULL);
    if (is_explained(court)) return;
    if (court->synchronizes) blame(court, CONVENE_DEAD, &sets[VANISHED], NULL, &sets[VOUCHED]);
    blame(court, CONVENE_UNSEEN, said(court, SAID_CUT), NULL, &sets[JOINED]);
    if (is_explained(court) || court->hearing->was_cut_off) return;
    blame(court, CONVENE_LATE, said(court, SAID_BLOCKED), NULL, said(court, SAID_HELD));
    blame(court, CONVENE_LATE, said(court, SAID_FREED), &sets[AWAITED], NULL);
    if (!is_explained(court) && court->hearing->is_last)
        blame(court, CONVENE_UNREACHABLE, said(court, SAID_CUT), NULL, NULL);
}

/* Someone waits for a member that is gone; or all need one that has given nothing to anybody. */
static bool is_doomed(struct court *court) {
    const struct rankset *sets = court->sets;
    /* Where calls differ, a member may be missed that left with its own call finished. */
    if (court->calls > 1 &&
        rankset_is_empty(pick(court, &sets[GONE], NULL, said(court, SAID_LEFT_FINISHED))))
        return false;
    if (!rankset_is_empty(said(court, SAID_MISSED))) return true;
    if (!court->synchronizes || rankset_is_empty(pick(court, &sets[GONE], NULL, &sets[VOUCHED])))
        return false;
    pick(court, court->hearing->members, NULL, &sets[ANSWERED]);
    rankset_remove_all(&court->sets[SCRATCH], &sets[GONE]);
    rankset_remove_all(&court->sets[SCRATCH], &sets[UNSEEN]);
    return rankset_is_empty(&sets[SCRATCH]);
}

static bool all_have_called(struct court *court) {
    pick(court, court->hearing->members, NULL, &court->sets[CALLED]);
    rankset_remove_all(&court->sets[SCRATCH], &court->sets[GONE]);
    return rankset_is_empty(&court->sets[SCRATCH]);
}

static bool is_majority_plain(struct court *court) {
    return court->calls > 1 &&
           (all_have_called(court) ||
            (court->hearing->is_overdue &&
             2 * rankset_count(&court->majority->ranks) > rankset_count(court->hearing->members)));
}

static bool blames_anyone(const struct court *court) {
    for (int fate = 0; fate < FATES; fate++)
        if (!rankset_is_empty(&court->fates[fate])) return true;
    return false;
}

/* Some left while the roll was being called, and what they had to say is still on its way. */
static bool lacks_farewells(struct court *court) {
    return !court->hearing->is_final && !court->hearing->is_overdue &&
           !rankset_is_empty(pick(court, &court->sets[LEFT], NULL, said(court, SAID_LEFT)));
}

/* These two say whether there is a verdict. */
static bool try_collective(struct court *court) {
    bool is_final = court->hearing->is_final;
    bool is_plain = is_majority_plain(court);
    if (!is_final && lost_track(court)) return false;
    if (!is_final && !is_plain && !is_doomed(court)) return false;
    blame_the_gone(court);
    if (is_final || is_plain) blame_other_calls(court);
    /* Whoever is silent may have finished and gone off to compute, unless nobody can finish. */
    if (is_final)
        blame_the_absent(court, court->synchronizes ? NULL : &court->sets[AWAITED],
                         &court->sets[VOUCHED]);
    if (!is_explained(court)) blame_the_excused(court);
    /* With nobody to blame it may be about to finish, and gets one more hearing. */
    return blames_anyone(court) || (is_final && court->hearing->is_last);
}

/* Leaving members out would be wrong if they only wait for a culprit themselves, or if they may be
 * well and shrinking too, but their addresses are not to be had. */
static bool is_futile(struct court *court) {
    const struct rankset *held = said(court, SAID_HELD);
    const unsigned char unasked[] = {KEY_ABSENT, ABSENT_UNASKED};
    if (court->hearing->was_cut_off &&
        !rankset_is_empty(tally_get(court->hearing->tally, unasked, sizeof unasked))) {
        text_add(&court->note, NO_ADDRESSES);
    } else if (was_given_up(court) || (court->hearing->overslept && !all_have_called(court))) {
        text_add(&court->note, "rank %d was away until the deadline",
                 court->context->settings.rank);
    } else if (!rankset_is_empty(held)) {
        text_add(&court->note, "an earlier operation still holds up ");
        describe_ranks(held, &court->note);
    }
    return court->note.length;
}

static bool try_shrink(struct court *court) {
    const struct rankset *sets = court->sets;
    if (!court->hearing->is_final && !all_have_called(court)) return false;
    if (!court->hearing->is_final && lost_track(court)) return false;
    if (!court->hearing->is_last && !rankset_is_empty(said(court, SAID_BLOCKED))) return false;
    court->is_futile = is_futile(court);
    if (was_given_up(court)) {
        rankset_add(&court->fates[CONVENE_LATE], court->context->settings.rank);
        return true;
    }
    blame(court, CONVENE_LEFT, &sets[LEFT], NULL, NULL);
    blame(court, CONVENE_DEAD, &sets[GONE], NULL, NULL);
    blame_the_absent(court, NULL, NULL);
    if (court->is_futile) return true;
    blame(court, CONVENE_LATE, &sets[ANSWERED], NULL, &sets[CALLED]);
    blame(court, CONVENE_UNKNOWN, court->hearing->members, NULL, &sets[CALLED]);
    return true;
}

static void add_note(struct court *court, const void *line, size_t size) {
    text_add(&court->note, "%s%.*s", court->note.length ? "; " : "", (int)size, (const char *)line);
}

/* What went wrong with the connections to those who could not be reached. */
static void add_causes(struct court *court) {
    struct rankset *unreached = &court->sets[SCRATCH];
    pick(court, &court->fates[CONVENE_MISMATCHED], &court->sets[MISFIT], NULL);
    rankset_add_all(unreached, &court->fates[CONVENE_UNSEEN]);
    rankset_add_all(unreached, &court->fates[CONVENE_UNREACHABLE]);
    rankset_add_all(unreached, &court->fates[CONVENE_UNKNOWN]);
    if (rankset_is_empty(unreached) && blames_anyone(court)) return;
    int notes = 0;
    TALLY_EACH (entry, court->hearing->tally) {
        if (entry->key[0] != SAID_NOTE || notes == NOTES_MOST) continue;
        add_note(court, entry->key + 1, entry->size - 1);
        notes++;
    }
    const struct link *link = link_find(&court->context->wireup.links, rankset_next(unreached, -1));
    if (!notes && link && link->cause) add_note(court, link->cause, strlen(link->cause));
    if (!court->note.length && !blames_anyone(court))
        text_add(&court->note, "no member is to blame: it needed more time");
}

static int status_of(const struct court *court) {
    const struct rankset *fates = court->fates;
    if (docket_is_shrink(&court->hearing->docket)) return CONVENE_ETIMEDOUT; /* where it fails */
    if (!rankset_is_empty(&fates[CONVENE_DEAD]) || !rankset_is_empty(&fates[CONVENE_LEFT]))
        return CONVENE_EPEER;
    return rankset_is_empty(&fates[CONVENE_MISMATCHED]) ? CONVENE_ETIMEDOUT : CONVENE_EMISMATCH;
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

static struct verdict *pronounce(struct court *court) {
    convene_context *context = court->context;
    add_causes(court);
    struct verdict *verdict =
        verdict_blaming(context, &court->hearing->docket, status_of(court), court->fates,
                        court->hearing->tally, court->note.data);
    if (verdict && court->is_futile) verdict->code = SHRINK_FUTILE;
    /* Of some of these deaths there has been no news. */
    int announced = 0;
    RANKSET_EACH (rank, pick(court, &court->fates[CONVENE_DEAD], &court->sets[VANISHED], NULL))
        if (announced++ < DEATHS_ANNOUNCED) wireup_declare_dead(&context->wireup, rank);
    return verdict;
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
    for (int set = 0; set < SETS; set++) court.sets[set].pool = context_pool(context);
    for (int fate = 0; fate < FATES; fate++) court.fates[fate].pool = context_pool(context);
    sort_members(&court);
    bool is_early = lacks_farewells(&court);
    bool is_decided = !is_early && (docket_is_shrink(&hearing->docket) ? try_shrink(&court)
                                                                       : try_collective(&court));
    for (int set = 0; set < SETS; set++) court.failed |= court.sets[set].failed;
    if (is_decided && !court.failed) *verdict = pronounce(&court);
    for (int set = 0; set < SETS; set++) rankset_clear(&court.sets[set]);
    for (int fate = 0; fate < FATES; fate++) rankset_clear(&court.fates[fate]);
    if (court.failed || (is_decided && !*verdict)) return CONVENE_ENOMEM;
    return is_early ? CONVENE_EPENDING : CONVENE_OK;
}
