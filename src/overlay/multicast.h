/* Multicast-reduce takes a request to a set of members down a forwarding tree, and brings back
 * their answers in one tally, merged on the way. A forwarder that is down or silent is routed
 * around, so a member may be asked more than once, also long after the multicast has ended.
 *
 * A member has one struct multicast for each time that it is asked.
 *
 * Invariant: every target is pending, or else the tally says that it answered or why it did not. */
#ifndef OVERLAY_MULTICAST_H
#define OVERLAY_MULTICAST_H

#include "overlay/overlay.h"

struct multicast_request {
    uint8_t kind;
    int64_t wait; /* a member is given up after this long, and after the grace at the earliest */
    convene_slice payload;
    /* A revocable multicast can be withdrawn. A member that gets it late has its asker confirm it.
     * Only such a multicast uses the fields below. */
    bool is_revocable;
    bool is_eager;  /* forwarders pass each answer up at once */
    uint8_t fanout; /* 0 means SPAN_FANOUT */
    /* The bulk is large data beside the payload, which is sent only to members that lack it.
     * Multicasts with one bulk id share it. Only the origin has the bytes here. */
    uint64_t bulk_id;
    convene_slice bulk;
};

/* A subtree is one member that was asked, its head, and the others that it is to answer for. */
struct subtree {
    struct subtree *next;
    int head;
    bool has_answered, had_extra_tick;
    bool is_sent, is_finished;
    /* The head is not asked. Once it could be, the multicast fails and must be repeated. */
    bool is_held_back;
    int64_t silent_since; /* the head has been silent since then, if that holds the request back */
    size_t fed, wanted;   /* how much of the bulk it has been sent, and has asked for */
    struct rankset rest;
    int64_t asked_at, expect_by;
};

struct multicast {
    struct overlay *overlay;
    struct multicast_request request;
    int origin;
    struct tally tally; /* has all answers at the origin, and elsewhere those not yet passed up */
    int references;
    bool is_over, is_withdrawn;
    struct rankset pending;
    struct subtree *subtrees;
    int subtree_count;
    int asker;         /* is -1 at the origin */
    uint32_t restarts; /* is this member's restart count, as its asker knows it */
    uint64_t id, askers_id;
    int64_t started_at;
    int64_t grace, patience; /* as in base/timing.h */
    /* If a handler sets it, it runs before the tally is passed up. */
    void (*condense)(struct tally *tally);
    struct timer timer;
    struct timer flush; /* passes on answers before all have come */
    struct bulk *bulk;  /* is set until the multicast is over */
    struct multicast *prev_of_bulk, *next_of_bulk;
    void (*done)(void *arg, struct multicast *multicast);
    void *arg;
    UT_hash_handle hh, by_asker;
};

/* Starts a multicast, and returns a reference to release, or NULL without memory. The origin may be
 * among the targets. `done` may be NULL. It is called once, from a timer, unless the multicast is
 * released first. A released multicast still runs to its end. For a revocable one `done` is also
 * called whenever some answers have come, and may take them out of the tally. */
struct multicast *multicast_reduce(struct overlay *overlay, const struct multicast_request *request,
                                   const struct rankset *targets,
                                   void (*done)(void *arg, struct multicast *multicast), void *arg);
/* Does the same for a request that is one message, and is answered at once. */
struct multicast *multicast_message(struct overlay *overlay, uint8_t kind, wire_layout *layout,
                                    const void *message, const struct rankset *targets,
                                    void (*done)(void *arg, struct multicast *multicast),
                                    void *arg);
/* The multicast may be NULL. */
void multicast_release(struct multicast *multicast);

/* Ends a revocable multicast here, and tells those who were asked and have not finished. */
void multicast_withdraw(struct multicast *multicast);

/* A request's handler adds this member's answer to the tally, and then calls this. To answer later,
 * it holds a reference meanwhile. Adding is allowed only until `is_over`. */
void multicast_answer(struct multicast *multicast);
static inline void multicast_hold(struct multicast *multicast) { multicast->references++; }
/* This is safe after the close. */
void multicast_unref(struct multicast *multicast);

int multicast_on_request(struct overlay *overlay, struct link *link, const struct arrival *arrival);
int multicast_on_answer(struct overlay *overlay, struct link *link, const struct arrival *arrival);
/* Call this when some member may have gone down. */
void multicasts_review(struct overlay *overlay);
/* Tells whether this member has started a multicast of that kind that is not over. */
bool multicasts_include_own(const struct overlay *overlay, uint8_t kind);
/* Tells whether others owe this member answers of that kind, which it is to pass up. */
bool multicasts_are_forwarding(const struct overlay *overlay, uint8_t kind);
/* Passes up the answers so far, for a member that is leaving. */
void multicasts_hand_up(struct overlay *overlay);
void multicasts_close(struct overlay *overlay);

/* These are in subtree.c. The first asks those of `ranks` that are pending, and empties the set. */
void subtrees_fan_out(struct multicast *multicast, struct rankset *ranks);
/* Probes the heads that have not answered, routes around those that are overdue, and gives up on
 * those that have had their time. Returns when the next of them falls overdue. */
int64_t subtrees_tend(struct multicast *multicast);
void subtrees_on_answer(struct multicast *multicast, int head, int64_t next_within);
void subtrees_free(struct multicast *multicast);

/* Asks that head again. */
void subtrees_confirm(struct multicast *multicast, int head, uint64_t echo);

/* revoke.c */
/* Posts a message whose head holds only numbers. `body` is NULL except for a segment. */
int post_numbers(struct link *link, uint8_t type, uint64_t id, uint64_t first, uint64_t second,
                 const convene_slice *body);
/* Notes that the peer's clock read `stamp` a moment ago. */
void revoke_read_clock(struct link *link, uint64_t stamp);
/* Returns how long a revocable request has been on its way, or -1 if it needs to be confirmed. */
int64_t revoke_age(struct link *link, const struct multicast_head *head);
/* Handles the messages from MESSAGE_OUTDATED to MESSAGE_SEGMENT. */
int revoke_on_message(struct overlay *overlay, struct link *link, const struct arrival *arrival);

/* bulk.c */
/* Returns the fanout that gets that much data to that many members soonest. */
uint8_t bulk_fanout(size_t size, int members);
/* Gives a multicast its bulk, which another may have already. Returns false without memory. */
bool bulk_attach(struct multicast *multicast);
void bulk_detach(struct multicast *multicast);
/* Returns CONVENE_OK and gives the data, without a reference. If that is not here yet, it pulls it
 * and returns CONVENE_EPENDING, or CONVENE_ENOMEM. */
int bulk_fetch(struct multicast *multicast, convene_slice *data);
/* Pulls from this multicast's asker if nothing has come for a while. */
void bulk_tend(struct multicast *multicast);
void bulk_on_pull(struct multicast *multicast, int rank, uint64_t from, uint64_t to);
int bulk_on_segment(struct overlay *overlay, uint64_t id, uint64_t offset, convene_slice segment);

/* These are in absence.c. The first two take members out of `pending`, and add the reason to the
 * tally. */
void absence_mark(struct multicast *multicast, enum absence absence, const struct rankset *ranks);
/* Use this only for ranks that no forwarder answers for, since a forwarder may have an answer from
 * before their end. */
void absence_mark_down(struct multicast *multicast, const struct rankset *ranks);
/* Returns why the link's peer is silent. It also adds to the tally what that depends on. */
enum absence absence_of(struct overlay *overlay, const struct link *link, struct tally *tally);
/* Adds the membership records of those ranks, and their hosts where links know them. */
void absence_add_records(const struct overlay *overlay, const struct rankset *ranks,
                         struct tally *tally);
/* Adds the name of a host, unless it is NULL or the tally is full of them. */
void absence_add_host(struct tally *tally, int rank, const char *host);
void absence_add_note(struct tally *tally, int rank, const char *note);
/* Adds who is known to have joined or to have other settings, and this member's own troubles. */
void absence_add_knowledge(const struct overlay *overlay, struct tally *tally);
/* The origin calls this. It merges the records that the answers brought, and adds what the table
 * then says of `targets`. The tally is then ready for diagnose/fate.h. */
void absence_complete(struct overlay *overlay, const struct rankset *targets, struct tally *tally);

#endif
