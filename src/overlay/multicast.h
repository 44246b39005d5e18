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
    /* It can be withdrawn. It is not queued for a member that is silent, and a member that gets it
     * late has its asker confirm it. The other fields are only for such a one. */
    bool is_revocable;
    bool is_eager;  /* forwarders pass each answer up at once */
    uint8_t fanout; /* 0 for SPAN_FANOUT */
    /* Large data beside the payload, which only members that lack it are sent. Multicasts with one
     * id share it. Only the origin has the bytes here. */
    uint64_t bulk_id;
    convene_slice bulk;
};

/* One member that was asked, and the others that it is to answer for. */
struct subtree {
    struct subtree *next;
    int head;
    bool has_answered;
    bool is_sent, is_finished;
    int64_t silent_since; /* of the head, when the request was held back for that */
    size_t fed, wanted;   /* how much of the bulk it has been sent, and has asked for */
    struct rankset rest;
    int64_t asked_at, expect_by;
};

struct multicast {
    struct overlay *overlay;
    struct multicast_request request;
    int origin;
    struct tally tally; /* at the origin all so far; elsewhere what has not been passed up */
    int references;
    bool is_over, is_withdrawn;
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
    struct timer flush; /* passes on answers before all have come */
    struct bulk *bulk;  /* until it is over */
    struct multicast *prev_of_bulk, *next_of_bulk;
    void (*done)(void *arg, struct multicast *multicast);
    void *arg;
    UT_hash_handle hh, by_asker;
};

/* Returns a reference to release; NULL without memory. The origin may be among the targets. `done`
 * may be NULL; it is called once, from a timer, unless the multicast is released first. A released
 * multicast still runs to its end. For a revocable one `done` is also called whenever some answers
 * have come, and may take them out of the tally. */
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

/* For a revocable one. Ends it here, and tells those who were asked and have not finished. */
void multicast_withdraw(struct multicast *multicast);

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

/* Asks that head again. */
void subtrees_confirm(struct multicast *multicast, int head, uint64_t echo);

/* revoke.c */
/* Posts one of the messages whose head is numbers. `body` is NULL but for a segment. */
int post_numbers(struct link *link, uint8_t type, uint64_t id, uint64_t first, uint64_t second,
                 const convene_slice *body);
/* The peer's clock read `stamp` a moment ago. */
void revoke_read_clock(struct link *link, uint64_t stamp);
/* How long a revocable request has been on its way, or -1 if it needs to be confirmed. */
int64_t revoke_age(struct link *link, const struct multicast_head *head);
/* Takes MESSAGE_OUTDATED to MESSAGE_SEGMENT. */
int revoke_on_message(struct overlay *overlay, struct link *link, const struct arrival *arrival);

/* bulk.c */
/* The fanout that gets so much to so many members soonest. */
uint8_t bulk_fanout(size_t size, int members);
/* Gives a multicast its bulk, which another may have already. False without memory. */
bool bulk_attach(struct multicast *multicast);
void bulk_detach(struct multicast *multicast);
/* Gives CONVENE_OK and the data, without a reference; or pulls it and gives CONVENE_EPENDING; or
 * CONVENE_ENOMEM. */
int bulk_fetch(struct multicast *multicast, convene_slice *data);
/* Turns to this multicast's asker if nothing has come for a while. */
void bulk_tend(struct multicast *multicast);
void bulk_on_pull(struct multicast *multicast, int rank, uint64_t from, uint64_t to);
int bulk_on_segment(struct overlay *overlay, uint64_t id, uint64_t offset, convene_slice segment);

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
