/* Multicast-reduce takes a request to a set of members down a forwarding tree, and brings back
 * their answers in one tally, merged on the way. A forwarder that is down or silent is routed
 * around, so a member may be asked more than once, also long after the multicast has ended.
 *
 * Each member that takes part has one of these for each time it is asked.
 * Invariant: every target is pending, or else the tally says that it answered or why it did not. */
#ifndef OVERLAY_MULTICAST_H
#define OVERLAY_MULTICAST_H

#include "overlay/overlay.h"

struct multicast_request {
    uint8_t kind;
    int64_t wait; /* a member is given up after this long, and after the grace at the earliest */
    convene_slice payload;
};

/* One member that was asked, and the others that it is to answer for. */
struct subtree {
    struct subtree *next;
    int head;
    bool has_answered;
    struct rankset rest;
    int64_t asked_at, expect_by;
};

struct multicast {
    struct overlay *overlay;
    struct multicast_request request;
    int origin;
    struct tally tally; /* at the origin all so far; elsewhere what has not been passed up */
    int references;
    bool is_over;
    struct rankset pending;
    struct subtree *subtrees;
    int subtree_count;
    int asker;         /* -1 at the origin */
    uint32_t restarts; /* of this member, as its asker knows them */
    uint64_t id, askers_id;
    int64_t started_at;
    int64_t grace, patience;               /* as in base/timing.h */
    void (*condense)(struct tally *tally); /* a handler's, before the tally is passed up; or NULL */
    struct timer timer;
    void (*done)(void *arg, struct multicast *multicast);
    void *arg;
    UT_hash_handle hh;
};

/* Returns a reference to release; NULL without memory. The origin may be among the targets. `done`
 * may be NULL; it is called once, from a timer, unless the multicast is released first. A released
 * multicast still runs to its end. */
struct multicast *multicast_reduce(struct overlay *overlay, const struct multicast_request *request,
                                   const struct rankset *targets,
                                   void (*done)(void *arg, struct multicast *multicast), void *arg);
/* The same for a request that is one message, and is answered at once. */
struct multicast *multicast_message(struct overlay *overlay, uint8_t kind, wire_layout *layout,
                                    const void *message, const struct rankset *targets,
                                    void (*done)(void *arg, struct multicast *multicast),
                                    void *arg);
/* Takes NULL. */
void multicast_release(struct multicast *multicast);

/* Whoever handles a request adds this member's answer to the tally and then calls this; if not at
 * once, it holds the multicast meanwhile. Adding is allowed only until `is_over`. */
void multicast_answer(struct multicast *multicast);
static inline void multicast_hold(struct multicast *multicast) { multicast->references++; }
/* Safe after the close. */
void multicast_unref(struct multicast *multicast);

int multicast_on_request(struct overlay *overlay, struct link *link, const struct arrival *arrival);
int multicast_on_answer(struct overlay *overlay, struct link *link, const struct arrival *arrival);
/* Some member may be down that was not before. */
void multicasts_review(struct overlay *overlay);
/* Whether this member has started one of that kind that is not over. */
bool multicasts_include_own(const struct overlay *overlay, uint8_t kind);
/* Whether others owe this member answers of that kind, which it is to pass up. */
bool multicasts_are_forwarding(const struct overlay *overlay, uint8_t kind);
/* For a member that is leaving: passes up the answers that it has. */
void multicasts_hand_up(struct overlay *overlay);
void multicasts_close(struct overlay *overlay);

/* subtree.c. Asks for those of `ranks` that are pending, and empties it. */
void subtrees_fan_out(struct multicast *multicast, struct rankset *ranks);
/* Probes the heads that have not answered, routes around those that are overdue, and gives up on
 * those that have had their time. Returns when the next of them falls overdue. */
int64_t subtrees_tend(struct multicast *multicast);
void subtrees_on_answer(struct multicast *multicast, int head, int64_t next_within);
void subtrees_free(struct multicast *multicast);

/* absence.c. These two take members out of `pending`, and add the reason to the tally. */
void absence_mark(struct multicast *multicast, enum absence absence, const struct rankset *ranks);
/* Only for ranks that no forwarder answers for, as it may have an answer from before their end. */
void absence_mark_down(struct multicast *multicast, const struct rankset *ranks);
/* Why the link's peer is silent. Adds to the tally what else that depends on. */
enum absence absence_of(struct overlay *overlay, const struct link *link, struct tally *tally);
/* Adds the membership records of those ranks, and their hosts where links know them. */
void absence_add_records(const struct overlay *overlay, const struct rankset *ranks,
                         struct tally *tally);
/* Adds the name of a host, unless it is NULL or the tally is full of them. */
void absence_add_host(struct tally *tally, int rank, const char *host);
void absence_add_note(struct tally *tally, int rank, const char *note);
/* Adds who is known to have joined or to be a misfit, and what troubles this member itself. */
void absence_add_knowledge(const struct overlay *overlay, struct tally *tally);
/* At the origin: merges the records that the answers brought, and adds what the table then says of
 * `targets`. The tally is then ready for diagnose/fate.h. */
void absence_complete(struct overlay *overlay, const struct rankset *targets, struct tally *tally);

#endif
