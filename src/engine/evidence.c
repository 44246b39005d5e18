#include "engine/evidence.h"

#include "engine/collective.h"

enum { CALLS_SHOWN = 3, RANGES_LOGGED = 4 };

struct rankset *evidence_choose(struct evidence *evidence, unsigned all, unsigned none) {
    struct rankset *chosen = &evidence->chosen;
    evidence->failed |= chosen->failed;
    rankset_clear(chosen);
    rankset_add_all(chosen, evidence->members);
    for (int index = 0; index < FACTS; index++) {
        if (all >> index & 1) rankset_keep_only(chosen, &evidence->sets[index]);
        if (none >> index & 1) rankset_remove_all(chosen, &evidence->sets[index]);
    }
    return chosen;
}

static void infer(struct evidence *evidence, enum fact fact, unsigned all, unsigned none) {
    rankset_add_all(evidence_set(evidence, fact), evidence_choose(evidence, all, none));
}

static void rule_out(struct evidence *evidence, enum fact fact, unsigned others) {
    for (int index = 0; index < FACTS; index++)
        if (others >> index & 1)
            rankset_remove_all(evidence_set(evidence, fact), &evidence->sets[index]);
}

static void add_absent(struct evidence *evidence, enum fact fact, enum absence absence) {
    sweep_absent(evidence->tally, absence, evidence_set(evidence, fact));
}

static void take_statements(struct evidence *evidence) {
    static const unsigned facts[SAID_KINDS] = {[KEY_ANSWERED] = ANSWERED | JOINED,
                                               [SAID_CALLED] = CALLED | VOUCHED,
                                               [SAID_FINISHED] = FINISHED,
                                               [SAID_IDLE] = IDLE,
                                               [SAID_BLOCKED] = BLOCKED,
                                               [SAID_HELD] = HELD,
                                               [SAID_FREED] = FREED,
                                               [SAID_AWAITED] = AWAITED,
                                               [SAID_MISSED] = MISSED,
                                               [SAID_CUT] = CUT,
                                               [SAID_NOTE] = BROKEN,
                                               [SAID_VOUCHED] = VOUCHED,
                                               [SAID_JOINED] = JOINED,
                                               [SAID_UNSEEN] = UNSEEN,
                                               [SAID_MISFIT] = MISFIT,
                                               [SAID_DEAD] = DEAD,
                                               [SAID_PARTED] = PARTED,
                                               [SAID_LEFT] = LEFT | TOLD,
                                               [SAID_LEFT_FINISHED] = ENDED,
                                               [SAID_LEFT_UNFINISHED] = UNFINISHED,
                                               [SAID_LEFT_AFTER_FAILURE] = EXCUSED};
    TALLY_EACH (entry, evidence->tally) {
        unsigned stated = entry->key[0] < SAID_KINDS ? facts[entry->key[0]] : 0;
        for (int index = 0; index < FACTS; index++)
            if (stated >> index & 1) rankset_add_all(&evidence->sets[index], &entry->ranks);
    }
}

static bool is_call(const struct tally_entry *entry) {
    return entry->key[0] == SAID_CALLED && entry->size == 1 + CALL_SIZE;
}

/* On a tie, the call of the lowest rank counts. */
static void sort_the_calls(struct evidence *evidence) {
    TALLY_EACH (entry, evidence->tally) {
        if (!is_call(entry)) continue;
        const struct tally_entry *best = evidence->majority;
        int lead = best ? rankset_count(&entry->ranks) - rankset_count(&best->ranks) : 1;
        if (lead > 0 ||
            (lead == 0 && rankset_next(&entry->ranks, -1) < rankset_next(&best->ranks, -1)))
            evidence->majority = entry;
    }
    TALLY_EACH (entry, evidence->tally)
        if (is_call(entry) && entry != evidence->majority)
            rankset_add_all(evidence_set(evidence, DISSENTING), &entry->ranks);
    evidence->synchronizes = evidence->majority && call_synchronizes(evidence->majority->key + 1);
    /* Whoever has finished such a call has heard from all. */
    if (evidence->synchronizes && rankset_is_empty(evidence_set(evidence, DISSENTING)) &&
        !(rankset_is_empty(evidence_set(evidence, FINISHED)) &&
          rankset_is_empty(evidence_choose(evidence, ENDED, EXCUSED))))
        infer(evidence, VOUCHED, ANYONE, NOBODY);
}

/* A goodbye that anybody knows of outweighs a death that another has inferred. */
static void sort_the_gone(struct evidence *evidence) {
    add_absent(evidence, LEFT, ABSENT_LEFT);
    add_absent(evidence, DEAD, ABSENT_DEAD);
    add_absent(evidence, VANISHED, ABSENT_REFUSED);
    rankset_keep_only(evidence_set(evidence, VANISHED), evidence_set(evidence, JOINED));
    add_absent(evidence, VANISHED, ABSENT_VANISHED);
    infer(evidence, VANISHED, MISSED, ANSWERED);
    /* One that still listens may yet get its goodbye through. */
    rankset_remove_all(evidence_set(evidence, PARTED),
                       evidence_choose(evidence, ANYONE, DEAD | VANISHED));
    for (enum fact way = LEFT; way <= VANISHED; way <<= 1) {
        rule_out(evidence, way, GONE);
        rankset_add_all(evidence_set(evidence, GONE), evidence_set(evidence, way));
    }
    infer(evidence, JOINED, GONE, NOBODY);
}

/* However it fails to answer, one that nobody has seen is unseen. */
static void sort_the_silent(struct evidence *evidence) {
    add_absent(evidence, SILENT, ABSENT_SILENT);
    add_absent(evidence, NO_ANSWER, ABSENT_NO_ANSWER);
    add_absent(evidence, CANNOT_TELL, ABSENT_CANNOT_TELL);
    for (enum fact way = SILENT; way <= CANNOT_TELL; way <<= 1) {
        infer(evidence, UNSEEN, way, JOINED);
        rule_out(evidence, way, GONE);
        rankset_keep_only(evidence_set(evidence, way), evidence_set(evidence, JOINED));
    }
    add_absent(evidence, UNSEEN, ABSENT_REFUSED);
    add_absent(evidence, UNSEEN, ABSENT_UNLISTED);
    rule_out(evidence, UNSEEN, JOINED);
    add_absent(evidence, MISFIT, ABSENT_MISFIT);
    rule_out(evidence, MISFIT, JOINED);
    add_absent(evidence, UNASKED, ABSENT_UNASKED);
}

void evidence_sort(struct evidence *evidence, const struct rankset *members,
                   const struct tally *tally) {
    *evidence = (struct evidence){.members = members, .tally = tally, .chosen.pool = tally->pool};
    for (int index = 0; index < FACTS; index++) evidence->sets[index].pool = tally->pool;
    take_statements(evidence);
    sort_the_calls(evidence);
    sort_the_gone(evidence);
    sort_the_silent(evidence);
}

bool evidence_failed(const struct evidence *evidence) {
    bool failed = evidence->failed || evidence->chosen.failed;
    for (int index = 0; index < FACTS; index++) failed |= evidence->sets[index].failed;
    return failed;
}

void evidence_clear(struct evidence *evidence) {
    rankset_clear(&evidence->chosen);
    for (int index = 0; index < FACTS; index++) rankset_clear(&evidence->sets[index]);
}

static void describe_call(const struct tally_entry *entry, struct text *text) {
    text_add(text, " called ");
    call_describe(entry->key + 1, text);
}

void evidence_describe_calls(const struct evidence *evidence, struct text *text) {
    int shown = 0;
    TALLY_EACH (entry, evidence->tally) {
        if (!is_call(entry) || entry == evidence->majority || shown++ >= CALLS_SHOWN) continue;
        describe_ranks(&entry->ranks, text);
        describe_call(entry, text);
        text_add(text, ", ");
    }
    text_add(text, "but %d of %d", rankset_count(&evidence->majority->ranks),
             rankset_count(evidence->members));
    describe_call(evidence->majority, text);
}

void evidence_describe(struct evidence *evidence, struct text *text) {
    static const char *const names[FACTS] = {
        "answered", "called", "dissenting", "finished",    "idle",    "blocked",
        "held",     "freed",  "joined",     "vouched",     "awaited", "missed",
        "cut",      "broken", "gone",       "left",        "parted",  "dead",
        "vanished", "told",   "ended",      "unfinished",  "excused", "unseen",
        "misfit",   "silent", "no answer",  "cannot tell", "unasked", "blamed"};
    for (int index = 0; index < FACTS; index++) {
        const struct rankset *ranks = evidence_choose(evidence, 1U << index, NOBODY);
        if (rankset_is_empty(ranks)) continue;
        text_add(text, "%s%s ", text->length ? "; " : "", names[index]);
        rankset_format(ranks, RANGES_LOGGED, text);
    }
}
