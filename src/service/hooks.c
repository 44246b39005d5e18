/* What the core tells the services. */
#include "core/service.h"

int services_on_message(convene_context *context, struct link *link,
                        const struct arrival *arrival) {
    (void)context, (void)link, (void)arrival;
    return CONVENE_EPROTOCOL;
}
void services_on_sweep(struct sweep *sweep) { sweep_answer(sweep); }
void services_on_group_made(convene_group *group) { (void)group; }
void services_on_group_freed(convene_group *group) { (void)group; }
void services_on_ended(convene_context *context, struct link *link) { (void)context, (void)link; }
void services_on_departure(convene_context *context) { (void)context; }
bool services_drain(convene_context *context) { return !context; }
void services_close(convene_context *context) { (void)context; }
