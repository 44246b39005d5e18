/* Wire-up: finding the other members, and knowing who has joined and who has gone.
 *
 * Each member keeps a link open to one of a lower rank, its parent at first. Along this tree
 * reports of joining go up, the word that all have joined ("settled") comes down, and news of
 * goodbyes and deaths spreads. Ranks here are the world's. */
#ifndef BOOTSTRAP_WIREUP_H
#define BOOTSTRAP_WIREUP_H

#include "base/hostlist.h"
#include "base/tally.h"
#include "bootstrap/source.h"
#include "link/link.h"
#include "topology/span.h"

/* Message types from here on are the owner's. */
enum { WIREUP_MESSAGE_TYPES = 16 };

struct wireup_owner {
    /* At the top of the tree: what all are to learn, from a number for each rank's host. */
    void (*write_summary)(void *arg, const uint64_t *hosts, struct writer *summary);
    int (*on_settled)(void *arg, struct reader *summary);
    /* CONVENE_DEAD or CONVENE_LEFT, or CONVENE_PRESENT for ranks that rejoined. */
    void (*on_news)(void *arg, convene_fate fate, const struct rankset *ranks);
    /* wireup_is_gone may have become true: for that link's rank, or for any if it is NULL. */
    void (*on_gone)(void *arg, struct link *link);
    /* Tell that peer what it may have missed: it has just joined, or is to get the goodbye. */
    void (*brief)(void *arg, struct link *link);
    void (*write_farewell)(void *arg, struct writer *farewell);
    /* As in struct link_owner. */
    bool (*wants)(void *arg, struct link *link, const struct arrival *arrival);
    int (*on_message)(void *arg, struct link *link, const struct arrival *arrival);
    void (*on_failure)(void *arg, int status, const char *text);
    const char *(*setting)(void *arg, const char *key);
};

/* At most one of root, source, peers and resolve. All that it points to outlives the wire-up. */
struct wireup_options {
    struct link_options link;
    const char *root;
    const struct source_options *source;
    const struct hostlist *peers;
    convene_resolve_fn resolve;
    void *resolve_arg;
    bool rejoin;
};

/* Addresses that were learned rather than given. */
struct directory {
    struct card_place *places; /* sorted by rank */
    int count;
    struct writer cards;
    struct tally waiters; /* who asked for which rank's card */
};

/* Who has gone. An entry of a tally of news is a fate, a life and what else there is to say. */
struct roster {
    struct tally news, fresh;
    int fresh_from; /* the only rank that told what is fresh, or -1 */
    struct timer spread;
    struct rankset dead, left;
    struct rankset gone;    /* those, and the vanished: no longer listening, for a reason unknown */
    struct rankset misfits; /* turned away for their settings */
    struct tally latecomers; /* by incarnation: came after all had joined */
};

struct joining {
    struct tally reports;
    struct rankset reported;
    bool has_unsent;
    int64_t settled_at;
    convene_slice settlement; /* empty until all have joined */
};

enum leaving_state { LEAVING_NOT, LEAVING_FLUSH, LEAVING_CHILDREN, LEAVING_GOODBYE, LEAVING_DONE };

struct leaving {
    enum leaving_state state;
    bool needs_settling, was_heard;
    int64_t until, trusts_at, knocks_at, next_heir_at;
    int heirs;
    struct rankset told, unanswered;
    struct timer timer;
};

struct wireup {
    struct links links;
    struct wireup_options options;
    const struct wireup_owner *owner;
    void *arg;
    struct lineage lineage;
    int uplink; /* -1 at the top */
    struct rankset neighbours;
    struct timer review;
    struct source *source;
    char *root; /* as the source told it */
    struct directory directory;
    struct roster roster;
    struct joining joining;
    struct leaving leaving;
};

/* After init, whether it failed or not, the caller opens the routes of `links` and starts it, or
 * closes it. With a NULL `key`, the source is to bring one. */
int wireup_init(struct wireup *wireup, struct loop *loop, const struct wireup_options *options,
                const struct wireup_owner *owner, void *arg, convene_error *error);
int wireup_start(struct wireup *wireup, const unsigned char *key, convene_error *error);
void wireup_close(struct wireup *wireup);

/* The address that the settings or the resolver give for a rank; false if they give none. */
bool wireup_given_address(const struct wireup_options *options, int rank, char *address);
/* Its link, which has ended if the rank is gone; NULL if memory ran out. */
struct link *wireup_link(struct wireup *wireup, int rank);

static inline bool wireup_is_settled(const struct wireup *wireup) {
    return wireup->joining.settlement.buffer;
}
/* Addresses come from rank 0, which does not answer. */
bool wireup_is_cut_off(const struct wireup *wireup);
/* Rank 0 collects the addresses and answers, so a member whose address is lacking has not joined.
 */
bool wireup_would_know(const struct wireup *wireup);
/* Adds those known to have joined; and, at rank 0 of a rendezvous, those known not to have. */
void wireup_joined(const struct wireup *wireup, struct rankset *joined, struct rankset *unseen);
/* It is gone, and all that it sent has arrived. */
bool wireup_is_gone(const struct wireup *wireup, int rank);
/* CONVENE_LEFT, CONVENE_DEAD, or CONVENE_PRESENT while there is no news of it. */
convene_fate wireup_fate(const struct wireup *wireup, int rank);
/* How often that rank is known to have been restarted; and a tally of those that were, by that
 * number in 32 bits. */
uint32_t wireup_life(const struct wireup *wireup, int rank);
void wireup_lives(const struct wireup *wireup, struct tally *lives);
/* That of the rank's latest restart; 0 if none is known. */
uint64_t wireup_successor(const struct wireup *wireup, int rank);
/* Calls `visit` for each set of ranks that left with the same farewell. */
void wireup_farewells(const struct wireup *wireup,
                      void (*visit)(void *arg, const struct rankset *ranks, struct reader farewell),
                      void *arg);
/* Its host's name, or else its address's; false if neither is known. */
bool wireup_host(const struct wireup *wireup, int rank, char host[LINK_HOST_MAX]);
void wireup_declare_dead(struct wireup *wireup, int rank);

/* Flushes for `linger` at most, or for `grace` what the host of a busy peer has, and says goodbye.
 * With `needs_settling`, members that have yet to join may need this one, and are waited for too.
 */
void wireup_leave(struct wireup *wireup, int64_t linger, int64_t grace, bool needs_settling);
/* To be called after every turn of the loop from then on, until it says that it is done. */
bool wireup_leave_step(struct wireup *wireup);
/* After that: closes every channel and stops listening. */
void wireup_fall_silent(struct wireup *wireup);

#endif
