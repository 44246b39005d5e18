/* Does the arithmetic of an allreduce. */
#ifndef COLL_REDUCE_H
#define COLL_REDUCE_H

#include <convene.h>

/* Sets `out` to left combined with right, element by element. `out` is one of the two, or overlaps
 * neither. Integers wrap around, and a NaN wins a minimum or a maximum. The bits do not depend on
 * the CPU. The type and the reduction must go together, and `size` is in bytes. */
void reduce(convene_type type, convene_reduction reduction, void *out, const void *left,
            const void *right, size_t size);

#endif
