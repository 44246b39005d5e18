#include "base/rankset.h"

#include <ctype.h>

#include "base/util.h"

void rankset_clear(struct rankset *set) {
    pool_free(set->ranges);
    *set = (struct rankset){.pool = set->pool};
}

/* Returns the index of the first range that ends at or above `rank`. */
static int first_reaching(const struct rankset *set, int rank) {
    int at;
    BINARY_SEARCH(at, set->length, set->ranges[at].last >= rank);
    return at;
}

/* Replaces the ranges from `begin` up to `end`. */
static void splice(struct rankset *set, int begin, int end, const struct range *with, int count) {
    int length = set->length - (end - begin) + count;
    struct range *ranges = pool_grow(set->pool, set->ranges, (size_t)length * sizeof *ranges);
    if (!ranges) {
        set->failed = true;
        return;
    }
    memmove(ranges + begin + count, ranges + end, (size_t)(set->length - end) * sizeof *ranges);
    memcpy(ranges + begin, with, (size_t)count * sizeof *ranges);
    set->ranges = ranges;
    set->length = length;
}

void rankset_add_range(struct rankset *set, int first, int last) {
    if (first > last) return;
    int begin = first_reaching(set, first - 1);
    int end = begin;
    for (; end < set->length && set->ranges[end].first - 1 <= last; end++) {
        first = MIN(first, set->ranges[end].first);
        last = MAX(last, set->ranges[end].last);
    }
    splice(set, begin, end, &(struct range){first, last}, 1);
}

void rankset_remove_range(struct rankset *set, int first, int last) {
    int begin = first_reaching(set, first);
    int end = begin;
    while (end < set->length && set->ranges[end].first <= last) end++;
    if (begin == end || first > last) return;
    struct range rest[2] = {{0}};
    int count = 0;
    if (set->ranges[begin].first < first)
        rest[count++] = (struct range){set->ranges[begin].first, first - 1};
    if (set->ranges[end - 1].last > last)
        rest[count++] = (struct range){last + 1, set->ranges[end - 1].last};
    splice(set, begin, end, rest, count);
}

void rankset_add_all(struct rankset *set, const struct rankset *other) {
    set->failed |= other->failed;
    for (int i = 0; i < other->length; i++)
        rankset_add_range(set, other->ranges[i].first, other->ranges[i].last);
}

void rankset_remove_all(struct rankset *set, const struct rankset *other) {
    set->failed |= other->failed;
    for (int i = 0; i < other->length && set->length; i++)
        rankset_remove_range(set, other->ranges[i].first, other->ranges[i].last);
}

void rankset_keep_only(struct rankset *set, const struct rankset *other) {
    int gap = 0;
    set->failed |= other->failed;
    for (int i = 0; i < other->length; i++) {
        rankset_remove_range(set, gap, other->ranges[i].first - 1);
        gap = other->ranges[i].last + 1;
    }
    rankset_remove_range(set, gap, INT32_MAX);
}

void rankset_add_common(struct rankset *set, const struct rankset *one,
                        const struct rankset *other) {
    set->failed |= one->failed || other->failed;
    for (int i = 0; i < one->length; i++) {
        struct range range = one->ranges[i];
        for (int j = first_reaching(other, range.first);
             j < other->length && other->ranges[j].first <= range.last; j++)
            rankset_add_range(set, MAX(range.first, other->ranges[j].first),
                              MIN(range.last, other->ranges[j].last));
    }
}

bool rankset_includes(const struct rankset *set, const struct rankset *other) {
    for (int i = 0; i < other->length; i++) {
        int j = first_reaching(set, other->ranges[i].last);
        if (j == set->length || set->ranges[j].first > other->ranges[i].first) return false;
    }
    return true;
}

bool rankset_has(const struct rankset *set, int rank) {
    int i = first_reaching(set, rank);
    return i < set->length && set->ranges[i].first <= rank;
}

bool rankset_overlaps(const struct rankset *set, const struct rankset *other) {
    for (int i = 0; i < set->length; i++) {
        int next = rankset_next(other, set->ranges[i].first - 1);
        if (next >= 0 && next <= set->ranges[i].last) return true;
    }
    return false;
}

static int width(struct range range) { return range.last - range.first + 1; }

int rankset_count(const struct rankset *set) {
    int count = 0;
    for (int i = 0; i < set->length; i++) count += width(set->ranges[i]);
    return count;
}

int rankset_next(const struct rankset *set, int rank) {
    int i = first_reaching(set, rank + 1);
    return i < set->length ? MAX(rank + 1, set->ranges[i].first) : -1;
}

int rankset_nth(const struct rankset *set, int index) {
    for (int i = 0; i < set->length && index >= 0; i++) {
        if (index < width(set->ranges[i])) return set->ranges[i].first + index;
        index -= width(set->ranges[i]);
    }
    return -1;
}

int rankset_index(const struct rankset *set, int rank) {
    int index = 0;
    for (int i = 0; i < set->length && set->ranges[i].first <= rank; i++) {
        if (rank <= set->ranges[i].last) return index + rank - set->ranges[i].first;
        index += width(set->ranges[i]);
    }
    return -1;
}

/* Reads a number between optional blanks, capped at INT32_MAX. Returns -1 if there is none. */
static int parse_rank(const char **at) {
    *at += strspn(*at, " \t");
    if (!isdigit((unsigned char)**at)) return -1;
    int64_t value = 0;
    for (; isdigit((unsigned char)**at); ++*at) value = MIN(value * 10 + (**at - '0'), INT32_MAX);
    *at += strspn(*at, " \t\r\n");
    return (int)value;
}

int rankset_parse(struct rankset *set, const char *text, int limit, convene_error *error) {
    for (const char *at = text;; at++) {
        char shown[48];
        error_printable(shown, sizeof shown, at, strcspn(at, ","));
        int first = parse_rank(&at);
        int last = first;
        if (*at == '-') {
            at++;
            last = parse_rank(&at);
        }
        if (first < 0 || last < first || (*at && *at != ','))
            return error_set(error, CONVENE_EINVAL,
                             "\"%s\" is no rank or range of ranks, as in \"0-3,7\"", shown);
        if (last >= limit)
            return error_set(error, CONVENE_EINVAL, "ranks \"%s\" are not all within 0-%d", shown,
                             limit - 1);
        rankset_add_range(set, first, last);
        if (set->failed) return error_no_memory(error);
        if (!*at) return CONVENE_OK;
    }
}

void rankset_format(const struct rankset *set, int most, struct text *text) {
    int omitted = 0;
    for (int i = 0; i < set->length; i++) {
        struct range range = set->ranges[i];
        if (i >= most) {
            omitted += width(range);
            continue;
        }
        text_add(text, "%s%d", i ? "," : "", range.first);
        if (range.last > range.first) text_add(text, "-%d", range.last);
    }
    if (omitted) text_add(text, " and %d more", omitted);
}

void write_rankset(struct writer *writer, const struct rankset *set) {
    writer->failed |= set->failed;
    write_u32(writer, (uint32_t)set->length);
    for (int i = 0; i < set->length; i++) {
        write_u32(writer, (uint32_t)set->ranges[i].first);
        write_u32(writer, (uint32_t)set->ranges[i].last);
    }
}

void read_rankset(struct reader *reader, struct rankset *set, int limit) {
    int previous = -1;
    for (uint32_t count = read_u32(reader); count > 0 && !reader->failed; count--) {
        int first = read_below(reader, limit);
        int last = read_below(reader, limit);
        if (first <= previous || last < first) reader->failed = true;
        if (!reader->failed) rankset_add_range(set, first, last);
        reader->failed |= set->failed;
        previous = last;
    }
}
