/* Lists this host's addresses, and which of them the setting `interface` allows. */
#ifndef TCP_INTERFACES_H
#define TCP_INTERFACES_H

#include <convene/transport.h>
#include <net/if.h>

#include "transport/tcp/address.h"

/* The grade says how likely it is that other hosts reach an address. The best comes first. */
enum grade { GRADE_GOOD, GRADE_NO_CARRIER, GRADE_HOST_PRIVATE, GRADE_LOOPBACK };

struct interface {
    char name[IF_NAMESIZE];
    union address address;
    int bits; /* is the length of its subnet's prefix */
    enum grade grade;
    int choice; /* the place in `interface` of the item that chose it, or NOT_CHOSEN */
};
enum { NOT_CHOSEN = INT32_MAX };

/* This starts zeroed. The chosen interfaces come first, best first. */
struct interfaces {
    struct interface *all;
    int count;
    int chosen;
    /* The setting matches no interface here, so it names only libfabric's domains. */
    bool names_only_domains;
};

/* This is what the setting `interface` says of a name that is not an IP interface's. */
enum mention { MENTION_NONE, MENTION_INCLUDED, MENTION_EXCLUDED };
enum mention interfaces_mention(const convene_transport_host *host, const char *name);

/* Keeps the old list on an error. It also fails if `interface` leaves nothing. With transport=ofi,
 * names that match nothing are left to libfabric. */
int interfaces_scan(struct interfaces *interfaces, const convene_transport_host *host,
                    convene_error *error);
bool interfaces_own(const struct interfaces *interfaces, const union address *address);
/* Returns the best interface whose subnet holds the address, or NULL. */
const struct interface *interfaces_toward(const struct interfaces *interfaces,
                                          const union address *address);

#endif
