/* Does the arithmetic of an allreduce on a board. */
#include "base/util.h"
#include "transport/shm/board_op.h"

/* The running value stays in the first-level cache while each part is added to it. */
#define TILE (8 * KIB)

void board_op_fold(const struct board_op *op, unsigned char *into, const unsigned char *own,
                   size_t offset, size_t size) {
    const struct board_op_call *call = &op->call;
    const struct board *board = op->board;
    for (size_t at = 0; at < size; at += TILE) {
        const unsigned char *left = NULL;
        for (int rank = 0; rank < board->members; rank++) {
            const unsigned char *part =
                (rank == board->rank ? own : op->parts[rank].data + offset) + at;
            if (left)
                call->reduce(call->type, call->reduction, into + at, left, part,
                             MIN(TILE, size - at));
            left = left ? into + at : part;
        }
    }
}
