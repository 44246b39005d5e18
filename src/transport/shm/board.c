/* Opens and closes a board, and finds room on it. */
#include "transport/shm/board.h"

#include <errno.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/util.h"
#include "transport/shm/local.h"
#include "transport/shm/pull.h"

_Static_assert(sizeof(struct slot_on_board) == LINE, "a post travels as one cache line");

/* Arenas start and grow by this, a multiple of every page size. */
#define GRAIN (64 * KIB)
/* All the arenas of a board take at most this much address space. */
#define ARENAS_MAX (SIZE_MAX > UINT32_MAX ? 16 * KIB * MIB : 128 * MIB)
/* Under ulimit -v they take at most this share of it, so that many boards leave the host room. */
enum { ADDRESSES_SHARE = 64 };

static size_t seats_offset(int members) {
    return round_up(sizeof(struct board_header) + (size_t)members * sizeof(uint32_t),
                    _Alignof(struct seat));
}

static size_t slots_offset(int members) {
    return seats_offset(members) + (size_t)members * sizeof(struct seat);
}

static size_t slots_end(int members) {
    return slots_offset(members) + BOARD_ROWS * (size_t)members * sizeof(struct slot_on_board);
}

static size_t cells_end(int members) {
    return slots_end(members) + CELL_ROWS * (size_t)members * CELL_SIZE;
}

static size_t addresses_for_arenas(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_AS, &limit) != 0) return ARENAS_MAX;
    return (size_t)MIN(limit.rlim_cur / ADDRESSES_SHARE, ARENAS_MAX);
}

static int get_segment(struct board *board, int fd, convene_error *error) {
    size_t members = (size_t)board->members;
    if (board->rank > 0) return segment_adopt(&board->segment, fd, error);
    size_t each = MIN(board->budget->arena_size, addresses_for_arenas() / members) / GRAIN * GRAIN;
    int status = segment_create(&board->segment, board->arenas + members * each, error);
    return status == CONVENE_OK ? segment_back(&board->segment, 0, cells_end(board->members), error)
                                : status;
}

static int lay_out(struct board *board, convene_error *error) {
    unsigned char *base = board->segment.base;
    if (board->segment.size < board->arenas)
        return error_set(error, CONVENE_EPROTOCOL, "the peer's shared memory is too small");
    board->arena_size =
        (board->segment.size - board->arenas) / (size_t)board->members / GRAIN * GRAIN;
    board->header = (void *)base;
    board->sleepers = (void *)(board->header + 1);
    board->seats = (void *)(base + seats_offset(board->members));
    board->slots = (void *)(base + slots_offset(board->members));
    board->cells = base + slots_end(board->members);
    uint64_t name;
    board->doorbell = doorbell_open(&name);
    if (board->doorbell < 0)
        return error_set_errno(error, CONVENE_ESYSTEM, errno, "cannot open a Unix socket");
    word_store(&board->seats[board->rank].doorbell, name);
    pull_prepare(board);
    return CONVENE_OK;
}

int board_open(struct pool *pool, struct board_budget *budget, int rank, int members, int fd,
               struct board **opened, convene_error *error) {
    struct board *board = pool_zalloc(pool, sizeof *board + (size_t)members * sizeof *board->rung);
    if (!board) {
        if (fd >= 0) close(fd);
        return error_no_memory(error);
    }
    board->pool = pool;
    board->references = 1;
    board->rank = rank;
    board->members = members;
    board->arenas = round_up(cells_end(members), GRAIN);
    board->budget = budget;
    int status = get_segment(board, fd, error);
    if (status == CONVENE_OK) status = lay_out(board, error);
    if (status == CONVENE_OK)
        *opened = board;
    else
        board_unref(board);
    return status;
}

void board_close(struct board *board) {
    word_store(&board->seats[board->rank].finished, UINT64_MAX);
    board_wake_up(board);
    board_ring(board, false);
    close(board->doorbell);
    board->doorbell = -1;
    segment_close_fd(&board->segment);
    board->budget->left += board->backed;
    board->budget = NULL;
    board_unref(board);
}

void board_unref(struct board *board) {
    if (--board->references > 0) return;
    segment_free(&board->segment);
    pool_free(board);
}

void board_take_seat(struct board *board, uint64_t started) {
    word_store(&board->seats[board->rank].started, started + 1);
}

bool board_is_seated(const struct board *board, int rank) {
    return word_load(&board->seats[rank].started) > 0;
}

void board_decide(struct board *board) {
    uint64_t first = 1; /* a stamp of 0 is an empty slot */
    /* An empty seat holds 0, which wraps around to FIRST_NEVER. */
    for (int rank = 0; rank < board->members; rank++) {
        uint64_t started = word_load(&board->seats[rank].started) - 1;
        first = MAX(first, started);
    }
    word_store(&board->header->first, first);
    word_store(&board->first, first);
}

void board_learn(struct board *board) {
    uint64_t first = word_load(&board->header->first);
    word_store(&board->first, first == FIRST_UNDECIDED ? FIRST_NEVER : first);
}

/* Brings `all_finished` up to date, and names the member that is furthest behind. */
static struct obstacle find_laggard(struct board *board) {
    struct obstacle laggard = {&board->seats[board->rank].finished, UINT64_MAX, board->rank};
    for (int rank = 0; rank < board->members; rank++) {
        uint64_t finished = word_load(&board->seats[rank].finished);
        if (finished < laggard.value)
            laggard = (struct obstacle){&board->seats[rank].finished, finished, rank};
    }
    board->all_finished = laggard.value;
    return laggard;
}

bool board_all_finished(struct board *board, uint64_t number, struct obstacle *obstacle) {
    if (board->all_finished <= number) *obstacle = find_laggard(board);
    return board->all_finished > number;
}

/* A member marks a number as kept before it finishes it, so the seats are read in the opposite
 * order. Returns whether a block is left that somebody has yet to finish. */
static bool reclaim(struct board *board, struct obstacle *obstacle) {
    *obstacle = find_laggard(board);
    uint64_t unfinished = arena_since(&board->arena, board->all_finished);
    uint64_t needed = unfinished, cells = arena_since(&board->own_cells, board->all_finished);
    for (int rank = 0; rank < board->members; rank++) {
        for (int entry = 0; entry < KEPT_MAX; entry++) {
            uint64_t number = word_load(&board->seats[rank].kept[entry]);
            if (!number) continue;
            needed |= arena_of(&board->arena, number);
            cells |= arena_of(&board->own_cells, number);
        }
    }
    arena_keep_only(&board->arena, needed);
    arena_keep_only(&board->own_cells, cells);
    return unfinished;
}

static bool grow(struct board *board, size_t size) {
    const struct arena *arena = &board->arena;
    size_t end = round_up((arena->count ? arena->blocks[arena->count - 1].end : 0) + size, GRAIN);
    if (end <= board->backed || end > board->arena_size) return false;
    size_t more = end - board->backed;
    size_t start = board->arenas + (size_t)board->rank * board->arena_size + board->backed;
    if (more > board->budget->left || segment_back(&board->segment, start, more, NULL))
        return false;
    board->budget->left -= more;
    board->backed = end;
    return true;
}

static bool take_cell(struct board *board, uint64_t number, size_t *offset) {
    struct obstacle ignored;
    if (board->own_cells.count == CELL_ROWS) reclaim(board, &ignored);
    if (!arena_take(&board->own_cells, number, CELL_SIZE, CELL_ROWS * CELL_SIZE, offset))
        return false;
    *offset += board->arena_size;
    return true;
}

enum room board_find_room(struct board *board, uint64_t number, size_t size, size_t *offset,
                          struct obstacle *obstacle) {
    struct arena *arena = &board->arena;
    if (size > board->arena_size) return ROOM_NONE;
    if (size <= CELL_SIZE && take_cell(board, number, offset)) return ROOM_FOUND;
    size = round_up(size, LINE);
    /* Blocks that are used again soon are still in the caches. */
    if (arena->count < BOARD_ROWS && arena_take(arena, number, size, board->backed, offset))
        return ROOM_FOUND;
    bool may_come = reclaim(board, obstacle);
    if (arena_take(arena, number, size, board->backed, offset) ||
        (grow(board, size) && arena_take(arena, number, size, board->backed, offset)))
        return ROOM_FOUND;
    return may_come ? ROOM_LATER : ROOM_NONE;
}

int board_keep(struct board *board, uint64_t number) {
    int entry = __builtin_ctz(~board->kept);
    if (entry >= KEPT_MAX) return -1;
    board->kept |= 1U << entry;
    word_store(&board->seats[board->rank].kept[entry], number);
    return entry;
}

void board_let_go(struct board *board, int entry) {
    board->kept &= ~(1U << entry);
    word_store(&board->seats[board->rank].kept[entry], 0);
}
