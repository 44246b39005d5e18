/* This host's addresses, and which of them the `interface` setting allows. */
#ifndef TCP_INTERFACES_H
#define TCP_INTERFACES_H

#include <convene/transport.h>
#include <net/if.h>

#include "transport/tcp/address.h"

/* How likely it is that other hosts reach an address, best first. */
enum grade { GRADE_GOOD, GRADE_NO_CARRIER, GRADE_HOST_PRIVATE, GRADE_LOOPBACK };

struct interface {
    char name[IF_NAMESIZE];
    union address address;
    int bits; /* of its subnet */
    enum grade grade;
    int choice; /* the place in `interface` of the item that chose it, or NOT_CHOSEN */
};
enum { NOT_CHOSEN = INT32_MAX };

/* Starts zeroed. Those that are chosen come first, best first. */
struct interfaces {
    struct interface *all;
    int count;
    int chosen;
    bool names_only_domains; /* of libfabric: no interface here is among those that it asks for */
};

/* What the `interface` setting says of a name that is not an IP interface's. */
enum mention { MENTION_NONE, MENTION_INCLUDED, MENTION_EXCLUDED };
enum mention interfaces_mention(const convene_transport_host *host, const char *name);

/* Keeps what it had on an error, which it also gives if `interface` leaves nothing.
 * With transport=ofi, names that match nothing are left to libfabric. */
int interfaces_scan(struct interfaces *interfaces, const convene_transport_host *host,
                    convene_error *error);
bool interfaces_own(const struct interfaces *interfaces, const union address *address);
/* The best one whose subnet holds the address, or NULL. */
const struct interface *interfaces_toward(const struct interfaces *interfaces,
                                          const union address *address);

#endif
