/* The services share this state, in a context and in a group, and these helpers. Ranks are the
 * world's unless stated otherwise. See convene-services(7). */
#ifndef SERVICE_SERVICES_H
#define SERVICE_SERVICES_H

#include "engine/diagnosis.h"
#include "service/registry.h"
#include "wire/service.h"

struct services {
    convene_context *context;
    struct group_services *groups;
    struct call *calls; /* are this member's pending calls, oldest first */
    uint64_t serials;
    struct rankset keepers; /* may still keep something of this member's ended calls */
    size_t kept_size;       /* is how much they may keep */
    struct timer release;   /* tells them to free it */
    struct caller *callers;
    struct visit *visits;
    size_t held_size;    /* counts the bytes of the visits that wait for an earlier call */
    size_t waiting_size; /* counts the bytes of the requests that no handler has yet */
};

/* The parts are freed in this order. */
enum part { PART_REQUESTS, PART_RELAY, PART_STORE, PART_MEETING, PART_MAILBOX, PARTS };

/* This outlives the freeing of its group for as long as operations or requests need it. */
struct group_services {
    convene_context *context;
    convene_group *group;
    int references; /* has one until the group is freed, and one for each user */
    struct timer reap;
    struct store *store; /* each part is made when it is first needed */
    struct relay *relay;
    struct mailbox *mailbox;
    struct handler *handlers;
    convene_request *waiting; /* are the requests that no handler has yet, oldest first */
    struct meeting *meeting;  /* is the collective that some local tasks have yet to enter */
    int tasks;
    /* An entry is NULL for a part that was never made. */
    void (*free_part[PARTS])(struct group_services *home);
    struct group_services *prev, *next;
};

#define HOMES_EACH(home, context)                                                                \
    for (struct group_services *home = (context)->services ? (context)->services->groups : NULL; \
         (home); (home) = (home)->next)

/* Both make the state if it is missing, and return NULL without memory. A freed group must have its
 * state already. */
struct services *context_services(convene_context *context);
struct group_services *group_services(convene_group *group);
/* Finds the state for a message's group. With CONVENE_OK, `home` is NULL if the group was freed
 * here. */
int services_expect(convene_context *context, const struct group_id *id,
                    struct group_services **home);
static inline void services_hold(struct group_services *home) { home->references++; }
/* This never frees the state inside the call. */
void services_unref(struct group_services *home);

/* A close waits to deliver a message that answers another member, but not a request of its own. */
int service_send(convene_context *context, int rank, uint8_t type, const struct group_id *id,
                 wire_layout *layout, const void *content);
/* Reads the group that a message names. Fails if the head is too short, or there was no memory for
 * the message. */
int service_group(const struct arrival *arrival, struct group_id *id);

/* These check a call's arguments. `call` is the call's name, and `what` is the argument's. */
int check_open(const convene_group *group, const char *call);
int check_name(convene_context *context, const char *call, const char *what, const char *name);
int check_rank(const convene_group *group, const char *call, int rank, int least);
int check_value(convene_context *context, const char *call, const void *data, size_t size);
/* Writes a text such as: get "key". */
void describe_named(struct text *text, const char *call, const char *name);

/* Finishes a public call that starts an operation. It gives the operation to the host, or detaches
 * it if `to` is NULL. If `status` is an error, it frees the operation and refuses the call. */
int op_hand_out(convene_op *op, int status, convene_op **to);
/* Tells whether a sender has been replaced by a restart. A process that has yet to hear of its own
 * restart claims too low a count, so its incarnation decides. */
bool is_predecessor(const convene_context *context, int rank, uint32_t restarts,
                    uint64_t incarnation);

#endif
