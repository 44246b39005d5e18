#include "base/port.h"

#include <string.h>

#include "base/util.h"

static int64_t host_now(const convene_transport_host *host) {
    return (int64_t)loop_stamp(port_of(host)->loop);
}

static void host_log(const convene_transport_host *host, convene_log_level level,
                     const char *line) {
    loop_log(port_of(host)->loop, level, "%s: %s", port_of(host)->transport.name, line);
}

static void host_count(const convene_transport_host *host, convene_counter counter,
                       uint64_t amount) {
    if ((size_t)counter < COUNTERS) port_of(host)->loop->counters[counter] += amount;
}

static void on_ready(void *owner, void *token, unsigned events) {
    struct port *port = owner;
    port->transport.ready(port->self, token, events);
}

static int host_watch(const convene_transport_host *host, int fd, unsigned events, void *token) {
    struct port *port = port_of(host);
    if (!port->transport.ready) return CONVENE_EINVAL;
    return loop_watch(port->loop, fd, events, on_ready, port, token);
}

static void *host_allocate(const convene_transport_host *host, size_t size) {
    return pool_alloc(port_of(host)->loop->pool, size);
}

static int host_buffer_new(const convene_transport_host *host, size_t size, convene_slice *slice) {
    return slice_new(port_of(host)->loop->pool, size, slice);
}

int port_open(struct port *port, struct loop *loop, const convene_transport_host *owner,
              const convene_transport *transport, void *arg, convene_error *error) {
    *port = (struct port){.host = *owner, .loop = loop};
    memcpy(&port->transport, transport, MIN(transport->size, sizeof *transport));
    convene_transport_host *host = &port->host;
    host->size = sizeof *host;
    host->now = host_now;
    host->log = host_log;
    host->count = host_count;
    host->watch = host_watch;
    host->allocate = host_allocate;
    host->release = pool_free;
    host->buffer_new = host_buffer_new;
    host->buffer_hold = buffer_hold;
    host->buffer_drop = buffer_drop;
    host->buffer_is_shared = buffer_is_shared;
    host->buffer_region = buffer_region;

    convene_error cause = {0};
    int status = transport->open(host, arg, &port->self, &cause);
    if (status != CONVENE_OK)
        return error_set(error, status, "%s", *cause.text ? cause.text : convene_strerror(status));
    port->is_open = true;
    if (port->transport.forget) pool_on_forget(loop->pool, port->transport.forget, port->self);
    return CONVENE_OK;
}

void port_close(struct port *port) {
    if (!port->is_open) return;
    port->is_open = false;
    port->transport.close(port->self);
    if (port->transport.forget) pool_on_forget(port->loop->pool, NULL, NULL);
}
