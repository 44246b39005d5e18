/* Wire-up and multicasts use this tree. The head of a span of positions is its first. The rest is
 * split into at most SPAN_FANOUT spans of nearly equal size, the larger ones first. */
#ifndef TOPOLOGY_SPAN_H
#define TOPOLOGY_SPAN_H

enum { SPAN_FANOUT = 16, SPAN_DEPTH_MAX = 8 };

struct span {
    int first, count;
};

/* Returns the index-th of the spans that `whole` is split into. Past the last, its count is 0. */
struct span span_part(struct span whole, int index);
static inline struct span span_below_head(struct span span) {
    return (struct span){span.first + 1, span.count - 1};
}

/* A lineage says where a position stands in the tree over `count` positions. */
struct lineage {
    struct span own;
    int depth;
    int ancestors[SPAN_DEPTH_MAX]; /* the parent first */
};
struct lineage span_lineage(int position, int count);

/* Returns the index-th superior of a position, which are those that it turns to, in order. Its
 * parent comes first, and then its lower siblings, the lowest of which stands in for a missing
 * parent. The same follows for each ancestor, and then -1. All are lower than the position, so
 * those who follow this order never form a cycle. */
int span_superior(int position, int count, int index);

#endif
