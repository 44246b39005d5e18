/* Only the simulator needs these functions on rank sets. */
#ifndef SIM_RANKS_H
#define SIM_RANKS_H

#include "base/rankset.h"

static inline bool ranksets_are_equal(const struct rankset *a, const struct rankset *b) {
    bool equal = a->length == b->length;
    for (int i = 0; equal && i < a->length; i++)
        equal = a->ranges[i].first == b->ranges[i].first && a->ranges[i].last == b->ranges[i].last;
    return equal;
}

#endif
