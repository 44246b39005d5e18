/* What only the simulator asks of rank sets. */
#ifndef SIM_RANKS_H
#define SIM_RANKS_H

#include <string.h>

#include "base/rankset.h"

static inline bool ranksets_are_equal(const struct rankset *a, const struct rankset *b) {
    return a->length == b->length &&
           (!a->length || !memcmp(a->ranges, b->ranges, (size_t)a->length * sizeof *a->ranges));
}

#endif
