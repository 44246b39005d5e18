/* Chooses a provider, and one of its interfaces. */
#include <stdlib.h>

#include "base/text.h"
#include "transport/ofi/ofi.h"
#include "transport/tcp/interfaces.h"

#define API_VERSION FI_VERSION(1, 11)

/* Best first. shm reaches no other host, and psm3 claims any Ethernet: those must be named. */
static const char *const preferred[] = {"cxi",     "efa",        "opx",         "verbs;ofi_rxm",
                                        "psm2",    "tcp",        "tcp;ofi_rxm", "net",
                                        "sockets", "udp;ofi_rxd"};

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

/* The addresses that the settings allow, as for TCP. */
struct choice {
    const convene_transport_host *host;
    struct interfaces interfaces;
    struct endpoint listen;
};

static int choice_open(struct choice *choice, const convene_transport_host *host,
                       convene_error *error) {
    *choice = (struct choice){.host = host};
    const char *listen = host->setting(host, "listen");
    if (listen && endpoint_next(&listen, "listen", &choice->listen, error) < 0)
        return CONVENE_EINVAL;
    if (choice->listen.kind == ENDPOINT_LOCALHOST)
        choice->listen.address = address_loopback(AF_INET);
    return interfaces_scan(&choice->interfaces, host, error);
}

static bool ip_of(const struct fi_info *entry, union address *ip) {
    return (entry->addr_format == FI_SOCKADDR || entry->addr_format == FI_SOCKADDR_IN ||
            entry->addr_format == FI_SOCKADDR_IN6) &&
           entry->src_addr && address_from(ip, entry->src_addr);
}

/* Higher is better, and 0 is not allowed. */
static int merit_of(const struct choice *choice, const struct fi_info *entry) {
    enum { NATIVE = 1, OTHER_IP = 2 };
    const struct interfaces *interfaces = &choice->interfaces;
    union address ip;
    bool has_ip = ip_of(entry, &ip);
    if (entry->ep_attr->max_msg_size < PACKET_MIN) return 0;
    if (entry->ep_attr->protocol == FI_PROTO_SHM) return NATIVE;
    if (choice->host->loopback_only && !(has_ip && address_is_loopback(&ip))) return 0;
    if (!has_ip) return NATIVE;
    if (address_same_host(&choice->listen.address, &ip)) return INT32_MAX;
    for (int i = 0; i < interfaces->chosen; i++)
        if (address_same_host(&interfaces->all[i].address, &ip))
            return OTHER_IP + interfaces->chosen - i;
    /* `interface` may name just the network for wire-up, beside the fabric. */
    bool is_device = strncmp(entry->fabric_attr->prov_name, "verbs", 5) == 0;
    return is_device && !address_is_link_local(&ip) ? OTHER_IP : 0;
}

static bool is_named(const struct fi_info *entry, const char *name) {
    return strcasecmp(entry->fabric_attr->prov_name, name) == 0;
}

/* "verbs" also finds "verbs;ofi_rxm", unless the name must be exact. */
static const struct fi_info *best_of(const struct choice *choice, const struct fi_info *list,
                                     const char *name, bool exact) {
    const struct fi_info *best = NULL;
    int most = 0;
    for (const struct fi_info *entry = list; entry; entry = entry->next) {
        if (exact && !is_named(entry, name)) continue;
        int merit = merit_of(choice, entry);
        if (merit > most) {
            best = entry;
            most = merit;
        }
    }
    return best;
}

static struct fi_info *entries_of(const char *name) {
    struct fi_info *list =
        query(name, FI_MSG | FI_RMA | FI_SEND | FI_RECV | FI_READ | FI_REMOTE_READ);
    return list ? list : query(name, FI_MSG);
}

static void list_usable(const struct choice *choice, char *list, size_t capacity) {
    struct text text = text_in(list, capacity);
    for (size_t i = 0; i < LENGTH_OF(preferred); i++) {
        struct fi_info *entries = entries_of(preferred[i]);
        if (best_of(choice, entries, preferred[i], true))
            text_add(&text, "%s%s", text.length ? "," : "", preferred[i]);
        fi_freeinfo(entries);
    }
}

int provider_list(const convene_transport_host *host, char *list, size_t capacity,
                  convene_error *error) {
    struct choice choice;
    int status = choice_open(&choice, host, error);
    if (status != CONVENE_OK) return status;
    list_usable(&choice, list, capacity);
    host->release(choice.interfaces.all);
    if (*list) return CONVENE_OK;
    return error_set(error, CONVENE_EUNSUPPORTED,
                     "libfabric has no provider here that reaches other hosts: check `interface` "
                     "and FI_PROVIDER, or set `provider` to one of `fi_info -t FI_EP_RDM`");
}

static int explain_absence(const struct choice *choice, const char *name, bool exists,
                           convene_error *error) {
    char shown[80], others[200];
    error_printable(shown, sizeof shown, name, strlen(name));
    if (exists && choice->host->loopback_only)
        return error_set(error, CONVENE_EINVAL,
                         "provider '%s' has no loopback address, and a job without a key binds no "
                         "other: set `key` or `key_file`",
                         shown);
    if (exists)
        return error_set(error, CONVENE_EINVAL,
                         "provider '%s' has no usable address: check `interface` against "
                         "`fi_info -v`",
                         shown);
    list_usable(choice, others, sizeof others);
    return error_set(error, CONVENE_EINVAL,
                     "libfabric %u.%u has no provider '%s' with reliable datagrams on this host: "
                     "unset `provider`, or set it to one of: %s",
                     FI_MAJOR(fi_version()), FI_MINOR(fi_version()), shown,
                     *others ? others : "those of `fi_info -t FI_EP_RDM`");
}

int provider_find(const convene_transport_host *host, const char *name, struct fi_info **info,
                  convene_error *error) {
    struct choice choice;
    int status = choice_open(&choice, host, error);
    if (status != CONVENE_OK) return status;
    struct fi_info *entries = entries_of(name);
    const struct fi_info *best = best_of(&choice, entries, name, true);
    if (!best) best = best_of(&choice, entries, name, false);
    *info = best ? fi_dupinfo(best) : NULL;
    if (!*info)
        status = best ? error_no_memory(error) : explain_absence(&choice, name, entries, error);
    fi_freeinfo(entries);
    host->release(choice.interfaces.all);
    return status;
}
