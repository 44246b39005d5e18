#include "diagnose/report.h"

#include "base/hostlist.h"

enum { RANGES_SHOWN = 8, HOSTS_SHOWN = 64, HOSTS_TEXT_MAX = 120 };

static struct report *allocate(struct pool *pool, size_t text_size) {
    struct report *report = pool_alloc(pool, sizeof *report + text_size);
    if (!report) return NULL;
    *report = (struct report){.references = 1, .ops.pool = pool};
    for (int fate = 0; fate < FATES; fate++) report->fates[fate].pool = pool;
    return report;
}

/* Frees the report and returns NULL if one of its sets ran out of memory. */
static struct report *checked(struct report *report) {
    bool failed = report->ops.failed;
    for (int fate = 0; fate < FATES; fate++) failed |= report->fates[fate].failed;
    if (failed) report_unref(report);
    return failed ? NULL : report;
}

struct report *report_new(struct pool *pool, const struct op_id *id, int status, const char *text) {
    size_t length = strnlen(text, REPORT_TEXT_MAX - 1);
    struct report *report = allocate(pool, length + 1);
    if (!report) return NULL;
    report->group = id->group;
    report->series = (uint8_t)id->series;
    report->status = status;
    rankset_add(&report->ops, id->index);
    error_printable(report->text, length + 1, text, length);
    return checked(report);
}

int report_decode(struct pool *pool, int members, convene_slice bytes, struct report **report) {
    *report = allocate(pool, REPORT_TEXT_MAX);
    int status = *report ? wire_decode(pool, members, bytes, wire_report, *report) : CONVENE_ENOMEM;
    if (status == CONVENE_OK) return status;
    report_unref(*report);
    *report = NULL;
    return status;
}

void report_unref(struct report *report) {
    if (!report || --report->references > 0) return;
    rankset_clear(&report->ops);
    for (int fate = 0; fate < FATES; fate++) rankset_clear(&report->fates[fate]);
    pool_free(report);
}

bool report_list_add(struct pool *pool, struct report_list **list, struct report *report) {
    struct report_list *item = pool_alloc(pool, sizeof *item);
    if (!item) return false;
    item->report = report_hold(report);
    DL_APPEND(*list, item);
    return true;
}

void report_list_drop(struct report_list **list, struct report_list *item) {
    DL_DELETE(*list, item);
    report_unref(item->report);
    pool_free(item);
}

convene_fate report_fate(const struct report *report, int rank) {
    for (int fate = 0; fate < FATES; fate++)
        if (rankset_has(&report->fates[fate], rank)) return (convene_fate)fate;
    return CONVENE_PRESENT;
}

bool report_covers(const struct report *report, const struct op_id *id) {
    bool is_same_group = group_id_equal(&report->group, &id->group);
    if (report->series == SERIES_ABORT) return is_same_group || report->group.base == 0;
    return is_same_group && report->series == id->series && rankset_has(&report->ops, id->index);
}

bool report_includes(const struct report *report, const struct report *other) {
    if (report->series == SERIES_ABORT)
        return report_covers(report, &(struct op_id){.group = other->group});
    return group_id_equal(&report->group, &other->group) && report->series == other->series &&
           rankset_includes(&report->ops, &other->ops);
}

void describe_ranks(const struct rankset *ranks, struct text *text) {
    text_add(text, rankset_count(ranks) == 1 ? "rank " : "ranks ");
    rankset_format(ranks, RANGES_SHOWN, text);
}

void text_next(struct text *text) {
    if (text->length) text_add(text, "; ");
}

static bool find_host(const struct host_names *hosts, int rank, char *host) {
    for (int i = 0; i < hosts->tally_count; i++) {
        TALLY_EACH (entry, hosts->tallies[i]) {
            if (entry->key[0] != KEY_HOST || !rankset_has(&entry->ranks, rank)) continue;
            error_printable(host, WIRE_HOST_MAX, entry->key + 1, entry->size - 1);
            return true;
        }
    }
    return hosts->find && hosts->find(hosts->arg, rank, host);
}

static void describe_hosts(const struct host_names *hosts, const struct rankset *ranks,
                           struct text *text) {
    char names[HOSTS_SHOWN][WIRE_HOST_MAX];
    const char *found[HOSTS_SHOWN];
    int count = 0;
    int rank = rankset_next(ranks, -1);
    for (int tried = 0; rank >= 0 && tried < HOSTS_SHOWN;
         rank = rankset_next(ranks, rank), tried++) {
        found[count] = names[count];
        count += find_host(hosts, rank, names[count]);
    }
    if (count == 0) return;
    char folded[HOSTS_TEXT_MAX];
    struct text list = text_in(folded, sizeof folded);
    hostlist_fold(found, count, &list);
    text_add(text, " (%s%s)", folded, rank >= 0 || list.length >= sizeof folded ? "..." : "");
}

struct report *report_blaming(struct pool *pool, const struct op_id *id, int status,
                              const struct rankset fates[FATES], const struct host_names *hosts,
                              const char *note) {
    static const convene_fate order[] = {CONVENE_DEAD,        CONVENE_LEFT, CONVENE_UNSEEN,
                                         CONVENE_UNREACHABLE, CONVENE_LATE, CONVENE_UNKNOWN,
                                         CONVENE_MISMATCHED};
    struct rankset sets[FATES] = {0};
    char line[REPORT_TEXT_MAX];
    struct text text = text_in(line, sizeof line);
    for (size_t i = 0; i < LENGTH_OF(order); i++) {
        struct rankset *ranks = &sets[order[i]];
        ranks->pool = pool;
        rankset_add_all(ranks, &fates[order[i]]);
        for (size_t graver = 0; graver < i; graver++)
            rankset_remove_all(ranks, &sets[order[graver]]);
        if (rankset_is_empty(ranks)) continue;
        text_next(&text);
        describe_ranks(ranks, &text);
        describe_hosts(hosts, ranks, &text);
        text_add(&text, " %s", convene_fate_name(order[i]));
    }
    if (*note) text_next(&text);
    text_add(&text, "%s", note);
    struct report *report = report_new(pool, id, status, line);
    for (int fate = 1; fate < FATES; fate++) {
        if (report)
            report->fates[fate] = sets[fate];
        else
            rankset_clear(&sets[fate]);
    }
    return report ? checked(report) : NULL;
}

void report_remove_named(const struct report *report, struct rankset *ranks) {
    for (int fate = 1; fate < FATES; fate++) rankset_remove_all(ranks, &report->fates[fate]);
}
