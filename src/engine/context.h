/* A context, which holds the state of each room. */
#ifndef ENGINE_CONTEXT_H
#define ENGINE_CONTEXT_H

#include <pthread.h>
#include <stdatomic.h>

#include "bootstrap/bootstrap.h"
#include "diagnose/report.h"
#include "engine/settings.h"
#include "transport/shm/segment.h"

/* Something that calls the host, and so runs only at the end of a turn. Starts as {.run = f}. */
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
    convene_group *table; /* by identity; also those that only others have made yet */
    struct generation_block *generations, *least_used;
    struct timer expiry; /* drops old groups that only other members have made */
    uint64_t pruned_at;
    struct progress *freed[RECENT_GROUPS]; /* of those that were freed last, the newest first */
};

struct ops {
    convene_op *pending; /* oldest first */
    int pending_count;
    convene_op *waited;  /* the one that the host is inside convene_wait for */
    int64_t released_at; /* when a long wait last ended; 0 if never */
    bool has_succeeded;
    struct report *excuse; /* the latest failure, until an operation that started later succeeds */
    uint64_t excuse_serial;
};

struct flows {
    size_t granted; /* credit that peers hold beyond the initial */
    struct timer retry;
};

struct diagnoses {
    struct diagnosis *table;
    struct member_diagnosis *of_members;
    struct report *failures[RECENT_FAILURES], *decisions[RECENT_DECISIONS]; /* the newest first */
};

struct inspections {
    struct observation *observations;
    struct held_survey *held;
};

struct own_listing {
    bool is_settled; /* it has been written, or is not going to be */
    char *path;
};

/* Work that must not happen in the middle of a link's or a state machine's. */
struct review {
    struct timer timer, trim;
    bool has_settled, has_counted, has_changed, needs_pruning;
};

struct callbacks {
    struct deferred *due;
    struct deferred *own; /* instead of `due` for those that are, if there is a progress thread */
    pthread_t runner;     /* who is inside, if there is one */
    bool is_inside, close_wanted, is_closing;
};

struct posts {
    _Atomic(struct post *) stack;
    atomic_int posters; /* threads inside convene_post */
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
    int losses, loss_status; /* the status and the text are those of the first */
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
    int64_t turned_at; /* when it last took in what had arrived */
    unsigned looks;
    int per_cpu; /* members for each processor of this host, rounded up */
};

struct convene_context {
    struct loop loop;
    struct settings settings;
    struct lock *lock; /* NULL unless progress is `thread` */
    enum context_state state;
    int references; /* the host's, and one for each group and each call that runs callbacks */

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
    struct services *services;             /* theirs */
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
/* This member cannot go on: its operations fail, and it leaves. Safe from anywhere. */
void context_fail(convene_context *context, int status, const char *text);
void context_defer(convene_context *context, struct deferred *deferred);
void context_undefer(convene_context *context, struct deferred *deferred);
/* Whether convene_progress would run a callback. */
bool context_has_callbacks(const convene_context *context);
/* The last call before a sleep: when the next turn is due, whatever arrives. */
int64_t context_due(const convene_context *context);
/* As a timeout for poll. */
int context_milliseconds_until(const convene_context *context, int64_t due);
/* Waits that many ms at most, and takes in what has arrived. */
void context_take_in(convene_context *context, int milliseconds);
/* Takes in what has arrived if the host has been away, as a failure report may be waiting. */
void context_catch_up(convene_context *context);
/* The names of hosts from a tally, which may be NULL, and from what this member knows. */
struct host_names context_hosts(convene_context *context, const struct tally *const *tally);
/* Notes that something which was accepted will not be delivered, for the shutdown to report. */
void context_note_loss(convene_context *context, int status, const char *text);

/* listing.c. The first does nothing until the address and the keys are known. */
void listing_write(convene_context *context);
void listing_remove(convene_context *context);

/* post.c */
int posts_open(convene_context *context, convene_error *error);
void posts_collect(convene_context *context);
void posts_close(convene_context *context);

/* events.c. `ranks` is NULL for an event without any. */
void context_notify(convene_context *context, convene_event event, const struct rankset *ranks);
void notices_free(convene_context *context);

/* shutdown.c */
void shutdown_begin(convene_context *context);
void shutdown_step(convene_context *context);
/* Ends all that runs by itself, and closes the transports. */
void shutdown_fall_silent(convene_context *context);

/* dispatch.c. Joins the rooms to each other, once the loop is open. */
void context_assemble(convene_context *context, const struct link_options *links,
                      const struct bootstrap_options *bootstrap);

#endif
