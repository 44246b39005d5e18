/* A sweep takes a request to a set of members down a forwarding tree, and brings back their
 * answers in one tally, merged on the way. A forwarder that is gone or silent is routed around, so
 * a member may be asked more than once, also long after the sweep has ended. Ranks are the world's.
 *
 * Each member that takes part has one of these for each time it is asked. */
#ifndef ENGINE_SWEEP_H
#define ENGINE_SWEEP_H

#include "engine/context.h"

/* These numbers travel. */
enum sweep_kind { SWEEP_QUERY, SWEEP_VERDICT, SWEEP_SERVICE = 8 /* and above */ };

/* The first byte of a tally's key. Those below SWEEP_KEYS are the sweep's own. */
enum { KEY_ANSWERED, KEY_ABSENT /* and an absence */, KEY_HOST /* and a name */, SWEEP_KEYS = 8 };

/* Why a member gave no answer, as the one that asked it saw it. */
enum absence {
    ABSENT_DEAD,
    ABSENT_LEFT,
    ABSENT_VANISHED, /* it had joined and no longer listens; whether it said goodbye is not known */
    ABSENT_REFUSED,  /* it does not listen, and was not known to have joined */
    ABSENT_MISFIT,
    ABSENT_SILENT,
    ABSENT_NO_ANSWER,
    ABSENT_CANNOT_TELL,
    ABSENT_UNASKED,  /* there was no address, or no time */
    ABSENT_UNLISTED, /* rank 0 answers, and has no address for it */
    ABSENCES
};

struct sweep_request {
    uint8_t kind;
    int64_t budget;     /* it ends after so long at the latest */
    int64_t least_wait; /* a member that was given less time is not called silent, but unasked */
    convene_slice payload;
};

struct sweep {
    convene_context *context;
    struct sweep_request request;
    int origin;
    struct tally tally; /* at the origin all so far; elsewhere what has not been passed up */
    int references;
    bool is_over;
    bool was_cut_off; /* from the addresses, at some time */
    struct rankset pending;
    struct branch *branches;
    int branch_count;
    int asker;     /* -1 at the origin */
    uint32_t life; /* of this member, as its asker knows it */
    uint64_t id, askers_id;
    int64_t started_at, until;
    struct timer timer;
    void (*done)(void *arg, struct sweep *sweep);
    void *arg;
    UT_hash_handle hh;
};

/* Sets out, and returns a reference to release; NULL without memory. The origin may be among the
 * targets. `done` may be NULL; it is called once, from a timer, unless the sweep is released first.
 * A released sweep still runs to its end. */
struct sweep *sweep_start(convene_context *context, const struct sweep_request *request,
                          const struct rankset *targets,
                          void (*done)(void *arg, struct sweep *sweep), void *arg);
void sweep_release(struct sweep *sweep);

/* Whoever handles a request adds this member's answer to sweep->tally and then calls this; if not
 * at once, it holds the sweep meanwhile. Adding is allowed only while !sweep->is_over. */
void sweep_answer(struct sweep *sweep);
static inline void sweep_hold(struct sweep *sweep) { sweep->references++; }
/* Safe after the close. */
void sweep_unref(struct sweep *sweep);

/* Adds to `ranks` those with that absence, who did not answer by another way. */
void sweep_absent(const struct tally *tally, enum absence absence, struct rankset *ranks);
/* Adds the name of that rank's host, if it is known and the tally is not full of them. */
void sweep_add_host(convene_context *context, struct tally *tally, int rank);
/* How long a forwarder may be silent before it is routed around. */
static inline int64_t sweep_patience(const convene_context *context) {
    return context->settings.grace / 5;
}

int sweep_on_ask(convene_context *context, struct link *link, const struct arrival *arrival);
int sweep_on_answer(convene_context *context, struct link *link, const convene_slice *body);
void sweeps_on_ended(convene_context *context, const struct link *link);
/* Whether some member has yet to be handed a request by this one. */
bool sweeps_are_forwarding(const convene_context *context);
/* For a member that is leaving: passes up what it has of that kind. True while others owe more. */
bool sweeps_hand_up(convene_context *context, uint8_t kind);
void sweeps_close(convene_context *context);

/* dispatch.c: to the handler of the sweep's kind. */
void context_on_sweep(struct sweep *sweep);

#endif
