/* The half of convene_transport_host that a loop can serve: memory, time, descriptors, log.
 * The owner fills in the rest: rank, settings, and the functions about channels. */
#ifndef BASE_PORT_H
#define BASE_PORT_H

#include "base/loop.h"

struct port {
    convene_transport_host host; /* first, so that port_of is a cast */
    convene_transport transport; /* the user's table, with NULL for what it is too old to have */
    void *self;
    bool is_open;
    struct loop *loop;
};

static inline struct port *port_of(const convene_transport_host *host) {
    return (struct port *)host;
}

/* `owner` gives the host's other members. The port stays at its address. */
int port_open(struct port *port, struct loop *loop, const convene_transport_host *owner,
              const convene_transport *transport, void *arg, convene_error *error);
void port_close(struct port *port);

static inline void port_progress(struct port *port) {
    if (port->is_open && port->transport.progress) port->transport.progress(port->self);
}

/* In the loop's time. A transport goes by the host's clock. */
static inline int64_t port_deadline(const struct port *port) {
    int64_t due = port->is_open && port->transport.deadline ? port->transport.deadline(port->self)
                                                            : CONVENE_NEVER;
    return due == CONVENE_NEVER ? due : MAX(due, 0) - port->loop->stalled;
}

#endif
