/* Orders the addresses at which a peer may be found. */
#ifndef TCP_CANDIDATES_H
#define TCP_CANDIDATES_H

#include "transport/tcp/tcp.h"

struct candidate {
    union address address;
    /* A refusal from here is the peer's host's, and not another's with that address. */
    bool credible;
};

struct candidates {
    struct candidate all[CANDIDATES_MAX];
    int count;
};

/* Ignores a repeat, and any address beyond the limit. */
void candidates_add(struct candidates *candidates, union address address, int port);
/* Sorts them, and drops this host's own addresses unless the peer has no other. */
int candidates_rank(struct candidates *candidates, struct tcp *tcp, convene_error *error);
/* Notes that a connection to or from this address has worked. */
void candidates_note_proven(struct tcp *tcp, const union address *address);

#endif
