/* Chooses among a provider's domains: those that the settings allow, and of several equal devices
 * one near this process, so that a host's members are spread over them. */
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

#include "transport/ofi/ofi.h"
#include "transport/tcp/interfaces.h"

/* This holds the addresses that the settings allow, as for TCP. */
struct choice {
    const convene_transport_host *host;
    struct interfaces interfaces;
    struct endpoint listen;
    const char *provider;
    bool exact; /* otherwise "verbs" also finds "verbs;ofi_rxm" */
};

static int choice_open(struct choice *choice, convene_error *error) {
    const convene_transport_host *host = choice->host;
    const char *listen = host->setting(host, "listen");
    if (listen && endpoint_next(&listen, "listen", &choice->listen, error) < 0)
        return CONVENE_EINVAL;
    if (choice->listen.kind == ENDPOINT_LOCALHOST)
        choice->listen.address = address_loopback(AF_INET);
    return interfaces_scan(&choice->interfaces, host, error);
}

bool domain_ip(const struct fi_info *entry, union address *ip) {
    return (entry->addr_format == FI_SOCKADDR || entry->addr_format == FI_SOCKADDR_IN ||
            entry->addr_format == FI_SOCKADDR_IN6) &&
           entry->src_addr && address_from(ip, entry->src_addr);
}

static bool is_device(const struct fi_info *entry) {
    return provider_traits(entry) & PROVIDER_DEVICE;
}

enum { NATIVE = 1, OTHER_IP = 2, NAMED = INT32_MAX - 2, LISTENED = INT32_MAX };

static int merit_of_address(const struct choice *choice, const union address *ip) {
    const struct interfaces *interfaces = &choice->interfaces;
    if (address_same_host(&choice->listen.address, ip)) return LISTENED;
    for (int i = 0; i < interfaces->chosen; i++)
        if (address_same_host(&interfaces->all[i].address, ip))
            return OTHER_IP + interfaces->chosen - i;
    return 0;
}

/* A higher merit is better, and 0 means that the entry is not allowed. */
static int merit_of(const struct choice *choice, const struct fi_info *entry) {
    union address ip;
    bool has_ip = domain_ip(entry, &ip);
    if (choice->exact && strcasecmp(entry->fabric_attr->prov_name, choice->provider) != 0) return 0;
    if (entry->ep_attr->max_msg_size < PACKET_MIN) return 0;
    if (entry->ep_attr->protocol == FI_PROTO_SHM) return NATIVE;
    if (choice->host->loopback_only && !(has_ip && address_is_loopback(&ip))) return 0;

    enum mention mention = interfaces_mention(choice->host, entry->domain_attr->name);
    if (mention == MENTION_EXCLUDED || (has_ip && is_device(entry) && address_is_link_local(&ip)))
        return 0;
    if (mention == MENTION_INCLUDED && (!has_ip || is_device(entry))) return NAMED + has_ip;
    if (choice->interfaces.names_only_domains) return 0;
    if (!has_ip) return NATIVE;
    /* `interface` may name just the network for wire-up, beside the fabric. */
    int merit = merit_of_address(choice, &ip);
    return merit || !is_device(entry) ? merit : OTHER_IP;
}

static const struct fi_info *best_of(const struct choice *choice, const struct fi_info *list) {
    const struct fi_info *best = NULL;
    int most = 0;
    for (const struct fi_info *entry = list; entry; entry = entry->next) {
        int merit = merit_of(choice, entry);
        if (merit > most) {
            best = entry;
            most = merit;
        }
    }
    return best;
}

static bool same_text(const char *a, const char *b) { return a && b ? !strcmp(a, b) : a == b; }

static const char *network_of(const struct fi_info *entry) {
    return entry->nic && entry->nic->link_attr ? entry->nic->link_attr->network_type : NULL;
}

/* Tells whether a peer that reaches `best` will reach `entry` too. That is assumed of all domains
 * that the user named. */
static bool is_equal(const struct choice *choice, const struct fi_info *best,
                     const struct fi_info *entry) {
    int merit = merit_of(choice, entry), most = merit_of(choice, best);
    if (!merit || !is_device(entry) || entry->addr_format != best->addr_format ||
        entry->ep_attr->protocol != best->ep_attr->protocol)
        return false;
    if (most >= NAMED) return merit == most;
    if (!same_text(entry->fabric_attr->name, best->fabric_attr->name) ||
        !same_text(network_of(entry), network_of(best)) || (merit > OTHER_IP) != (most > OTHER_IP))
        return false;
    union address ip, other;
    if (!domain_ip(best, &ip) || !domain_ip(entry, &other)) return true;
    const struct interface *subnet = interfaces_toward(&choice->interfaces, &ip);
    return subnet && address_in_subnet(&other, &subnet->address, subnet->bits);
}

/* Tells whether this thread may run on a processor that the kernel calls local to the device. */
static bool is_near(const struct fi_info *entry) {
    const struct fi_bus_attr *bus = entry->nic ? entry->nic->bus_attr : NULL;
    cpu_set_t allowed;
    if (!bus || bus->bus_type != FI_BUS_PCI || sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        return false;
    char path[80], list[1024] = "";
    snprintf(path, sizeof path, "/sys/bus/pci/devices/%04x:%02x:%02x.%x/local_cpulist",
             bus->attr.pci.domain_id, bus->attr.pci.bus_id, bus->attr.pci.device_id,
             bus->attr.pci.function_id);
    FILE *file = fopen(path, "re");
    if (!file) return false;
    char *at = fgets(list, sizeof list, file);
    fclose(file);
    for (; at; at = *at == ',' ? at + 1 : NULL) {
        size_t first = strtoul(at, &at, 10), last = *at == '-' ? strtoul(at + 1, &at, 10) : first;
        for (size_t cpu = first; cpu <= last && cpu < CPU_SETSIZE; cpu++)
            if (CPU_ISSET(cpu, &allowed)) return true;
    }
    return false;
}

static size_t place_on_host(const convene_transport_host *host) {
    static const char *const variables[] = {"CONVENE_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_RANK",
                                            "MPI_LOCALRANKID", "PALS_LOCAL_RANKID",
                                            "SLURM_LOCALID"};
    for (size_t i = 0; i < LENGTH_OF(variables); i++) {
        const char *value = secure_getenv(variables[i]);
        if (value) return strtoul(value, NULL, 10);
    }
    return (size_t)host->rank;
}

static bool has_domain(const struct domains *domains, const struct fi_info *entry) {
    for (size_t i = 0; i < domains->count; i++)
        if (same_text(domains->entries[i]->domain_attr->name, entry->domain_attr->name))
            return true;
    return false;
}

static void swap(struct domains *domains, size_t a, size_t b) {
    const struct fi_info *entry = domains->entries[a];
    domains->entries[a] = domains->entries[b];
    domains->entries[b] = entry;
}

static void spread(struct domains *domains, const struct choice *choice,
                   const struct fi_info *best) {
    domains->entries[domains->count++] = best;
    for (const struct fi_info *entry = domains->list; entry; entry = entry->next)
        if (domains->count < DOMAINS_MAX && is_equal(choice, best, entry) &&
            !has_domain(domains, entry))
            domains->entries[domains->count++] = entry;
    if (domains->count < 2) return;
    size_t near = 0;
    for (size_t i = 0; i < domains->count; i++)
        if (is_near(domains->entries[i])) swap(domains, near++, i);
    swap(domains, 0, place_on_host(choice->host) % (near ? near : domains->count));
}

int domains_find(struct domains *domains, const convene_transport_host *host, const char *provider,
                 bool exact, convene_error *error) {
    *domains = (struct domains){0};
    struct choice choice = {.host = host, .provider = provider, .exact = true};
    int status = choice_open(&choice, error);
    if (status != CONVENE_OK) return status;
    domains->list = provider_entries(provider);
    const struct fi_info *best = best_of(&choice, domains->list);
    if (!best && !exact) {
        choice.exact = false;
        best = best_of(&choice, domains->list);
    }
    if (best) spread(domains, &choice, best);
    host->release(choice.interfaces.all);
    return CONVENE_OK;
}
