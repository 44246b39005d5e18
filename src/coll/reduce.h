/* The arithmetic of an allreduce. */
#ifndef COLL_REDUCE_H
#define COLL_REDUCE_H

#include <convene.h>

/* Sets `left` to left combined with right, element by element. Integers wrap around, and a NaN
 * wins a minimum or a maximum. The type and the reduction go together; `size` is in bytes. */
void reduce(convene_type type, convene_reduction reduction, void *left, const void *right,
            size_t size);

#endif
