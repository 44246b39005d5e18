/* Operations: what every kind has in common. A kind embeds convene_op as its first member. */
#ifndef ENGINE_OP_H
#define ENGINE_OP_H

#include "engine/group.h"

enum { OPS_PENDING_MAX = 1 << 20 };

/* Only `describe` and `on_timer` are required. The `on_` functions are called while it is pending,
 * never from inside another of the same operation, and may end it. */
struct op_class {
    /* Such as "allgather 7"; " on world" is added. */
    void (*describe)(const convene_op *op, struct text *text);
    /* At the deadline, or earlier after op_wake_at. It ends the operation or wakes it again. */
    void (*on_timer)(convene_op *op);
    /* Some member may be down or restarted that was not before. */
    void (*on_change)(convene_op *op);
    /* A report covers it; without this it just fails. */
    void (*on_report)(convene_op *op, struct report *report);
    /* convene_cancel; without it the operation just ends. */
    void (*on_cancel)(convene_op *op);
    /* convene_op_free; it goes on. */
    void (*on_free)(convene_op *op);
    /* The host has moved the deadline. This must not end it. */
    void (*on_deadline)(convene_op *op);
    /* It has ended, for whatever reason: let go of all but the results. */
    void (*stop)(convene_op *op);
    /* Free the results. The context may be closed. */
    void (*destroy)(convene_op *op);
    /* After it has ended, however. The rank is the group's, and in range. */
    const void *(*result)(const convene_op *op, int rank, size_t *size);
    /* If its result is one member's: that rank of the group, or -1 while it is not known. */
    int (*owner)(const convene_op *op);
    /* The link on which it expects its next message, or NULL. A wait polls that one. */
    struct link *(*next_link)(const convene_op *op);
    /* Its state, and the world ranks that it waits for. */
    const char *(*inspect)(const convene_op *op, struct rankset *awaited);
    /* If a host may be held up by it: fills in the id and the members that a diagnosis queries. */
    void (*blocker)(const convene_op *op, struct blocker *blocker);
    /* Whether it takes data to others, so that a shutdown waits for it once it has been freed. */
    bool (*delivers)(const convene_op *op);
    bool is_collective;
    bool has_early_results; /* `result` may be asked while it is pending */
    /* Whether it goes on through a shutdown, an abort and a failure of the context. */
    bool outlasts_shutdown;
};

struct convene_op {
    const struct op_class *class;
    convene_context *context;
    convene_group *group;
    int status;
    int references; /* the host's, one while it is pending, and one for each who is inside it */
    bool is_detached;
    uint8_t suspicions; /* a bit for each urgency with which a diagnosis is requested */
    uint64_t serial;
    int64_t started_at, deadline, ended_at;
    int64_t overdue_at; /* when it asked for a diagnosis of its deadline, or 0 */
    struct timer timer;
    struct report *report; /* the fates and the cause, if it failed */
    char *message;
    convene_group *made; /* until convene_op_group hands it over */
    void (*done)(convene_op *op, void *arg);
    void *arg;
    struct deferred deferred;
    convene_op *prev, *next; /* while it is pending */
};

/* Checks the two arguments that every starting call has, and that the context runs. `name` is the
 * call's, for the error. Sets *op to NULL. */
int op_check(convene_group *group, convene_op **op, const char *name);
/* A pending operation of `size` zeroed bytes, with the group's timeout. NULL without memory. */
void *op_new(convene_group *group, const struct op_class *class, size_t size);
/* The same for a caller that has just read the clock. */
void *op_new_now(convene_group *group, const struct op_class *class, size_t size);
/* Ends it if its group is aborted or its context has failed, and says whether it has ended.
 * Every kind asks this before it does anything. */
bool op_is_stillborn(convene_op *op);
/* Has on_timer called then, or at the deadline if that is sooner and still to come. */
void op_wake_at(convene_op *op, int64_t when);
static inline bool op_is_pending(const convene_op *op) { return op->status == CONVENE_EPENDING; }

static inline bool op_delivers(const convene_op *op) {
    return op->class->delivers && op->class->delivers(op);
}
/* Such as "allgather 7 on world". */
void op_describe(const convene_op *op, struct text *text);

/* These end it, unless it has ended. A detached one is then freed, unless it is held. */
void op_succeed(convene_op *op);
/* Takes a reference of its own. `note` is added to the report's text. */
void op_fail_by(convene_op *op, struct report *report, const char *note);
/* With nobody to blame. */
void op_fail(convene_op *op, int status, const char *format, ...) PRINTF_LIKE(3);

/* If this member closes before anything else has succeeded, that failure is to blame. */
void op_excuse(convene_context *context, struct report *report);

static inline void op_hold(convene_op *op) { op->references++; }
void op_unref(convene_op *op);

/* Calls `visit` for each that is pending now, unless it has ended by its turn. */
void ops_each(convene_context *context, void (*visit)(convene_op *op, void *arg), void *arg);

#endif
