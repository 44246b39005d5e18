/* The arithmetic of an allreduce. */
#ifndef COLL_REDUCE_H
#define COLL_REDUCE_H

#include <convene.h>

/* Sets `out` to left combined with right, element by element. It is one of the two, or apart from
 * both. Integers wrap around, and a NaN wins a minimum or a maximum. The bits do not depend on the
 * CPU. The type and the reduction go together; `size` is in bytes. */
void reduce(convene_type type, convene_reduction reduction, void *out, const void *left,
            const void *right, size_t size);

#endif
