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
    BOARD_OP_DONE, /* from here on it does not move any more */
    BOARD_OP_BY_MESSAGES,
    BOARD_OP_MISMATCHED, /* `culprit` has made another call */
    BOARD_OP_MALFORMED,  /* `culprit` has posted nonsense */
    BOARD_OP_NO_MEMORY
};

/* Sets `out` to left combined with right, element by element. Elements divide a cache line. */
typedef void board_op_reduce_fn(convene_type type, convene_reduction reduction, void *out,
                                const void *left, const void *right, size_t size);

struct board_op_call {
    enum board_op_kind kind;
    int root;
    /* Members compare it. It must tell the size, unless the result is a block by reference. */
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
    uint32_t written, reduced, consumed; /* chunks */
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
    bool lacks_room; /* some post does */
    int kept;        /* its entry in the seat, or -1 */
    void *copy;      /* of the input while it is queued, or of the results that it cannot keep */
    uint64_t small[INLINE_MAX / 8]; /* a small allreduce's value */

    size_t chunk_size;
    uint32_t chunks, window; /* how many in all, and at once */
    bool is_sliced, is_on_loan;
    struct stream_steps steps;

    struct board_op_part parts[]; /* each member's block, inline bytes or window */
};

/* NULL if memory ran out. The input must stay valid until board_op_begin returns. */
struct board_op *board_op_new(struct board *board, const struct board_op_call *call);
/* Numbers rise. It may have come to rest on return, which board_advance then does not report. */
void board_op_begin(struct board_op *op, uint64_t number);
/* It reads the board no more, and ends the loan of the caller's buffers. */
void board_op_stop(struct board_op *op);
/* It goes on with copies of what was lent. False if memory ran out; it must then be stopped. */
bool board_op_detach(struct board_op *op);
void board_op_free(struct board_op *op);

/* Both add ranks: those that have to act before it can move, and those that have made its call. */
void board_op_awaited(const struct board_op *op, struct rankset *ranks);
void board_op_vouched(const struct board_op *op, struct rankset *ranks);
const char *board_op_state_name(const struct board_op *op);
/* Once it is done, as convene_result. What went to a lent buffer is absent. */
const void *board_op_result(const struct board_op *op, int rank, size_t *size);

/* Moves the pending operations on, by a bounded amount. Returns one that has come to rest, which
 * the caller stops unless it is mismatched, or NULL. Sets *has_moved if any has moved. */
struct board_op *board_advance(struct board *board, bool *has_moved);
/* Whether nothing can move. If so, the doorbell becomes readable when that changes. */
bool board_may_sleep(struct board *board);

/* For stream.c. */
static inline bool board_op_gives(const struct board_op *op, int rank) {
    return op->call.kind != BOARD_OP_BCAST || rank == op->call.root;
}
/* Combines a range of all the parts, from left to right. This member's is at `own`. */
void board_op_fold(const struct board_op *op, unsigned char *into, const unsigned char *own,
                   size_t offset, size_t size);
/* Chooses the chunks, and returns the size of a window; SIZE_MAX if there would be too many. */
size_t stream_plan(struct board_op *op);
/* Fills in what a stream adds to this member's slot. */
void stream_post(struct board_op *op, struct slot_on_board *slot);
/* Once the posts are read. Returns whether it is done. */
bool stream_advance(struct board_op *op);
/* Writes what it can without knowing the others' posts. */
void stream_write_ahead(struct board_op *op);
void stream_awaited(const struct board_op *op, struct rankset *ranks);

#endif
