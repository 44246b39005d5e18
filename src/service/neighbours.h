/* What a neighbour exchange gives. */
#ifndef SERVICE_NEIGHBOURS_H
#define SERVICE_NEIGHBOURS_H

#include "service/services.h"

/* Of an operation of that kind that has succeeded; else NULL. */
const struct stretch *neighbours_result(const convene_op *op);
const struct stretch *task_result(const convene_op *op);

#endif
