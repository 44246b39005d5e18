/* What the core tells the services, which it does not otherwise know. src/service defines these. */
#ifndef ENGINE_SERVICE_H
#define ENGINE_SERVICE_H

#include "engine/collective.h"
#include "engine/sweep.h"

/* A message whose type is MESSAGE_SERVICE or above; as on_message in struct link_owner. */
int services_on_message(convene_context *context, struct link *link, const struct arrival *arrival);
/* This member is asked by a sweep of kind SWEEP_SERVICE or above. */
void services_on_sweep(struct sweep *sweep);
/* The host has freed it, or the context is closing; also for a ghost. Let go of group->services.
 * Its operations may still be pending. */
void services_on_group_freed(convene_group *group);
/* That link has just ended; it may be revived before the next timer. Must not end operations. */
void services_on_ended(convene_context *context, struct link *link);
/* From a timer: some member may be gone, or back. */
void services_on_departure(convene_context *context);
/* After each turn of a shutdown: passes on what it holds for others. True while it needs longer. */
bool services_drain(convene_context *context);
/* After every operation has ended, before the groups are freed. Let go of context->services. */
void services_close(convene_context *context);

#endif
