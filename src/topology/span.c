#include "topology/span.h"

#include <string.h>

#include "base/util.h"

struct span span_part(struct span whole, int index) {
    if (index >= SPAN_FANOUT) return (struct span){0, 0};
    int least = whole.count / SPAN_FANOUT;
    int larger = whole.count % SPAN_FANOUT;
    return (struct span){whole.first + index * least + MIN(index, larger),
                         least + (index < larger)};
}

struct lineage span_lineage(int position, int count) {
    struct lineage lineage = {.own = {0, count}};
    while (lineage.own.first != position) {
        memmove(lineage.ancestors + 1, lineage.ancestors, (size_t)lineage.depth++ * sizeof(int));
        lineage.ancestors[0] = lineage.own.first;
        struct span rest = span_below_head(lineage.own);
        int index = 0;
        do lineage.own = span_part(rest, index++);
        while (position >= lineage.own.first + lineage.own.count);
    }
    return lineage;
}

int span_superior(int position, int count, int index) {
    struct lineage lineage = span_lineage(position, count);
    for (int level = 0; level < lineage.depth; position = lineage.ancestors[level++]) {
        if (index-- == 0) return lineage.ancestors[level];
        struct span siblings = span_below_head(span_lineage(lineage.ancestors[level], count).own);
        for (int i = 0; span_part(siblings, i).first < position; i++)
            if (index-- == 0) return span_part(siblings, i).first;
    }
    return -1;
}
