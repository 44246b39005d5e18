/* Runs a state machine as a group's next collective. It numbers the collective, carries its
 * messages, and watches for failures. */
#ifndef ENGINE_COLLECTIVE_H
#define ENGINE_COLLECTIVE_H

#include "diagnose/signature.h"
#include "engine/op.h"

/* These match the functions of coll.h, which say what each must do. Those from `finish` on may be
 * NULL. */
struct machine_class {
    int (*start)(void *machine, const struct layout *layout, const struct coll_actions *out);
    int (*message)(void *machine, int from, const struct coll_tag *tag, const convene_slice *body,
                   const struct coll_actions *out);
    bool (*is_done)(const void *machine);
    const char *(*state_name)(const void *machine);
    void (*awaited)(const void *machine, struct rankset *ranks);
    void (*vouched)(const void *machine, struct rankset *ranks);
    void (*free)(void *machine); /* the context may be closed */
    /* Runs just before the operation succeeds. An error fails it, on this member alone. */
    int (*finish)(void *machine);
    int (*next_sender)(const void *machine);
    const void *(*result)(const void *machine, int rank, size_t *size);
    /* A machine that uses the layout must have this. */
    void (*insist)(void *machine, const struct coll_actions *out);
    bool (*place)(const void *machine, int from, const struct coll_tag *tag, size_t size,
                  convene_slice *place);
    /* A machine that borrows the caller's buffers has both of these. The second acts as coll_detach
     * if the machine goes on, and else as coll_release. */
    convene_buffer *(*loan)(const void *machine);
    int (*detach)(void *machine, bool goes_on);
};

/* The machine of this class is a struct coll. */
extern const struct machine_class coll_machine;

/* This says what a collective does about the layout of hosts. hosts.c explains it. */
enum layout_use { LAYOUT_UNUSED, LAYOUT_AWAITED, LAYOUT_IF_KNOWN, LAYOUT_BY_CENSUS };

struct collective {
    convene_op op;
    uint64_t number;
    UT_hash_handle hh;
    unsigned char call[CALL_SIZE];
    const struct machine_class *class;
    void *machine;
    struct send_record *record;
    int last_receiver; /* a world rank */
    enum layout_use layout_use;
    uint16_t hosts; /* is its value of HEAD_HOSTS */
    bool synchronizes, has_begun, is_stepping, is_short_of_memory, has_lingered;
    struct timer linger;
};

struct shrink {
    convene_op op;
    uint64_t number;
    struct shrink *next; /* is used while it is pending */
};

/* Call op_check first. This takes ownership of the machine, also if it fails. A NULL machine means
 * that memory ran out. */
int collective_start(convene_group *group, const struct coll_call *call,
                     const struct machine_class *class, void *machine, convene_op **op);
/* Does the same, for a caller that has just called context_catch_up. Nothing then comes between
 * that and the numbering. */
int collective_launch(convene_group *group, const struct coll_call *call,
                      const struct machine_class *class, void *machine, convene_op **op);
/* Returns the collective that gave a machine these actions. */
static inline struct collective *collective_of_actions(const struct coll_actions *out) {
    return out->arg;
}
/* Starts the collective's machine, which may have replaced its first. */
int collective_start_machine(struct collective *collective, const struct coll_actions *out);
/* Runs an event of the machine that no message brings. `from` is the world rank to name if it gives
 * CONVENE_EPROTOCOL. */
void collective_step(struct collective *collective,
                     int (*event)(struct collective *collective, const struct coll_actions *out),
                     int from);
/* Returns the machine of an operation that has succeeded, or NULL if it is not of that class. */
void *collective_machine(const convene_op *op, const struct machine_class *class);
/* Returns the link on which the next message is likely to come, or NULL. */
struct link *collective_next_link(const convene_op *op);

static inline struct collective *collective_find(const convene_group *group, uint64_t number) {
    struct collective *found = group->newest;
    if (found && found->number == number) return found;
    HASH_FIND_BYHASHVALUE(hh, group->pending, &number, sizeof number, (unsigned)number, found);
    return found;
}

/* Walks the group's pending collectives, oldest first. `after` is NULL for the first. */
static inline struct collective *collective_next(const convene_group *group,
                                                 const struct collective *after) {
    if (after && after == group->newest) return NULL;
    struct collective *next = after ? after->hh.next : group->pending;
    return next ? next : group->newest;
}

/* Returns the collective or the shrink with that id, if it is pending here. */
static inline convene_op *group_pending_op(const convene_group *group, const struct op_id *id) {
    if (id->series == SERIES_COLLECTIVE)
        return (convene_op *)collective_find(group, group_number(group, id->index));
    struct shrink *shrink = group->pending_shrinks;
    while (shrink && index_of(shrink->number) != id->index) shrink = shrink->next;
    return (convene_op *)shrink;
}

/* Rank 0 holds a collective back while the others map the group's board. */
static inline bool collective_is_held(const struct collective *collective) {
    return collective->op.group->held == collective->number + 1;
}

static inline bool collective_awaits_census(const struct collective *collective) {
    return collective->layout_use == LAYOUT_BY_CENSUS && collective->op.context->bootstrap.layout;
}

static inline struct op_id collective_id(const struct collective *collective) {
    return (struct op_id){collective->op.group->id, SERIES_COLLECTIVE,
                          index_of(collective->number)};
}

static inline void collective_head(const struct collective *collective, uint8_t type,
                                   unsigned char *head) {
    store64(head, type);
    store_group_id(head + HEAD_GROUP, &collective->op.group->id);
    store64(head + HEAD_NUMBER, collective->number);
    memcpy(head + HEAD_CALL, collective->call, CALL_SIZE);
}

void collective_end_if_complete(struct collective *collective);
/* Makes the others do without the layout, if this member began without one that they may have. */
void collective_insist(struct collective *collective);
void collective_begin_if_due(struct collective *collective);
void collectives_on_settled(convene_context *context);
bool collective_place(convene_context *context, const struct link *link, const unsigned char *head,
                      size_t size, convene_slice *place);
bool collective_wants(convene_context *context, const struct link *link, const unsigned char *head,
                      size_t size);
int collective_on_block(convene_context *context, struct link *link, const unsigned char *head,
                        const convene_slice *body, size_t size);

/* hosts.c */
enum layout_use collective_layout_use(const struct collective *collective);
/* Tells whether it is now certain if the collective uses the layout. The caller must then begin
 * it. */
bool collective_settle_hosts(struct collective *collective);
bool group_knows_hosts(const convene_group *group);
/* Call this only once the group knows its hosts. Returns NULL without memory. */
const struct layout *group_layout(convene_group *group);

/* These are in loan.c. The first tells whether a complete collective should wait a moment for
 * acknowledgements. */
bool collective_lingers(struct collective *collective);
int collective_return_loan(struct collective *collective);

/* This is in split.c. It makes the new group from the result. */
int split_finish(struct collective *collective);

/* These are in watch.c. The first adds the world ranks that the collective waits for, and the
 * second those that are known to have called. */
void collective_awaited(const struct collective *collective, struct rankset *ranks);
void collective_vouched(const struct collective *collective, struct rankset *ranks);
/* Asks for a diagnosis before the deadline, as when some member has made another call. */
void collective_suspect(struct collective *collective);
void collective_on_change(convene_op *op);
/* Compares the call in a CHECK, or in a block that is not needed, with this member's. */
void collective_on_check(convene_context *context, struct link *link, const unsigned char *head);
void group_watch(struct timer *timer);
/* Another member has called a shrink, and so may never make a collective that waits here. */
void group_on_others_shrink(convene_group *group);

#endif
