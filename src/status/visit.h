/* A visit is an observer's end of one connection to one member. See link/observer.h. */
#ifndef STATUS_VISIT_H
#define STATUS_VISIT_H

#include "base/port.h"
#include "link/proof.h"

/*   IDLE -> CONNECTING -> GREETING -> GREETED -> ASKING -> ANSWERED
 * From each but the last it may go back to IDLE, to be tried again, or to one of the failures. */
enum visit_state {
    VISIT_IDLE,
    VISIT_CONNECTING,
    VISIT_GREETING,
    VISIT_GREETED,
    VISIT_ASKING,
    VISIT_ANSWERED,
    VISIT_ABSENT, /* no member of the job listens there */
    VISIT_FAILED
};

/* A visit starts with its first three fields set, and the rest zero. */
struct visit {
    struct port *port;
    const struct keyring *keys;
    const char *address;
    void *connection;
    struct proof *proof;
    struct seal *seal;
    convene_slice document;
    enum visit_state state;
    char cause[300]; /* says why it last ended */
};

/* A transport reports on the connections of visits through these callbacks. */
extern const convene_transport_host visits_host;
/* Opens a TCP transport that only dials. */
int visits_open(struct port *port, struct loop *loop, convene_error *error);
void visit_begin(struct visit *visit);
/* Call this once the visit is GREETED. A negative rank stands for the member that is asked. */
void visit_ask(struct visit *visit, int rank);
/* Hangs up, and enters that state. */
void visit_end(struct visit *visit, enum visit_state state, const char *cause);

#endif
