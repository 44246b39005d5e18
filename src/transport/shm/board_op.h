/* An operation is one member's part in one collective on a board.
 *
 *   QUEUED -> POSTED -> [STREAMING ->] DONE
 *
 * It posts its slot when the slot and the room for its block are free, in the order of the numbers.
 * It then reads the posts that it needs: the root's in a broadcast, and else everybody's. A block
 * that is a result by reference is written once and stays where it is. Any other is inline in the
 * slot, or streams through a window of bounded size.
 *
 * Every member that reads a post without room ends in BY_MESSAGES, before it has touched the
 * caller's buffer. So do those whose number is below the board's first. */
#ifndef TRANSPORT_SHM_BOARD_OP_H
#define TRANSPORT_SHM_BOARD_OP_H

#include "base/rankset.h"
#include "transport/shm/board.h"

enum board_op_kind { BOARD_OP_BARRIER, BOARD_OP_BCAST, BOARD_OP_ALLGATHER, BOARD_OP_ALLREDUCE };

enum board_op_state {
    BOARD_OP_QUEUED,
    BOARD_OP_POSTED,
    BOARD_OP_STREAMING,
    BOARD_OP_DONE, /* it does not move any more in this or a later state */
    BOARD_OP_BY_MESSAGES,
    BOARD_OP_MISMATCHED, /* `culprit` has made another call */
    BOARD_OP_MALFORMED,  /* `culprit` has posted an invalid size or place */
    BOARD_OP_NO_MEMORY
};

/* Sets `out` to left combined with right, element by element. Elements divide a cache line. */
typedef void board_op_reduce_fn(convene_type type, convene_reduction reduction, void *out,
                                const void *left, const void *right, size_t size);

struct board_op_call {
    enum board_op_kind kind;
    int root;
    /* Members compare this. It must tell the size, unless the result is a block by reference. */
    unsigned char signature[SIGNATURE_SIZE];
    const void *data;
    size_t size;
    bool is_lent;           /* `data` and `into` are the caller's, until the operation stops */
    bool is_oversubscribed; /* the host has more members than processors */
    unsigned char *into;
    board_op_reduce_fn *reduce;
    convene_type type;
    convene_reduction reduction;
};

struct board_op_part {
    const unsigned char *data;
    size_t size;
};

struct stream_steps {
    uint32_t written, reduced, consumed; /* count chunks */
    bool wants_window;                   /* it does not pull */
};

struct board_op {
    struct board_op_call call;
    struct board *board;
    uint64_t number;
    enum board_op_state state;
    int culprit;
    void *owner;
    struct board_op *prev, *next; /* `prev` is NULL unless it is pending on the board */
    struct obstacle obstacle;
    int unread;      /* the lowest rank whose post it still needs */
    bool lacks_room; /* some post found no room */
    int kept;        /* is its entry in the seat, or -1 */
    void *copy;      /* holds the input while it is queued, or the results that it cannot keep */
    uint64_t small[INLINE_MAX / 8]; /* a small allreduce's value */

    size_t chunk_size;
    uint32_t chunks, window; /* count the chunks in all, and those that fit the window */
    bool is_sliced, is_on_loan;
    struct stream_steps steps;

    struct board_op_part parts[]; /* each member's block, inline bytes or window */
};

/* Returns NULL if memory runs out. The input must stay valid until board_op_begin returns. */
struct board_op *board_op_new(struct board *board, const struct board_op_call *call);
/* Numbers must rise. The operation may have ended when this returns, and board_advance then does
 * not report it. */
void board_op_begin(struct board_op *op, uint64_t number);
/* Stops reading the board, and ends the loan of the caller's buffers. */
void board_op_stop(struct board_op *op);
/* Goes on with copies of what was lent. If memory runs out it returns false, and the operation must
 * then be stopped. */
bool board_op_detach(struct board_op *op);
void board_op_free(struct board_op *op);

/* The first adds the ranks that must act before the operation can move, and the second those that
 * have made its call. */
void board_op_awaited(const struct board_op *op, struct rankset *ranks);
void board_op_vouched(const struct board_op *op, struct rankset *ranks);
const char *board_op_state_name(const struct board_op *op);
/* Works like convene_result, once the operation is done. What went to a lent buffer is absent. */
const void *board_op_result(const struct board_op *op, int rank, size_t *size);

/* Advances the pending operations by a bounded amount, and sets *has_moved if any has moved.
 * Returns one that has ended, or NULL. The caller stops it unless it is mismatched. */
struct board_op *board_advance(struct board *board, bool *has_moved);
/* Tells whether nothing can move. If so, the doorbell becomes readable when that changes. */
bool board_may_sleep(struct board *board);

/* The rest is shared with stream.c. */
static inline bool board_op_gives(const struct board_op *op, int rank) {
    return op->call.kind != BOARD_OP_BCAST || rank == op->call.root;
}
/* Combines a range of all the parts, from left to right. This member's is at `own`. */
void board_op_fold(const struct board_op *op, unsigned char *into, const unsigned char *own,
                   size_t offset, size_t size);
/* Chooses the chunks, and returns the size of a window, or SIZE_MAX if there would be too many. */
size_t stream_plan(struct board_op *op);
/* Fills in what a stream adds to this member's slot. */
void stream_post(struct board_op *op, struct slot_on_board *slot);
/* Call this once the posts are read. Returns whether the stream is done. */
bool stream_advance(struct board_op *op);
/* Writes what it can without knowing the others' posts. */
void stream_write_ahead(struct board_op *op);
void stream_awaited(const struct board_op *op, struct rankset *ranks);

#endif
