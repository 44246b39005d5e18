/* This is what all kinds of operation have in common. A kind embeds convene_op as its first
 * member. */
#ifndef ENGINE_OP_H
#define ENGINE_OP_H

#include "engine/group.h"

enum { OPS_PENDING_MAX = 1 << 20 };

/* Only `describe` and `on_timer` are required. The `on_` functions are called while it is pending,
 * never from inside another of the same operation, and may end it. */
struct op_class {
    /* Writes a name such as "allgather 7", to which " on world" is added. */
    void (*describe)(const convene_op *op, struct text *text);
    /* Runs at the deadline, or earlier after op_wake_at. It must end the operation or wake it
     * again. */
    void (*on_timer)(convene_op *op);
    /* Runs when some member may have gone down or been restarted. */
    void (*on_change)(convene_op *op);
    /* Runs when a report covers the operation. Without this function it just fails. */
    void (*on_report)(convene_op *op, struct report *report);
    /* Serves convene_cancel. Without this function the operation just ends. */
    void (*on_cancel)(convene_op *op);
    /* Serves convene_op_free. The operation goes on. */
    void (*on_free)(convene_op *op);
    /* Runs when the host has moved the deadline. It must not end the operation. */
    void (*on_deadline)(convene_op *op);
    /* Runs when the operation has ended, for whatever reason. It releases all but the results. */
    void (*stop)(convene_op *op);
    /* Frees the results. The context may be closed. */
    void (*destroy)(convene_op *op);
    /* Gives a result after any kind of end. The rank is a valid one of the group. */
    const void *(*result)(const convene_op *op, int rank, size_t *size);
    /* If the result is one member's, this returns that rank of the group, or -1 while it is not
     * known. */
    int (*owner)(const convene_op *op);
    /* Returns the link on which the next message is expected, or NULL. A wait polls that link. */
    struct link *(*next_link)(const convene_op *op);
    /* Returns the operation's state, and adds the world ranks that it waits for. */
    const char *(*inspect)(const convene_op *op, struct rankset *awaited);
    /* Fills in the id and the members that a diagnosis queries. Any kind that may hold up a host
     * has it. */
    void (*blocker)(const convene_op *op, struct blocker *blocker);
    /* Tells whether it takes data to others, so that a shutdown waits for it once it has been
     * freed. */
    bool (*delivers)(const convene_op *op);
    bool is_collective;
    bool has_early_results; /* `result` may be asked while it is pending */
    /* The operation goes on through a shutdown, an abort and a failure of the context. */
    bool outlasts_shutdown;
};

struct convene_op {
    const struct op_class *class;
    convene_context *context;
    convene_group *group;
    int status;
    /* This has one for the host, one while it is pending, and one for each call that is using it.
     */
    int references;
    bool is_detached;
    uint8_t suspicions; /* a bit for each urgency with which a diagnosis is requested */
    uint64_t serial;
    int64_t started_at, deadline, ended_at;
    int64_t overdue_at; /* is when it asked for a diagnosis of its deadline, or 0 */
    struct timer timer;
    struct report *report; /* the fates and the cause, if it failed */
    char *message;
    convene_group *made; /* is a new group, until convene_op_group hands it over */
    void (*done)(convene_op *op, void *arg);
    void *arg;
    struct deferred deferred;
    convene_op *prev, *next; /* these link it while it is pending */
};

/* Checks the two arguments that every starting call has, and that the context runs. `name` is the
 * call's, for the error. Sets *op to NULL. */
int op_check(convene_group *group, convene_op **op, const char *name);
/* Makes a pending operation of `size` zeroed bytes, with the group's timeout. Returns NULL without
 * memory. */
void *op_new(convene_group *group, const struct op_class *class, size_t size);
/* Does the same for a caller that has just read the clock. */
void *op_new_now(convene_group *group, const struct op_class *class, size_t size);
/* Ends the operation if its group is aborted or its context has failed, and tells whether it has
 * ended. Every kind asks this before it does anything. */
bool op_is_stillborn(convene_op *op);
/* Has on_timer called then, or at the deadline if that is sooner and still to come. */
void op_wake_at(convene_op *op, int64_t when);
static inline bool op_is_pending(const convene_op *op) { return op->status == CONVENE_EPENDING; }

static inline bool op_delivers(const convene_op *op) {
    return op->class->delivers && op->class->delivers(op);
}
/* Writes a text such as "allgather 7 on world". */
void op_describe(const convene_op *op, struct text *text);

/* These end the operation, unless it has ended. A detached one is then freed, unless it is held. */
void op_succeed(convene_op *op);
/* Takes a reference of its own. `note` is added to the report's text. */
void op_fail_by(convene_op *op, struct report *report, const char *note);
/* Fails the operation with nobody to blame. */
void op_fail(convene_op *op, int status, const char *format, ...) PRINTF_LIKE(3);

/* Remembers a failure. If this member closes before anything else succeeds, others blame that
 * failure's culprits instead. */
void op_excuse(convene_context *context, struct report *report);

static inline void op_hold(convene_op *op) { op->references++; }
void op_unref(convene_op *op);

/* Calls `visit` for each operation that is pending now, unless it has ended by its turn. */
void ops_each(convene_context *context, void (*visit)(convene_op *op, void *arg), void *arg);

#endif
