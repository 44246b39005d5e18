/* A context, and what its parts share. */
#ifndef ENGINE_CONTEXT_H
#define ENGINE_CONTEXT_H

#include <stdatomic.h>

#include "base/util.h"
#include "bootstrap/wireup.h"
#include "engine/settings.h"

/* The first byte of a message's head. These numbers travel. */
enum {
    MESSAGE_BLOCK = WIREUP_MESSAGE_TYPES, /* a state machine's; on the data lane */
    MESSAGE_CHECK,                        /* the call of a member that has waited a while */
    MESSAGE_CREDIT,
    MESSAGE_OFFER, /* data waits for the receiver to start an operation ... */
    MESSAGE_GO,    /* ... which it has */
    MESSAGE_ASK,   /* down a sweep */
    MESSAGE_ANSWER,
    MESSAGE_ALARM,
    MESSAGE_VERDICT,
    MESSAGE_SERVICE = 32 /* from here on they are the services' */
};

/* Something that calls the host, and so runs only at the end of a turn. Starts as {.run = f}. */
struct errand {
    void (*run)(struct errand *errand);
    struct errand *prev, *next; /* `prev` is NULL unless it is due */
};

/*   RUNNING -> DRAINING -> LEAVING -> SHUT -> CLOSED
 * While DRAINING, detached operations and roll calls may finish. CLOSED has only its handles. */
enum context_state {
    CONTEXT_RUNNING,
    CONTEXT_DRAINING,
    CONTEXT_LEAVING,
    CONTEXT_SHUT,
    CONTEXT_CLOSED
};

enum { RECENT_VERDICTS = 16, RECENT_GROUPS = 4, RECENT_CALLS = 4, CALL_SIZE = 24 };

/* How far this member got on a group, for its farewell. */
struct group_progress {
    uint64_t group; /* a hash of its identity */
    uint64_t unfinished;
    /* Its latest calls, newest first, if it could finish any of them without the others. */
    uint8_t call_count;
    unsigned char calls[RECENT_CALLS][CALL_SIZE];
};

struct convene_context {
    struct loop loop;
    struct wireup wireup;
    struct settings settings;
    enum context_state state;
    int references; /* the host's, and one for each group and each call that runs callbacks */

    convene_group *world;
    convene_group *groups; /* by identity; also those that only others have made yet */
    struct generation_run *generations;
    size_t generation_count;
    struct group_progress recent_groups[RECENT_GROUPS];
    struct layout *layout;   /* NULL until all have joined */
    int64_t turned_at;       /* when it last took in what had arrived */
    int64_t attentive_since; /* it has not been away for long since then */
    unsigned looks;
    int crowding; /* members for each processor of this host, rounded up */

    convene_op *pending; /* oldest first */
    int pending_count;
    bool has_succeeded;
    bool has_called_unseen; /* a verdict gave up on somebody's joining */
    int64_t failed_at;      /* when the latest collective ended, if it failed; else 0 */
    int64_t waited_at;      /* when a collective was last seen to be kept waiting */
    int64_t let_out_at;     /* when one last succeeded after waiting for longer than the grace */
    size_t granted;         /* credit that peers hold beyond the initial */
    struct timer review, flow_retry;
    uint32_t departures, departures_seen; /* count changes in who is gone */
    bool needs_pruning, needs_beginning;

    struct sweep *sweeps;
    uint64_t sweep_count;
    struct inquiry *inquiries;
    struct verdict *verdicts[RECENT_VERDICTS]; /* the newest first */

    struct errand *errands;
    bool in_callback, close_wanted, is_closing;
    _Atomic(struct post *) posts;
    atomic_int posters; /* threads inside convene_post */
    int wake_fd;
    struct post *taken_posts;
    struct errand post_errand;
    void (*notify)(convene_event event, int rank, void *arg);
    void *notify_arg;
    struct notice *notices;
    struct errand notice_errand;

    struct timer drain;
    int64_t drain_until;
    int failure; /* why it cannot go on, or CONVENE_OK */
    int last_status;
    char *failure_text, *last_error;
    struct services *services; /* theirs */
};

static inline struct pool *context_pool(const convene_context *context) {
    return context->loop.pool;
}

/* context.c */
void context_unref(convene_context *context);
/* Notes the text for convene_last_error, and returns `status`. */
int context_refuse(convene_context *context, int status, const char *format, ...) PRINTF_LIKE(3);
int context_no_memory(convene_context *context);
/* This member cannot go on: its operations fail, and it leaves. Safe from anywhere. */
void context_fail(convene_context *context, int status, const char *text);
/* Frees all but the handles. */
void context_destroy(convene_context *context);

/* progress.c */
void context_defer(convene_context *context, struct errand *errand);
void context_undefer(convene_context *context, struct errand *errand);
/* Takes in what has arrived, if the host has been away: a verdict may be waiting. */
void context_catch_up(convene_context *context);
/* Waits for something to happen, and serves it. False if the host's poller gave the wait up. */
bool context_wait_turn(convene_context *context);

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
void shutdown_write_farewell(void *arg, struct writer *farewell);

/* dispatch.c: from wire-up to the core's parts. */
extern const struct wireup_owner context_as_owner;
void context_review(struct timer *timer);

#endif
