#include "engine/verdict.h"

#include "engine/sweep.h"

enum { RANGES_SHOWN = 8, HOSTS_SHOWN = 64, HOSTS_TEXT_MAX = 120 };

void write_docket(struct writer *writer, const struct docket *docket) {
    write_group_id(writer, &docket->group);
    write_u64(writer, docket->number);
}

struct docket read_docket(struct reader *reader) {
    struct docket docket = {.group = read_group_id(reader)};
    docket.number = read_u64(reader);
    return docket;
}

struct verdict *verdict_new(struct pool *pool, const struct docket *docket, int status,
                            const char *text) {
    size_t length = strnlen(text, VERDICT_TEXT_MAX - 1);
    struct verdict *verdict = pool_alloc(pool, sizeof *verdict + length + 1);
    if (!verdict) return NULL;
    *verdict = (struct verdict){.references = 1, .docket = *docket, .status = status};
    for (int fate = 0; fate < FATES; fate++) verdict->fates[fate].pool = pool;
    error_printable(verdict->text, length + 1, text, length);
    return verdict;
}

void verdict_unref(struct verdict *verdict) {
    if (!verdict || --verdict->references > 0) return;
    for (int fate = 0; fate < FATES; fate++) rankset_clear(&verdict->fates[fate]);
    pool_free(verdict);
}

convene_fate verdict_fate(const struct verdict *verdict, int world) {
    for (int fate = 0; fate < FATES; fate++)
        if (rankset_has(&verdict->fates[fate], world)) return (convene_fate)fate;
    return CONVENE_PRESENT;
}

void write_verdict(struct writer *writer, const struct verdict *verdict) {
    write_docket(writer, &verdict->docket);
    write_u32(writer, (uint32_t)-verdict->status);
    write_text(writer, verdict->text);
    write_u32(writer, (uint32_t)verdict->rank);
    write_u32(writer, (uint32_t)verdict->code);
    for (int fate = 1; fate < FATES; fate++) write_rankset(writer, &verdict->fates[fate]);
}

static int finish(struct verdict **verdict, bool is_malformed) {
    int status = is_malformed ? CONVENE_EPROTOCOL : CONVENE_OK;
    for (int fate = 0; fate < FATES; fate++)
        if ((*verdict)->fates[fate].failed) status = CONVENE_ENOMEM;
    if (status != CONVENE_OK) {
        verdict_unref(*verdict);
        *verdict = NULL;
    }
    return status;
}

int read_verdict(struct reader *reader, const convene_context *context, struct verdict **verdict) {
    char text[VERDICT_TEXT_MAX];
    struct docket docket = read_docket(reader);
    int status = -read_below(reader, 256);
    read_text(reader, text, sizeof text);
    *verdict = verdict_new(context_pool(context), &docket, status, text);
    if (!*verdict) return CONVENE_ENOMEM;
    (*verdict)->rank = read_below(reader, context->settings.size);
    (*verdict)->code = (int)read_u32(reader);
    for (int fate = 1; fate < FATES; fate++)
        read_rankset(reader, &(*verdict)->fates[fate], context->settings.size);
    return finish(verdict, reader->failed || status == CONVENE_OK || status == CONVENE_EPENDING);
}

void describe_ranks(const struct rankset *ranks, struct text *text) {
    text_add(text, rankset_count(ranks) == 1 ? "rank " : "ranks ");
    rankset_format(ranks, RANGES_SHOWN, text);
}

static bool find_host(convene_context *context, const struct tally *tally, int rank, char *host) {
    for (struct tally_entry *entry = tally ? tally->entries : NULL; entry; entry = entry->hh.next) {
        if (entry->key[0] != KEY_HOST || !rankset_has(&entry->ranks, rank)) continue;
        error_printable(host, LINK_HOST_MAX, entry->key + 1, entry->size - 1);
        return true;
    }
    return wireup_host(&context->wireup, rank, host);
}

static void describe_hosts(convene_context *context, const struct rankset *ranks,
                           const struct tally *tally, struct text *text) {
    char names[HOSTS_SHOWN][LINK_HOST_MAX];
    const char *hosts[HOSTS_SHOWN];
    int count = 0;
    int rank = rankset_next(ranks, -1);
    for (int tried = 0; rank >= 0 && tried < HOSTS_SHOWN;
         rank = rankset_next(ranks, rank), tried++) {
        hosts[count] = names[count];
        count += find_host(context, tally, rank, names[count]);
    }
    if (count == 0) return;
    char folded[HOSTS_TEXT_MAX];
    struct text list = text_in(folded, sizeof folded);
    hostlist_fold(hosts, count, &list);
    text_add(text, " (%s%s)", folded, rank >= 0 || list.length >= sizeof folded ? "..." : "");
}

struct verdict *verdict_blaming(convene_context *context, const struct docket *docket, int status,
                                const struct rankset fates[FATES], const struct tally *tally,
                                const char *note) {
    static const convene_fate order[] = {CONVENE_DEAD,        CONVENE_LEFT, CONVENE_UNSEEN,
                                         CONVENE_UNREACHABLE, CONVENE_LATE, CONVENE_UNKNOWN,
                                         CONVENE_MISMATCHED};
    char line[VERDICT_TEXT_MAX];
    struct text text = text_in(line, sizeof line);
    for (size_t i = 0; i < LENGTH_OF(order); i++) {
        const struct rankset *ranks = &fates[order[i]];
        if (rankset_is_empty(ranks)) continue;
        if (text.length) text_add(&text, "; ");
        describe_ranks(ranks, &text);
        describe_hosts(context, ranks, tally, &text);
        text_add(&text, " %s", convene_fate_name(order[i]));
    }
    if (*note) text_add(&text, "%s%s", text.length ? "; " : "", note);
    struct verdict *verdict = verdict_new(context_pool(context), docket, status, line);
    if (!verdict) return NULL;
    for (int fate = 1; fate < FATES; fate++) rankset_add_all(&verdict->fates[fate], &fates[fate]);
    finish(&verdict, false);
    return verdict;
}
