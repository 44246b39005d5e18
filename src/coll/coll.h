/* Each collective is a pure state machine, which takes events and yields actions. It uses no system
 * call, clock or lock. Ranks are the group's own. */
#ifndef COLL_COLL_H
#define COLL_COLL_H

#include "base/rankset.h"
#include "topology/layout.h"

/* These numbers are part of the wire protocol. */
enum coll_kind {
    COLL_BARRIER,
    COLL_BCAST,
    COLL_GATHER,
    COLL_SCATTER,
    COLL_ALLGATHER,
    COLL_ALLREDUCE,
    COLL_ALLGATHER_INTO,
    COLL_BCAST_INTO,
    COLL_ALLTOALL,
    COLL_SPLIT, /* runs as an allgather */
    COLL_KINDS
};
enum coll_algorithm { COLL_AUTO, COLL_TREE, COLL_RING, COLL_DOUBLING };
enum { COLL_OWN_FUNCTION = 0xff };

/* All members must agree on this. What does not apply to the kind is 0. */
struct coll_call {
    uint8_t kind;
    uint8_t algorithm;
    uint8_t type;      /* a convene_type, or 1 for a split by host */
    uint8_t reduction; /* a convene_reduction, or COLL_OWN_FUNCTION */
    int fanout;        /* 0 leaves it to the machine */
    int root;
    /* This is the size in bytes of an allreduce's value, or of a block of the _INTO kinds. */
    uint64_t size;
};

/* This is a member's own input. coll_new copies it, unless there is an `into`. Then `data` and
 * `into` are lent until the machine is done or freed, or until coll_detach. */
struct coll_input {
    int rank, members;
    const void *data;
    size_t size;
    const void *const *blocks; /* are set for a scatter's root, and for an all-to-all */
    const size_t *sizes;
    convene_combine_fn combine;
    void *arg;
    bool keeps_order; /* on one host, floating-point values combine from left to right */
    uint64_t host;    /* if not 0, a call that gets no layout first makes one from all hosts */
    void *into;       /* where the result goes; the root of a bcast has its value there */
};

/* A tag says what a message's body is. Only the machines read it. */
struct coll_tag {
    uint32_t words[4];
};

struct coll_send {
    int to;
    struct coll_tag tag;
    bool expected;               /* `to` is known to have started, so the message needs no credit */
    bool is_followed;            /* more segments follow, so no acknowledgement is urgent */
    const convene_slice *slices; /* arrive as one body; `send` takes its own references to them */
    size_t slice_count;
};

/* `send` never calls back into the machine. */
struct coll_actions {
    void (*send)(void *arg, const struct coll_send *send);
    void *arg;
};

struct coll;

/* Tells whether no member can finish until all have started. */
bool coll_synchronizes(const struct coll_call *call);
/* Tells whether it reduces floating-point values, whose rounding depends on the schedule. */
bool coll_is_floating(const struct coll_call *call);
/* Returns the size of one element, or 0 if the type and the reduction do not go together. */
size_t coll_element_size(convene_type type, convene_reduction reduction);
/* Returns a name such as "barrier". It accepts any number, since a peer may send a wrong one. */
const char *coll_kind_name(unsigned kind);
/* Writes what follows a call's name, such as " from root 2 with algorithm=tree fanout=4". It
 * accepts any call, since a peer may send a wrong one. */
void coll_describe(const struct coll_call *call, struct text *text);

/* The caller has checked the arguments. Returns NULL if memory runs out. */
struct coll *coll_new(struct pool *pool, const struct coll_call *call,
                      const struct coll_input *input);
void coll_free(struct coll *coll);

/* These are the events. After CONVENE_ENOMEM or CONVENE_EPROTOCOL the machine must get no more.
 *
 * All members give the same layout, or all give NULL. They may differ only if the call synchronizes
 * and the layout is from layout_of_part. Those that gave NULL must then call coll_insist at some
 * time.
 *
 * Messages come only after the start, in any order, and perhaps twice. A body is aligned to 8
 * bytes, and the machine takes a reference if it keeps it. */
int coll_on_start(struct coll *coll, const struct layout *layout, const struct coll_actions *out);
int coll_on_message(struct coll *coll, int from, const struct coll_tag *tag,
                    const convene_slice *body, const struct coll_actions *out);

/* Makes the others go on without a layout, if this member began without one. */
void coll_insist(struct coll *coll, const struct coll_actions *out);

/* Tells whether an expected body can be received straight into its final place, and gives that
 * place. The slice holds no reference. The body still goes to coll_on_message once it is whole. */
bool coll_place(const struct coll *coll, int from, const struct coll_tag *tag, size_t size,
                convene_slice *place);
/* Returns the buffer of all slices that point into the caller's memory, or NULL if there are
 * none. */
convene_buffer *coll_loan(const struct coll *coll);
/* The machine goes on with copies of the caller's buffers, and never touches the originals again.
 * That holds also after CONVENE_ENOMEM, when it must get no more events. */
int coll_detach(struct coll *coll);
/* Gives the caller's buffers back without copies, for a machine that gets no more events. */
void coll_release(struct coll *coll);

/* Tells whether the machine has its result and has made all its sends. */
bool coll_is_done(const struct coll *coll);
const char *coll_state_name(const struct coll *coll);
/* Adds every rank from which a message is known to be still to come, in this step or a later. */
void coll_awaited(const struct coll *coll, struct rankset *ranks);
/* Adds the ranks that the messages so far prove to have made the call. */
void coll_vouched(const struct coll *coll, struct rankset *ranks);
/* Returns the rank whose message is likely the next, or -1 if there are several. It takes constant
 * time. */
int coll_next_sender(const struct coll *coll);
/* Returns a block once the machine is done, or NULL if it is absent. A bcast's block is the root's,
 * a scatter's is this member's, and an allreduce's is every rank's. A result that went to `into` is
 * absent. */
const void *coll_result(const struct coll *coll, int rank, size_t *size);

#endif
