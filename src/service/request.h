/* A request on its way to a handler, for a call or a submission alike. */
#ifndef SERVICE_REQUEST_H
#define SERVICE_REQUEST_H

#include "service/services.h"

struct reply {
    enum outcome outcome;
    int code;
    const void *data;
    size_t size;
};

/* Gives CONVENE_OK, or CONVENE_ENOMEM if the reply was lost. The request is no more. */
typedef int request_settle_fn(void *owner, const struct reply *reply);

struct request_spec {
    int sender;
    const char *topic; /* in the buffer of `data` */
    convene_slice data;
    int64_t patience; /* for a handler */
    request_settle_fn *settle;
    void *owner;
};

struct convene_request {
    struct request_spec spec; /* `settle` is NULL if nobody wants the reply */
    convene_context *context;
    struct group_services *home; /* NULL once a handler has it */
    int rank;                    /* the sender's, in the group */
    int64_t expires_at;
    struct timer expiry;
    struct deferred deferred;
    convene_request *prev, *next;
};

/* False if it has no handler, and those that wait for one fill their half of memory_limit. */
bool request_may_wait(const struct group_services *home, const struct request_spec *spec);
/* The group must not be freed. Never settles it at once. NULL without memory. */
convene_request *request_new(struct group_services *home, const struct request_spec *spec);
static inline bool request_is_waiting(const convene_request *request) { return request->home; }
/* Settles one that is waiting, without its handler. */
void request_refuse(convene_request *request, enum outcome outcome);
/* Its owner lets go; if it is still waiting, it is dropped. Takes NULL. */
void request_abandon(convene_request *request);
/* Refuses all that wait, as no handler runs once a shutdown has begun. */
void requests_turn_away(convene_context *context);

#endif
