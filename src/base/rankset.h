/* A rank set is a sorted array of ranges that do not touch. */
#ifndef BASE_RANKSET_H
#define BASE_RANKSET_H

#include "base/codec.h"
#include "base/text.h"

struct range {
    int first, last;
};

/* A set starts as {.pool = pool}. When memory runs out, the change is lost and `failed` stays
 * set. */
struct rankset {
    struct pool *pool;
    struct range *ranges;
    int length;
    bool failed;
};

/* Frees the set's memory, and leaves it empty and usable. */
void rankset_clear(struct rankset *set);
void rankset_add_range(struct rankset *set, int first, int last);
void rankset_remove_range(struct rankset *set, int first, int last);
void rankset_add_all(struct rankset *set, const struct rankset *other);
void rankset_remove_all(struct rankset *set, const struct rankset *other);
void rankset_keep_only(struct rankset *set, const struct rankset *other);
/* Adds the ranks that are in both `one` and `other`. */
void rankset_add_common(struct rankset *set, const struct rankset *one,
                        const struct rankset *other);

static inline void rankset_add(struct rankset *set, int rank) {
    rankset_add_range(set, rank, rank);
}
static inline void rankset_remove(struct rankset *set, int rank) {
    rankset_remove_range(set, rank, rank);
}
/* Makes a constant set of one rank, which lasts until the end of the enclosing block. */
#define RANKSET_OF(rank) \
    (&(const struct rankset){.ranges = &(struct range){rank, rank}, .length = 1})

static inline bool rankset_is_empty(const struct rankset *set) { return set->length == 0; }

bool rankset_has(const struct rankset *set, int rank);
bool rankset_overlaps(const struct rankset *set, const struct rankset *other);
bool rankset_includes(const struct rankset *set, const struct rankset *other);
int rankset_count(const struct rankset *set);
/* Returns the lowest rank above `rank`, or -1. */
int rankset_next(const struct rankset *set, int rank);
/* rankset_nth returns the rank with `index` lower ones in the set, or -1. rankset_index inverts
 * it. */
int rankset_nth(const struct rankset *set, int index);
int rankset_index(const struct rankset *set, int rank);

#define RANKSET_EACH(rank, set) \
    for (int rank = rankset_next(set, -1); (rank) >= 0; (rank) = rankset_next(set, rank))

/* Adds the ranks of a text such as "0-3,7", which must all be below `limit`. */
int rankset_parse(struct rankset *set, const char *text, int limit, convene_error *error);
/* Writes at most `most` ranges, and then how many ranks were left out. */
void rankset_format(const struct rankset *set, int most, struct text *text);

void write_rankset(struct writer *writer, const struct rankset *set);
/* Adds to `set`. The reader fails also when memory runs out. */
void read_rankset(struct reader *reader, struct rankset *set, int limit);

#endif
