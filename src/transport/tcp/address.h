/* Converts between socket addresses and the text that people write for them. */
#ifndef TCP_ADDRESS_H
#define TCP_ADDRESS_H

#include <convene/transport.h>
#include <netinet/in.h>

#include "base/error.h"

enum { HOST_NAME_SIZE = 256, ADDRESS_TEXT_SIZE = 64, NO_PORT = -1 };

/* An IPv4 address is always kept as such, never mapped into IPv6. */
union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

/* An endpoint is one "host:port" of a list. */
struct endpoint {
    enum { ENDPOINT_ANY, ENDPOINT_LOCALHOST, ENDPOINT_NUMERIC, ENDPOINT_NAME } kind;
    char host[HOST_NAME_SIZE];
    union address address; /* is set if it is NUMERIC, and has no port */
    int port;              /* may be NO_PORT */
};

/* Returns false for a family other than IPv4 and IPv6. */
bool address_from(union address *address, const struct sockaddr *from);
bool address_parse(union address *address, const char *host);
union address address_loopback(int family);
union address address_wildcard(int family);
socklen_t address_size(const union address *address);
int address_port(const union address *address);
union address address_with_port(union address address, int port);
/* Returns where a socket is bound, with port 0 if that cannot be told. */
union address address_of_socket(int fd);
const unsigned char *address_bytes(const union address *address, size_t *size);
bool address_is_loopback(const union address *address);
bool address_is_wildcard(const union address *address);
bool address_is_link_local(const union address *address);
bool address_in_subnet(const union address *address, const union address *subnet, int bits);
bool address_same_host(const union address *a, const union address *b);
/* Returns `text`. */
const char *address_text(const union address *address, char text[ADDRESS_TEXT_SIZE]);

/* Steps through a list with commas or blanks between its items. Returns 0 at the end. */
size_t list_next(const char **list, const char **item);
/* Returns 1, 0 at the end of the list, or CONVENE_EINVAL with an error that begins with `what`. */
int endpoint_next(const char **list, const char *what, struct endpoint *endpoint,
                  convene_error *error);
/* A name does not count as remote until it has been looked up. */
bool endpoint_is_remote(const struct endpoint *endpoint);
int error_needs_key(convene_error *error, const char *what, const char *host);
/* Returns the port that the setting `root` gives, or NO_PORT. */
int endpoint_root_port(const convene_transport_host *host);

#endif
