/* These are the services of convene-services(7), for resource managers. convene.h includes them. */
#ifndef CONVENE_SERVICE_H
#define CONVENE_SERVICE_H

#include <convene.h>

/* The longest key or topic, in bytes. */
#define CONVENE_NAME_MAX 1023
/* The largest value, request or reply, in bytes. */
#define CONVENE_VALUE_MAX 536870912
/* A get takes this if the owner is not known, and a receive to accept any sender. */
#define CONVENE_ANY_RANK (-1)

#ifdef __cplusplus
extern "C" {
#endif

typedef struct convene_request convene_request;

/* No two calls or submissions have the same identity. One that is served again keeps it. */
typedef struct convene_request_identity {
    uint64_t process; /* a random number that stands for the sending process */
    uint64_t number;  /* rises with each call and submission of that process */
} convene_request_identity;

/* The store. Each member has keys of its own. A get's value is the result for the owner's rank. */
int convene_put(convene_group *group, const char *key, const void *value, size_t size);
int convene_fence(convene_group *group, bool collect, convene_op **op);
int convene_get(convene_group *group, int rank, const char *key, convene_op **op);
int convene_op_owner(const convene_op *op);

/* Messages arrive in order for each sender and tag. A message is the result for the rank that
 * convene_op_owner gives. */
int convene_send(convene_group *group, int rank, uint32_t tag, const void *data, size_t size,
                 convene_op **op);
int convene_receive(convene_group *group, int rank, uint32_t tag, convene_op **op);

/* Neighbour exchange. This member stands for `tasks` consecutive places on a ring (0 or more), and
 * gives the values of its first and its last. */
int convene_neighbours(convene_group *group, int tasks, const void *first, size_t first_size,
                       const void *last, size_t last_size, convene_op **op);
/* These give the place of this member's first task, and the values on either side of its tasks. */
int64_t convene_op_position(const convene_op *op);
const void *convene_op_left(const convene_op *op, size_t *size);
const void *convene_op_right(const convene_op *op, size_t *size);

/* Local tasks are numbered from 0. Each gets an operation, and the member joins the collective when
 * the last has arrived. */
int convene_group_set_tasks(convene_group *group, int tasks);
int convene_task_fence(convene_group *group, int task, bool collect, convene_op **op);
int convene_task_neighbours(convene_group *group, int task, const void *value, size_t size,
                            convene_op **op);

/* A handler serves group calls and submissions. A request is valid until its reply. */
int convene_serve(convene_group *group, const char *topic,
                  void (*handler)(convene_request *request, void *arg), void *arg);
const void *convene_request_data(const convene_request *request, size_t *size);
int convene_request_rank(const convene_request *request);
convene_request_identity convene_request_id(const convene_request *request);
int convene_reply(convene_request *request, int code, const void *data, size_t size);

/* Calls those ranks, or all if `ranks` is NULL. With a NULL `op`, a call or a submission asks for
 * no reply. */
int convene_call(convene_group *group, const char *ranks, const char *topic, const void *data,
                 size_t size, convene_op **op);
int convene_call_of(convene_group *group, const int *ranks, int count, const char *topic,
                    const void *data, size_t size, convene_op **op);
/* Calls `each` once for every reply of a call, as it arrives. */
int convene_op_on_reply(convene_op *op, void (*each)(convene_op *op, int rank, void *arg),
                        void *arg);
/* Sends a request to rank 0, batched with those of other members. */
int convene_submit(convene_group *group, const char *topic, const void *data, size_t size,
                   convene_op **op);
/* Gives the code of that rank's reply. convene_result gives its data. */
int convene_op_code(const convene_op *op, int rank, int *code);
/* Writes a call's replies and fates in lines such as "0-511: ok". Returns what snprintf would. */
int convene_op_summary(const convene_op *op, char *text, size_t capacity);

#ifdef __cplusplus
}
#endif

#endif
