/* A context holds the state of each room. */
#ifndef ENGINE_CONTEXT_H
#define ENGINE_CONTEXT_H

#include <pthread.h>
#include <stdatomic.h>

#include "bootstrap/bootstrap.h"
#include "diagnose/report.h"
#include "engine/settings.h"
#include "transport/shm/segment.h"

/* Deferred work calls the host, and so runs only at the end of a turn. It starts as {.run = f}. */
struct deferred {
    void (*run)(struct deferred *deferred);
    bool is_own; /* it does not call the host after all, so the progress thread may run it */
    struct deferred *prev, *next; /* `prev` is NULL unless it is due */
};

/*   RUNNING -> DRAINING -> FLUSHING -> LEAVING -> SHUT -> CLOSED
 * shutdown.c says what each waits for. A closed context has only its handles. */
enum context_state {
    CONTEXT_RUNNING,
    CONTEXT_DRAINING,
    CONTEXT_FLUSHING,
    CONTEXT_LEAVING,
    CONTEXT_SHUT,
    CONTEXT_CLOSED
};

enum { RECENT_GROUPS = 16, RECENT_FAILURES = 16, RECENT_DECISIONS = 4 };

struct groups {
    convene_group *world;
    convene_group *table; /* finds them by identity, also those that only other members have made */
    struct generation_block *generations, *least_used;
    struct timer expiry; /* drops old groups that only other members have made */
    uint64_t pruned_at;
    /* This has the progress of the groups that were freed last, the newest first. */
    struct progress *freed[RECENT_GROUPS];
};

struct ops {
    convene_op *pending; /* oldest first */
    int pending_count;
    convene_op *waited;  /* is the operation that the host is inside convene_wait for */
    int64_t released_at; /* is when a long wait last ended, or 0 */
    bool has_succeeded;
    /* This is the latest failure, until an operation that started later succeeds. */
    struct report *excuse;
    uint64_t excuse_serial;
};

struct flows {
    size_t granted; /* is the credit that peers hold beyond the initial amount */
    struct timer retry;
};

struct diagnoses {
    struct diagnosis *table;
    struct member_diagnosis *of_members;
    struct report *failures[RECENT_FAILURES], *decisions[RECENT_DECISIONS]; /* the newest first */
    bool lacks_decisions; /* an older decision has been dropped */
    uint64_t ballot; /* is the highest that this member has used or been outbid by, in any group */
};

struct inspections {
    struct observation *observations;
    struct held_survey *held;
};

struct own_listing {
    bool is_settled; /* it has been written, or is not going to be */
    char *path;
};

/* The review does work that must not happen in the middle of a link's or a state machine's. */
struct review {
    struct timer timer, trim;
    bool has_settled, has_counted, has_changed, needs_pruning;
};

struct callbacks {
    struct deferred *due;
    struct deferred *own; /* with a progress thread, this lists the due work that has `is_own` */
    pthread_t runner;     /* is the thread that runs callbacks, if one does */
    bool is_inside, close_wanted, is_closing;
};

struct posts {
    _Atomic(struct post *) stack;
    atomic_int posters; /* counts the threads inside convene_post */
    int wake_fd;
    struct post *taken;
    struct deferred deferred;
};

struct events {
    void (*notify)(convene_event event, int rank, void *arg);
    void *arg;
    struct notice *notices;
    struct deferred deferred;
};

struct shutdown {
    struct timer timer;
    int64_t began_at, looks_at;
    int losses, loss_status; /* the status and the text are those of the first loss */
    char *loss;
};

struct errors {
    int failure; /* why this member cannot go on, or CONVENE_OK */
    int last_status;
    char *failure_text, *last_text;
};

struct sharing {
    struct share *shares;
    int count;
    struct board_budget budget;
};

struct spin {
    int64_t turned_at; /* is when the member last read its input */
    unsigned looks;
    int per_cpu; /* members for each processor of this host, rounded up */
};

struct convene_context {
    struct loop loop;
    struct settings settings;
    struct lock *lock; /* is NULL unless progress is `thread` */
    enum context_state state;
    /* This has one for the host, one for each group, and one for each call that runs callbacks. */
    int references;

    struct links links;
    struct membership membership;
    struct overlay overlay;
    struct bootstrap bootstrap;

    struct groups groups;
    struct ops ops;
    struct flows flows;
    struct diagnoses diagnoses;
    struct inspections inspections;
    struct own_listing listing;
    struct review review;
    struct callbacks callbacks;
    struct posts posts;
    struct events events;
    struct shutdown shutdown;
    struct errors errors;
    struct spin spin;
    struct sharing sharing;

    const struct service *const *registry; /* ends with NULL */
    struct services *services;             /* is the services' own state */
};

static inline struct pool *context_pool(const convene_context *context) {
    return context->loop.pool;
}

/* context.c */
void context_unref(convene_context *context);
/* Notes the text for convene_last_error, and returns `status`. */
int context_refuse(convene_context *context, int status, const char *format, ...) PRINTF_LIKE(3);
const char *context_last_error(const convene_context *context);
int context_no_memory(convene_context *context);
/* Fails this member's operations and makes it leave. It is safe to call from anywhere. */
void context_fail(convene_context *context, int status, const char *text);
void context_defer(convene_context *context, struct deferred *deferred);
void context_undefer(convene_context *context, struct deferred *deferred);
/* Tells whether convene_progress would run a callback. */
bool context_has_callbacks(const convene_context *context);
/* Returns when the next turn is due even if nothing arrives. It is the last call before a sleep. */
int64_t context_due(const convene_context *context);
/* Converts a time to a timeout for poll. */
int context_milliseconds_until(const convene_context *context, int64_t due);
/* Waits at most that many ms, and reads what has arrived. */
void context_take_in(convene_context *context, int milliseconds);
/* Reads what has arrived if the host has been away, since a failure report may be waiting. */
void context_catch_up(convene_context *context);
/* Finds the names of hosts in a tally, which may be NULL, and in what this member knows. */
struct host_names context_hosts(convene_context *context, const struct tally *const *tally);
/* Notes that something which was accepted will not be delivered, for the shutdown to report. */
void context_note_loss(convene_context *context, int status, const char *text);

/* These are in listing.c. The first does nothing until the address and the keys are known. */
void listing_write(convene_context *context);
void listing_remove(convene_context *context);

/* post.c */
int posts_open(convene_context *context, convene_error *error);
void posts_collect(convene_context *context);
void posts_close(convene_context *context);

/* These are in events.c. `ranks` is NULL for an event without any. */
void context_notify(convene_context *context, convene_event event, const struct rankset *ranks);
void notices_free(convene_context *context);

/* shutdown.c */
void shutdown_begin(convene_context *context);
void shutdown_step(convene_context *context);
/* Stops all timers and background work, and closes the transports. */
void shutdown_fall_silent(convene_context *context);

/* This is in dispatch.c. It connects the rooms to each other, once the loop is open. */
void context_assemble(convene_context *context, const struct link_options *links,
                      const struct bootstrap_options *bootstrap);

#endif
