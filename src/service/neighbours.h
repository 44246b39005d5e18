/* Reads the result of a neighbour exchange. */
#ifndef SERVICE_NEIGHBOURS_H
#define SERVICE_NEIGHBOURS_H

#include "service/services.h"

/* Each returns NULL unless the operation is of that kind and has succeeded. */
const struct stretch *neighbours_result(const convene_op *op);
const struct stretch *task_result(const convene_op *op);

#endif
