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
    convene_request_identity id;
    const char *topic;
    convene_slice data;
    int64_t patience;  /* for a handler */
    bool is_revocable; /* its handler must not start after that, or once its owner has let go */
    request_settle_fn *settle;
    void *owner;
};

struct convene_request {
    struct request_spec spec; /* `settle` is NULL if nobody wants the reply */
    convene_context *context;
    struct group_services *home; /* NULL once a handler has it */
    int rank;                    /* the sender's, in the group */
    int64_t expires_at;          /* by the host's clock, so that a stall counts */
    bool has_yielded;
    struct timer expiry;
    struct deferred deferred;
    convene_request *prev, *next;
    char topic[];
};

/* What a request of that size counts for while it waits. */
static inline size_t request_weight(size_t size) { return size + 2 * KIB; }
/* False if it has no handler, and those that wait for one fill their half of memory_limit. */
bool request_may_wait(const struct group_services *home, const struct request_spec *spec);
/* The group must not be freed. Never settles it at once. NULL without memory. */
convene_request *request_new(struct group_services *home, const struct request_spec *spec);
static inline bool request_is_waiting(const convene_request *request) { return request->home; }
/* Gives one that is waiting that long from now. */
void request_set_patience(convene_request *request, int64_t patience);
/* Settles one that is waiting, without its handler. */
void request_refuse(convene_request *request, enum outcome outcome);
/* Its owner lets go; if it is still waiting, it is dropped. Takes NULL. */
void request_abandon(convene_request *request);
/* Refuses all that wait, as no handler runs once a shutdown has begun. */
void requests_turn_away(convene_context *context);

#endif
