/* The one way to route on a tree around missing members. Ranks here are the world's.
 *
 *   upstream.c   up a tree, to the nearest superior that answers
 *   multicast.c  down a tree to a set of members, and their merged answers back
 *   revoke.c     withdrawing a multicast, and knowing one that may have been withdrawn
 *   bulk.c       a multicast's large data, which is pulled down its tree in segments
 *   attach.c     the links that stay open, along which membership records spread
 *   heartbeat.c  probing while nothing is pending
 *   leave.c      saying goodbye to somebody who stays */
#ifndef OVERLAY_OVERLAY_H
#define OVERLAY_OVERLAY_H

#include "membership/membership.h"
#include "topology/span.h"

struct multicast;

/* This applies while members learn each other's addresses from rank 0, and not all have joined. */
enum directory_state {
    DIRECTORY_UNUSED,
    DIRECTORY_AWAY,     /* rank 0 does not answer */
    DIRECTORY_STARTING, /* it has only just begun to answer, and members are still checking in */
    DIRECTORY_SERVING
};

struct overlay_owner {
    /* This member is asked. The function adds to the tally and calls multicast_answer, now or
     * later. If it has not answered a revocable multicast, it is called again when that is
     * withdrawn, and when its bulk is complete. */
    void (*on_multicast)(void *arg, struct multicast *multicast);
    enum directory_state (*directory)(void *arg);
    /* This member has a new uplink, or none. */
    void (*on_uplink)(void *arg);
    /* A member that does not know that all have joined has attached to this one. */
    void (*on_newcomer)(void *arg, struct link *link);
};

/*   STAYING -> AWAITING_CHILDREN -> SAYING_GOODBYE -> LEFT */
enum leave_state { LEAVE_STAYING, LEAVE_AWAITING_CHILDREN, LEAVE_SAYING_GOODBYE, LEAVE_LEFT };

struct leave {
    enum leave_state state;
    convene_slice record;
    int64_t since, next_fallback_at;
    int fallbacks;  /* counts those that have been considered */
    bool was_heard; /* a member that stays has heard the goodbye */
    struct rankset told, unanswered;
};

struct heartbeat {
    struct timer timer;
    int64_t due;             /* is the time of the next beat */
    struct rankset suspects; /* have been suspected since all last answered */
    int64_t suspect_at;      /* it suspects none of those again before then */
};

/* Links stay open to the uplink, the nearest superior that may return, rank 0, and the ranks that
 * are being redialed. */
enum { SOUGHT_AT_ONCE = 16, KEPT_OPEN = 3 + SOUGHT_AT_ONCE };

struct overlay {
    struct membership *membership;
    struct links *links;
    struct loop *loop;
    const struct overlay_owner *owner;
    void *arg;
    int uplink;          /* is -1 at the root */
    int kept[KEPT_OPEN]; /* the superiors whose links are pinned, or -1 */
    int sought;          /* the latest of the lower ranks that were looked for */
    int64_t sought_at;
    struct timer review;
    int64_t confirm_at; /* by then the uplink has had the time to answer after the latest news */
    struct heartbeat heartbeat;
    struct multicast *multicasts;
    /* These are the multicasts that others have asked for, by their askers' ids. */
    struct multicast *revocable;
    struct bulk *bulks;
    uint64_t multicast_count;
    struct leave leave;
};

/* This counts the members that a search has probed. Failures come in runs of ranks, so each silent
 * one lets a few more be probed at once, up to a bound on the silent ones. */
struct probed {
    int silent, others;
};
static inline bool may_probe_more(struct probed probed) {
    return probed.others <= 4 * probed.silent && probed.silent < 256;
}

/* This is for upstream.c. It describes a tree over some members, in which this one is at
 * `position`. */
struct upstream {
    int position, count;
    /* Returns the world rank at a position, or -1 to pass that position over. */
    int (*rank_at)(const void *arg, int position);
    const void *arg;
    int64_t patience;   /* a superior that has been silent for so long is passed over */
    bool is_exhaustive; /* after its superiors, any lower position will do */
};
/* Returns the link to the nearest superior that is neither down nor silent, or NULL if there is
 * none or no memory. It probes those that it considers, so a later call chooses better. */
struct link *overlay_upstream(struct overlay *overlay, const struct upstream *tree);

/* attach.c */
void overlay_init(struct overlay *overlay, struct membership *membership,
                  const struct overlay_owner *owner, void *arg);
void overlay_review_within(struct overlay *overlay, int64_t delay);
/* There is news that must spread, so the uplink is replaced if it does not answer. */
void overlay_on_news(struct overlay *overlay);
void overlay_on_open(struct overlay *overlay, struct link *link);
void overlay_on_ended(struct overlay *overlay, struct link *link);
int overlay_on_attach(struct overlay *overlay, struct link *link, const struct arrival *arrival);
void overlay_free(struct overlay *overlay);

/* heartbeat.c */
void heartbeat_start(struct overlay *overlay);

/* These are in leave.c. The first takes ownership of the leave record. */
void overlay_leave(struct overlay *overlay, convene_slice record);
/* Call this after every turn from then on. It returns the time by which to call it again, or 0 once
 * this member has left. */
int64_t overlay_leave_step(struct overlay *overlay);
void overlay_say_goodbye(struct overlay *overlay, struct link *link);

#endif
