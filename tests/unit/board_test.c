/* Collectives on a board, with all members in this process and in a seeded order. A member that may
 * sleep moves again only when its doorbell rings, so a lost wake-up shows as a standstill. */
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "support/test.h"
#include "transport/shm/board_op.h"
#include "transport/shm/local.h"
#include "transport/shm/pull.h"

enum { MEMBERS_MOST = 7, CALLS = 120, FIRST = 2 };

struct turn {
    struct board_op *op;
    unsigned char *data, *into;
    bool has_ended, is_detached;
};

struct player {
    struct board *board;
    struct board_budget budget;
    bool is_asleep;
    int begun;
    struct turn turns[CALLS];
};

static struct plan {
    enum board_op_kind kind;
    bool is_lent, in_place, is_oversubscribed;
    int root;
    size_t size;
    int done, by_messages; /* members */
} plans[CALLS];

static struct pool *pool;
static struct player players[MEMBERS_MOST];
static int members;
static uint64_t seed;

/* It does not commute, so any other order of the members gives another result. */
static void mix(convene_type type, convene_reduction reduction, void *out, const void *left,
                const void *right, size_t size) {
    (void)type, (void)reduction;
    for (size_t i = 0; i < size; i++)
        ((uint8_t *)out)[i] =
            (uint8_t)(3 * ((const uint8_t *)left)[i] + ((const uint8_t *)right)[i]);
}

static void open_boards(int count, size_t arena_size) {
    members = count;
    pool = pool_new(NULL, 0);
    memset(players, 0, sizeof players);
    memset(plans, 0, sizeof plans);
    for (int rank = 0; rank < members; rank++) {
        struct player *player = &players[rank];
        player->budget = (struct board_budget){arena_size, arena_size};
        assert_ok(board_open(pool, &player->budget, rank, members,
                             rank ? dup(players[0].board->segment.fd) : -1, &player->board, NULL));
        board_take_seat(player->board, FIRST);
    }
    board_decide(players[0].board);
    for (int rank = 1; rank < members; rank++) board_learn(players[rank].board);
}

static void release(struct turn *turn) {
    if (turn->op) board_op_free(turn->op);
    free(turn->data);
    free(turn->into);
    turn->op = NULL;
    turn->data = turn->into = NULL;
}

static void close_boards(void) {
    for (int rank = 0; rank < members; rank++) {
        for (int call = 0; call < CALLS; call++) release(&players[rank].turns[call]);
        board_close(players[rank].board);
        assert_int_equal(players[rank].budget.left, players[rank].budget.arena_size);
    }
    assert_int_equal(pool_stats(pool)->used, 0);
    pool_close(pool);
}

static size_t size_of(int call, int rank) {
    const struct plan *plan = &plans[call];
    bool is_uneven = plan->kind == BOARD_OP_ALLGATHER && !plan->is_lent;
    return is_uneven ? plan->size * (size_t)rank / (size_t)(members - 1) : plan->size;
}

/* Returns a stretch of fixed noise that starts at a different place for each call and rank. */
static const unsigned char *block_of(int call, int rank) {
    static uint64_t noise[3 * MIB / 8];
    for (size_t i = 0; !noise[LENGTH_OF(noise) - 1]; i++) noise[i] = hash_mix(i, 1);
    return (unsigned char *)noise + call * MEMBERS_MOST + rank;
}

static void check_result(int rank, int call) {
    const struct plan *plan = &plans[call];
    const struct turn *turn = &players[rank].turns[call];
    if (turn->op->state != BOARD_OP_DONE || turn->is_detached) return;
    for (int from = 0; from < members; from++) {
        size_t size = plan->size;
        const unsigned char *result = board_op_result(turn->op, from, &size);
        if (plan->kind == BOARD_OP_BARRIER || !board_op_gives(turn->op, from)) {
            assert_null(result);
            continue;
        }
        if (plan->is_lent)
            result = turn->into + (plan->kind == BOARD_OP_ALLGATHER ? (size_t)from * size : 0);
        assert_non_null(result);
        assert_int_equal(size, size_of(call, from));
        if (plan->kind != BOARD_OP_ALLREDUCE) {
            assert_true(memcmp(result, block_of(call, from), size) == 0);
            continue;
        }
        unsigned char *wanted = memcpy(malloc(size + 1), block_of(call, 0), size);
        for (int other = 1; other < members; other++)
            mix(0, 0, wanted, wanted, block_of(call, other), size);
        assert_true(memcmp(result, wanted, size) == 0);
        free(wanted);
        return;
    }
}

static void on_rest(int rank, int call) {
    struct turn *turn = &players[rank].turns[call];
    const struct board_op_call *made = &turn->op->call;
    turn->has_ended = true;
    plans[call].done += turn->op->state == BOARD_OP_DONE;
    plans[call].by_messages += turn->op->state == BOARD_OP_BY_MESSAGES;
    if (turn->op->state == BOARD_OP_BY_MESSAGES && board_op_gives(turn->op, rank))
        assert_true(!made->size || memcmp(made->data, block_of(call, rank), made->size) == 0);
    if (turn->op->state != BOARD_OP_MISMATCHED) board_op_stop(turn->op);
    check_result(rank, call);
}

static struct board_op *begin(int rank) {
    struct player *player = &players[rank];
    int number = player->begun++;
    const struct plan *plan = &plans[number];
    struct turn *turn = &player->turns[number];
    struct board_op_call call = {
        plan->kind, plan->root, {(uint8_t)plan->kind}, .is_lent = plan->is_lent, .reduce = mix};
    bool gives = plan->kind != BOARD_OP_BCAST || rank == plan->root;
    call.is_oversubscribed = plan->is_oversubscribed;
    call.size = gives || plan->is_lent ? size_of(number, rank) : 0;
    unsigned char *data = turn->data = malloc(call.size + 1);
    if (plan->is_lent) call.into = turn->into = malloc(call.size * (size_t)members + 1);
    if (plan->is_lent && (plan->in_place || plan->kind == BOARD_OP_BCAST))
        data = call.into + (plan->kind == BOARD_OP_ALLGATHER ? (size_t)rank * call.size : 0);
    call.data = gives ? memcpy(data, block_of(number, rank), call.size) : data;
    turn->op = board_op_new(player->board, &call);
    turn->op->owner = turn;
    board_op_begin(turn->op, FIRST + (uint64_t)number);
    if (turn->op->state >= BOARD_OP_DONE) on_rest(rank, number);
    if (!plan->is_lent) memset(data, 0, call.size);
    player->is_asleep = false;
    return turn->op;
}

/* Returns whether it was awake. */
static bool step(int rank) {
    struct player *player = &players[rank];
    if (player->is_asleep && !poll(&(struct pollfd){player->board->doorbell, POLLIN, 0}, 1, 0))
        return false;
    if (player->is_asleep) doorbell_drain(player->board->doorbell);
    bool has_moved = false;
    struct board_op *rested = board_advance(player->board, &has_moved);
    if (rested) on_rest(rank, (int)((struct turn *)rested->owner - player->turns));
    player->is_asleep = !rested && board_may_sleep(player->board);
    return true;
}

static void settle(void) {
    for (int rank = 0, quiet = 0; quiet < members; rank = (rank + 1) % members)
        quiet = step(rank) ? 0 : quiet + 1;
}

static void detach(struct turn *turn) {
    assert_true(board_op_detach(turn->op));
    turn->is_detached = true;
    free(turn->data);
    free(turn->into);
    turn->data = turn->into = NULL;
}

static void draw_plans(void) {
    for (struct plan *plan = plans; plan < plans + CALLS; plan++) {
        plan->kind = (enum board_op_kind)test_random(&seed, 4);
        plan->root = test_random(&seed, members);
        if (plan->kind == BOARD_OP_BARRIER) continue;
        plan->is_lent = test_random(&seed, 2);
        plan->in_place = test_random(&seed, 2);
        plan->is_oversubscribed = (plan - plans) % 2;
        plan->size = (size_t)test_random(&seed, 1 << test_random(&seed, 19));
        if (test_random(&seed, 40) == 0) plan->size += 2 * MIB;
    }
}

/* Returns how many calls found no room. */
static int play(int count, size_t arena_size, int ahead) {
    open_boards(count, arena_size);
    draw_plans();
    players[1].board->cannot_pull = test_random(&seed, 3) == 0;
    for (int begun = 0; begun < members * CALLS;) {
        int rank = test_random(&seed, members), dice = test_random(&seed, 10);
        struct player *player = &players[rank];
        int back = 1 + test_random(&seed, 1 << test_random(&seed, 7));
        int call = MAX(player->begun - back, 0);
        struct turn *turn = &player->turns[call];
        bool may_begin = player->begun < ahead || player->turns[player->begun - ahead].has_ended;
        if (dice < 3 && player->begun < CALLS && may_begin) {
            begin(rank);
            begun++;
        } else if (dice == 3 && turn->op && turn->has_ended) {
            check_result(rank, call);
            release(turn);
        } else if (dice == 4 && turn->into && !turn->has_ended && test_random(&seed, 4) == 0) {
            detach(turn);
        } else {
            step(rank);
        }
    }
    settle();
    int without_room = 0;
    for (int call = 0; call < CALLS; call++) {
        assert_int_equal(MAX(plans[call].done, plans[call].by_messages), members);
        without_room += plans[call].by_messages > 0;
        for (int rank = 0; rank < members; rank++)
            if (players[rank].turns[call].op) check_result(rank, call);
    }
    close_boards();
    return without_room;
}

TEST(any_order_of_steps_gives_the_right_results) {
    const char *runs = getenv("RUNS");
    alarm(runs ? 0 : 100);
    for (int run = 0; run < (runs ? strtol(runs, NULL, 10) : 8); run++) {
        seed = (uint64_t)run;
        assert_int_equal(play(run % 2 ? 2 : 3 + run / 2 % 5, 64 * MIB, run / 2 % 2 ? 40 : 1), 0);
    }
}

TEST(without_room_all_members_turn_to_messages_with_their_input_whole) {
    for (int run = 0; run < 4; run++) {
        seed = 100 + (uint64_t)run;
        assert_in_range(play(2 + run, 128 * KIB, run % 2 ? 40 : 1), 1, CALLS / 2);
    }
}

static void assert_ranks(void (*query)(const struct board_op *, struct rankset *),
                         const struct board_op *op, const char *wanted) {
    char line[40] = "";
    struct text text = text_in(line, sizeof line);
    struct rankset ranks = {.pool = pool};
    query(op, &ranks);
    rankset_format(&ranks, 10, &text);
    rankset_clear(&ranks);
    assert_string_equal(line, wanted);
}

TEST(it_awaits_exactly_those_that_have_not_posted) {
    open_boards(5, MIB);
    struct board_op *op = begin(1);
    begin(3);
    assert_ranks(board_op_awaited, op, "0,2,4");
    assert_ranks(board_op_vouched, op, "1,3");
    close_boards();
}

TEST(a_stream_awaits_the_member_that_stands_still) {
    open_boards(3, 4 * MIB);
    plans[0] = (struct plan){BOARD_OP_ALLREDUCE, true, .size = 2 * MIB};
    begin(2);
    struct board_op *op = begin(0);
    begin(1);
    for (int i = 0; i < 40; i++) step(i % 2);
    assert_ranks(board_op_awaited, op, "2");
    assert_ranks(board_op_vouched, op, "0-2");
    settle();
    assert_int_equal(plans[0].done, 3);
    close_boards();
}

TEST(a_root_that_runs_ahead_awaits_the_member_furthest_behind) {
    open_boards(3, MIB);
    struct board_op *op = NULL;
    for (int call = 0; call <= BOARD_ROWS; call++) {
        plans[call] = (struct plan){BOARD_OP_BCAST, .size = 100};
        op = begin(0);
        begin(1);
    }
    assert_int_equal(op->state, BOARD_OP_QUEUED);
    assert_ranks(board_op_awaited, op, "2");
    close_boards();
}

TEST(another_call_is_noticed_and_vouches_for_nothing) {
    open_boards(3, MIB);
    struct board_op *op = begin(0);
    begin(2);
    plans[0].kind = BOARD_OP_ALLGATHER;
    assert_int_equal(begin(1)->state, BOARD_OP_MISMATCHED);
    players[0].is_asleep = false;
    settle();
    assert_int_equal(op->state, BOARD_OP_MISMATCHED);
    assert_int_equal(op->culprit, 1);
    assert_ranks(board_op_vouched, op, "0,2");
    close_boards();
}

TEST(a_result_that_is_kept_for_long_costs_only_its_own_room) {
    open_boards(2, 256 * KIB);
    for (int call = 0; call < CALLS; call++) {
        plans[call] = (struct plan){BOARD_OP_ALLGATHER, .size = 60 * KIB};
        begin(0);
        begin(1);
        settle();
        assert_int_equal(plans[call].done, 2);
        release(&players[1].turns[call]);
        if (call > 0) release(&players[0].turns[call]);
    }
    check_result(0, 0);
    close_boards();
}

TEST(a_block_whose_loan_has_ended_is_not_taken) {
    open_boards(2, 4 * MIB);
    plans[0] = (struct plan){BOARD_OP_BCAST, true, .size = MIB};
    board_op_stop(begin(0));
    memset(players[0].turns[0].into, 0, MIB);
    struct board_op *op = begin(1);
    settle();
    assert_int_equal(op->state, BOARD_OP_STREAMING);
    assert_ranks(board_op_awaited, op, "0");
    close_boards();
}

TEST(a_pair_reads_a_large_block_without_a_copy_in_between) {
    open_boards(2, 4 * MIB);
    plans[0] = (struct plan){BOARD_OP_ALLGATHER, true, true, .size = 2 * MIB};
    begin(0);
    begin(1);
    settle();
    assert_int_equal(plans[0].done, 2);
    bool is_refused = players[0].board->cannot_pull;
    assert_int_equal(pool_stats(pool)->copied, is_refused ? 8 * MIB : 0);
    close_boards();
    if (is_refused) skip();
}

/* Returns how many bytes went through a window, or -1 if the kernel refuses to pull. */
static long long broadcast_among_four(bool is_oversubscribed, bool one_cannot_pull,
                                      bool root_detaches) {
    open_boards(4, 4 * MIB);
    plans[0] = (struct plan){BOARD_OP_BCAST, true, .is_oversubscribed = is_oversubscribed,
                             .size = 2 * MIB + 5};
    players[2].board->cannot_pull = one_cannot_pull;
    begin(0);
    begin(3);
    settle();
    if (root_detaches) detach(&players[0].turns[0]);
    begin(1);
    begin(2);
    settle();
    assert_int_equal(plans[0].done, 4);
    long long copied = players[3].board->cannot_pull ? -1 : (long long)pool_stats(pool)->copied;
    close_boards();
    return copied;
}

TEST(on_an_oversubscribed_host_all_who_can_read_a_large_broadcast_from_its_root) {
    const long long size = 2 * MIB + 5;
    if (broadcast_among_four(true, false, false) < 0) skip();
    assert_int_equal(broadcast_among_four(true, false, false), 0);
    assert_int_equal(broadcast_among_four(true, true, false), 2 * size);
    assert_int_equal(broadcast_among_four(true, false, true), 4 * size);
    assert_int_equal(broadcast_among_four(false, false, false), 4 * size);
}

static int pulls_of_128(uint64_t pull_cost, uint64_t window_cost) {
    struct board board = {.pull_cost = pull_cost, .window_cost = window_cost};
    int pulls = 0;
    for (int i = 0; i < 128; i++) pulls += pull_pays(&board);
    return pulls;
}

TEST(a_pair_takes_the_cheaper_way_and_keeps_trying_the_other) {
    assert_int_equal(pulls_of_128(100, 0), 124);
    assert_int_equal(pulls_of_128(100, 70), 124);
    assert_int_equal(pulls_of_128(100, 40), 4);
}

TEST(small_blocks_lie_side_by_side_while_cells_are_free) {
    open_boards(3, MIB);
    for (int call = 0; call < 3 * CELL_ROWS; call++) {
        plans[call] = (struct plan){BOARD_OP_ALLGATHER, .size = CELL_SIZE};
        for (int rank = 0; rank < members; rank++) begin(rank);
        settle();
        size_t size;
        const struct board_op *op = players[0].turns[call].op;
        const char *second = board_op_result(op, 1, &size);
        assert_ptr_equal(board_op_result(op, 2, &size), second + CELL_SIZE);
        for (int rank = 0; rank < members && call > 0; rank++) release(&players[rank].turns[call]);
    }
    check_result(0, 0);
    close_boards();
}

TEST(with_an_empty_seat_nothing_runs_on_the_board) {
    open_boards(2, MIB);
    word_store(&players[0].board->seats[1].started, 0);
    word_store(&players[0].board->first, FIRST_UNDECIDED);
    struct board_op *op = begin(0);
    assert_ranks(board_op_awaited, op, "1");
    board_decide(players[0].board);
    board_learn(players[1].board);
    begin(1);
    settle();
    assert_int_equal(plans[0].by_messages, 2);
    close_boards();
}

static size_t addresses_in_use(void) {
    char line[100];
    FILE *file = fopen("/proc/self/statm", "r");
    assert_non_null(file);
    assert_non_null(fgets(line, sizeof line, file));
    fclose(file);
    return strtoul(line, NULL, 10) * (size_t)sysconf(_SC_PAGESIZE);
}

TEST(a_board_takes_a_small_share_of_a_limited_address_space) {
    struct rlimit old;
    assert_int_equal(getrlimit(RLIMIT_AS, &old), 0);
    struct rlimit limit = {MIN(addresses_in_use() + 1024 * MIB, old.rlim_cur), old.rlim_max};
    assert_int_equal(setrlimit(RLIMIT_AS, &limit), 0);
    open_boards(2, 64 * MIB);
    assert_int_equal(setrlimit(RLIMIT_AS, &old), 0);
    assert_in_range(players[0].board->segment.size, MIB, limit.rlim_cur / 32);
    close_boards();
}

TEST_MAIN(CASE(a_board_takes_a_small_share_of_a_limited_address_space),
          CASE(any_order_of_steps_gives_the_right_results),
          CASE(without_room_all_members_turn_to_messages_with_their_input_whole),
          CASE(it_awaits_exactly_those_that_have_not_posted),
          CASE(a_stream_awaits_the_member_that_stands_still),
          CASE(a_root_that_runs_ahead_awaits_the_member_furthest_behind),
          CASE(another_call_is_noticed_and_vouches_for_nothing),
          CASE(a_result_that_is_kept_for_long_costs_only_its_own_room),
          CASE(a_block_whose_loan_has_ended_is_not_taken),
          CASE(a_pair_reads_a_large_block_without_a_copy_in_between),
          CASE(on_an_oversubscribed_host_all_who_can_read_a_large_broadcast_from_its_root),
          CASE(a_pair_takes_the_cheaper_way_and_keeps_trying_the_other),
          CASE(small_blocks_lie_side_by_side_while_cells_are_free),
          CASE(with_an_empty_seat_nothing_runs_on_the_board))
