/* What the services share: their state in a context and in a group, and their messages.
 * Ranks are the world's unless it is said otherwise. See convene-services(7). */
#ifndef SERVICE_SERVICES_H
#define SERVICE_SERVICES_H

#include "engine/diagnosis.h"
#include "service/registry.h"
#include "wire/service.h"

struct services {
    convene_context *context;
    struct group_services *groups;
    struct call *calls; /* this member's that are pending, oldest first */
    uint64_t serials;
    struct rankset keepers; /* who may keep something of this member's calls that have ended, ... */
    size_t kept_size;       /* ... how much, ... */
    struct timer release;   /* ... and when they are told */
    struct caller *callers;
    struct visit *visits;
    size_t held_size;    /* of the visits that wait for an earlier call */
    size_t waiting_size; /* of the requests that no handler has yet */
};

/* In the order in which they are freed. */
enum part { PART_REQUESTS, PART_RELAY, PART_STORE, PART_MEETING, PART_MAILBOX, PARTS };

/* It outlives the freeing of its group for as long as operations or requests need it. */
struct group_services {
    convene_context *context;
    convene_group *group;
    int references; /* one until the group is freed, and those of its users */
    struct timer reap;
    struct store *store; /* each part is made when it is first needed */
    struct relay *relay;
    struct mailbox *mailbox;
    struct handler *handlers;
    convene_request *waiting; /* not handed to a handler yet, oldest first */
    struct meeting *meeting;  /* that some local tasks have yet to come to */
    int tasks;
    void (*free_part[PARTS])(struct group_services *home); /* NULL for a part that was never made */
    struct group_services *prev, *next;
};

#define HOMES_EACH(home, context)                                                                \
    for (struct group_services *home = (context)->services ? (context)->services->groups : NULL; \
         (home); (home) = (home)->next)

/* Both make it if need be; NULL without memory. A freed group must have some already. */
struct services *context_services(convene_context *context);
struct group_services *group_services(convene_group *group);
/* For a message: with CONVENE_OK, `home` is NULL if the group has been freed here. */
int services_expect(convene_context *context, const struct group_id *id,
                    struct group_services **home);
static inline void services_hold(struct group_services *home) { home->references++; }
/* Never frees at once. */
void services_unref(struct group_services *home);

/* A close waits to deliver a message that answers another member, but not a request of its own. */
int service_send(convene_context *context, int rank, uint8_t type, const struct group_id *id,
                 wire_layout *layout, const void *content);
/* The group that a message names. Fails if its head is too short, or it had no memory. */
int service_group(const struct arrival *arrival, struct group_id *id);

/* Checks of a call's arguments; `call` is its name, and `what` that of the argument. */
int check_open(const convene_group *group, const char *call);
int check_name(convene_context *context, const char *call, const char *what, const char *name);
int check_rank(const convene_group *group, const char *call, int rank, int least);
int check_value(convene_context *context, const char *call, const void *data, size_t size);
/* Such as: get "key". */
void describe_named(struct text *text, const char *call, const char *name);

/* The end of a starting call. Gives the operation to the host, or detaches it if `to` is NULL; but
 * takes it back, and refuses the call, if `status` says that it could not start after all. */
int op_hand_out(convene_op *op, int status, convene_op **to);
/* Whether a sender has been replaced. One that has yet to hear of its own restart claims too low a
 * count, and is known by its incarnation. */
bool is_predecessor(const convene_context *context, int rank, uint32_t restarts,
                    uint64_t incarnation);

#endif
