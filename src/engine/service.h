/* A service registers this with the engine, which knows nothing else of it. */
#ifndef ENGINE_SERVICE_H
#define ENGINE_SERVICE_H

#include "engine/collective.h"
#include "overlay/multicast.h"

/* Each function may be NULL. */
struct service {
    /* These bound the types of its messages; see on_message in struct link_owner. */
    uint8_t first_type, last_type;
    int (*on_message)(convene_context *context, struct link *link, const struct arrival *arrival);
    uint8_t multicast_kind;
    void (*on_multicast)(convene_context *context, struct multicast *multicast);
    /* This is as in struct link_owner. Exactly one service has it. */
    void (*on_question)(convene_context *context, convene_channel *channel, int rank);
    /* Runs when that link has just lost its messages. It must not end operations. */
    void (*on_ended)(convene_context *context, struct link *link);
    /* Runs from a timer when some member may have gone down or been restarted. */
    void (*on_change)(convene_context *context);
    /* Tells whether this member has a group call that it has yet to answer. */
    bool (*owes_answer)(const convene_context *context);
    /* Runs after each turn of a shutdown, and passes on what the service holds for others. It
     * returns true if it needs longer. */
    bool (*drain)(convene_context *context);
    /* Runs once when this member stops serving, and sends back what the service still holds. */
    void (*on_stop)(convene_context *context);
    /* The goodbye may come long after that. Until then this takes the service's messages, and sends
     * back those that were only to be passed on. */
    int (*turn_back)(convene_context *context, struct link *link, const struct arrival *arrival);
    /* Runs after every operation has ended, and before the groups are freed. */
    void (*close)(convene_context *context);
};

#define SERVICES_EACH(service, context)                                                        \
    for (const struct service *const *at_ = (context)->registry, *service; ((service) = *at_); \
         at_++)

#endif
