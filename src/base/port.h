/* A port is one open transport. It implements the part of convene_transport_host that a loop can
 * serve: memory, time, descriptors and the log. The owner fills in the rank, the settings and the
 * functions about channels. */
#ifndef BASE_PORT_H
#define BASE_PORT_H

#include "base/loop.h"

struct port {
    convene_transport_host host; /* comes first, so that port_of is a cast */
    /* This is the user's table, with NULL for the functions that an older header lacks. */
    convene_transport transport;
    void *self;
    bool is_open;
    struct loop *loop;
};

static inline struct port *port_of(const convene_transport_host *host) {
    return (struct port *)host;
}

/* `owner` supplies the other fields of `host`. The port must not move in memory. */
int port_open(struct port *port, struct loop *loop, const convene_transport_host *owner,
              const convene_transport *transport, void *arg, convene_error *error);
void port_close(struct port *port);

static inline void port_progress(struct port *port) {
    if (port->is_open && port->transport.progress) port->transport.progress(port->self);
}

/* Returns the transport's deadline, converted from the host's clock to the loop's time. */
static inline int64_t port_deadline(const struct port *port) {
    int64_t due = port->is_open && port->transport.deadline ? port->transport.deadline(port->self)
                                                            : CONVENE_NEVER;
    return due == CONVENE_NEVER ? due : MAX(due, 0) - port->loop->stalled;
}

#endif
