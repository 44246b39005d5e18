/* Every context has these services. */
#ifndef SERVICE_REGISTRY_H
#define SERVICE_REGISTRY_H

#include "engine/service.h"

/* The last frees what the others share, and so closes after them. */
extern const struct service kvs_service, rpc_service, rpc_ending_service, submit_service,
    mailbox_service, inspect_service, home_service;

#endif
