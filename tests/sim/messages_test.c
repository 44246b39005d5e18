/* Sends and receives in the simulator. */
#include "support/cluster.h"

enum { LARGE = 3 << 20 }; /* more than any credit */

/* Its first bytes are its number. */
static convene_op *send_on(convene_group *group, int to, uint32_t tag, int number, size_t size) {
    static int data[LARGE / sizeof(int)];
    convene_op *op;
    data[0] = number;
    assert_ok(convene_send(group, to, tag, data, size, &op));
    data[0] = -1;
    return op;
}

static convene_op *send_to(int from, int to, uint32_t tag, int number, size_t size) {
    return send_on(world_of(from), to, tag, number, size);
}

static convene_op *receive(int rank, int from, uint32_t tag) {
    convene_op *op;
    assert_ok(convene_receive(world_of(rank), from, tag, &op));
    return op;
}

static void expect_message(convene_op *op, int sender, int number, size_t size) {
    size_t got;
    assert_ok(convene_wait(op));
    assert_int_equal(convene_op_owner(op), sender);
    const int *data = convene_result(op, sender, &got);
    assert_true(data && (uintptr_t)data % 8 == 0);
    assert_int_equal(got, size);
    if (size) assert_int_equal(*data, number);
    assert_null(convene_result(op, !sender, NULL));
    convene_op_free(op);
}

TEST(a_small_message_keeps_its_place_behind_a_large_one_with_its_tag) {
    static const size_t sizes[] = {8, LARGE, 0, 8, 100000, LARGE, 8};
    cluster_start(2, "");
    for (int i = 0; i < (int)LENGTH_OF(sizes); i++) convene_op_free(send_to(0, 1, 7, i, sizes[i]));
    expect_end(send_to(0, 1, 8, 99, 8), CONVENE_OK, "");
    expect_message(receive(1, 0, 8), 0, 99, 8);
    for (int i = 0; i < (int)LENGTH_OF(sizes); i++)
        expect_message(receive(1, i % 2 ? 0 : CONVENE_ANY_RANK, 7), 0, i, sizes[i]);
    cluster_end();
}

TEST(the_oldest_receive_that_matches_takes_a_message) {
    cluster_start(3, "");
    convene_op *ops[] = {receive(0, 2, 1), receive(0, CONVENE_ANY_RANK, 1), receive(0, 1, 1)};
    assert_status(convene_op_owner(ops[1]), CONVENE_ENOTFOUND);
    for (int i = 0; i < 2; i++) expect_end(send_to(1, 0, 1, i, 4), CONVENE_OK, "");
    expect_message(ops[1], 1, 0, 4);
    expect_message(ops[2], 1, 1, 4);
    assert_ok(convene_cancel(ops[0]));
    expect_end(ops[0], CONVENE_ECANCELED, "receive from rank 2 with tag 1 on world");
    expect_end(send_to(0, 0, 1, 5, LARGE), CONVENE_OK, "");
    expect_message(receive(0, 0, 1), 0, 5, LARGE);
    cluster_end();
}

TEST(a_ping_pong_takes_two_messages_and_no_allocation) {
    cluster_start(2, "");
    for (size_t size = 8; size <= MIB; size *= 512 * 256) {
        uint64_t messages = 0, allocations = 0;
        for (int round = 0; round < 40; round++) {
            if (round == 20) messages = count_of(0, CONVENE_COUNT_MESSAGES_SENT);
            if (round == 20) allocations = count_of(0, CONVENE_COUNT_ALLOCATIONS);
            for (int from = 0; from < 2; from++) {
                convene_op *op = receive(!from, from, 0);
                expect_end(send_to(from, !from, 0, round, size), CONVENE_OK, "");
                expect_message(op, from, round, size);
            }
        }
        assert_int_equal(count_of(0, CONVENE_COUNT_MESSAGES_SENT) - messages, 20);
        assert_int_equal(count_of(0, CONVENE_COUNT_ALLOCATIONS), allocations);
    }
    cluster_end();
}

TEST(a_flood_waits_at_its_senders_and_other_traffic_passes_it) {
    enum { SENDERS = 7, EACH = 300, SIZE = 16384 };
    cluster_start(SENDERS + 1, "memory_limit=4m");
    for (int from = 1; from <= SENDERS; from++)
        for (int i = 0; i < EACH; i++) convene_op_free(send_to(from, 0, 1, i, SIZE));
    cluster_run(SECOND);
    assert_in_range(count_of(0, CONVENE_COUNT_EARLY_BYTES), SIZE, 2 * MIB);
    convene_op_free(send_to(1, 0, 2, 9, SIZE));
    expect_message(receive(0, 1, 2), 1, 9, SIZE);
    convene_op *ops[SENDERS + 1];
    for (int rank = 0; rank <= SENDERS; rank++)
        assert_ok(convene_barrier(world_of(rank), &ops[rank]));
    for (int rank = 0; rank <= SENDERS; rank++) expect_end(ops[rank], CONVENE_OK, "");
    int next[SENDERS + 1] = {0};
    for (int i = 0; i < SENDERS * EACH; i++) {
        convene_op *op = receive(0, CONVENE_ANY_RANK, 1);
        assert_ok(convene_wait(op));
        expect_message(op, convene_op_owner(op), next[convene_op_owner(op)]++, SIZE);
        assert_in_range(count_of(0, CONVENE_COUNT_EARLY_BYTES), 0, 2 * MIB);
    }
    cluster_end();
}

TEST(sends_within_the_receivers_room_need_no_receive) {
    cluster_start(2, "");
    for (int i = 0; i < 100; i++) expect_end(send_to(0, 1, 1, i, 10000), CONVENE_OK, "");
    for (int i = 0; i < 100; i++) expect_message(receive(1, 0, 1), 0, i, 10000);
    cluster_end();
}

TEST(a_receive_from_any_rank_fetches_one_large_message_and_outlives_its_sender) {
    cluster_start(4, "");
    convene_op *sends[4];
    for (int from = 1; from < 4; from++) {
        sends[from] = send_to(from, 0, 1, from, LARGE);
        cluster_run(10 * MILLISECOND);
    }
    convene_sim_pause(cluster, 1, true);
    convene_op *op = receive(0, CONVENE_ANY_RANK, 1);
    cluster_run(10 * MILLISECOND);
    convene_op_free(sends[1]);
    convene_sim_crash(cluster, 1);
    expect_message(op, 2, 2, LARGE);
    expect_end(sends[2], CONVENE_OK, "");
    cluster_run(SECOND);
    assert_int_equal(count_of(0, CONVENE_COUNT_EARLY_BYTES), 0);
    op = receive(0, CONVENE_ANY_RANK, 1);
    assert_ok(convene_cancel(sends[3]));
    convene_op_free(sends[3]);
    expect_end(op, CONVENE_ECANCELED, "rank 3 gave the send up");
    op = receive(0, CONVENE_ANY_RANK, 1);
    expect_end(send_to(2, 0, 1, 8, LARGE), CONVENE_OK, "");
    expect_message(op, 2, 8, LARGE);
    cluster_end();
}

static void expect_blame(convene_op *op, int status, int rank, convene_fate fate,
                         const char *part) {
    convene_wait(op);
    assert_blames(op, 4, rank, fate);
    expect_end(op, status, part);
}

TEST(a_death_or_a_close_fails_only_what_cannot_complete) {
    cluster_start(4, "");
    expect_end(send_to(3, 1, 1, 5, 4), CONVENE_OK, "");
    convene_op *held = send_to(1, 3, 1, 0, LARGE), *waiting = receive(2, 3, 1);
    convene_op *any = receive(1, CONVENE_ANY_RANK, 2);
    cluster_run(SECOND);
    int64_t began = cluster_now();
    convene_sim_crash(cluster, 3);
    expect_blame(held, CONVENE_EPEER, 3, CONVENE_DEAD, "send to rank 3");
    expect_blame(waiting, CONVENE_EPEER, 3, CONVENE_DEAD, "dead");
    assert_in_range(cluster_now() - began, 0, 2 * SECOND);
    expect_message(receive(1, 3, 1), 3, 5, 4);
    expect_blame(send_to(1, 3, 1, 0, 4), CONVENE_EPEER, 3, CONVENE_DEAD, "dead");

    convene_op_free(send_to(2, 1, 1, 6, LARGE));
    convene_sim_close(cluster, 2);
    cluster_run(2 * SECOND);
    expect_message(receive(1, 2, 1), 2, 6, LARGE);
    expect_blame(receive(1, 2, 1), CONVENE_EPEER, 2, CONVENE_LEFT, "left");
    assert_status(convene_op_status(any), CONVENE_EPENDING);
    convene_sim_close(cluster, 0);
    expect_end(any, CONVENE_EPEER, "dead; ranks 0,2");
    cluster_end();
}

TEST(a_deadline_names_the_peer_or_whoever_holds_it_up) {
    cluster_start(4, "timeout=3");
    expect_blame(receive(0, 1, 1), CONVENE_ETIMEDOUT, 1, CONVENE_LATE, "it has not sent it");
    expect_blame(send_to(0, 2, 1, 0, LARGE), CONVENE_ETIMEDOUT, 2, CONVENE_LATE,
                 "has not received");
    expect_end(receive(0, CONVENE_ANY_RANK, 1), CONVENE_ETIMEDOUT, "no member has sent it");
    convene_op *first = receive(0, 1, 1);
    cluster_run(SECOND);
    convene_op *second = receive(1, 3, 1);
    expect_blame(first, CONVENE_ETIMEDOUT, 3, CONVENE_LATE, "rank 1 waits in receive from rank 3");
    expect_end(second, CONVENE_ETIMEDOUT, "");
    first = send_to(2, 3, 1, 0, LARGE);
    second = send_to(3, 2, 1, 0, LARGE);
    expect_end(first, CONVENE_ETIMEDOUT, "deadlock");
    convene_op_free(second);
    cluster_end();
}

TEST(a_send_that_failed_fails_its_receive_and_leaves_no_gap) {
    cluster_start(4, "timeout=3 memory_limit=0");
    convene_op *small = NULL;
    for (int i = 0; i < 50; i++) {
        convene_op *large = send_to(0, 1, 1, i, LARGE);
        if (i == 0) cluster_run(SECOND);
        if (i == 0) small = send_to(0, 1, 1, 77, 4);
        expect_blame(large, CONVENE_ETIMEDOUT, 1, CONVENE_LATE, "");
    }
    expect_end(small, CONVENE_OK, "");
    convene_op_free(send_to(0, 1, 1, 78, 4));
    for (int i = 0; i < 50; i++) {
        expect_blame(receive(1, 0, 1), CONVENE_ETIMEDOUT, 1, CONVENE_LATE, "the send has failed");
        if (i == 0) expect_message(receive(1, 0, 1), 0, 77, 4);
    }
    expect_message(receive(1, 0, 1), 0, 78, 4);
    cluster_end();
}

TEST(groups_keep_their_messages_apart_and_need_not_exist_yet) {
    cluster_start(3, "");
    convene_group *groups[2];
    convene_op *op;
    assert_ok(convene_subgroup_of(world_of(2), (int[]){2, 1}, 2, 0, &groups[0]));
    expect_end(send_on(groups[0], 1, 1, 4, 4), CONVENE_OK, "");
    convene_op *large = send_on(groups[0], 1, 1, 5, LARGE);
    convene_op *on_world = receive(1, 2, 1);
    cluster_run(SECOND);
    assert_ok(convene_subgroup_of(world_of(1), (int[]){2, 1}, 2, 0, &groups[1]));
    assert_ok(convene_receive(groups[1], CONVENE_ANY_RANK, 1, &op));
    expect_message(op, 0, 4, 4);
    convene_group_free(groups[1]);
    expect_end(large, CONVENE_EPEER, "it has freed the group");
    expect_end(send_on(groups[0], 1, 1, 6, LARGE), CONVENE_EPEER, "it has freed the group");
    assert_status(convene_op_status(on_world), CONVENE_EPENDING);
    assert_status(convene_send(groups[0], 2, 0, "", 0, &op), CONVENE_EINVAL);
    assert_status(convene_send(groups[0], CONVENE_ANY_RANK, 0, "", 0, &op), CONVENE_EINVAL);
    assert_status(convene_send(groups[0], 1, 0, NULL, 1, &op), CONVENE_EINVAL);
    assert_status(convene_receive(groups[0], -2, 0, &op), CONVENE_EINVAL);
    assert_ok(convene_abort(world_of(0), 3, "enough"));
    expect_end(on_world, CONVENE_EABORTED, "enough");
    convene_group_free(groups[0]);
    cluster_end();
}

TEST(a_tag_for_each_message_leaves_nothing_behind) {
    cluster_start(2, "");
    uint64_t used = 0;
    for (int i = 0; i < 5000; i++) {
        expect_end(send_to(0, 1, (uint32_t)i, i, 4), CONVENE_OK, "");
        expect_message(receive(1, 0, (uint32_t)i), 0, i, 4);
        if (i == 500) used = count_of(1, CONVENE_COUNT_USED_BYTES);
    }
    assert_in_range(count_of(1, CONVENE_COUNT_USED_BYTES), 0, used + 64 * KIB);
    cluster_end();
}

enum { MEMBERS = 4, TAGS = 2, TRANSFERS = 60 };

static void disturb(uint64_t *seed, int rank) {
    switch (test_random(seed, 12)) {
    case 0: convene_sim_reset(cluster, rank, CONVENE_SIM_ANY); break;
    case 1: convene_sim_fail_allocation(cluster, rank, 1 + (uint64_t)test_random(seed, 3)); break;
    case 2: cluster_run(test_random(seed, 3000) * MICROSECOND); break;
    default: break;
    }
}

/* The receives of a tag come from any rank or from the sender, and half of them come first. */
static bool run_traffic(uint64_t seed) {
    static const size_t sizes[] = {4, 4, 3000, 20000, 200000};
    struct transfer {
        int from, to, tag;
        convene_op *send, *receive;
    } transfers[TRANSFERS] = {0};
    int sent[MEMBERS][MEMBERS][TAGS] = {0}, got[MEMBERS][MEMBERS][TAGS] = {0};
    static int data[200000 / sizeof(int)];
    bool has_failed = false;
    for (struct transfer *at = transfers; at < transfers + TRANSFERS; at++)
        *at = (struct transfer){test_random(&seed, MEMBERS), test_random(&seed, 2),
                                .tag = test_random(&seed, TAGS)};
    for (int sends = 0, receives = 0; (sends < TRANSFERS || receives < TRANSFERS) && !has_failed;) {
        bool is_send = receives == TRANSFERS || (sends < TRANSFERS && test_random(&seed, 2));
        struct transfer *at = &transfers[is_send ? sends : receives];
        disturb(&seed, test_random(&seed, MEMBERS));
        data[0] = sent[at->from][at->to][at->tag];
        size_t size = sizes[test_random(&seed, LENGTH_OF(sizes))];
        int status =
            is_send
                ? convene_send(world_of(at->from), at->to, (uint32_t)at->tag, data, size, &at->send)
                : convene_receive(world_of(at->to), at->tag ? at->from : CONVENE_ANY_RANK,
                                  (uint32_t)at->tag, &at->receive);
        if (status == CONVENE_ENOMEM) continue;
        assert_ok(status);
        sent[at->from][at->to][at->tag] += is_send;
        ++*(is_send ? &sends : &receives);
    }
    cluster_run(10 * SECOND);
    /* A member that lacks memory for what it cannot repeat leaves the job. */
    for (struct transfer *at = transfers; at < transfers + TRANSFERS; at++)
        has_failed |= convene_op_status(at->send) == CONVENE_ENOMEM ||
                      convene_op_status(at->receive) == CONVENE_ENOMEM;
    for (int rank = 0; rank < MEMBERS; rank++)
        has_failed |= !*convene_address(convene_sim_context(cluster, rank)) &&
                      strstr(convene_last_error(convene_sim_context(cluster, rank)), "memory");
    for (struct transfer *at = transfers; at < transfers + TRANSFERS; at++) {
        int sender = convene_op_owner(at->receive);
        if (!has_failed) assert_ok(convene_op_status(at->send) | convene_op_status(at->receive));
        if (sender >= 0 && !has_failed)
            assert_int_equal(*(const int *)convene_result(at->receive, sender, NULL),
                             got[sender][at->to][at->tag]++);
        convene_op_free(at->send);
        convene_op_free(at->receive);
    }
    return !has_failed;
}

TEST(seeded_traffic_arrives_once_and_in_order_through_resets_and_failed_allocations) {
    int whole = 0, count = 200;
    for (int seed = 0; seed < count; seed++) {
        cluster_start(MEMBERS, seed % 2 ? "memory_limit=1m" : "");
        whole += run_traffic((uint64_t)seed);
        cluster_end();
    }
    assert_in_range(whole, count / 2, count);
}

TEST_MAIN(CASE(a_small_message_keeps_its_place_behind_a_large_one_with_its_tag),
          CASE(the_oldest_receive_that_matches_takes_a_message),
          CASE(a_ping_pong_takes_two_messages_and_no_allocation),
          CASE(a_flood_waits_at_its_senders_and_other_traffic_passes_it),
          CASE(sends_within_the_receivers_room_need_no_receive),
          CASE(a_receive_from_any_rank_fetches_one_large_message_and_outlives_its_sender),
          CASE(a_death_or_a_close_fails_only_what_cannot_complete),
          CASE(a_deadline_names_the_peer_or_whoever_holds_it_up),
          CASE(a_send_that_failed_fails_its_receive_and_leaves_no_gap),
          CASE(groups_keep_their_messages_apart_and_need_not_exist_yet),
          CASE(a_tag_for_each_message_leaves_nothing_behind),
          CASE(seeded_traffic_arrives_once_and_in_order_through_resets_and_failed_allocations))
