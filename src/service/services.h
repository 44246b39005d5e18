/* What the services share: their state in a context and in a group, and their messages.
 * Ranks are the world's unless it is said otherwise. See convene-services(7). */
#ifndef SERVICE_SERVICES_H
#define SERVICE_SERVICES_H

#include "engine/service.h"

/* These numbers travel. */
enum {
    MESSAGE_GET = MESSAGE_SERVICE,
    MESSAGE_FORGET,
    MESSAGE_VALUE,
    MESSAGE_NO_STORE,
    MESSAGE_BATCH,      /* to a collector */
    MESSAGE_LAST_BATCH, /* to rank 0 */
    MESSAGE_REPLIES,
    MESSAGE_BOUNCE
};
enum { SWEEP_CALL = SWEEP_SERVICE };
/* Every message's head is its type and its group. */
enum { SERVICE_GROUP = 8, SERVICE_HEAD_SIZE = 24 };

#define RETRY_FOR_MEMORY (10 * MILLISECOND)

struct services {
    struct group_services *groups;
    struct call *calls; /* this member's that are pending, oldest first */
    uint64_t serials, statements;
    struct caller *callers;
    struct visit *visits;
    size_t waiting_size; /* of the requests that no handler has yet */
};

/* It outlives the freeing of its group for as long as operations or requests need it. */
struct group_services {
    convene_context *context;
    convene_group *group;
    int references; /* one until the group is freed, and those of its users */
    struct timer reap;
    struct store *store; /* each part is made when it is first needed */
    struct relay *relay;
    struct handler *handlers;
    convene_request *waiting; /* not handed to a handler yet, oldest first */
    struct meeting *meeting;  /* that some local tasks have yet to come to */
    int tasks;
    struct group_services *prev, *next;
};

/* Both make it if need be; NULL without memory. A freed group must have some already. */
struct services *context_services(convene_context *context);
struct group_services *group_services(convene_group *group);
/* For a message: with CONVENE_OK, `home` is NULL if the group has been freed here. */
int services_expect(convene_context *context, const struct group_id *id,
                    struct group_services **home);
static inline void services_hold(struct group_services *home) { home->references++; }
/* Never frees at once. */
void services_unref(struct group_services *home);

/* Takes the body's bytes over. */
int service_send(convene_context *context, int rank, uint8_t type, const struct group_id *id,
                 struct writer *body);
void write_padding(struct writer *writer);
/* Reads so many bytes and their padding, as a part of `whole` without a reference. */
convene_slice read_padded(struct reader *reader, const convene_slice *whole, uint64_t size);
/* A key or a topic, with its length, a NUL and padding. NULL if it is malformed. */
void write_name(struct writer *writer, const char *name);
const char *read_name(struct reader *reader);
static inline int64_t load_duration(const void *at) {
    return (int64_t)(load64(at) & UINT64_MAX >> 3);
}

/* Checks of a call's arguments; `call` is its name, and `what` that of the argument. */
int check_open(const convene_group *group, const char *call);
int check_name(convene_context *context, const char *call, const char *what, const char *name);
int check_value(convene_context *context, const char *call, const void *data, size_t size);
/* Such as: get "key". */
void describe_named(struct text *text, const char *call, const char *name);

/* blame.c */
/* The end of a starting call. Gives the operation to the host, or detaches it if `to` is NULL; but
 * takes it back, and refuses the call, if `status` says that it could not start after all. */
int op_hand_out(convene_op *op, int status, convene_op **to);
void op_fail_without_memory(convene_op *op);
/* Fails an operation because of one member. */
void op_blame(convene_op *op, int status, int rank, convene_fate fate, const char *note);
/* From its timer, once its deadline has passed: finds out how the member that it waited for is, and
 * fails it. `if_late` is the note for one that answers. */
void op_blame_overdue(convene_op *op, int rank, const char *note, const char *if_late);
/* Rank 0's, if addresses come from it and it does not answer; then nobody whose address is lacking
 * is to blame. Else CONVENE_PRESENT, and `cause` is untouched. */
convene_fate fate_of_directory(convene_context *context, const char **cause);
/* CONVENE_LEFT or CONVENE_DEAD if that life of the rank is over, and else CONVENE_PRESENT. */
convene_fate fate_of_life(const convene_context *context, int rank, uint32_t life);
/* Whether a sender has been replaced. One that has yet to hear of its own restart claims too few
 * lives, and is known by its incarnation. */
bool is_predecessor(const convene_context *context, int rank, uint32_t life, uint64_t incarnation);
/* Whether this member has had its chance to hear of restarts; until then it starts nothing. */
bool knows_lives(const convene_context *context);
#define LIVES_RETRY (2 * MILLISECOND)

#endif
