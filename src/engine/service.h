/* What a service registers with the engine, which does not otherwise know it. */
#ifndef ENGINE_SERVICE_H
#define ENGINE_SERVICE_H

#include "engine/collective.h"
#include "overlay/multicast.h"

/* Each function may be NULL. */
struct service {
    uint8_t first_type, last_type; /* of its messages; as on_message in struct link_owner */
    int (*on_message)(convene_context *context, struct link *link, const struct arrival *arrival);
    uint8_t multicast_kind;
    void (*on_multicast)(convene_context *context, struct multicast *multicast);
    /* As in struct link_owner. Exactly one service has it. */
    void (*on_question)(convene_context *context, convene_channel *channel, int rank);
    /* That link has just lost its messages. It must not end operations. */
    void (*on_ended)(convene_context *context, struct link *link);
    /* From a timer: some member may be down, or restarted. */
    void (*on_change)(convene_context *context);
    /* After each turn of a shutdown: passes on what it holds for others. True if it needs longer.
     */
    bool (*drain)(convene_context *context);
    /* After every operation has ended, and before the groups are freed. */
    void (*close)(convene_context *context);
};

#define SERVICES_EACH(service, context)                                                        \
    for (const struct service *const *at_ = (context)->registry, *service; ((service) = *at_); \
         at_++)

#endif
