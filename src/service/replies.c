/* Reads the codes of replies, and writes their summary. */
#include <limits.h>
#include <stdlib.h>

#include "service/call.h"
#include "service/relay.h"

/* A line has the group's ranks that share one reply or one fate. */
struct line {
    struct rankset ranks;
    const struct tally_entry *reply;
    convene_fate fate;
};

int convene_op_code(const convene_op *op, int rank, int *code) {
    LOCK_OF(op);
    if (code) *code = 0;
    if (!op || rank < 0 || rank >= op->group->size) return CONVENE_EINVAL;
    const int *submitted = submission_code(op);
    if (!submitted && !call_replies(op)) return CONVENE_EINVAL;
    const unsigned char *data = convene_result(op, rank, NULL);
    if (!data) return op_is_pending(op) ? CONVENE_EPENDING : CONVENE_ENOTFOUND;
    if (code) *code = submitted ? *submitted : (int)load32(data - ANSWER_DATA + ANSWER_CODE);
    return CONVENE_OK;
}

static void describe_reply(const struct tally_entry *reply, struct text *text) {
    int code = (int)load32(reply->key + ANSWER_CODE);
    const unsigned char *data = reply->key + ANSWER_DATA;
    size_t size = reply->size - ANSWER_DATA;
    if (size && data[size - 1] == '\0' && !memchr(data, '\0', size - 1)) size--;
    if (size && data[size - 1] == '\n') size--;
    if (code) text_add(text, "code %d%s", code, size ? ": " : "");
    if (!code && !size) text_add(text, "ok");
    for (size_t i = 0; i < size; i++)
        text_add(text, data[i] < ' ' || data[i] > '~' || data[i] == '\\' ? "\\x%02x" : "%c",
                 data[i]);
}

static int by_lowest(const void *one, const void *other) {
    return rankset_next(&((const struct line *)one)->ranks, -1) -
           rankset_next(&((const struct line *)other)->ranks, -1);
}

/* Returns the number of lines. Their rank sets may have run out of memory. */
static size_t find_lines(const convene_op *op, struct pool *pool, struct line *lines) {
    size_t count = 0;
    TALLY_EACH (entry, call_replies(op)) {
        if (!entry_is_reply(entry)) continue;
        lines[count] = (struct line){.ranks.pool = pool, .reply = entry};
        group_set_from_world(op->group, &entry->ranks, &lines[count++].ranks);
    }
    for (int fate = 1; op->report && fate < FATES; fate++) {
        lines[count] = (struct line){.ranks.pool = pool, .fate = (convene_fate)fate};
        group_set_from_world(op->group, &op->report->fates[fate], &lines[count++].ranks);
    }
    qsort(lines, count, sizeof *lines, by_lowest);
    return count;
}

int convene_op_summary(const convene_op *op, char *text, size_t capacity) {
    LOCK_OF(op);
    if (!op || (!text && capacity) || !call_replies(op)) return CONVENE_EINVAL;
    struct text out = text_in(text, capacity);
    if (op_is_pending(op)) return CONVENE_EPENDING;
    if (op->context->state == CONTEXT_CLOSED) return CONVENE_ECLOSED;
    struct pool *pool = context_pool(op->context);
    struct line *lines =
        pool_alloc(pool, (HASH_COUNT(call_replies(op)->entries) + FATES) * sizeof *lines);
    if (!lines) return context_no_memory(op->context);
    bool failed = false;
    for (struct line *line = lines, *end = lines + find_lines(op, pool, lines); line < end;
         line++) {
        failed |= line->ranks.failed;
        if (!rankset_is_empty(&line->ranks)) {
            rankset_format(&line->ranks, INT_MAX, &out);
            text_add(&out, ": ");
            if (line->reply) describe_reply(line->reply, &out);
            text_add(&out, "%s\n", line->reply ? "" : convene_fate_name(line->fate));
        }
        rankset_clear(&line->ranks);
    }
    pool_free(lines);
    if (failed) return context_no_memory(op->context);
    return out.length <= INT_MAX ? (int)out.length : CONVENE_ELIMIT;
}
