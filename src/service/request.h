/* A request is a call or a submission on its way to a handler. */
#ifndef SERVICE_REQUEST_H
#define SERVICE_REQUEST_H

#include "service/services.h"

struct reply {
    enum outcome outcome;
    int code;
    const void *data;
    size_t size;
};

/* Returns CONVENE_OK, or CONVENE_ENOMEM if the reply was lost. The request is gone by then. */
typedef int request_settle_fn(void *owner, const struct reply *reply);

struct request_spec {
    int sender;
    convene_request_identity id;
    const char *topic;
    convene_slice data;
    int64_t patience; /* is how long it waits for a handler */
    /* Its handler must not start after that time, or once its owner has abandoned it. */
    bool is_revocable;
    request_settle_fn *settle;
    void *owner;
};

struct convene_request {
    struct request_spec spec; /* `settle` is NULL if nobody wants the reply */
    convene_context *context;
    struct group_services *home; /* is NULL once a handler has it */
    int rank;                    /* is the sender's rank in the group */
    int64_t expires_at;          /* is in the host's clock, so that a stall counts */
    bool has_yielded;
    struct timer expiry;
    struct deferred deferred;
    convene_request *prev, *next;
    char topic[];
};

/* Returns how much a request of that size counts against the memory limit while it waits. */
static inline size_t request_weight(size_t size) { return size + 2 * KIB; }
/* Returns false if the request has no handler, and such requests already fill half of
 * memory_limit. */
bool request_may_wait(const struct group_services *home, const struct request_spec *spec);
/* The group must not have been freed. The request is never settled inside this call. Returns NULL
 * without memory. */
convene_request *request_new(struct group_services *home, const struct request_spec *spec);
static inline bool request_is_waiting(const convene_request *request) { return request->home; }
/* Lets a waiting request wait that long from now. */
void request_set_patience(convene_request *request, int64_t patience);
/* Settles a waiting request without running its handler. */
void request_refuse(convene_request *request, enum outcome outcome);
/* The owner gives the request up. If it is still waiting, it is dropped. This accepts NULL. */
void request_abandon(convene_request *request);
/* Refuses all waiting requests, since no handler runs once a shutdown has begun. */
void requests_turn_away(convene_context *context);

#endif
