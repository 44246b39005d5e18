/* A machine is one member's part in one call. It runs one or more passes, each by a schedule. The
 * executor walks the schedule, and a payload turns its steps into bytes and back.
 *
 * A call needs further passes for blocks that the first one only announced, and for each further
 * segment of a large value. A message for a later pass is parked until that begins.
 *
 * A member of a subgroup may begin before it knows the layout. If the call synchronizes, no member
 * that uses the layout can then end its first pass, so all can still start again without it. The
 * member tells those whom it awaits to do so (it insists), and they pass that on. A floating-point
 * allreduce must round alike either way, so it then begins with an allgather of the hosts, which
 * gives the layout.
 *
 * Invariant: between events, every send whose receives have been taken has been made, and the
 * receive at `taken` has not arrived, unless the call is done. */
#ifndef COLL_MACHINE_H
#define COLL_MACHINE_H

#include "coll/plan.h"
#include "wire/block_body.h"

/* A load collects the slices of an outgoing message. */
struct load {
    convene_slice *slices;
    size_t count;
    convene_slice made; /* was made for this message alone, and holds a reference */
};

/* Any function may be NULL. */
struct payload {
    /* Runs before each new schedule. */
    int (*begin)(struct coll *coll);
    /* Tells whether a step has anything to move. Without this function every step has. */
    bool (*moves)(const struct coll *coll, int peer, bool is_send);
    /* Returns the most slices that the send needs. Without this function that is one. */
    size_t (*slices)(const struct coll *coll, const struct send *send);
    int (*load)(struct coll *coll, const struct send *send, struct load *load);
    /* Gives the body's final place, if it can be received there unchanged. */
    bool (*place)(const struct coll *coll, const struct receive *receive, convene_slice *place);
    /* Checks a body when it arrives. Without this function the body must be empty. */
    int (*check)(struct coll *coll, const struct receive *receive, const convene_slice *body);
    /* Uses a body, in the schedule's order. It may drop the body. */
    int (*take)(struct coll *coll, struct receive *receive);
    /* Tells after a pass whether the same schedule runs again. */
    bool (*repeats)(struct coll *coll);
    /* Forgets what the first pass has done so far, which then begins again. */
    int (*undo)(struct coll *coll);
};

struct announced {
    int count;
    uint64_t total, largest;
};

/* payloads/records.c keeps blocks of any size, which stay in the messages that brought them. */
struct records {
    convene_slice own;           /* the input; holds a reference */
    size_t carried;              /* is how much of `own` this pass carries */
    int own_count;               /* is how many offsets that covers */
    const unsigned char **index; /* points to each record that has arrived, by offset */
};

/* payloads/buffers.c keeps the memory of a value or of equal blocks. Each slice holds a
 * reference. */
struct buffers {
    convene_slice input, output; /* are the same, unless both are the caller's */
    convene_buffer *loan;        /* stands for the caller's memory in slices of it */
    void *copy_to;   /* is the caller's buffer, if the output is copied there at the end */
    bool is_callers; /* the result goes to the caller's buffer, and not to coll_result */
};

/* payloads/value.c moves a bcast's or an allreduce's value, one segment in each pass. */
struct value {
    size_t start, segment; /* bound the part that this pass carries */
    size_t next_segment;
    convene_slice aside;
    convene_slice saved; /* the first segment of the input, if the pass may have to be undone */
    convene_combine_fn combine;
    void *arg;
};

struct parked;
struct routed;

enum coll_state { COLL_IDLE, COLL_RUNNING, COLL_DONE };

struct coll {
    struct pool *pool;
    struct coll_call call;
    int rank;
    enum coll_state state;
    const struct payload *payload;
    const struct algorithm *among;
    uint32_t pass;
    int taken, sent;
    bool keeps_order;
    bool is_large;     /* the schedule is the one for large blocks */
    bool has_repeated; /* it has run before */
    bool has_insisted;
    bool is_plain;  /* its first pass runs without a layout */
    uint64_t host;  /* as in struct coll_input */
    int announcer;  /* the rank that announced a bcast's value, or -1 */
    uint64_t small; /* larger blocks are announced */
    struct announced announced;
    struct parked *parked;
    convene_slice *kept;   /* are the first pass's bodies, ended by an empty slice */
    struct layout *layout; /* may be NULL; it holds a reference, since results are found by it */
    struct places places;
    struct records records;
    struct buffers buffers;
    struct value value;
    struct routed *routed;
    struct schedule schedule; /* comes last, since it needs no clearing */
};

static inline enum block_mode mode_of(const struct coll *coll) {
    return coll->is_plain ? BLOCK_PLAIN : BLOCK_BY_LAYOUT;
}

/* Tells whether another member may have begun without the layout that this one has. */
static inline bool may_fall_back(const struct coll *coll) {
    return coll->state == COLL_RUNNING && !coll->is_plain && layout_is_part(coll->layout) &&
           coll_synchronizes(&coll->call) && coll->pass == 0;
}

static inline void load_add(struct load *load, convene_slice slice) {
    if (slice.size) load->slices[load->count++] = slice;
}

/* Makes the message one new slice, which the caller fills. */
static inline int load_make(struct coll *coll, struct load *load, size_t size) {
    int status = size ? slice_new(coll->pool, size, &load->made) : CONVENE_OK;
    load_add(load, load->made);
    return status;
}

static inline void announced_add(struct announced *announced, uint64_t size) {
    announced->count++;
    announced->total += size;
    if (size > announced->largest) announced->largest = size;
}

/* executor.c */
/* Returns the receive that a tag of this pass names, or NULL if there is none from that sender. */
struct receive *executor_find(const struct coll *coll, int from, const struct coll_tag *tag);
/* Checks a message of this pass and files it. A repeat is ignored. */
int executor_file(struct coll *coll, int from, const struct coll_tag *tag,
                  const convene_slice *body);
/* Puts the schedule back to its first step. */
void executor_rewind(struct coll *coll);
/* Takes and sends all that it can. */
int executor_run(struct coll *coll, const struct coll_actions *out);

#endif
