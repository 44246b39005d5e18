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

/* Where members learn each other's addresses from rank 0, and not all have joined yet. */
enum directory_state {
    DIRECTORY_UNUSED,
    DIRECTORY_AWAY,     /* rank 0 does not answer */
    DIRECTORY_STARTING, /* it has only just begun to, and members are still checking in */
    DIRECTORY_SERVING
};

struct overlay_owner {
    /* This member is asked. It adds to the tally and calls multicast_answer, now or later. For a
     * revocable multicast that it has not answered, this comes again when that is withdrawn and
     * when its bulk is complete. */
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
    int fallbacks;  /* how many have been considered */
    bool was_heard; /* by a member that stays */
    struct rankset told, unanswered;
};

struct heartbeat {
    struct timer timer;
    int64_t due;             /* of the next beat */
    struct rankset suspects; /* since all last answered */
    int64_t suspect_at;      /* it suspects none of those again before then */
};

/* The uplink, the nearest superior that may return, rank 0, and those that are being looked for. */
enum { SOUGHT_AT_ONCE = 16, KEPT_OPEN = 3 + SOUGHT_AT_ONCE };

struct overlay {
    struct membership *membership;
    struct links *links;
    struct loop *loop;
    const struct overlay_owner *owner;
    void *arg;
    int uplink;          /* -1 at the top */
    int kept[KEPT_OPEN]; /* the superiors whose links are pinned, or -1 */
    int sought;          /* the latest of the lower ranks that were looked for */
    int64_t sought_at;
    struct timer review;
    struct heartbeat heartbeat;
    struct multicast *multicasts;
    struct multicast *revocable; /* those that others have asked for, by their askers' ids */
    struct bulk *bulks;
    uint64_t multicast_count;
    struct leave leave;
};

/* Counts the members that a search has probed. Failures come in runs of ranks, so each silent one
 * lets a few more be probed at once, up to a bound on the silent ones. */
struct probed {
    int silent, others;
};
static inline bool may_probe_more(struct probed probed) {
    return probed.others <= 4 * probed.silent && probed.silent < 256;
}

/* upstream.c. A tree over some of the members, of which this one is at `position`. */
struct upstream {
    int position, count;
    /* The world rank at a position, or -1 if that one is to be passed over. */
    int (*rank_at)(const void *arg, int position);
    const void *arg;
    int64_t patience;   /* a superior that has been silent for so long is passed over */
    bool is_exhaustive; /* after its superiors, any lower position will do */
};
/* The link to the nearest superior that is neither down nor silent; NULL if there is none, or no
 * memory. It probes those that it considers, so the choice improves when it is made again. */
struct link *overlay_upstream(struct overlay *overlay, const struct upstream *tree);

/* attach.c */
void overlay_init(struct overlay *overlay, struct membership *membership,
                  const struct overlay_owner *owner, void *arg);
void overlay_review_within(struct overlay *overlay, int64_t delay);
void overlay_on_open(struct overlay *overlay, struct link *link);
void overlay_on_ended(struct overlay *overlay, struct link *link);
int overlay_on_attach(struct overlay *overlay, struct link *link, const struct arrival *arrival);
void overlay_free(struct overlay *overlay);

/* heartbeat.c */
void heartbeat_start(struct overlay *overlay);

/* leave.c. Takes the leave record over. */
void overlay_leave(struct overlay *overlay, convene_slice record);
/* To be called after every turn from then on. Gives the time by which to call it again, or 0 once
 * this member has left. */
int64_t overlay_leave_step(struct overlay *overlay);
void overlay_say_goodbye(struct overlay *overlay, struct link *link);

#endif
