/* Writes the result of an inspection as JSON, which convene_inspect(3) describes. Its size is
 * bounded whatever the size of the job. */
#include <stdlib.h>

#include "diagnose/fate.h"
#include "service/inspect/inspect.h"

enum { RANGES_MOST = 64, STATE_RANGES_MOST = 1024, RANGE_TEXT_MAX = 18 };
enum { HOSTS_TEXT_MAX = 1024, HOSTS_LOOKED_UP = 1024, BLOCKERS_MOST = 8, DUMPS_MOST = 32 };

struct document {
    struct json *json;
    struct inspection *inspection;
    struct tally *survey;
    struct pool *pool;
};

static void drop(const struct document *document, struct rankset *set) {
    document->survey->failed |= set->failed;
    rankset_clear(set);
}

static void add_printable(struct json *json, const char *key, const struct tally_entry *entry) {
    char text[512];
    error_printable(text, sizeof text, entry->key + 1, entry->size - 1);
    json_text(json, key, text);
}

/* Looks in this member's directory for the hosts that no answer has named. */
static void look_up_hosts(const struct document *document) {
    convene_context *context = document->inspection->context;
    struct host_names directory = context_hosts(context, NULL);
    struct rankset rest = {.pool = document->pool};
    int count = 0;
    rankset_add_all(&rest, &context->groups.world->members);
    rankset_remove_all(&rest, tally_said(document->survey, KEY_ANSWERED));
    TALLY_EACH (entry, document->survey)
        if (entry->key[0] == KEY_HOST) rankset_remove_all(&rest, &entry->ranks);
    for (int rank = rankset_next(&rest, -1); rank >= 0 && count++ < HOSTS_LOOKED_UP;
         rank = rankset_next(&rest, rank)) {
        char key[1 + WIRE_HOST_MAX] = {KEY_HOST};
        if (directory.find(directory.arg, rank, key + 1))
            tally_add(document->survey, key, strlen(key), rank);
    }
    drop(document, &rest);
}

static int by_name(const void *one, const void *other) {
    return strverscmp(*(const char *const *)one, *(const char *const *)other);
}

static void add_hosts(const struct document *document, const struct rankset *ranks) {
    struct writer texts = {.pool = document->pool};
    int count = 0;
    TALLY_EACH (entry, document->survey) {
        if (entry->key[0] != KEY_HOST || !rankset_overlaps(&entry->ranks, ranks)) continue;
        char name[WIRE_HOST_MAX];
        error_printable(name, sizeof name, entry->key + 1, entry->size - 1);
        write_raw(&texts, name, strlen(name) + 1);
        count++;
    }
    const char **names = pool_alloc(document->pool, (size_t)(count + 1) * sizeof *names);
    char folded[HOSTS_TEXT_MAX];
    struct text text = text_in(folded, sizeof folded - 3);
    document->survey->failed |= !names || texts.failed;
    if (names && !texts.failed) {
        const char *at = (const char *)texts.bytes.data;
        for (int i = 0; i < count; at += strlen(at) + 1) names[i++] = at;
        qsort((void *)names, (size_t)count, sizeof *names, by_name);
        hostlist_fold_distinct(names, count, &text);
    }
    if (text.length >= text.capacity) memcpy(folded + text.capacity - 1, "...", 4);
    json_text(document->json, "hosts", folded);
    pool_free((void *)names);
    slice_drop(&texts.bytes);
}

static void add_ranks(const struct document *document, const struct rankset *ranks, int most) {
    struct rankset shown = *ranks;
    shown.length = MIN(shown.length, most);
    size_t capacity = (size_t)shown.length * RANGE_TEXT_MAX + 1;
    char *folded = pool_alloc(document->pool, capacity);
    document->survey->failed |= !folded || ranks->failed;
    if (!folded) return;
    struct text text = text_in(folded, capacity);
    rankset_format(&shown, most, &text);
    json_text(document->json, "ranks", folded);
    json_number(document->json, "count", (uint64_t)rankset_count(ranks));
    pool_free(folded);
}

static void add_set(const struct document *document, const char *key, const struct rankset *ranks) {
    json_begin(document->json, key, '{');
    add_ranks(document, ranks, RANGES_MOST);
    json_end(document->json, '{');
}

/* Adds an element to an array, unless the set is empty. `in` may be NULL. */
static void add_state(const struct document *document, const char *state, const char *in,
                      const struct rankset *ranks, int most) {
    if (rankset_is_empty(ranks)) return;
    json_begin(document->json, NULL, '{');
    json_text(document->json, "state", state);
    if (in) json_text(document->json, "in", in);
    add_ranks(document, ranks, most);
    add_hosts(document, ranks);
    json_end(document->json, '{');
}

/* Does the same for the ranks that are in both `rest` and `ranks`, and takes them out of `rest`. */
static void take_state(const struct document *document, const char *state, const char *in,
                       struct rankset *rest, const struct rankset *ranks, int most) {
    struct rankset some = {.pool = document->pool};
    rankset_add_common(&some, rest, ranks);
    rankset_remove_all(rest, &some);
    add_state(document, state, in, &some, most);
    drop(document, &some);
}

/* Moves the members that are down or gave no answer from `rest` to the document. */
static void take_absent(const struct document *document, const struct tally *tally,
                        struct rankset *rest, int most) {
    static const convene_fate order[] = {CONVENE_DEAD,       CONVENE_UNREACHABLE, CONVENE_LATE,
                                         CONVENE_MISMATCHED, CONVENE_UNSEEN,      CONVENE_UNKNOWN,
                                         CONVENE_LEFT};
    struct absentees absent;
    absentees_find(&absent, tally, rest);
    rankset_add_all(&absent.fates[CONVENE_UNKNOWN], &absent.unasked);
    for (size_t i = 0; i < LENGTH_OF(order); i++)
        take_state(document, order[i] == CONVENE_LATE ? "silent" : convene_fate_name(order[i]),
                   NULL, rest, &absent.fates[order[i]], most);
    document->survey->failed |= !absentees_clear(&absent);
}

static void add_members(const struct document *document) {
    const struct tally *survey = document->survey;
    struct rankset rest = {.pool = document->pool};
    struct rankset waiting = rest;
    rankset_add_all(&rest, &document->inspection->context->groups.world->members);
    TALLY_EACH (entry, survey)
        if (entry->key[0] == KEY_OPERATION) rankset_add_all(&waiting, &entry->ranks);
    json_begin(document->json, "members", '[');
    take_absent(document, survey, &rest, STATE_RANGES_MOST);
    take_state(document, "closing", NULL, &rest, tally_said(survey, KEY_CLOSING),
               STATE_RANGES_MOST);
    take_state(document, "waiting", NULL, &rest, &waiting, STATE_RANGES_MOST);
    add_state(document, "running", NULL, &rest, STATE_RANGES_MOST);
    json_end(document->json, '[');
    drop(document, &rest);
    drop(document, &waiting);
}

static void take_blocked(const struct document *document, const struct tally *tally,
                         struct rankset *rest) {
    struct rankset others = {.pool = document->pool};
    int count = 0;
    TALLY_EACH (entry, tally) {
        if (entry->key[0] != KEY_BLOCKED || !rankset_overlaps(&entry->ranks, rest)) continue;
        struct rankset members = {.pool = document->pool};
        struct blocker blocker = {.members = &members};
        if (count++ < BLOCKERS_MOST &&
            wire_decode(document->pool, document->inspection->context->settings.size,
                        wire_statement(entry), wire_blocker, &blocker) == CONVENE_OK)
            take_state(document, "waiting", blocker.name, rest, &entry->ranks, RANGES_MOST);
        else
            rankset_add_all(&others, &entry->ranks);
        drop(document, &members);
    }
    take_state(document, "waiting", NULL, rest, &others, RANGES_MOST);
    drop(document, &others);
}

/* Lists the members that the operation needs and that are not in it, by what they do instead. */
static void add_awaited(const struct document *document, const struct view *view) {
    struct rankset rest = {.pool = document->pool};
    if (view_is_pending(view)) view_find_needed(view, &rest);
    rankset_remove_all(&rest, tally_said(&view->tally, KEY_PENDING));
    take_absent(document, &view->tally, &rest, RANGES_MOST);
    take_blocked(document, &view->tally, &rest);
    take_state(document, "closing", NULL, &rest, tally_said(&view->tally, KEY_CLOSING),
               RANGES_MOST);
    rankset_remove_all(&rest, tally_said(&view->tally, KEY_FINISHED));
    add_state(document, "running", NULL, &rest, RANGES_MOST);
    drop(document, &rest);
}

/* A timeout that blames nobody says only that the operation has not ended. */
static void add_diagnosis(const struct document *document, const struct report *report) {
    bool blames = false;
    for (int fate = 1; report && fate < FATES; fate++)
        blames |= !rankset_is_empty(&report->fates[fate]);
    if (!report || (!blames && (report->status == CONVENE_ETIMEDOUT || !report->status))) {
        json_text(document->json, "diagnosis", NULL);
        return;
    }
    json_begin(document->json, "diagnosis", '{');
    json_text(document->json, "text", report->text);
    json_begin(document->json, "culprits", '[');
    for (convene_fate fate = 1; fate <= CONVENE_UNKNOWN; fate++)
        add_state(document, convene_fate_name(fate), NULL, &report->fates[fate], RANGES_MOST);
    json_end(document->json, '[');
    json_end(document->json, '{');
}

static void add_operation(const struct document *document, int index) {
    const struct operation *operation = &document->inspection->operations[index];
    const struct round *round = document->inspection->round;
    bool is_diagnosed = round && index < round->targets;
    struct json *json = document->json;
    json_begin(json, NULL, '{');
    json_text(json, "name", operation->name);
    json_number(json, "age_ms", (uint64_t)(operation->age / MILLISECOND));
    add_set(document, "waiting", &operation->waiting);
    json_begin(json, "waits_for", '[');
    if (is_diagnosed) {
        document->survey->failed |= round->snapshot.views[index]->tally.failed;
        add_awaited(document, round->snapshot.views[index]);
    }
    json_end(json, '[');
    add_diagnosis(document, is_diagnosed ? round->reports[index] : NULL);
    json_end(json, '{');
}

static void add_host(const struct document *document, int rank) {
    TALLY_EACH (entry, document->survey) {
        if (entry->key[0] != KEY_HOST || !rankset_has(&entry->ranks, rank)) continue;
        add_printable(document->json, "host", entry);
        return;
    }
    json_text(document->json, "host", "");
}

static void add_laggards(const struct document *document) {
    struct laggard laggards[LAGGARDS_MOST];
    struct json *json = document->json;
    int count = waits_find_laggards(document->survey, laggards);
    json_begin(json, "last", '[');
    for (int i = 0; i < count; i++) {
        json_begin(json, NULL, '{');
        json_number(json, "rank", (uint64_t)laggards[i].rank);
        add_host(document, laggards[i].rank);
        json_number(json, "times", (uint64_t)laggards[i].times);
        json_number(json, "of", (uint64_t)laggards[i].of);
        json_end(json, '{');
    }
    json_end(json, '[');
}

static void add_link(struct json *json, const struct link_report *link) {
    json_begin(json, NULL, '{');
    json_number(json, "rank", (uint64_t)link->rank);
    json_text(json, "host", link->host);
    json_text(json, "state", link->state);
    json_number(json, "bytes_sent", link->sent);
    json_number(json, "bytes_received", link->received);
    json_number(json, "frames_resent", link->resent);
    if (link->round_trip)
        json_number(json, "round_trip_us", (uint64_t)(link->round_trip / MICROSECOND));
    else
        json_text(json, "round_trip_us", NULL);
    json_number(json, "queued_messages", link->queued_messages);
    json_number(json, "queued_bytes", link->queued_bytes);
    json_end(json, '{');
}

/* A member that was asked twice has described each link twice. */
static void add_links(const struct document *document) {
    struct rankset seen = {.pool = document->pool};
    json_begin(document->json, "links", '[');
    TALLY_EACH (entry, document->survey) {
        struct link_report link;
        if (entry->key[0] != KEY_LINK ||
            wire_decode(NULL, document->inspection->context->settings.size, wire_statement(entry),
                        wire_link_report, &link) != CONVENE_OK ||
            rankset_has(&seen, link.rank))
            continue;
        rankset_add(&seen, link.rank);
        add_link(document->json, &link);
    }
    json_end(document->json, '[');
    drop(document, &seen);
}

static void add_chosen(const struct document *document) {
    int rank = document->inspection->chosen, count = 0;
    struct json *json = document->json;
    if (!rankset_has(tally_said(document->survey, KEY_ANSWERED), rank)) {
        json_text(json, "member", NULL);
        return;
    }
    json_begin(json, "member", '{');
    json_number(json, "rank", (uint64_t)rank);
    add_host(document, rank);
    json_begin(json, "pending", '[');
    TALLY_EACH (entry, document->survey)
        if (entry->key[0] == KEY_DUMP && count++ < DUMPS_MOST) add_printable(json, NULL, entry);
    json_end(json, '[');
    add_links(document);
    json_end(json, '{');
}

void document_write(struct inspection *inspection, struct json *json) {
    const struct settings *settings = &inspection->context->settings;
    const struct document *document =
        &(struct document){json, inspection, &inspection->survey, inspection->survey.pool};
    look_up_hosts(document);
    json_begin(json, NULL, '{');
    json_text(json, "job", settings->job);
    json_number(json, "size", (uint64_t)settings->size);
    json_number(json, "seen_from", (uint64_t)settings->rank);
    add_members(document);
    json_begin(json, "operations", '[');
    for (int i = 0; i < inspection->operation_count; i++) add_operation(document, i);
    json_end(json, '[');
    json_number(json, "operations_omitted", (uint64_t)inspection->omitted_count);
    add_laggards(document);
    add_chosen(document);
    json_end(json, '{');
}
