#include "transport/tcp/address.h"

#include <arpa/inet.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/util.h"

#define DIGITS "0123456789"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ-_." DIGITS
#define SEPARATORS ", \t\r\n"

static bool is_v4(const union address *address) { return address->any.sa_family == AF_INET; }

bool address_from(union address *address, const struct sockaddr *from) {
    if (!from || (from->sa_family != AF_INET && from->sa_family != AF_INET6)) return false;
    union address copy = {.v6 = {0}};
    memcpy(&copy, from, from->sa_family == AF_INET ? sizeof copy.v4 : sizeof copy.v6);
    *address = copy;
    if (!is_v4(&copy) && IN6_IS_ADDR_V4MAPPED(&copy.v6.sin6_addr)) {
        *address = address_with_port(address_wildcard(AF_INET), address_port(&copy));
        memcpy(&address->v4.sin_addr, copy.v6.sin6_addr.s6_addr + 12, 4);
    }
    return true;
}

bool address_parse(union address *address, const char *host) {
    *address = address_wildcard(AF_INET);
    if (inet_pton(AF_INET, host, &address->v4.sin_addr) == 1) return true;
    char bare[INET6_ADDRSTRLEN];
    size_t length = strcspn(host, "%");
    if (length >= sizeof bare) return false;
    memcpy(bare, host, length);
    bare[length] = '\0';
    *address = address_wildcard(AF_INET6);
    if (inet_pton(AF_INET6, bare, &address->v6.sin6_addr) != 1) return false;
    if (host[length] && !(address->v6.sin6_scope_id = if_nametoindex(host + length + 1)))
        return false;
    return address_from(address, &address->any);
}

union address address_wildcard(int family) {
    return (union address){.v6 = {.sin6_family = (sa_family_t)family}};
}

union address address_loopback(int family) {
    union address address = address_wildcard(family);
    if (family == AF_INET)
        address.v4.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    else
        address.v6.sin6_addr = in6addr_loopback;
    return address;
}

socklen_t address_size(const union address *address) {
    return is_v4(address) ? sizeof address->v4 : sizeof address->v6;
}

/* Both families keep the port in the same place. */
int address_port(const union address *address) { return ntohs(address->v4.sin_port); }

union address address_with_port(union address address, int port) {
    address.v4.sin_port = htons((uint16_t)port);
    return address;
}

union address address_of_socket(int fd) {
    union address address = address_wildcard(AF_INET);
    socklen_t size = sizeof address;
    if (getsockname(fd, &address.any, &size) == 0) address_from(&address, &address.any);
    return address;
}

const unsigned char *address_bytes(const union address *address, size_t *size) {
    *size = is_v4(address) ? sizeof address->v4.sin_addr : sizeof address->v6.sin6_addr;
    return is_v4(address) ? (const unsigned char *)&address->v4.sin_addr
                          : address->v6.sin6_addr.s6_addr;
}

bool address_is_loopback(const union address *address) {
    return is_v4(address) ? ntohl(address->v4.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET
                          : IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr);
}

bool address_is_wildcard(const union address *address) {
    union address wildcard = address_wildcard(address->any.sa_family);
    return address_same_host(address, &wildcard);
}

bool address_is_link_local(const union address *address) {
    return is_v4(address) ? ntohl(address->v4.sin_addr.s_addr) >> 16 == (169 << 8 | 254)
                          : IN6_IS_ADDR_LINKLOCAL(&address->v6.sin6_addr);
}

bool address_in_subnet(const union address *address, const union address *subnet, int bits) {
    if (address->any.sa_family != subnet->any.sa_family) return false;
    size_t size;
    const unsigned char *a = address_bytes(address, &size), *b = address_bytes(subnet, &size);
    for (size_t i = 0; i < size && bits > 0; i++, bits -= 8)
        if ((a[i] ^ b[i]) >> MAX(8 - bits, 0)) return false;
    return true;
}

bool address_same_host(const union address *a, const union address *b) {
    return address_in_subnet(a, b, 128);
}

const char *address_text(const union address *address, char text[ADDRESS_TEXT_SIZE]) {
    char host[INET6_ADDRSTRLEN] = "";
    size_t size;
    inet_ntop(address->any.sa_family, address_bytes(address, &size), host, sizeof host);
    snprintf(text, ADDRESS_TEXT_SIZE, is_v4(address) ? "%s:%d" : "[%s]:%d", host,
             address_port(address));
    return text;
}

size_t list_next(const char **list, const char **item) {
    *item = *list + strspn(*list, SEPARATORS);
    size_t length = strcspn(*item, SEPARATORS);
    *list = *item + length;
    return length;
}

static bool consists_of(const char *text, const char *characters) {
    return !text[strspn(text, characters)];
}

/* Cuts `text` into host and port. An IPv6 address without brackets has no port, and a bare number
 * is a port. */
static bool split(char *text, const char **host, const char **port) {
    char *colon = strchr(text, ':');
    *host = text;
    *port = NULL;
    if (*text == '[') {
        char *end = strchr(text, ']');
        if (!end || !colon || colon > end || (end[1] && end[1] != ':')) return false;
        if (end[1]) *port = end + 2;
        *end = '\0';
        *host = text + 1;
    } else if (colon && !strchr(colon + 1, ':')) {
        *colon = '\0';
        *port = colon + 1;
    } else if (consists_of(text, DIGITS)) {
        *host = "";
        *port = text;
    }
    return true;
}

/* Returns what is wrong, or NULL. */
static const char *endpoint_parse(struct endpoint *endpoint, char *text) {
    const char *host, *port;
    if (!split(text, &host, &port)) return "is not of the form [IPv6 address]:port";
    long number = port ? strtol(port, NULL, 10) : NO_PORT;
    if (port && (!*port || !consists_of(port, DIGITS) || number > UINT16_MAX))
        return "has no port between 0 and 65535";
    if (strlen(host) >= sizeof endpoint->host) return "is too long";
    endpoint->port = (int)number;
    memcpy(endpoint->host, host, strlen(host) + 1);
    if (!*host || strcmp(host, "*") == 0)
        endpoint->kind = ENDPOINT_ANY;
    else if (strcasecmp(host, "localhost") == 0)
        endpoint->kind = ENDPOINT_LOCALHOST;
    else if (address_parse(&endpoint->address, host))
        endpoint->kind = ENDPOINT_NUMERIC;
    else if (consists_of(host, NAME_CHARACTERS) && !consists_of(host, DIGITS "."))
        endpoint->kind = ENDPOINT_NAME;
    else
        return "has neither a host name nor an IP address";
    return NULL;
}

int endpoint_next(const char **list, const char *what, struct endpoint *endpoint,
                  convene_error *error) {
    const char *item;
    size_t length = list_next(list, &item);
    if (!length) return 0;
    char text[HOST_NAME_SIZE + 16];
    error_printable(text, sizeof text, item, length);
    const char *fault = length < sizeof text ? endpoint_parse(endpoint, text) : "is too long";
    if (!fault) return 1;
    error_printable(text, sizeof text, item, length);
    error_set(error, CONVENE_EINVAL, "%s: \"%s\" %s", what, text, fault);
    return CONVENE_EINVAL;
}

bool endpoint_is_remote(const struct endpoint *endpoint) {
    return endpoint->kind == ENDPOINT_NUMERIC && !address_is_loopback(&endpoint->address);
}

int error_needs_key(convene_error *error, const char *what, const char *host) {
    return error_set(error, CONVENE_EINVAL,
                     "%s: %s is not a loopback address, and a job without a key uses no other; "
                     "set key or key_file (or key=none on a network that you trust)",
                     what, host);
}

int endpoint_root_port(const convene_transport_host *host) {
    const char *root = host->setting(host, "root");
    struct endpoint first;
    return root && endpoint_next(&root, "root", &first, NULL) > 0 ? first.port : NO_PORT;
}
