/* The addresses at which a peer may be found, in the order to try them. */
#ifndef TCP_CANDIDATES_H
#define TCP_CANDIDATES_H

#include "transport/tcp/tcp.h"

struct candidate {
    union address address;
    bool credible; /* a refusal from here comes from the peer's host, and not from its double */
};

struct candidates {
    struct candidate all[CANDIDATES_MAX];
    int count;
};

/* Ignores a repeat, and those past the most. */
void candidates_add(struct candidates *candidates, union address address, int port);
/* Sorts them, and drops this host's own addresses unless the peer has no other. */
int candidates_rank(struct candidates *candidates, struct tcp *tcp, convene_error *error);
/* A connection to or from this address came about. */
void candidates_note_proven(struct tcp *tcp, const union address *address);

#endif
