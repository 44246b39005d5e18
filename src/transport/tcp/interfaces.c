#include "transport/tcp/interfaces.h"

#include <errno.h>
#include <fnmatch.h>
#include <ifaddrs.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "base/util.h"

/* A rule is one item of the setting `interface`. */
struct rule {
    char pattern[ADDRESS_TEXT_SIZE];
    union address subnet;
    int bits; /* is -1 for a name */
};

static bool rule_parse(struct rule *rule, const char *item, size_t length) {
    if (length == 0 || length >= sizeof rule->pattern) return false;
    error_printable(rule->pattern, sizeof rule->pattern, item, length);
    char *slash = strchr(rule->pattern, '/'), *end;
    if (slash) *slash = '\0';
    rule->bits = -1;
    if (!address_parse(&rule->subnet, rule->pattern)) return !slash;
    int most = rule->subnet.any.sa_family == AF_INET ? 32 : 128;
    rule->bits = most;
    if (!slash) return true;
    long bits = strtol(slash + 1, &end, 10);
    rule->bits = (int)bits;
    return end > slash + 1 && !*end && bits >= 0 && bits <= most;
}

/* A match is what the setting says of one name and address. */
struct match {
    int place; /* is the place of the first item that includes it, or NOT_CHOSEN */
    int inclusions;
    bool excluded;
};

/* A '!' excludes one item. A '^' also excludes those after it, as in Open MPI and NCCL. */
static int match_setting(const char *setting, const char *name, const union address *address,
                         struct match *match, convene_error *error) {
    bool excluding = false;
    const char *item;
    *match = (struct match){.place = NOT_CHOSEN};
    for (size_t length; (length = list_next(&setting, &item));) {
        size_t mark = *item == '^' || *item == '!';
        excluding |= *item == '^';
        struct rule rule;
        if (!rule_parse(&rule, item + mark, length - mark)) {
            error_printable(rule.pattern, sizeof rule.pattern, item, length);
            return error_set(error, CONVENE_EINVAL,
                             "interface: \"%s\" is neither a name nor a subnet", rule.pattern);
        }
        bool matches = rule.bits < 0
                           ? fnmatch(rule.pattern, name, 0) == 0
                           : address && address_in_subnet(address, &rule.subnet, rule.bits);
        if (excluding || mark) {
            match->excluded |= matches;
        } else {
            if (matches) match->place = MIN(match->place, match->inclusions);
            match->inclusions++;
        }
    }
    return CONVENE_OK;
}

enum mention interfaces_mention(const convene_transport_host *host, const char *name) {
    const char *setting = host->setting(host, "interface");
    struct match match;
    if (!setting || !name || match_setting(setting, name, NULL, &match, NULL) != CONVENE_OK)
        return MENTION_NONE;
    if (match.excluded) return MENTION_EXCLUDED;
    return match.place == NOT_CHOSEN ? MENTION_NONE : MENTION_INCLUDED;
}

/* These names affect only the order, since a dialer skips any address that it has itself. */
static bool serves_containers(const char *name) {
    static const char *const prefixes[] = {"docker", "br-",     "virbr",  "lxcbr",
                                           "lxdbr",  "cni",     "podman", "flannel",
                                           "cali",   "vboxnet", "vmnet",  "kube"};
    for (size_t i = 0; i < LENGTH_OF(prefixes); i++)
        if (strncmp(name, prefixes[i], strlen(prefixes[i])) == 0) return true;
    return false;
}

static enum grade grade_of(const struct interface *interface, unsigned flags) {
    if (address_is_loopback(&interface->address)) return GRADE_LOOPBACK;
    if (serves_containers(interface->name) || address_is_link_local(&interface->address))
        return GRADE_HOST_PRIVATE;
    return flags & IFF_RUNNING ? GRADE_GOOD : GRADE_NO_CARRIER;
}

static bool describe(struct interface *interface, const struct ifaddrs *entry) {
    *interface = (struct interface){.bits = 0};
    union address *address = &interface->address, mask;
    if (!address_from(address, entry->ifa_addr)) return false;
    /* A link-local address's scope would mean nothing on another host. */
    if (address->any.sa_family == AF_INET6 && address_is_link_local(address)) return false;
    error_printable(interface->name, sizeof interface->name, entry->ifa_name,
                    strlen(entry->ifa_name));
    size_t size = 0;
    const unsigned char *bytes =
        address_from(&mask, entry->ifa_netmask) ? address_bytes(&mask, &size) : NULL;
    for (size_t i = 0; i < size; i++) interface->bits += __builtin_popcount(bytes[i]);
    interface->grade = grade_of(interface, entry->ifa_flags);
    return true;
}

static bool is_better(const struct interface *a, const struct interface *b) {
    return a->choice != b->choice ? a->choice < b->choice : a->grade < b->grade;
}

static int fill(struct interfaces *interfaces, const struct ifaddrs *entries, const char *setting,
                convene_error *error) {
    for (; entries; entries = entries->ifa_next) {
        struct interface next;
        if (!describe(&next, entries)) continue;
        struct match match;
        int status = match_setting(setting, next.name, &next.address, &match, error);
        if (status != CONVENE_OK) return status;
        next.choice = match.inclusions && !interfaces->names_only_domains ? match.place : 0;
        if (match.excluded) next.choice = NOT_CHOSEN;
        int at = interfaces->count++;
        for (; at > 0 && is_better(&next, &interfaces->all[at - 1]); at--)
            interfaces->all[at] = interfaces->all[at - 1];
        interfaces->all[at] = next;
        interfaces->chosen += next.choice != NOT_CHOSEN;
    }
    return CONVENE_OK;
}

static int error_no_match(const struct interfaces *interfaces, const char *setting,
                          convene_error *error) {
    char shown[200], have[700], address[ADDRESS_TEXT_SIZE];
    struct text text = text_in(have, sizeof have);
    for (int i = 0; i < interfaces->count; i++) {
        const struct interface *interface = &interfaces->all[i];
        address_text(&interface->address, address);
        text_add(&text, "%s%s %.*s/%d", i ? ", " : "", interface->name,
                 (int)(strrchr(address, ':') - address), address, interface->bits);
    }
    error_printable(shown, sizeof shown, setting, strlen(setting));
    return error_set(error, CONVENE_EINVAL, "interface: \"%s\" matches nothing here, among %s",
                     shown, *have ? have : "no addresses");
}

int interfaces_scan(struct interfaces *interfaces, const convene_transport_host *host,
                    convene_error *error) {
    struct ifaddrs *entries;
    int failed;
    do failed = getifaddrs(&entries);
    while (failed && errno == EINTR);
    if (failed)
        return error_set_errno(error, CONVENE_ESYSTEM, errno, "cannot list the network interfaces");
    size_t most = 1;
    for (const struct ifaddrs *entry = entries; entry; entry = entry->ifa_next) most++;
    const char *setting = host->setting(host, "interface");
    struct interfaces found = {.all = host->allocate(host, most * sizeof *found.all)};
    int status =
        found.all ? fill(&found, entries, setting ? setting : "", error) : error_no_memory(error);
    const char *transport = host->setting(host, "transport");
    if (status == CONVENE_OK && setting && !found.chosen && transport &&
        strcasecmp(transport, "ofi") == 0) {
        found = (struct interfaces){.all = found.all, .names_only_domains = true};
        status = fill(&found, entries, setting, error);
    }
    freeifaddrs(entries);
    if (status == CONVENE_OK && setting && !found.chosen)
        status = error_no_match(&found, setting, error);
    host->release(status == CONVENE_OK ? interfaces->all : found.all);
    if (status == CONVENE_OK) *interfaces = found;
    return status;
}

bool interfaces_own(const struct interfaces *interfaces, const union address *address) {
    for (int i = 0; i < interfaces->count; i++)
        if (address_same_host(&interfaces->all[i].address, address)) return true;
    return address_is_loopback(address) || address_is_wildcard(address);
}

const struct interface *interfaces_toward(const struct interfaces *interfaces,
                                          const union address *address) {
    for (int i = 0; i < interfaces->count; i++) {
        const struct interface *interface = &interfaces->all[i];
        if (address_in_subnet(address, &interface->address, interface->bits)) return interface;
    }
    return NULL;
}
