/* A launch relies on calls that keep their order, can be withdrawn, and send their data once. */
#include <stdlib.h>

#include "support/cluster.h"

enum { N = 40 };

static struct log {
    int count;
    int numbers[512];
} logs[N];

static unsigned char *data;

/* A request is its number, and then a pattern. */
static void note(convene_request *request, void *arg) {
    struct log *log = arg;
    size_t size;
    const int *number = convene_request_data(request, &size);
    assert_true(memcmp(number + 1, data + sizeof(int), size - sizeof(int)) == 0);
    log->numbers[log->count++ % 512] = *number;
    assert_ok(convene_reply(request, 0, NULL, 0));
}

static void serve(int rank, const char *topic) {
    assert_ok(convene_serve(world_of(rank), topic, note, &logs[rank]));
}

static void start(int members, const char *settings, size_t size) {
    data = realloc(data, size);
    for (size_t i = 0; i < size; i++) data[i] = (unsigned char)(i ^ i >> 8 ^ i >> 18);
    memset(logs, 0, sizeof logs);
    cluster_start(members, settings);
    for (int rank = 0; rank < members; rank++) serve(rank, "note");
}

static void call(const char *ranks, const char *topic, int number, size_t size, convene_op **op) {
    memcpy(data, &number, sizeof number);
    assert_ok(convene_call(world_of(0), ranks, topic, data, MAX(size, sizeof number), op));
}

static void expect_log(int rank, int first, int count) {
    assert_int_equal(logs[rank].count, count);
    for (int i = 0; i < count; i++) assert_int_equal(logs[rank].numbers[i], first + i);
}

static uint64_t total(int members, convene_counter counter) {
    uint64_t sum = 0;
    for (int rank = 0; rank < members; rank++) sum += count_of(rank, counter);
    return sum;
}

TEST(a_kill_does_not_pass_its_launch) {
    for (int variant = 0; variant < 8; variant++) {
        convene_op *launch;
        start(N, "", 3 * MIB);
        if (variant & 1) convene_sim_pause(cluster, 1, true);
        call(variant & 2 ? "3" : NULL, "note", 1, variant & 4 ? 3 * MIB : 0, &launch);
        call("3", "note", 2, 0, NULL);
        call("2-39", "note", 3, 0, NULL);
        cluster_run(2 * SECOND);
        expect_log(3, 1, 3);
        convene_op_free(launch);
        cluster_end();
    }
}

TEST(a_withdrawn_call_holds_no_later_one_up) {
    convene_op *first, *second;
    start(N, "grace=100", 8); /* so long that rank 1 is not routed around */
    convene_sim_pause(cluster, 1, true);
    call(NULL, "note", 1, 0, &first);
    call("3", "note", 2, 0, &second);
    cluster_run(SECOND);
    expect_log(3, 1, 0);
    world_of(0);
    assert_ok(convene_cancel(first));
    cluster_run(10 * MILLISECOND);
    expect_log(3, 2, 1);
    convene_sim_pause(cluster, 1, false);
    cluster_run(SECOND);
    expect_log(3, 2, 1);
    convene_op_free(first);
    expect_end(second, CONVENE_OK, "");
    cluster_end();
}

TEST(calls_that_wait_for_their_handlers_keep_their_order) {
    start(2, "", 8);
    for (int number = 0; number < 6; number++) call("1", number % 2 ? "a" : "b", number, 0, NULL);
    cluster_run(SECOND);
    serve(1, "a");
    serve(1, "b");
    cluster_run(SECOND);
    expect_log(1, 0, 6);
    cluster_end();
}

TEST(calls_to_a_stopped_member_are_freed_and_never_run) {
    enum { CALLS = 300 };
    for (int variant = 0; variant < 4; variant++) {
        size_t size = variant & 1 ? MIB : 4 * KIB;
        bool cancels = variant & 2;
        convene_op *ops[CALLS];
        start(3, cancels ? "timeout=1h" : "timeout=1", size);
        call("1", "note", 0, 0, &ops[0]);
        expect_end(ops[0], CONVENE_OK, "");
        convene_sim_pause(cluster, 1, true);
        for (int i = 0; i < CALLS; i++) call("1", "note", 1, size, &ops[i]);
        cluster_run(3 * SECOND);
        world_of(0);
        for (int i = 0; i < CALLS; i++) {
            assert_ok(convene_cancel(ops[i]));
            expect_end(ops[i], cancels ? CONVENE_ECANCELED : CONVENE_ETIMEDOUT, "");
        }
        cluster_run(SECOND);
        assert_in_range(count_of(0, CONVENE_COUNT_USED_BYTES), 0, 3 * MIB);
        convene_sim_pause(cluster, 1, false);
        cluster_run(10 * SECOND);
        expect_log(1, 0, 1);
        assert_in_range(total(3, CONVENE_COUNT_USED_BYTES), 0, 100 * KIB);
        call("1", "note", 1, size, &ops[0]);
        expect_end(ops[0], CONVENE_OK, "");
        expect_log(1, 0, 2);
        cluster_end();
    }
}

TEST(a_stopped_member_serves_the_calls_that_still_stand) {
    start(3, "", 100 * KIB);
    convene_sim_pause(cluster, 1, true);
    for (int i = 0; i < 20; i++) {
        call("1", "note", i, i % 3 ? 0 : 100 * KIB, NULL);
        cluster_run(300 * MILLISECOND);
    }
    convene_sim_pause(cluster, 1, false);
    cluster_run(2 * SECOND);
    expect_log(1, 0, 20);
    cluster_end();
}

TEST(a_cancel_reaches_a_request_that_waits_behind_a_failed_forwarder) {
    convene_op *op;
    start(N, "", 8);
    call(NULL, "later", 1, 0, &op);
    cluster_run(10 * MILLISECOND);
    convene_sim_pause(cluster, 1, true);
    world_of(0);
    assert_ok(convene_cancel(op));
    convene_op_free(op);
    cluster_run(SECOND);
    for (int rank = 2; rank < N; rank++) serve(rank, "later");
    cluster_run(SECOND);
    for (int rank = 2; rank < N; rank++) expect_log(rank, 0, 0);
    cluster_end();
}

TEST(calls_to_a_member_without_power_leave_nothing) {
    start(3, "timeout=1", KIB);
    convene_sim_power_off(cluster, 1);
    uint64_t used = 0;
    for (int round = 0; round < 2; round++) {
        used = count_of(0, CONVENE_COUNT_USED_BYTES);
        for (int i = 0; i < 200; i++) {
            call("1", "note", 0, KIB, NULL);
            cluster_run(100 * MILLISECOND);
        }
        cluster_run(10 * SECOND);
    }
    assert_in_range(count_of(0, CONVENE_COUNT_USED_BYTES), 0, used + KIB);
    cluster_end();
}

TEST(a_late_handler_is_sent_nothing_twice) {
    enum { CALLS = 200, SIZE = 1000000 };
    start(2, "", SIZE);
    for (int i = 0; i < CALLS; i++) call("1", "late", i, SIZE, NULL);
    cluster_run(3 * SECOND);
    serve(1, "late");
    cluster_run(2 * SECOND);
    expect_log(1, 0, CALLS);
    print_message("%llu bytes sent\n", (unsigned long long)total(2, CONVENE_COUNT_BYTES_SENT));
    assert_in_range(total(2, CONVENE_COUNT_BYTES_SENT), CALLS * SIZE, CALLS * SIZE / 100 * 101);
    cluster_end();
}

static int64_t broadcast_time(int members, size_t size) {
    convene_op *ops[N];
    int64_t began = cluster_now();
    for (int rank = 0; rank < members; rank++)
        assert_ok(
            convene_bcast(world_of(rank), 0, rank ? NULL : data, rank ? 0 : size, &ops[rank]));
    for (int rank = 0; rank < members; rank++) op_expect(ops[rank], CONVENE_OK);
    int64_t time = cluster_now() - began;
    for (int rank = 0; rank < members; rank++) convene_op_free(ops[rank]);
    return time;
}

/* MEBIBYTES in the environment picks another size. */
TEST(a_large_request_is_as_quick_as_a_broadcast) {
    enum { MEMBERS = 16 };
    const char *mebibytes = getenv("MEBIBYTES");
    size_t size = (mebibytes ? strtoul(mebibytes, NULL, 10) : 16) * MIB;
    convene_op *op;
    start(MEMBERS, "", size);
    int64_t began = cluster_now();
    call(NULL, "note", 1, size, &op);
    expect_end(op, CONVENE_OK, "");
    int64_t time = cluster_now() - began;
    uint64_t peak = 0;
    for (int rank = 0; rank < MEMBERS; rank++) {
        expect_log(rank, 1, 1);
        peak = MAX(peak, convene_sim_count(cluster, rank, CONVENE_SIM_PEAK_MEMORY));
    }
    assert_in_range(total(MEMBERS, CONVENE_COUNT_BYTES_SENT), 0, (MEMBERS - 1) * size + MIB);
    cluster_end();
    start(MEMBERS, "", size);
    int64_t broadcast = broadcast_time(MEMBERS, size);
    print_message("%.2f of a broadcast's time, %.2f of its size in memory\n",
                  (double)time / (double)broadcast, (double)peak / (double)size);
    assert_in_range(time, 0, broadcast * 3 / 2);
    assert_in_range(peak, 0, size * 5 / 4);
    cluster_end();
}

TEST(a_large_request_goes_on_from_where_its_forwarder_failed) {
    enum { MEMBERS = 6, SIZE = 16 * MIB };
    for (int crashes = 0; crashes < 2; crashes++) {
        convene_op *op;
        start(MEMBERS, "timeout=3", SIZE);
        call("1-5", "note", 1, SIZE, &op);
        cluster_run(8 * MILLISECOND);
        assert_in_range(count_of(3, CONVENE_COUNT_BYTES_RECEIVED), SIZE / 4, SIZE / 4 * 3);
        assert_ok(crashes ? convene_sim_crash(cluster, 2) : convene_sim_pause(cluster, 2, true));
        cluster_run(SECOND);
        for (int rank = 3; rank < MEMBERS; rank++) {
            expect_log(rank, 1, 1);
            assert_in_range(count_of(rank, CONVENE_COUNT_BYTES_RECEIVED), SIZE, SIZE + 100 * KIB);
        }
        expect_end(op, crashes ? CONVENE_EPEER : CONVENE_ETIMEDOUT, "rank 2");
        cluster_run(SECOND);
        assert_in_range(count_of(1, CONVENE_COUNT_USED_BYTES), 0, 3 * MIB);
        cluster_end();
    }
}

static void on_reply(convene_op *op, int rank, void *arg) {
    struct log *log = arg;
    int code = -1;
    assert_ok(convene_op_code(op, rank, &code));
    assert_int_equal(code, 0);
    assert_non_null(convene_result(op, rank, NULL));
    log->numbers[rank]++;
    log->count++;
}

static void on_end(convene_op *op, void *arg) {
    assert_int_equal(((struct log *)arg)->count, N);
    ((struct log *)arg)->count = -1;
    convene_op_free(op);
}

TEST(each_reply_is_handed_over_as_it_arrives) {
    struct tray tray = {0};
    struct log seen = {0};
    convene_op *op;
    start(N, "", 8);
    assert_ok(convene_serve(world_of(3), "note", serve_later, &tray));
    call(NULL, "note", 0, 0, &op);
    assert_ok(convene_op_on_reply(op, on_reply, &seen));
    assert_ok(convene_then(op, on_end, &seen));
    cluster_run(5 * MILLISECOND);
    assert_int_equal(seen.count, N - 1);
    assert_status(convene_op_code(op, 3, NULL), CONVENE_EPENDING);
    world_of(3);
    tray_reply(&tray, "at last");
    cluster_run(5 * MILLISECOND);
    assert_int_equal(seen.count, -1);
    for (int rank = 0; rank < N; rank++) assert_int_equal(seen.numbers[rank], 1);
    cluster_end();
}

static void free_at_first(convene_op *op, int rank, void *arg) {
    (void)rank;
    ++*(int *)arg;
    convene_op_free(op);
}

TEST(a_callback_set_late_gets_the_earlier_replies_until_it_frees_the_call) {
    int count = 0;
    convene_op *op;
    start(N, "", 8);
    call(NULL, "note", 0, 0, &op);
    op_expect(op, CONVENE_OK);
    world_of(0);
    assert_ok(convene_op_on_reply(op, free_at_first, &count));
    cluster_run(MILLISECOND);
    assert_int_equal(count, 1);
    cluster_end();
}

TEST(a_call_waits_for_a_member_that_has_yet_to_join) {
    convene_op *op;
    cluster_new(3, 1, "elastic=on");
    assert_ok(convene_sim_start(cluster, 0, NULL));
    assert_ok(convene_call(world_of(0), "2", "echo", NULL, 0, &op));
    cluster_run(5 * SECOND);
    assert_ok(convene_sim_start(cluster, 2, NULL));
    assert_ok(convene_serve(world_of(2), "echo", serve_echo, NULL));
    expect_end(op, CONVENE_OK, "");
    cluster_end();
}

TEST(ranks_may_be_an_array) {
    convene_op *op;
    start(N, "", 8);
    assert_ok(convene_call_of(world_of(0), (int[]){7, 3, 4, 7}, 4, "note", data, 8, &op));
    op_expect(op, CONVENE_OK);
    assert_folded(op, "3-4,7: ok\n");
    convene_op_free(op);
    assert_int_equal(logs[7].count, 1);
    assert_ok(convene_call_of(world_of(0), NULL, 0, "note", data, 8, &op));
    expect_end(op, CONVENE_OK, "");
    assert_status(convene_call_of(world_of(0), (int[]){N}, 1, "note", NULL, 0, &op),
                  CONVENE_EINVAL);
    assert_status(convene_call_of(world_of(0), NULL, 1, "note", NULL, 0, &op), CONVENE_EINVAL);
    cluster_end();
}

TEST(a_callee_lets_replies_go_however_many_calls_are_pending) {
    enum { CALLS = 5000 };
    static convene_op *ops[CALLS];
    convene_op *waiting[20];
    start(2, "timeout=1h", KIB);
    assert_ok(convene_serve(world_of(1), "echo", serve_echo, NULL));
    for (size_t i = 0; i < LENGTH_OF(waiting); i++) call("1", "never", 0, 0, &waiting[i]);
    for (int i = 0; i < CALLS; i++) call("1", "echo", i, KIB, &ops[i]);
    for (int i = 0; i < CALLS; i++) expect_end(ops[i], CONVENE_OK, "");
    cluster_run(SECOND);
    assert_in_range(count_of(1, CONVENE_COUNT_USED_BYTES), 0, 400 * KIB);
    for (size_t i = 0; i < LENGTH_OF(waiting); i++) convene_op_free(waiting[i]);
    cluster_end();
}

TEST(a_full_queue_is_named_to_the_caller) {
    convene_op *op;
    start(2, "memory_limit=64k", 30 * KIB);
    call("1", "never", 0, 30 * KIB, NULL);
    call("1", "never", 1, 30 * KIB, &op);
    assert_ok(convene_op_set_timeout(op, 1000));
    expect_end(op, CONVENE_ETIMEDOUT, "the queue of requests is full on rank 1");
    cluster_end();
}

TEST_MAIN(CASE(a_kill_does_not_pass_its_launch), CASE(a_withdrawn_call_holds_no_later_one_up),
          CASE(calls_that_wait_for_their_handlers_keep_their_order),
          CASE(calls_to_a_stopped_member_are_freed_and_never_run),
          CASE(a_stopped_member_serves_the_calls_that_still_stand),
          CASE(a_cancel_reaches_a_request_that_waits_behind_a_failed_forwarder),
          CASE(calls_to_a_member_without_power_leave_nothing),
          CASE(a_late_handler_is_sent_nothing_twice),
          CASE(a_large_request_is_as_quick_as_a_broadcast),
          CASE(a_large_request_goes_on_from_where_its_forwarder_failed),
          CASE(each_reply_is_handed_over_as_it_arrives),
          CASE(a_callback_set_late_gets_the_earlier_replies_until_it_frees_the_call),
          CASE(a_call_waits_for_a_member_that_has_yet_to_join), CASE(ranks_may_be_an_array),
          CASE(a_callee_lets_replies_go_however_many_calls_are_pending),
          CASE(a_full_queue_is_named_to_the_caller))
