#include "diagnose/fate.h"

#include "diagnose/report.h"

enum { NOTES_SHOWN = 2 };

/* The membership table decides first. Of the other members, one that nobody knows to have joined is
 * unseen. For any other, the first row that fits decides. */
static const struct {
    enum absence absence;
    convene_fate fate;
} rows[] = {
    {ABSENT_SILENT, CONVENE_LATE},         {ABSENT_NO_ANSWER, CONVENE_UNREACHABLE},
    {ABSENT_REFUSED, CONVENE_UNKNOWN},     {ABSENT_DOWN, CONVENE_UNKNOWN},
    {ABSENT_CANNOT_TELL, CONVENE_UNKNOWN}, {ABSENT_UNLISTED, CONVENE_UNKNOWN},
};

static const struct rankset *said(const struct tally *tally, uint8_t key, unsigned detail) {
    return tally_get(tally, (unsigned char[]){key, (unsigned char)detail}, 2);
}

/* Moves those of `rest` that are in `ranks` to `to`. */
static void move(struct rankset *rest, const struct rankset *ranks, struct rankset *to) {
    rankset_add_common(to, rest, ranks);
    rankset_remove_all(rest, ranks);
}

static void sort_down(const struct tally *tally, struct rankset *rest, struct rankset *fates) {
    for (unsigned fate = 1; fate < FATES; fate++)
        move(rest, said(tally, KEY_DOWN, fate), &fates[fate]);
}

/* `key` is the key of the absences. Leaves in `rest` the members that no row fits. */
static void sort_silent(const struct tally *tally, uint8_t key, struct rankset *rest,
                        struct rankset *fates) {
    move(rest, said(tally, key, ABSENT_MISFIT), &fates[CONVENE_MISMATCHED]);
    move(rest, tally_said(tally, KEY_MISFIT), &fates[CONVENE_MISMATCHED]);
    for (size_t i = 0; i < LENGTH_OF(rows); i++) {
        struct rankset some = {.pool = rest->pool};
        move(rest, said(tally, key, rows[i].absence), &some);
        move(&some, tally_said(tally, KEY_JOINED), &fates[rows[i].fate]);
        rankset_add_all(&fates[CONVENE_UNSEEN], &some);
        rankset_clear(&some);
    }
}

static void find_hinderers(struct absentees *absentees, const struct tally *tally) {
    struct rankset root = {.pool = tally->pool};
    for (unsigned absence = 0; absence < ABSENCES; absence++)
        rankset_add_all(&root, said(tally, KEY_DIRECTORY, absence));
    sort_down(tally, &root, absentees->hinderers);
    sort_silent(tally, KEY_DIRECTORY, &root, absentees->hinderers);
    rankset_clear(&root);
    rankset_add_all(&absentees->hinderers[CONVENE_UNREACHABLE], tally_said(tally, KEY_STARVED));
}

void absentees_find(struct absentees *absentees, const struct tally *tally,
                    const struct rankset *members) {
    struct rankset empty = {.pool = tally->pool};
    struct rankset rest = empty;
    absentees->refusing = absentees->unasked = empty;
    for (int fate = 0; fate < FATES; fate++)
        absentees->fates[fate] = absentees->hinderers[fate] = empty;
    /* A member that has answered counts as absent only if it has certainly ended since. */
    rankset_add_all(&rest, members);
    rankset_remove_all(&rest, tally_said(tally, KEY_ANSWERED));
    rankset_add_common(&rest, members, tally_said(tally, KEY_CERTAIN));
    /* A death that is not certain is refuted by a host that answers for the member. */
    struct rankset silent = empty;
    rankset_add_common(&silent, &rest, said(tally, KEY_ABSENT, ABSENT_SILENT));
    rankset_remove_all(&silent, tally_said(tally, KEY_CERTAIN));
    rankset_remove_all(&rest, &silent);
    sort_down(tally, &rest, absentees->fates);
    rankset_add_all(&rest, &silent);
    rankset_clear(&silent);
    rankset_add_all(&absentees->refusing, &absentees->fates[CONVENE_UNKNOWN]);
    sort_silent(tally, KEY_ABSENT, &rest, absentees->fates);
    rankset_add_common(&absentees->refusing, &absentees->fates[CONVENE_UNKNOWN],
                       said(tally, KEY_ABSENT, ABSENT_REFUSED));
    absentees->unasked = rest;
    if (!rankset_is_empty(&rest)) find_hinderers(absentees, tally);
}

static bool clear(struct rankset *set) {
    bool failed = set->failed;
    rankset_clear(set);
    return failed;
}

bool absentees_clear(struct absentees *absentees) {
    int failed = clear(&absentees->refusing);
    failed += clear(&absentees->unasked);
    for (int fate = 0; fate < FATES; fate++)
        failed += clear(&absentees->fates[fate]) + clear(&absentees->hinderers[fate]);
    return !failed;
}

void describe_notes(const struct tally *tally, const struct rankset fates[FATES],
                    struct text *text) {
    int shown = 0;
    for (int is_own = 1; is_own >= 0; is_own--) {
        TALLY_EACH (entry, tally) {
            if (entry->key[0] != KEY_NOTE || shown == NOTES_SHOWN ||
                is_own != rankset_overlaps(&entry->ranks, tally_said(tally, KEY_ANSWERED)))
                continue;
            bool matters = is_own && (!rankset_is_empty(&fates[CONVENE_UNSEEN]) ||
                                      !rankset_is_empty(&fates[CONVENE_MISMATCHED]));
            for (int fate = 1; fate < FATES; fate++)
                matters |= fate != CONVENE_DEAD && fate != CONVENE_LEFT && fate != CONVENE_LATE &&
                           rankset_overlaps(&entry->ranks, &fates[fate]);
            if (!matters) continue;
            char note[REPORT_TEXT_MAX / 2];
            error_printable(note, sizeof note, entry->key + 1, entry->size - 1);
            text_next(text);
            describe_ranks(&entry->ranks, text);
            text_add(text, ": %s", note);
            shown++;
        }
    }
}
