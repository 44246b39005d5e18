/* Members run collectives on a board while the input overwrites its words. Whatever they read, they
 * must stay within the segment and their own buffers, and every call must return. */
#include <unistd.h>

#include "base/codec.h"
#include "fuzz/fuzz.h"
#include "transport/shm/board_op.h"

enum { MEMBERS_MOST = 3, CALLS_MOST = 40 };

static struct player {
    struct board *board;
    struct board_budget budget;
    int begun;
    struct board_op *ops[CALLS_MOST];
    unsigned char *buffers[CALLS_MOST];
} players[MEMBERS_MOST];
static struct board_op_call calls[CALLS_MOST];
static int members, call_count;

static void add(convene_type type, convene_reduction reduction, void *out, const void *left,
                const void *right, size_t size) {
    (void)type, (void)reduction;
    memmove(out, left, size);
    if (size) *(unsigned char *)out ^= ((const unsigned char *)right)[size - 1];
}

static void on_rest(struct board_op *op) {
    const struct segment *segment = &op->board->segment;
    board_op_stop(op);
    for (int rank = 0; rank < members && op->state == BOARD_OP_DONE; rank++) {
        size_t size = 0;
        const unsigned char *block = board_op_result(op, rank, &size);
        REQUIRE((uintptr_t)block % 8 == 0);
        if (block && op->kept >= 0)
            REQUIRE(block >= segment->base && size <= segment->size &&
                    (size_t)(block - segment->base) <= segment->size - size);
    }
}

/* The first member to get to a call chooses it for all. */
static void begin(struct player *player, struct reader *input) {
    static const size_t sizes[] = {0, 8, 24, 25, 1000, 9000, 40000, 300000};
    int number = player->begun;
    if (number == CALLS_MOST) return;
    if (number == call_count) {
        uint8_t choice = read_u8(input);
        calls[call_count++] =
            (struct board_op_call){.kind = choice % 4,
                                   .root = (choice >> 6) % members,
                                   .size = choice % 4 ? sizes[choice >> 2 & 7] : 0,
                                   .is_lent = choice >> 5 & 1,
                                   .reduce = add};
    }
    struct board_op_call call = calls[number];
    size_t blocks = call.kind == BOARD_OP_ALLGATHER ? (size_t)members : 1;
    call.data = call.into = player->buffers[number] = malloc(call.size * blocks + !call.size);
    struct board_op *op = player->ops[number] = board_op_new(player->board, &call);
    board_op_begin(op, (uint64_t)++player->begun);
    if (op->state >= BOARD_OP_DONE) on_rest(op);
}

static void step(struct player *player) {
    bool has_moved = false;
    struct board_op *rested = board_advance(player->board, &has_moved);
    if (rested) on_rest(rested);
    board_may_sleep(player->board);
    if (!player->board->pending) return;
    struct rankset ranks = {.pool = player->board->pool};
    board_op_awaited(player->board->pending, &ranks);
    board_op_vouched(player->board->pending, &ranks);
    REQUIRE(rankset_next(&ranks, members - 1) < 0);
    rankset_clear(&ranks);
}

/* The pids and the doorbells stay, so that no other process is disturbed. */
static void overwrite(const struct player *player, struct reader *input) {
    const struct board *board = player->board;
    uint8_t where = read_u8(input), shift = read_u8(input);
    uint64_t value = (uint64_t)(int8_t)read_u8(input) << shift % 64;
    struct seat *seat = &board->seats[board->rank];
    shared_word *slot = &board_row(board, where / 8U)[board->rank].stamp;
    shared_word *others[] = {&seat->finished, &seat->kept[0], &seat->loans, &seat->secret,
                             (void *)board->sleepers};
    shared_word *word =
        where < 8 * BOARD_ROWS ? slot + where % 8 : others[where % LENGTH_OF(others)];
    word_store(word, shift & 64 ? word_load(word) + value : value);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct pool *pool = pool_new(NULL, 0);
    struct reader input = reader_of(data, size);
    members = 2 + read_u8(&input) % 2;
    call_count = 0;
    for (int rank = 0; rank < members; rank++) {
        struct player *player = &players[rank];
        *player = (struct player){.budget = {512 * KIB, 512 * KIB}};
        REQUIRE(!board_open(pool, &player->budget, rank, members,
                            rank ? dup(players[0].board->segment.fd) : -1, &player->board, NULL));
        word_store(&player->board->first, 1);
    }
    while (input.left > 0) {
        uint8_t command = read_u8(&input);
        struct player *player = &players[command / 4 % members];
        if (command % 4 == 0)
            begin(player, &input);
        else if (command % 4 == 1)
            overwrite(player, &input);
        else
            step(player);
    }
    for (struct player *player = players; player < players + members; player++) {
        for (int number = 0; number < player->begun; number++) {
            board_op_free(player->ops[number]);
            free(player->buffers[number]);
        }
        board_close(player->board);
    }
    fuzz_close_pool(pool);
    return 0;
}
