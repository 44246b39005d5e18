/* Streams: blocks that pass through a window in their writer's arena, chunk by chunk.
 *
 * Each member counts in its slot the chunks that it has written, reduced and consumed.
 *   - It writes a chunk when all have consumed the one that had its place in the window.
 *   - In a sliced allreduce it reduces its own slice of a chunk when all have written that chunk,
 *     and puts the result in its window.
 *   - It consumes a chunk when all have written it, or reduced it: it copies or combines their
 *     windows into the result.
 * A large block may be on loan instead. Its readers pull it, and its writer uses the window only
 * for those who ask for that, once the others have finished. */
#include <string.h>

#include "base/util.h"
#include "transport/shm/board_op.h"
#include "transport/shm/pull.h"

#define WINDOW_SIZE MIB
#define CHUNK_LEAST (32 * KIB)
#define CHUNK_LEAST_EACH (8 * KIB) /* applies to each member */
#define CHUNK_MOST (256 * KIB)
/* If all blocks together are smaller than this, each member combines everything itself. */
#define SLICED_LEAST (16 * KIB)
#define LOAN_LEAST (32 * KIB)

enum { STEP_BITS = 21, STEP_MASK = (1 << STEP_BITS) - 1 };
enum stage { STAGE_WRITE, STAGE_REDUCE, STAGE_CONSUME };

static uint64_t pack(const struct stream_steps *steps) {
    return steps->written | (uint64_t)steps->reduced << STEP_BITS |
           (uint64_t)steps->consumed << 2 * STEP_BITS |
           (uint64_t)steps->wants_window << 3 * STEP_BITS;
}

static struct stream_steps unpack(uint64_t word) {
    return (struct stream_steps){word & STEP_MASK, word >> STEP_BITS & STEP_MASK,
                                 word >> 2 * STEP_BITS & STEP_MASK, word >> 3 * STEP_BITS};
}

static struct slot_on_board *slot_of(const struct board_op *op, int rank) {
    return board_row(op->board, op->number) + rank;
}

size_t stream_plan(struct board_op *op) {
    size_t size = op->call.size, members = (size_t)op->board->members;
    size_t least = MAX(CHUNK_LEAST, CHUNK_LEAST_EACH * members);
    op->chunk_size = MIN(round_up(MAX(size / 8, least), 4 * KIB), CHUNK_MOST);
    size_t chunks = (size - 1) / op->chunk_size + 1;
    op->chunks = (uint32_t)MIN(chunks, STEP_MASK);
    op->window = (uint32_t)(WINDOW_SIZE / op->chunk_size);
    op->is_sliced = op->call.kind == BOARD_OP_ALLREDUCE && size >= SLICED_LEAST / members;
    return chunks > STEP_MASK ? SIZE_MAX : MIN(size, op->window * op->chunk_size);
}

/* Members that share processors would each need a turn for every window of a broadcast. */
static bool suits_loan(const struct board_op *op) {
    const struct board_op_call *call = &op->call;
    if (call->kind == BOARD_OP_ALLREDUCE || call->size < LOAN_LEAST) return false;
    if (op->board->members == 2) return true;
    return call->kind == BOARD_OP_BCAST && op->chunks > op->window &&
           (call->is_oversubscribed || call->root != op->board->rank);
}

void stream_post(struct board_op *op, struct slot_on_board *slot) {
    struct board *board = op->board;
    const struct board_op_call *call = &op->call;
    bool by_loans = suits_loan(op);
    bool pulls = by_loans && !board->cannot_pull && (board->members > 2 || pull_pays(board));
    op->steps = (struct stream_steps){.wants_window = !pulls};
    op->is_on_loan = by_loans && board_op_gives(op, board->rank);
    if (!board_op_gives(op, board->rank)) op->steps.written = op->chunks;
    if (call->kind == BOARD_OP_BCAST && call->root == board->rank) op->steps.consumed = op->chunks;
    if (op->is_on_loan) pull_lend(board, op->number);
    word_store(&slot->loan, op->is_on_loan ? (uintptr_t)call->data : 0);
    word_store(&slot->steps, pack(&op->steps));
}

/* A broadcast's root may be ahead of a member's post, and then waits for the stamp. */
static struct stream_steps steps_of(const struct board_op *op, int rank,
                                    struct obstacle *obstacle) {
    const struct slot_on_board *slot = slot_of(op, rank);
    *obstacle = (struct obstacle){&slot->stamp, word_load(&slot->stamp), rank};
    if (op->call.kind == BOARD_OP_BCAST &&
        (obstacle->value != op->number ||
         memcmp(slot->signature, op->call.signature, SIGNATURE_SIZE) != 0))
        return (struct stream_steps){0};
    *obstacle = (struct obstacle){&slot->steps, word_load(&slot->steps), rank};
    return unpack(obstacle->value);
}

/* Tells whether that member has done what this one's next step of the stage needs. */
static bool allows(const struct board_op *op, enum stage stage, int rank,
                   struct obstacle *obstacle) {
    const struct stream_steps *own = &op->steps;
    if (rank == op->board->rank && stage == STAGE_WRITE)
        return own->consumed + op->window > own->written || !op->call.reduce;
    if (rank == op->board->rank || (stage != STAGE_WRITE && !board_op_gives(op, rank))) return true;
    struct stream_steps steps = steps_of(op, rank, obstacle);
    switch (stage) {
    case STAGE_WRITE:
        if (op->is_on_loan && !steps.wants_window) return steps.consumed >= op->chunks;
        return steps.consumed + op->window > own->written;
    case STAGE_REDUCE: return steps.written > own->reduced;
    default:
        return !own->wants_window ||
               (op->is_sliced ? steps.reduced : steps.written) > own->consumed;
    }
}

static bool all_allow(const struct board_op *op, enum stage stage, struct obstacle *obstacle) {
    if (stage == STAGE_WRITE && op->steps.written < op->window && !op->is_on_loan) return true;
    for (int rank = 0; rank < op->board->members; rank++)
        if (!allows(op, stage, rank, obstacle)) return false;
    return true;
}

/* A piece is a part of a chunk, with its place in a block and in a window. */
struct piece {
    size_t in_block, in_window, size;
};

static struct piece chunk_of(const struct board_op *op, uint32_t chunk) {
    size_t start = chunk * op->chunk_size;
    return (struct piece){start, chunk % op->window * op->chunk_size,
                          MIN(op->chunk_size, op->call.size - start)};
}

/* Returns the slices of the ranks from `first` to just before `end`. */
static struct piece slices_of(const struct board_op *op, struct piece chunk, int first, int end) {
    size_t each = round_up((chunk.size - 1) / (size_t)op->board->members + 1, LINE);
    size_t start = MIN((size_t)first * each, chunk.size);
    return (struct piece){chunk.in_block + start, chunk.in_window + start,
                          MIN((size_t)end * each, chunk.size) - start};
}

static unsigned char *own_window(const struct board_op *op) {
    return (unsigned char *)op->parts[op->board->rank].data;
}

static void write_piece(const struct board_op *op, struct piece piece) {
    pool_copy(op->board->pool, own_window(op) + piece.in_window,
              (const unsigned char *)op->call.data + piece.in_block, piece.size);
}

static bool others_have_all(const struct board_op *op) {
    struct obstacle ignored;
    for (int rank = 0; rank < op->board->members; rank++)
        if (rank != op->board->rank && steps_of(op, rank, &ignored).consumed < op->chunks)
            return false;
    return true;
}

static void write_chunk(struct board_op *op) {
    const struct board *board = op->board;
    if (op->is_on_loan && others_have_all(op)) {
        op->steps.written = op->chunks;
        return;
    }
    struct piece chunk = chunk_of(op, op->steps.written++);
    if (op->is_sliced) {
        write_piece(op, slices_of(op, chunk, 0, board->rank));
        write_piece(op, slices_of(op, chunk, board->rank + 1, board->members));
    } else {
        write_piece(op, chunk);
    }
}

static void reduce_chunk(struct board_op *op) {
    int rank = op->board->rank;
    struct piece slice = slices_of(op, chunk_of(op, op->steps.reduced++), rank, rank + 1);
    board_op_fold(op, own_window(op) + slice.in_window,
                  (const unsigned char *)op->call.data + slice.in_block, slice.in_window,
                  slice.size);
}

/* Returns where that member's block belongs in the result. */
static unsigned char *place_of(const struct board_op *op, int rank) {
    const struct board_op_call *call = &op->call;
    return call->into + (call->kind == BOARD_OP_ALLGATHER ? (size_t)rank * call->size : 0);
}

static void place_own(const struct board_op *op, size_t start, size_t size) {
    const unsigned char *data = op->call.data;
    unsigned char *place = place_of(op, op->board->rank);
    if (op->call.kind == BOARD_OP_ALLGATHER && place != data)
        pool_copy(op->board->pool, place + start, data + start, size);
}

static void pull_chunks(struct board_op *op) {
    struct stream_steps *steps = &op->steps;
    int peer = op->call.kind == BOARD_OP_BCAST ? op->call.root : 1 - op->board->rank;
    uint64_t loan = word_load(&slot_of(op, peer)->loan);
    size_t start = steps->consumed * op->chunk_size;
    size_t size = MIN(op->window * op->chunk_size, op->call.size - start);
    int64_t since = pull_clock(op->board);
    steps->wants_window =
        !loan || !pull(op->board, peer, op->number, loan + start, place_of(op, peer) + start, size);
    if (steps->wants_window) return;
    pull_note_cost(op->board, true, since, size);
    place_own(op, start, size);
    steps->consumed = MIN(steps->consumed + op->window, op->chunks);
}

static void consume_chunk(struct board_op *op) {
    struct board *board = op->board;
    struct piece chunk = chunk_of(op, op->steps.consumed++);
    if (op->call.kind == BOARD_OP_ALLREDUCE && !op->is_sliced) {
        board_op_fold(op, op->call.into + chunk.in_block, own_window(op) + chunk.in_window,
                      chunk.in_window, chunk.size);
        return;
    }
    place_own(op, chunk.in_block, chunk.size);
    bool is_timed = chunk.in_block == 0 && board->members == 2 && suits_loan(op);
    int64_t since = is_timed ? pull_clock(board) : 0;
    for (int rank = 0; rank < board->members; rank++) {
        if (!op->is_sliced && (rank == board->rank || !board_op_gives(op, rank))) continue;
        struct piece piece = op->is_sliced ? slices_of(op, chunk, rank, rank + 1) : chunk;
        pool_copy(board->pool, place_of(op, rank) + piece.in_block,
                  op->parts[rank].data + piece.in_window, piece.size);
    }
    if (is_timed) pull_note_cost(board, false, since, chunk.size);
}

/* Tells whether this member's own steps leave the stage something to do. */
static bool is_due(const struct board_op *op, enum stage stage) {
    const struct stream_steps *steps = &op->steps;
    if (stage == STAGE_WRITE) return steps->written < op->chunks;
    if (stage == STAGE_REDUCE) return op->is_sliced && steps->reduced < steps->written;
    if (op->is_on_loan) return steps->consumed < op->chunks;
    return steps->consumed < (op->is_sliced ? steps->reduced : steps->written);
}

static void publish(struct board_op *op) {
    word_store(&slot_of(op, op->board->rank)->steps, pack(&op->steps));
    board_ring(op->board, false);
}

void stream_write_ahead(struct board_op *op) {
    if (op->is_on_loan || !own_window(op)) return;
    write_chunk(op);
    word_store(&slot_of(op, op->board->rank)->steps, pack(&op->steps));
}

/* If nothing moves, the obstacle is that of the latest stage that is due. That stage holds the
 * oldest chunk, so the members who wait for each other's oldest chunk never form a circle. */
bool stream_advance(struct board_op *op) {
    for (uint32_t turns = 0; turns <= op->window; turns++) {
        bool has_moved = false, is_done = true;
        for (enum stage stage = STAGE_WRITE; stage <= STAGE_CONSUME; stage++) {
            if (!is_due(op, stage)) continue;
            is_done = false;
            if (!all_allow(op, stage, &op->obstacle)) continue;
            if (stage == STAGE_WRITE)
                write_chunk(op);
            else if (stage == STAGE_REDUCE)
                reduce_chunk(op);
            else if (op->steps.wants_window)
                consume_chunk(op);
            else
                pull_chunks(op);
            publish(op);
            has_moved = true;
        }
        if (!has_moved) return is_done;
    }
    op->obstacle.word = NULL;
    return false;
}

void stream_awaited(const struct board_op *op, struct rankset *ranks) {
    enum stage stage = STAGE_CONSUME;
    while (stage > STAGE_WRITE && !is_due(op, stage)) stage--;
    struct obstacle ignored;
    for (int rank = 0; rank < op->board->members; rank++)
        if (rank != op->board->rank && !allows(op, stage, rank, &ignored)) rankset_add(ranks, rank);
}
