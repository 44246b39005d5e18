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
    /* Reports CONVENE_EVENT_DEAD, _LEFT, _REJOINED, _SUSPECTED or _RECOVERED. */
    void (*on_event)(void *arg, convene_event event, const struct rankset *ranks);
    /* Other processes run as those ranks now. This comes before the event. */
    void (*on_restarted)(void *arg, const struct rankset *ranks);
    /* Some record has changed. `is_urgent` unless it only tells of a leave. */
    void (*on_change)(void *arg, bool is_urgent);
};

struct suspicions {
    struct rankset suspected; /* the table says that these are suspected */
    struct rankset aging;     /* these suspicions are believed when the timer fires */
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
    uint32_t restarts; /* is this process's restart count */
    uint64_t founder;  /* is as in struct standing, and comes from the first peer that knew it */
    /* A hash of this member's host. `shared_memory` decides the order of a reduction, so members
     * that differ in it count as being on different hosts. */
    uint64_t own_host;
    int64_t opened_at;
    int64_t completed_at; /* is in the host's clock, so stalls count */
    int successions;      /* counts how often it has raised its restart count */
    struct writer early;  /* has its census entries, as in its record */

    bool is_complete; /* every member has joined, or is down */
    /* These are known to have listened, which is every rank once all have joined. */
    struct rankset joined;
    struct rankset unseen;  /* have never joined an elastic job */
    struct rankset misfits; /* were refused for their settings, and not admitted since */

    struct rankset neighbours; /* are told of every change */
    struct tally fresh;        /* the changes that they have yet to be told */
    int fresh_from;            /* is the only rank that brought those changes, or -1 */
    struct timer spread;
    struct timer starvation; /* keeps `is_starved` in this member's record up to date */
};

static inline int membership_rank(const struct membership *membership) {
    return membership->links->options.rank;
}

/* Returns the restart count of a rank's first process. */
static inline uint32_t membership_first_count(const struct membership *membership) {
    return membership->is_elastic;
}

/* membership.c */
void membership_init(struct membership *membership, struct links *links, bool rejoin,
                     const struct membership_owner *owner, void *arg);
/* Enters this member into an elastic job, once it has its address. */
void membership_enter(struct membership *membership);
void membership_free(struct membership *membership);
/* Control messages are sent only once, so this member fails if it has no memory for one. */
void membership_check_memory(const struct membership *membership, bool failed);
/* Returns the rank's link, which has ended if the rank is certainly gone, or NULL without
 * memory. */
struct link *membership_link(struct membership *membership, int rank);
/* Tells whether the table says that the rank is down, and all that it sent has arrived. */
bool membership_is_down(const struct membership *membership, int rank);
/* Removes the ranks that are not down from `ranks`. */
void membership_keep_down(const struct membership *membership, struct rankset *ranks);
static inline uint32_t membership_restarts(const struct membership *membership, int rank) {
    return table_get(&membership->table, rank).restarts;
}
/* Returns why the process with that restart count is down, or CONVENE_PRESENT. */
convene_fate membership_fate(const struct membership *membership, int rank, uint32_t restarts);
/* Returns what this member now believes of the rank. */
convene_fate membership_belief(const struct membership *membership, int rank);
/* Gives the address of a rank that has been restarted, and returns false for any other. */
bool membership_address(const struct membership *membership, int rank,
                        struct address_record *address);
/* Tells whether this process is young, and has never had a channel open. */
bool membership_is_new(const struct membership *membership);
struct standing membership_standing(struct membership *membership);
void membership_complete(struct membership *membership);

/* Merges a record that rank `from` brought; `from` may be -1. Returns CONVENE_EPROTOCOL if it is
 * malformed. */
int membership_learn(struct membership *membership, convene_slice bytes,
                     const struct rankset *ranks, int from);
/* Merges a record that this member has made. */
void membership_announce_all(struct membership *membership, const struct rankset *ranks,
                             const struct member_record *record);
static inline void membership_announce(struct membership *membership, int rank,
                                       const struct member_record *record) {
    membership_announce_all(membership, RANKSET_OF(rank), record);
}
/* Does the same for a restarted process that is alive. */
void membership_announce_successor(struct membership *membership, struct member_record record,
                                   const struct address_record *address);
/* Brings the census entries in this process's record up to date, if it was restarted. */
void membership_announce_census(struct membership *membership);
/* Records that the rank's present process is in that state. */
void membership_mark(struct membership *membership, int rank, enum member_state state,
                     convene_fate fate);
/* A peer says that this count belongs to an earlier process of this member's rank. */
void membership_on_stale(struct membership *membership, uint32_t restarts);
/* Records that this member leaves. From then on it refutes nothing. Without a leave record, nobody
 * can tell whether it was still needed. */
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
/* This is on_replaced of struct link_owner. */
void detector_on_replaced(struct membership *membership, struct link *link, int64_t age);
/* Records that the link's peer is certainly gone. */
void detector_on_ended(struct membership *membership, struct link *link);

/* suspicion.c */
void suspicions_init(struct suspicions *suspicion, struct pool *pool);
void suspicions_free(struct suspicions *suspicion);
/* Applies a record that is news for `ranks`. */
void suspicions_update(struct membership *membership, const struct member_record *record,
                       const struct rankset *ranks, const struct rankset *restarted);

/* This is in admit.c. The link must have its peer's incarnation, if that is known in any way. */
enum refusal membership_admit(struct membership *membership, struct link *link,
                              struct claim *claim);

#endif
