/* These transports come with the library. */
#ifndef TRANSPORT_BUILTIN_H
#define TRANSPORT_BUILTIN_H

#include <convene/transport.h>

/* This is the argument of tcp_transport's open, which reads the rest from the settings. */
struct tcp_options {
    /* This is the "host:port" that peers were given for this member by `root`, `peers` or the
     * resolver, or NULL. Unless `listen` is set, its port is the one to bind. */
    const char *known_as;
    bool dials_only; /* it does not listen, and has no address */
};

extern const convene_transport tcp_transport;
/* Connects the processes of one user on one host. Its open takes a NULL argument. */
extern const convene_transport shm_transport;
/* Lets those processes check in together. It has only meet, tell and part, and no channels. */
extern const convene_transport meeting_transport;

/* The argument of its open is a convene_carrier. */
extern const convene_transport carried_transport;

/* Loads the libfabric module, which is never unloaded. Its open takes a NULL argument. */
int ofi_load(const convene_transport **transport, convene_error *error);

#endif
