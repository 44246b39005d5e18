/* Runs a state machine as a group's next collective: numbers it, carries its messages, and watches
 * over it. */
#ifndef ENGINE_COLLECTIVE_H
#define ENGINE_COLLECTIVE_H

#include "engine/op.h"

/* Kinds of call beyond enum coll_kind, for the services. These numbers travel. All synchronize. */
enum { KIND_FENCE = 16, KIND_COLLECTING_FENCE, KIND_NEIGHBOURS };

/* As the functions of coll.h, which say what each must do. Those from `finish` on may be NULL. */
struct machine_class {
    int (*start)(void *machine, const struct layout *layout, const struct coll_actions *out);
    int (*message)(void *machine, int from, const struct coll_tag *tag, const convene_slice *body,
                   const struct coll_actions *out);
    bool (*is_done)(const void *machine);
    const char *(*state_name)(const void *machine);
    void (*awaited)(const void *machine, struct rankset *ranks);
    void (*vouched)(const void *machine, struct rankset *ranks);
    void (*free)(void *machine); /* the context may be closed */
    /* Just before the operation succeeds; an error fails it, on this member alone. */
    int (*finish)(void *machine);
    int (*next_sender)(const void *machine);
    const void *(*result)(const void *machine, int rank, size_t *size);
};

/* The class whose machine is a struct coll. */
extern const struct machine_class coll_machine;

/* A BLOCK's head. A CHECK, an OFFER and a GO have the same. */
enum {
    HEAD_IS_EXPECTED = 1,
    HEAD_CREDIT = 4, /* that goes back to the receiver */
    HEAD_GROUP = 8,
    HEAD_NUMBER = 24,
    HEAD_CALL = 32,
    HEAD_TAG = 56,
    HEAD_SIZE = 72
};

struct collective {
    convene_op op;
    uint64_t number;
    UT_hash_handle hh;
    unsigned char call[CALL_SIZE];
    const struct machine_class *class;
    void *machine;
    struct send_record *record;
    int last_receiver;   /* a world rank */
    uint32_t departures; /* the context's, when it last raised an alarm about them */
    bool has_begun, is_stepping, is_short_of_memory;
    bool is_late; /* it was started after the others had given up on it, and never begins */
    bool is_checked, is_doubted, is_doomed; /* each makes it speak up once */
};

/* After op_check. Takes the machine over, also if it fails; a NULL machine means no memory. */
int collective_start(convene_group *group, const struct coll_call *call,
                     const struct machine_class *class, void *machine, convene_op **op);
/* The machine of an operation that has succeeded, if it is of that class; else NULL. */
void *collective_machine(const convene_op *op, const struct machine_class *class);
/* The link on which the next message is likely to come, or NULL. */
struct link *collective_next_link(const convene_op *op);

static inline struct collective *collective_find(const convene_group *group, uint64_t number) {
    struct collective *found = group->newest;
    if (found && found->number == number) return found;
    HASH_FIND_BYHASHVALUE(hh, group->pending, &number, sizeof number, (unsigned)number, found);
    return found;
}
/* Both add world ranks: those that it needs something of, and those it knows to have called. */
void collective_awaited(const struct collective *collective, struct rankset *ranks);
void collective_vouched(const struct collective *collective, struct rankset *ranks);

void collectives_on_settled(convene_context *context);
/* The call of one that has started, or NULL if that is forgotten. */
const unsigned char *group_call(const convene_group *group, uint64_t number);
void collective_send_check(const struct collective *collective, struct link *link);
bool collective_wants(convene_context *context, const struct link *link, const unsigned char *head,
                      size_t size);
int collective_on_block(convene_context *context, struct link *link, const unsigned char *head,
                        const convene_slice *body, size_t size);
void collective_on_check(convene_context *context, const unsigned char *head);

/* call.c: a call as it travels, which is what members compare. */
void store_call(unsigned char *at, const struct coll_call *call);
bool call_synchronizes(const unsigned char *call);
const char *call_name(const unsigned char *call);
void call_describe(const unsigned char *call, struct text *text);

/* watch.c: what a collective does while it waits. */
#define WATCH_FIRST (100 * MILLISECOND)
void collective_on_start(struct collective *collective);
/* Some member may have made another call. */
void collective_doubt(struct collective *collective);
/* Past its deadline: raises the alarm, and fails it if no verdict comes. */
void op_await_verdict(convene_op *op, uint64_t number);
void collective_on_timer(convene_op *op);
void collective_on_departure(convene_op *op);

#endif
