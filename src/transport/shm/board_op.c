#include "transport/shm/board_op.h"

#include <assert.h>
#include <string.h>

#include "base/table.h"
#include "base/util.h"
#include "transport/shm/pull.h"

/* In a group of two, this much of the peer's block is prefetched while the operation ends. */
#define PREFETCHED (2 * KIB)

static bool is_by_reference(const struct board_op *op) {
    return !op->call.is_lent &&
           (op->call.kind == BOARD_OP_ALLGATHER || op->call.kind == BOARD_OP_BCAST);
}

/* Returns the rank after the last one whose post the operation needs. */
static int givers_end(const struct board_op *op) {
    return op->call.kind == BOARD_OP_BCAST ? op->call.root + 1 : op->board->members;
}

static int first_giver(const struct board_op *op) {
    return op->call.kind == BOARD_OP_BCAST ? op->call.root : 0;
}

/* An allreduce without a caller's buffer works in place, in a buffer of its own. */
static bool own_the_value(struct board_op *op) {
    struct board_op_call *call = &op->call;
    struct pool *pool = op->board->pool;
    if (call->size > INLINE_MAX) op->copy = pool_alloc(pool, call->size);
    call->into = call->size > INLINE_MAX ? op->copy : (unsigned char *)op->small;
    if (!call->into) return false;
    pool_copy(pool, call->into, call->data, call->size);
    call->data = call->into;
    return true;
}

/* On x86-64 the builtin prefetches for writing only if the compiler is told the processor. */
static void prefetch_to_write(const void *line) {
#ifdef __x86_64__
    __asm__ volatile("prefetchw %0" : : "m"(*(const char *)line));
#else
    __builtin_prefetch(line, 1);
#endif
}

struct board_op *board_op_new(struct board *board, const struct board_op_call *call) {
    size_t parts = call->kind == BOARD_OP_BARRIER ? 0 : (size_t)board->members;
    prefetch_to_write(board_row(board, board->next) + board->rank);
    struct board_op *op = pool_alloc(board->pool, sizeof *op + parts * sizeof *op->parts);
    if (!op) return NULL;
    op->call = *call;
    op->board = board;
    op->state = BOARD_OP_QUEUED;
    op->prev = NULL;
    op->obstacle.word = NULL;
    op->unread = first_giver(op);
    op->lacks_room = op->is_on_loan = false;
    op->kept = -1;
    op->copy = NULL;
    op->chunks = 0;
    board->references++;
    if (call->kind != BOARD_OP_ALLREDUCE || call->is_lent || own_the_value(op)) return op;
    board_op_free(op);
    return NULL;
}

static void publish_finished(struct board *board) {
    word_store(&board->seats[board->rank].finished,
               board->pending ? board->pending->number : board->next);
}

static void leave_board(struct board_op *op) {
    struct board *board = op->board;
    if (op->is_on_loan) pull_end_loan(board, op->number);
    DL_DELETE(board->pending, op);
    op->prev = NULL;
    publish_finished(board);
}

void board_op_stop(struct board_op *op) {
    if (!op->prev) return;
    leave_board(op);
    board_ring(op->board, false);
}

bool board_op_detach(struct board_op *op) {
    struct board_op_call *call = &op->call;
    struct board *board = op->board;
    bool gathers = call->kind == BOARD_OP_ALLGATHER;
    if (!call->is_lent || op->copy) return true;
    if (op->is_on_loan) pull_end_loan(board, op->number);
    op->copy = pool_alloc(board->pool, call->size * (gathers ? (size_t)board->members : 1));
    if (!op->copy) return false;
    call->into = op->copy;
    unsigned char *own = call->into + (gathers ? (size_t)board->rank * call->size : 0);
    if (board_op_gives(op, board->rank)) pool_copy(board->pool, own, call->data, call->size);
    call->data = own;
    return true;
}

void board_op_free(struct board_op *op) {
    struct board *board = op->board;
    board_op_stop(op);
    if (op->kept >= 0) board_let_go(board, op->kept);
    pool_free(op->copy);
    pool_free(op);
    board_unref(board);
}

/* Returns whether it has posted. */
static bool post(struct board_op *op) {
    struct board *board = op->board;
    struct board_op_call *call = &op->call;
    uint64_t number = op->number;
    uint64_t *occupant = &board->occupants[number % BOARD_ROWS];
    if (*occupant && !board_all_finished(board, *occupant, &op->obstacle)) return false;

    bool is_inline = call->size <= INLINE_MAX && !is_by_reference(op);
    size_t needed = is_inline ? 0 : is_by_reference(op) ? call->size : stream_plan(op);
    bool gives = board_op_gives(op, board->rank);
    size_t offset = 0;
    enum room room = gives && needed
                         ? board_find_room(board, number, needed, &offset, &op->obstacle)
                         : ROOM_FOUND;
    if (room == ROOM_LATER) return false;
    op->lacks_room = room == ROOM_NONE;

    struct slot_on_board *slot = board_row(board, number) + board->rank;
    unsigned char *block = gives ? board_block(board, board->rank, offset, needed) : NULL;
    if (room == ROOM_FOUND && block && is_by_reference(op)) {
        pool_copy(board->pool, block, call->data, call->size);
        call->data = block;
        pool_free(op->copy);
        op->copy = NULL;
    }
    memcpy(slot->signature, call->signature, SIGNATURE_SIZE);
    word_store(&slot->size, room == ROOM_FOUND ? call->size : SIZE_NO_ROOM);
    if (!is_inline)
        word_store(&slot->offset, offset);
    else if (gives && call->size)
        memcpy(slot->bytes, call->data, call->size);
    if (op->chunks) {
        op->parts[board->rank].data = room == ROOM_FOUND ? block : NULL;
        stream_post(op, slot);
    }
    word_store(&slot->stamp, number);
    *occupant = number;
    return true;
}

/* Each word is read once, so that what was checked is what is used. */
static bool read_part(struct board_op *op, int rank, const struct slot_on_board *slot) {
    uint64_t size = word_load(&slot->size);
    if (size == SIZE_NO_ROOM) return op->lacks_room = true;
    if (!is_by_reference(op) && size != op->call.size) return false;
    const unsigned char *data = slot->bytes;
    if (op->chunks || is_by_reference(op)) {
        if (op->chunks) size = MIN(size, op->window * op->chunk_size);
        data = board_block(op->board, rank, word_load(&slot->offset), size);
    }
    /* This member writes to its own window, so it does not trust the board for that place. */
    if (op->chunks && rank == op->board->rank) return true;
    op->parts[rank] = (struct board_op_part){data, (size_t)size};
    if (data && rank != op->board->rank && op->board->members == 2)
        for (size_t at = 0; at < MIN(size, PREFETCHED); at += LINE) __builtin_prefetch(data + at);
    return data;
}

/* Returns whether it has read all that it needs. */
static bool read_posts(struct board_op *op) {
    const struct slot_on_board *row = board_row(op->board, op->number);
    enum board_op_kind kind = op->call.kind;
    for (int rank = op->unread, end = givers_end(op); rank < end; rank++) {
        uint64_t stamp = word_load(&row[rank].stamp);
        op->unread = op->culprit = rank;
        if (stamp < op->number) {
            int by = kind == BOARD_OP_BCAST ? rank : BY_LAST_POST;
            op->obstacle = (struct obstacle){&row[rank].stamp, stamp, by};
            return false;
        }
        if (stamp == op->number &&
            memcmp(row[rank].signature, op->call.signature, SIGNATURE_SIZE) != 0)
            op->state = BOARD_OP_MISMATCHED;
        else if (stamp > op->number ||
                 (kind != BOARD_OP_BARRIER && !read_part(op, rank, &row[rank])))
            op->state = BOARD_OP_MALFORMED;
        if (op->state != BOARD_OP_POSTED) return false;
    }
    return true;
}

/* If every entry of its seat is in use, the member copies the results into memory of its own. */
static bool keep_results(struct board_op *op) {
    struct board *board = op->board;
    struct board_op_part *first = op->parts + first_giver(op);
    struct board_op_part *end = op->parts + givers_end(op);
    op->kept = board_keep(board, op->number);
    if (op->kept >= 0) return true;
    size_t total = 0;
    for (const struct board_op_part *part = first; part < end; part++) total += align8(part->size);
    unsigned char *at = op->copy = pool_alloc(board->pool, total);
    for (struct board_op_part *part = first; at && part < end; at += align8(part++->size)) {
        pool_copy(board->pool, at, part->data, part->size);
        part->data = at;
    }
    return at;
}

static void take_inline(struct board_op *op) {
    const struct board_op_call *call = &op->call;
    if (call->kind == BOARD_OP_ALLREDUCE) {
        board_op_fold(op, call->into, op->parts[op->board->rank].data, 0, call->size);
    } else if (call->kind == BOARD_OP_ALLGATHER) {
        for (int rank = 0; rank < op->board->members; rank++)
            memcpy(call->into + (size_t)rank * call->size, op->parts[rank].data, call->size);
    } else if (call->root != op->board->rank) {
        memcpy(call->into, op->parts[call->root].data, call->size);
    }
}

static enum board_op_state after_posts(struct board_op *op) {
    if (op->lacks_room) return BOARD_OP_BY_MESSAGES;
    if (op->chunks) return BOARD_OP_STREAMING;
    if (is_by_reference(op)) return keep_results(op) ? BOARD_OP_DONE : BOARD_OP_NO_MEMORY;
    if (op->call.size) take_inline(op);
    return BOARD_OP_DONE;
}

static bool leave_queue(struct board_op *op) {
    struct board *board = op->board;
    uint64_t first = word_load(&board->first);
    if (first == FIRST_UNDECIDED)
        op->obstacle = (struct obstacle){&board->first, first, board->rank};
    else if (op->number < first)
        op->state = BOARD_OP_BY_MESSAGES;
    else if (post(op))
        op->state = BOARD_OP_POSTED;
    return op->state == BOARD_OP_POSTED;
}

static void advance(struct board_op *op) {
    bool has_posted = op->state == BOARD_OP_QUEUED && leave_queue(op);
    if (has_posted && op->chunks) stream_write_ahead(op);
    /* Of two that post at once, at least one then sees the other's post, and wakes the sleepers. */
    if (has_posted) atomic_thread_fence(memory_order_seq_cst);
    bool has_read = op->state == BOARD_OP_POSTED && read_posts(op);
    bool was_last = has_posted && has_read && op->call.kind != BOARD_OP_BCAST;
    if (has_read) op->state = after_posts(op);
    if (op->state == BOARD_OP_STREAMING) {
        if (has_posted) board_ring(op->board, was_last);
        has_posted = was_last = false;
        if (stream_advance(op)) op->state = BOARD_OP_DONE;
    }
    if (op->state == BOARD_OP_DONE) leave_board(op);
    if (has_posted || op->state == BOARD_OP_DONE) board_ring(op->board, was_last);
}

/* The caller may reuse an input that is not lent as soon as its call returns. */
static void copy_input(struct board_op *op) {
    struct board_op_call *call = &op->call;
    struct pool *pool = op->board->pool;
    op->copy = pool_alloc(pool, call->size);
    if (op->copy)
        pool_copy(pool, op->copy, call->data, call->size);
    else
        op->state = BOARD_OP_NO_MEMORY;
    call->data = op->copy;
}

void board_op_begin(struct board_op *op, uint64_t number) {
    struct board *board = op->board;
    const void *input = op->call.data;
    bool is_next = !board->pending || board->pending->prev->state != BOARD_OP_QUEUED;
    bool skips = number > board->next; /* the collectives between went by messages */
    assert(number >= board->next);
    op->number = number;
    board->next = number + 1;
    DL_APPEND(board->pending, op);
    if (skips) {
        publish_finished(board);
        board_ring(board, false);
    }
    if (is_next) advance(op);
    if (op->state <= BOARD_OP_POSTED && op->call.data == input && op->call.size &&
        is_by_reference(op))
        copy_input(op);
}

struct board_op *board_advance(struct board *board, bool *has_moved) {
    board_wake_up(board);
    if (board->owes_rings) board_ring(board, false);
    for (struct board_op *op = board->pending; op; op = op->next) {
        if (op->state < BOARD_OP_DONE && !obstacle_stands(&op->obstacle)) {
            *has_moved = true;
            advance(op);
            if (op->state >= BOARD_OP_DONE) return op;
        }
        if (op->state == BOARD_OP_QUEUED) break;
    }
    return NULL;
}

bool board_may_sleep(struct board *board) {
    const struct board_op *op = board->pending;
    if (!op) return true;
    board_announce_sleep(board, op->next ? BY_ANYONE : op->obstacle.by);
    for (; op; op = op->next) {
        if (op->state < BOARD_OP_DONE && !obstacle_stands(&op->obstacle)) return false;
        if (op->state == BOARD_OP_QUEUED) break;
    }
    return true;
}

const void *board_op_result(const struct board_op *op, int rank, size_t *size) {
    const struct board_op_call *call = &op->call;
    if (call->kind == BOARD_OP_BARRIER || call->is_lent || !board_op_gives(op, rank)) return NULL;
    *size = is_by_reference(op) ? op->parts[rank].size : call->size;
    return is_by_reference(op) ? op->parts[rank].data : call->into;
}
