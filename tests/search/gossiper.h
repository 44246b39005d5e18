/* In this search each member is src/membership alone, over links that the search carries. */
#ifndef SEARCH_GOSSIPER_H
#define SEARCH_GOSSIPER_H

#include "search/search.h"

/* The kinds of inputs. Every output is a message for its peer. */
enum {
    IN_NEIGHBOUR, /* it has a link to the peer, which is open if the detail says so */
    IN_RESTART,   /* it is a successor, and the detail is its incarnation */
    IN_DIAL,
    IN_MESSAGE,
    IN_BREAK,   /* the connection is reset */
    IN_REFUSED, /* connections have been refused for `dead_after` */
    IN_HUNG_UP, /* the peer's end was closed in order, and the next connection was refused */
    IN_SPREAD,  /* the timer of the gossip fires */
    IN_LEAVE
};

enum end { END_CLOSED, END_DIALING, END_OPEN, END_ENDED };

struct gossiper_facts {
    uint64_t digest;
    uint8_t incarnation;
    uint8_t ends[MEMBERS_MOST];
    uint8_t met[MEMBERS_MOST];    /* the incarnation that each link is for, or 0 */
    uint8_t buried[MEMBERS_MOST]; /* the incarnation that it holds certainly gone, or 0 */
    bool has_news;
    bool holds_itself_alive; /* its own record is of this process, and says so */
    bool has_failed, has_refused;
};

/* A rank's first process has the incarnation 1. */
extern const struct member_class gossiper_class;

#endif
