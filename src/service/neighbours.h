/* What a neighbour exchange gives. */
#ifndef SERVICE_NEIGHBOURS_H
#define SERVICE_NEIGHBOURS_H

#include "service/services.h"

/* A stretch of the ring: on the way up how many tasks it has, and the values of its first and
 * last; on the way down its position, and the values beside it. Absent values have no buffer. */
struct stretch {
    uint64_t number;
    convene_slice left, right;
};

/* Of an operation of that kind that has succeeded; else NULL. */
const struct stretch *neighbours_result(const convene_op *op);
const struct stretch *task_result(const convene_op *op);

#endif
