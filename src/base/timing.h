/* The times of links, membership, diagnosis and leaving. They derive from the settings `grace`,
 * `dead_after` and `timeout`. */
#ifndef BASE_TIMING_H
#define BASE_TIMING_H

#include "base/util.h"

struct timing {
    int64_t grace;      /* how long a member may take to answer before it counts as absent */
    int64_t dead_after; /* how long refusals alone must last to count as a death */
    int64_t timeout;    /* how long a link keeps trying when nothing new asks for it */
    int64_t heartbeat;  /* how often an idle member probes its neighbours; 0 is never */
    int64_t patience;   /* how long a forwarder may be silent before it is routed around */
    int64_t round; /* how long a member waits for those above it in the tree to start a diagnosis */
    int64_t rivalry;  /* how long a shrink without a quorum waits for another coordinator */
    int64_t overtime; /* how long after its deadline such a shrink fails at the latest */
    int64_t stall;    /* a timer that fires later than this shows that the process did not run */

    /* These follow `grace` only up to its default, so that a long grace delays no healthy job. */
    int64_t watch;     /* how long an operation waits before it probes the members that it needs */
    int64_t in_flight; /* how long a member's last messages may take once it is known to be down */
    /* A second process that claims a rank waits this long for the first to answer. */
    int64_t claim;
    /* A member that was stalled waits this long for others to say why a peer is gone. */
    int64_t doubt;
    int64_t goodbye; /* how long a leaving member waits for its goodbye to be acknowledged */
    int64_t batch;   /* how long leave records are collected before they are passed on */
};

/* These times of a single link depend on the network, and not on the job's settings. */
#define ACK_DELAY (20 * MILLISECOND)
#define PING_GAP (50 * MILLISECOND)
#define RETRY_FIRST (2 * MILLISECOND)
#define RETRY_MOST (250 * MILLISECOND)
#define RETRY_FOR_MEMORY (10 * MILLISECOND)
#define DIAL_FIRST (500 * MILLISECOND) /* how long a dial without an answer gets */
#define DIAL_MOST (4 * SECOND)
#define LONG_SILENCE (600 * SECOND) /* after this silence, optional messages are not queued */
#define STALE_AFTER SECOND /* a channel that is silent for so long may have broken unnoticed */

/* An inspection gives members at most this long, since a person is waiting for it. */
#define INSPECT_GRACE (500 * MILLISECOND)

static inline struct timing timing_of(int64_t grace, int64_t dead_after, int64_t timeout) {
    int64_t unit = MAX(MIN(grace, SECOND), 100 * MILLISECOND);
    return (struct timing){.grace = grace,
                           .dead_after = dead_after,
                           .timeout = MAX(timeout, dead_after + 5 * grace),
                           .patience = MAX(grace / 5, MILLISECOND),
                           .round = 2 * grace,
                           .rivalry = 3 * grace / 2,
                           .overtime = 24 * grace / 5,
                           .stall = MAX(unit / 4, 100 * MILLISECOND),
                           .watch = unit / 10,
                           .in_flight = 3 * unit / 20,
                           .claim = 3 * unit / 10,
                           .doubt = unit,
                           .goodbye = 3 * unit / 10,
                           .batch = unit / 20};
}

#endif
