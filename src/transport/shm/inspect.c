/* Tells a diagnosis whom a pending operation waits for, from the board as it is now. */
#include <string.h>

#include "transport/shm/board_op.h"

static bool has_made_call(const struct board_op *op, int rank) {
    const struct slot_on_board *slot = board_row(op->board, op->number) + rank;
    return word_load(&slot->stamp) == op->number &&
           memcmp(slot->signature, op->call.signature, SIGNATURE_SIZE) == 0;
}

static bool holds_up_queue(const struct board_op *op, int rank) {
    const struct board *board = op->board;
    if (word_load(&board->first) == FIRST_UNDECIDED)
        return board->rank == 0 ? !board_is_seated(board, rank) : rank == 0;
    /* The operation needs a slot or room back from those who are furthest behind. */
    uint64_t finished = word_load(&board->seats[rank].finished);
    return finished <= board->all_finished;
}

void board_op_awaited(const struct board_op *op, struct rankset *ranks) {
    if (!op->prev) return;
    if (op->state == BOARD_OP_STREAMING) {
        stream_awaited(op, ranks);
        return;
    }
    for (int rank = 0; rank < op->board->members; rank++) {
        bool lacks_post = board_op_gives(op, rank) && !has_made_call(op, rank);
        bool is_awaited = op->state == BOARD_OP_QUEUED ? holds_up_queue(op, rank) : lacks_post;
        if (is_awaited && rank != op->board->rank) rankset_add(ranks, rank);
    }
}

void board_op_vouched(const struct board_op *op, struct rankset *ranks) {
    for (int rank = 0; rank < op->board->members; rank++)
        if (has_made_call(op, rank)) rankset_add(ranks, rank);
}

const char *board_op_state_name(const struct board_op *op) {
    if (op->state == BOARD_OP_STREAMING) return "streaming through shared memory";
    if (op->state != BOARD_OP_QUEUED) return "in shared memory";
    return word_load(&op->board->first) == FIRST_UNDECIDED ? "setting up shared memory"
                                                           : "awaiting room in shared memory";
}
