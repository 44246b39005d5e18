/* The setting `ports`: a range of TCP ports that the processes of a host share out.
 *
 * Listeners bind with SO_REUSEADDR, so a port that is bound but not yet listening looks free. Each
 * process therefore first claims its port under an abstract socket's name, which has the same scope
 * as the port and ends with the process. */
#ifndef BASE_PORT_RANGE_H
#define BASE_PORT_RANGE_H

#include <stdbool.h>

struct port_range {
    int first, last;
};

/* "20000-20099", or one port. */
bool port_range_parse(const char *text, struct port_range *range);

/* Returns 0 once it has bound that port, or an errno. */
typedef int port_bind_fn(void *arg, int port);

/* Binds the first free port from `offset` on, going round the range. Returns the claim, which is a
 * descriptor to close with the port; or -1, with EADDRINUSE in errno if none is free. */
int port_range_take(struct port_range range, int offset, port_bind_fn *bind_port, void *arg);

#endif
