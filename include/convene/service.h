/* What a resource manager needs beside collectives. Included by convene.h. */
#ifndef CONVENE_SERVICE_H
#define CONVENE_SERVICE_H

#include <convene.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct convene_request convene_request;

/* The store. */
int convene_put(convene_group *group, const char *key, const void *value, size_t size);
int convene_fence(convene_group *group, bool collect, convene_op **op);
int convene_get(convene_group *group, int rank, const char *key, convene_op **op);

/* Neighbour exchange. This member stands for `tasks` consecutive places on a ring (0 or more), and
 * gives the values of its first and its last. */
int convene_neighbours(convene_group *group, int tasks, const void *first, size_t first_size,
                       const void *last, size_t last_size, convene_op **op);
/* The place of its first task, and the values next to its tasks on either side. */
int64_t convene_op_position(const convene_op *op);
const void *convene_op_left(const convene_op *op, size_t *size);
const void *convene_op_right(const convene_op *op, size_t *size);

/* Group calls (one to many) and submissions (many to rank 0, batched). */
int convene_serve(convene_group *group, const char *topic,
                  void (*handler)(convene_request *request, void *arg), void *arg);
const void *convene_request_data(const convene_request *request, size_t *size);
int convene_request_rank(const convene_request *request);
int convene_reply(convene_request *request, int code, const void *data, size_t size);
int convene_op_code(const convene_op *op, int rank, int *code);
int convene_call(convene_group *group, const char *ranks, const char *topic, const void *data,
                 size_t size, convene_op **op);
int convene_submit(convene_group *group, const char *topic, const void *data, size_t size,
                   convene_op **op);

#ifdef __cplusplus
}
#endif

#endif
