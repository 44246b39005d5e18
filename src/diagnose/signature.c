#include "diagnose/signature.h"

#include "diagnose/report.h"

enum { CALLS_SHOWN = 3 };

void store_call(unsigned char *at, const struct coll_call *call) {
    at[CALL_KIND] = call->kind;
    at[CALL_ALGORITHM] = call->algorithm;
    at[CALL_TYPE] = call->type;
    at[CALL_REDUCTION] = call->reduction;
    store32(at + CALL_FANOUT, (uint32_t)call->fanout);
    store64(at + CALL_ROOT, (uint32_t)call->root);
    store64(at + CALL_BYTES, call->size);
}

struct coll_call load_call(const unsigned char *at) {
    return (struct coll_call){.kind = at[CALL_KIND],
                              .algorithm = at[CALL_ALGORITHM],
                              .type = at[CALL_TYPE],
                              .reduction = at[CALL_REDUCTION],
                              .fanout = (int)load32(at + CALL_FANOUT),
                              .root = (int)load32(at + CALL_ROOT),
                              .size = load64(at + CALL_BYTES)};
}

bool call_synchronizes(const unsigned char *call) {
    return call[CALL_KIND] >= KIND_FENCE ||
           coll_synchronizes(&(struct coll_call){.kind = call[CALL_KIND]});
}

const char *call_name(const unsigned char *call) {
    switch (call[CALL_KIND]) {
    case KIND_FENCE: return "fence";
    case KIND_COLLECTING_FENCE: return "collecting fence";
    case KIND_NEIGHBOURS: return "neighbour exchange";
    default: return coll_kind_name(call[CALL_KIND]);
    }
}

static void describe_call(const unsigned char *at, struct text *text) {
    struct coll_call call = load_call(at);
    text_add(text, " called %s", call_name(at));
    coll_describe(&call, text);
}

static bool is_call(const struct tally_entry *entry) {
    return entry->key[0] == KEY_CALL && entry->size > CALL_SIZE;
}

/* On a tie, the signature with the lower value here wins. */
static int precedence(const struct tally *tally, const struct rankset *ranks) {
    return rankset_overlaps(ranks, tally_said(tally, KEY_FIRST)) ? -1 : rankset_next(ranks, -1);
}

struct signatures signatures_compare(const struct tally *tally, const struct rankset *members) {
    struct signatures found = {0};
    int unknown = rankset_count(members);
    int most = 0;
    int second = 0;
    TALLY_EACH (entry, tally) {
        if (!is_call(entry)) continue;
        int count = rankset_count(&entry->ranks);
        unknown -= count;
        second = MAX(second, MIN(count, most));
        if (count > most ||
            (count == most && found.most &&
             precedence(tally, &entry->ranks) < precedence(tally, &found.most->ranks)))
            found.most = entry;
        most = MAX(most, count);
    }
    found.differ = second > 0;
    found.is_decided =
        most > second + unknown || (found.most && most == second + unknown &&
                                    (unknown == 0 || precedence(tally, &found.most->ranks) < 0));
    return found;
}

void signatures_minority(const struct tally *tally, const struct signatures *signatures,
                         struct rankset *ranks) {
    TALLY_EACH (entry, tally)
        if (is_call(entry) && entry != signatures->most) rankset_add_all(ranks, &entry->ranks);
}

void signatures_describe(const struct tally *tally, const struct signatures *signatures,
                         int members, struct text *text) {
    int shown = 0;
    text_next(text);
    TALLY_EACH (entry, tally) {
        if (!is_call(entry) || entry == signatures->most || shown++ >= CALLS_SHOWN) continue;
        describe_ranks(&entry->ranks, text);
        describe_call(entry->key + 1, text);
        text_add(text, ", ");
    }
    text_add(text, "but %d of %d", rankset_count(&signatures->most->ranks), members);
    describe_call(signatures->most->key + 1, text);
}
