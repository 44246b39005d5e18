/* The processes of a host share out the TCP ports of the setting `ports`.
 *
 * Listeners bind with SO_REUSEADDR, so a port that is bound but not yet listening looks free. Each
 * process therefore first claims its port by binding an abstract Unix socket that is named after
 * it. That name has the same scope as the port, and ends with the process. */
#ifndef BASE_PORT_RANGE_H
#define BASE_PORT_RANGE_H

#include <stdbool.h>

struct port_range {
    int first, last;
};

/* Takes a range such as "20000-20099", or one port. */
bool port_range_parse(const char *text, struct port_range *range);

/* Returns 0 once it has bound that port, or an errno. */
typedef int port_bind_fn(void *arg, int port);

/* Binds the first free port from `offset` on, wrapping around. Returns the claim, a descriptor to
 * close together with the port. If no port is free, it returns -1 with EADDRINUSE in errno. */
int port_range_take(struct port_range range, int offset, port_bind_fn *bind_port, void *arg);

#endif
