/* Who is who, and who is gone. Ranks here are the world's.
 *
 *   table.c       the records, and how they merge
 *   membership.c  what a changed record does to this member and its links
 *   gossip.c      how the tables of neighbours become equal
 *   detector.c    what broken and refused connections prove
 *   suspicion.c   when a silence is believed
 *   admit.c       which process may speak for a rank */
#ifndef MEMBERSHIP_MEMBERSHIP_H
#define MEMBERSHIP_MEMBERSHIP_H

#include "link/link.h"
#include "membership/table.h"

struct membership_owner {
    /* CONVENE_EVENT_DEAD, _LEFT, _REJOINED, _SUSPECTED or _RECOVERED. */
    void (*on_event)(void *arg, convene_event event, const struct rankset *ranks);
    /* Other processes run as those ranks now. This comes before the event. */
    void (*on_restarted)(void *arg, const struct rankset *ranks);
    /* Some record has changed. `is_urgent` unless it only tells of a leave. */
    void (*on_change)(void *arg, bool is_urgent);
};

struct suspicions {
    struct rankset suspected; /* by the table */
    struct rankset aging;     /* those that are believed when the timer fires */
    struct rankset believed;
    struct timer timer;
};

struct membership {
    struct links *links;
    const struct membership_owner *owner;
    void *arg;
    bool rejoin;
    bool is_elastic; /* every process enters itself in the table, and counts from 1 */
    struct table table;
    struct suspicions suspicion;
    uint32_t restarts; /* this process's count */
    uint64_t founder;  /* as in struct standing, from the first peer that knew it */
    int64_t opened_at;
    int64_t completed_at; /* with stalls counted */
    int successions;      /* how often it has raised that count */
    struct writer early;  /* as in its record; the census writes it */

    bool is_complete;       /* every member has joined, or is down */
    struct rankset joined;  /* known to have listened; every rank once it is complete */
    struct rankset unseen;  /* in an elastic job, those that have never joined */
    struct rankset misfits; /* refused for their settings, and not admitted since */

    struct rankset neighbours; /* who are told of every change */
    struct tally fresh;        /* the changes that they have yet to be told */
    int fresh_from;            /* the only rank that brought those, or -1 */
    struct timer spread;
};

static inline int membership_rank(const struct membership *membership) {
    return membership->links->options.rank;
}

/* The restart count of a rank's first process. */
static inline uint32_t membership_first_count(const struct membership *membership) {
    return membership->is_elastic;
}

/* The members of one host must agree on the order of a reduction, which follows `shared_memory`. */
static inline uint64_t membership_own_host(const struct membership *membership) {
    const struct link_options *options = &membership->links->options;
    return hash_mix(hash_text(options->host), options->shared_memory);
}

/* membership.c */
void membership_init(struct membership *membership, struct links *links, bool rejoin,
                     const struct membership_owner *owner, void *arg);
/* For an elastic job, once this member has its address. */
void membership_enter(struct membership *membership);
void membership_free(struct membership *membership);
/* What the control path says is said once, so without memory for it this member fails. */
void membership_check_memory(const struct membership *membership, bool failed);
/* Its link, which has ended if the rank is certainly gone; NULL without memory. */
struct link *membership_link(struct membership *membership, int rank);
/* The table says that it is down, and all that it sent has arrived. */
bool membership_is_down(const struct membership *membership, int rank);
/* Keeps only those of `ranks`. */
void membership_keep_down(const struct membership *membership, struct rankset *ranks);
static inline uint32_t membership_restarts(const struct membership *membership, int rank) {
    return table_get(&membership->table, rank).restarts;
}
/* Why the process with that restart count is down, or CONVENE_PRESENT. */
convene_fate membership_fate(const struct membership *membership, int rank, uint32_t restarts);
/* What this member believes of the rank at present. */
convene_fate membership_belief(const struct membership *membership, int rank);
/* False unless the rank has been restarted. */
bool membership_address(const struct membership *membership, int rank,
                        struct address_record *address);
/* This process is young, and has never had a channel open. */
bool membership_is_new(const struct membership *membership);
struct standing membership_standing(struct membership *membership);
void membership_complete(struct membership *membership);

/* Merges a record that rank `from` brought, or -1. Gives CONVENE_EPROTOCOL if it is malformed. */
int membership_learn(struct membership *membership, convene_slice bytes,
                     const struct rankset *ranks, int from);
/* Merges a record of this member's own making. */
void membership_announce_all(struct membership *membership, const struct rankset *ranks,
                             const struct member_record *record);
static inline void membership_announce(struct membership *membership, int rank,
                                       const struct member_record *record) {
    membership_announce_all(membership, RANKSET_OF(rank), record);
}
/* The same for a restarted process that is alive. */
void membership_announce_successor(struct membership *membership, struct member_record record,
                                   const struct address_record *address);
/* Brings the census entries in this process's record up to date, if it was restarted. */
void membership_announce_census(struct membership *membership);
/* Merges the word that the rank's present process is in that state. */
void membership_mark(struct membership *membership, int rank, enum member_state state,
                     convene_fate fate);
/* A peer says that this count belongs to an earlier process of this member's rank. */
void membership_on_stale(struct membership *membership, uint32_t restarts);
/* Enters this member's own leaving. From then on it refutes nothing. Without a record, nobody can
 * tell whether it was still needed. */
void membership_leave(struct membership *membership, convene_slice leave_record);

/* gossip.c */
void gossip_spread(struct timer *timer);
/* Starts to make the tables equal, unless the peer's digest shows that they are. Both ends do this
 * when a link opens; otherwise one end does, and `asks` the other to. */
void gossip_compare(struct membership *membership, struct link *link, uint64_t digest, bool asks);
int gossip_send_table(struct membership *membership, struct link *link, uint8_t type);
int gossip_on_message(struct membership *membership, struct link *link,
                      const struct arrival *arrival);

/* detector.c */
void detector_on_open(struct membership *membership, struct link *link,
                      const struct standing *standing);
void detector_on_broken(struct membership *membership, struct link *link);
/* The link's peer is certainly gone. */
void detector_on_ended(struct membership *membership, struct link *link);

/* suspicion.c */
void suspicions_init(struct suspicions *suspicion, struct pool *pool);
void suspicions_free(struct suspicions *suspicion);
/* That record is news for `ranks`. */
void suspicions_update(struct membership *membership, const struct member_record *record,
                       const struct rankset *ranks, const struct rankset *restarted);

/* admit.c. The link has the incarnation of its peer, if that is known in any way. */
enum refusal membership_admit(struct membership *membership, struct link *link,
                              struct claim *claim);

#endif
