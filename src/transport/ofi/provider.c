/* Lists what is known of each provider, and finds those that work here. */
#include <stdlib.h>

#include "transport/ofi/ofi.h"

#define API_VERSION FI_VERSION(1, 11)

/* The best come first. An unlisted provider is trusted only as far as libfabric's manual
 * promises. */
static const struct provider {
    const char *name;
    unsigned traits;
} providers[] = {
    {"cxi", PROVIDER_UNASKED | PROVIDER_DEVICE},
    {"efa", PROVIDER_UNASKED | PROVIDER_DEVICE | PROVIDER_ADDS_SHM},
    {"opx", PROVIDER_UNASKED | PROVIDER_DEVICE},
    {"verbs;ofi_rxm", PROVIDER_UNASKED | PROVIDER_DEVICE | PROVIDER_PROMPT | PROVIDER_CACHES},
    {"tcp", PROVIDER_UNASKED | PROVIDER_PROMPT},
    {"tcp;ofi_rxm", PROVIDER_UNASKED | PROVIDER_PROMPT},
    {"net", PROVIDER_UNASKED | PROVIDER_PROMPT},
    {"sockets", PROVIDER_UNASKED},
    {"udp;ofi_rxd", PROVIDER_UNASKED},
    {"shm", PROVIDER_PROMPT},
    {"verbs;ofi_rxd", PROVIDER_DEVICE},
    {"psm2", PROVIDER_DEVICE | PROVIDER_FRAGILE},
    {"psm3", PROVIDER_FRAGILE},
};

unsigned provider_traits(const struct fi_info *entry) {
    for (size_t i = 0; i < LENGTH_OF(providers); i++)
        if (strcasecmp(providers[i].name, entry->fabric_attr->prov_name) == 0)
            return providers[i].traits;
    return 0;
}

const char *provider_unasked(size_t index) {
    return index < LENGTH_OF(providers) && providers[index].traits & PROVIDER_UNASKED
               ? providers[index].name
               : NULL;
}

static struct fi_info *query(const char *name, uint64_t capabilities) {
    struct fi_info *hints = fi_allocinfo(), *list = NULL;
    if (!hints) return NULL;
    hints->caps = capabilities;
    hints->mode = FI_CONTEXT | FI_CONTEXT2;
    hints->ep_attr->type = FI_EP_RDM;
    hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->domain_attr->data_progress = hints->domain_attr->control_progress = FI_PROGRESS_MANUAL;
    hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
    hints->domain_attr->mr_mode =
        FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
    hints->fabric_attr->prov_name = strdup(name);
    if (hints->fabric_attr->prov_name && fi_getinfo(API_VERSION, NULL, NULL, 0, hints, &list) != 0)
        list = NULL;
    fi_freeinfo(hints);
    return list;
}

struct fi_info *provider_entries(const char *name) {
    /* lnx has only tagged messages. */
    static const uint64_t wishes[] = {FI_MSG | FI_RMA | FI_SEND | FI_RECV | FI_READ |
                                          FI_REMOTE_READ,
                                      FI_MSG, FI_TAGGED | FI_SEND | FI_RECV};
    struct fi_info *list = NULL;
    for (size_t i = 0; i < LENGTH_OF(wishes) && !list; i++) list = query(name, wishes[i]);
    return list;
}
