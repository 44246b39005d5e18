#include "run/hosts.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <ifaddrs.h>
#include <stdlib.h>
#include <strings.h>

#include "base/amount.h"
#include "base/hostlist.h"
#include "base/util.h"
#include "run/name_index.h"

enum { MOST_HOSTS = 1 << 20 };
/* A greater number after a colon is more likely a port. */
enum { MOST_SLOTS_AFTER_COLON = 1024 };

const char *host_name_of(const char *login) {
    const char *at = strrchr(login, '@');
    return at ? at + 1 : login;
}

static bool is_own_address(int family, const void *address) {
    static struct ifaddrs *all;
    if (!all) getifaddrs(&all);
    for (const struct ifaddrs *each = all; each; each = each->ifa_next) {
        if (!each->ifa_addr || each->ifa_addr->sa_family != family) continue;
        const struct sockaddr_in *v4 = (const void *)each->ifa_addr;
        const struct sockaddr_in6 *v6 = (const void *)each->ifa_addr;
        if (family == AF_INET ? !memcmp(&v4->sin_addr, address, sizeof v4->sin_addr)
                              : !memcmp(&v6->sin6_addr, address, sizeof v6->sin6_addr))
            return true;
    }
    return false;
}

bool host_is_this_machine(const struct route *route) {
    const char *name = route->login, *own = own_host_name();
    if (route->port) return false;
    struct in6_addr address;
    if (inet_pton(AF_INET, name, &address) == 1)
        return address.s6_addr[0] == IN_LOOPBACKNET || is_own_address(AF_INET, &address);
    if (inet_pton(AF_INET6, name, &address) == 1)
        return IN6_IS_ADDR_LOOPBACK(&address) || is_own_address(AF_INET6, &address);
    size_t length = strlen(name);
    return is_word(name, "localhost") || is_word(name, "localhost.localdomain") ||
           (!strncasecmp(name, own, length) && (!own[length] || own[length] == '.'));
}

static const char *common_name(const struct route *route) {
    return host_is_this_machine(route) ? own_host_name() : host_name_of(route->login);
}

char *host_key(const struct route *route) {
    return format_text("%s %d %d", common_name(route), route->port, route->component);
}

void hosts_add(struct hosts *hosts, const char *login, struct attributes attributes) {
    size_t count = (size_t)hosts->count++;
    if (!hosts->items || (count & (count - 1)) == 0)
        hosts->items = must(reallocarray(hosts->items, 2 * count + 1, sizeof *hosts->items));
    hosts->items[count] = (struct host){
        {must(strdup(login)), attributes.port, NO_COMPONENT}, attributes.slots, attributes.most};
}

void hosts_truncate(struct hosts *hosts, int count) {
    while (hosts->count > count) free(hosts->items[--hosts->count].route.login);
}

void hosts_clear(struct hosts *hosts) {
    hosts_truncate(hosts, 0);
    free(hosts->items);
    strings_clear(&hosts->excluded);
    *hosts = (struct hosts){0};
}

int host_slots_of(const char *source, const char *text) {
    int slots;
    if (!parse_number(text, 0, CONVENE_MEMBERS_MAX, &slots))
        die(STATUS_USAGE, "%s: '%s' is no number of slots from 0 to %d", source, text,
            CONVENE_MEMBERS_MAX);
    return slots ? slots : NO_SLOTS;
}

/* A name must hold nothing that ssh could take for an option, or its shell for code. */
static bool is_name(const char *text) {
    if (!isalnum((unsigned char)*text) && *text != '_' && *text != ':') return false;
    while (isalnum((unsigned char)*text) || (*text && strchr("._-:%", *text))) text++;
    return !*text;
}

/* Cuts ":SLOTS" off, and the brackets of an IPv6 address. Returns the name. */
static char *split_entry(const char *source, char *name, int *slots) {
    char *close = *name == '[' ? strchr(name, ']') : NULL;
    char *colon = strchr(close ? close : name, ':');
    if (!close && inet_pton(AF_INET6, name, &(struct in6_addr){0}) == 1) return name;
    if (colon) {
        *colon = '\0';
        *slots = host_slots_of(source, colon + 1);
        if (*slots > MOST_SLOTS_AFTER_COLON)
            die(STATUS_USAGE,
                "%s: is %d a port, or the slots of %s? A hostfile can say port=%d or slots=%d",
                source, *slots, name, *slots, *slots);
    }
    if (!close || close[1]) return name;
    *close = '\0';
    return name + 1;
}

static void add_entry(struct hosts *hosts, const char *source, char *entry,
                      struct attributes attributes) {
    char *at = strrchr(entry, '@');
    if (at) {
        *at = '\0';
        attributes.user = entry;
    }
    int slots = 0;
    const char *name = split_entry(source, at ? at + 1 : entry, &slots);
    if (!is_name(name)) die(STATUS_USAGE, "%s: '%s' is no host name", source, name);
    const char *user = attributes.user;
    if (user && !is_name(user)) die(STATUS_USAGE, "%s: '%s' is no user name", source, user);
    if (slots && attributes.slots)
        die(STATUS_USAGE, "%s: the slots of %s are given twice", source, name);
    if (!slots) slots = attributes.slots ? attributes.slots : attributes.most;
    attributes.slots = slots;
    if (attributes.most > 0 && slots > attributes.most)
        die(STATUS_USAGE, "%s: %s has more slots than max_slots", source, name);
    char *login = format_text("%s%s%s", user ? user : "", user ? "@" : "", name);
    hosts_add(hosts, login, attributes);
    free(login);
}

static void add_entries(struct hosts *hosts, const char *source, const char *list,
                        struct attributes attributes) {
    struct pool *pool = open_pool();
    struct hostlist *entries;
    convene_error error;
    if (hostlist_parse(pool, list, MOST_HOSTS - hosts->count, &entries, &error) != CONVENE_OK)
        die(STATUS_USAGE, "%s: %s", source, error.text);
    for (int i = 0; i < hostlist_count(entries); i++) {
        char entry[CONVENE_ADDRESS_MAX];
        struct text text = text_in(entry, sizeof entry);
        hostlist_nth(entries, i, &text);
        add_entry(hosts, source, entry, attributes);
    }
    hostlist_free(entries);
    pool_close(pool);
}

static void exclude(struct hosts *hosts, const char *source, const char *list) {
    struct hosts named = {0};
    add_entries(&named, source, list, (struct attributes){0});
    for (int i = 0; i < named.count; i++)
        strings_add(&hosts->excluded, "%s", common_name(&named.items[i].route));
    hosts_clear(&named);
}

/* Returns the length of a list's first item, whose brackets may hold commas. */
static size_t item_length(const char *list) {
    size_t length = 0;
    for (bool inside = false; list[length] && (inside || !strchr(", \t", list[length])); length++)
        inside = list[length] == '[' || (inside && list[length] != ']');
    return length;
}

void hosts_add_list(struct hosts *hosts, const char *source, const char *list,
                    struct attributes attributes) {
    while (*(list += strspn(list, ", \t\r\n"))) {
        bool excludes = *list == '^';
        size_t length = excludes ? item_length(list) : strcspn(list, "^");
        if (!excludes && list[length] && !strchr(", \t", list[length - 1]))
            die(STATUS_USAGE, "%s: '^' can only begin a host's name", source);
        char *piece = must(strndup(list, length));
        if (excludes)
            exclude(hosts, source, piece + 1);
        else
            add_entries(hosts, source, piece, attributes);
        free(piece);
        list += length;
    }
}

void hosts_settle(struct hosts *hosts, const char *source) {
    struct name_index excluded = {0};
    for (int i = 0; i < hosts->excluded.count; i++)
        name_enter(&excluded, hosts->excluded.items[i], 0);
    int named = hosts->count;
    hosts->count = 0;
    for (int i = 0; i < named; i++) {
        struct host host = hosts->items[i];
        const char *name = common_name(&host.route);
        if (host.slots == NO_SLOTS || host.most == NO_SLOTS || name_find(&excluded, name) >= 0)
            free(host.route.login);
        else
            hosts->items[hosts->count++] = host;
    }
    name_index_clear(&excluded);
    if (!hosts->count)
        die(STATUS_USAGE, "%s names no host%s", source, named ? " that may be used" : "");
}

void hosts_merge(struct hosts *hosts) {
    struct name_index seen = {0};
    int named = hosts->count;
    hosts->count = 0;
    for (int i = 0; i < named; i++) {
        struct host host = hosts->items[i];
        host.slots = MAX(host.slots, 1);
        char *key = host_key(&host.route);
        struct host *first = &hosts->items[name_enter(&seen, key, hosts->count)];
        free(key);
        if (first == &hosts->items[hosts->count]) {
            hosts->items[hosts->count++] = host;
        } else {
            first->slots = MIN(first->slots + host.slots, CONVENE_MEMBERS_MAX + 1);
            first->most =
                first->most && host.most ? MIN(first->most + host.most, CONVENE_MEMBERS_MAX) : 0;
            free(host.route.login);
        }
    }
    name_index_clear(&seen);
}
