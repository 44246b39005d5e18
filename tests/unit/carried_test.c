/* The carried transport, beyond the conformance suite. */
#include "support/courier.h"
#include "support/warp.h"
#include "transport/builtin.h"
#include "transport/carried/carried.h"

static struct courier courier;
static struct rig *rig;
static struct end *a, *b;

static void turn(void) { courier_turn(&courier); }

static void open_rank(int rank) {
    assert_ok(node_open(rig, rank, &carried_transport, courier_carrier(&courier, rank), NULL));
}

static void join(void) {
    struct node *target = &rig->nodes[1];
    int index = target->end_count;
    assert_ok(node_connect(&rig->nodes[0], 1, NULL, &a, NULL));
    WARP_UNTIL(rig, a->up && target->end_count > index);
    b = &target->ends[index];
}

static int set_up(void **state) {
    (void)state;
    rig = rig_new();
    rig->turn = turn;
    open_rank(0);
    open_rank(1);
    join();
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    courier_complete_all(&courier);
    courier.later = 0;
    courier.hoards = false;
    rig_free(rig);
    courier_end(&courier);
    return 0;
}

static bool is_delivered(void) { return b->received == a->queued && a->received == b->queued; }

static void assert_asleep(void) {
    warp_for(rig, 40 * SECOND);
    for (int rank = 0; rank < 2; rank++)
        assert_int_equal(port_deadline(&rig->nodes[rank].port), CONVENE_NEVER);
}

TEST(nothing_is_lost_whatever_the_host_does) {
    courier_make_hostile(&courier);
    courier.lose = 10;
    for (uint64_t seed = 1; seed <= 12; seed++) {
        uint64_t state_of_dice = courier.seed = seed;
        size_t limit = (size_t)CONVENE_CARRIER_LIMIT_MIN << seed % 6;
        for (int rank = 0; rank < 2; rank++)
            assert_ok(convene_carrier_set_limit(courier_carrier(&courier, rank), limit));
        join();
        courier.largest = 0;
        for (int i = 0; i < 60; i++) {
            end_send(test_random(&state_of_dice, 2) ? a : b, CONVENE_HEAD_MAX,
                     (size_t)test_random(&state_of_dice, 20000), 3);
            warp_for(rig, test_random(&state_of_dice, 4) * MILLISECOND);
        }
        WARP_UNTIL(rig, is_delivered() && a->left == a->queued && b->left == b->queued);
        assert_int_equal(courier.largest, limit);
        end_disconnect(a);
        WARP_UNTIL(rig, b->closed);
        warp_for(rig, 6 * SECOND);
    }
    assert_int_equal(rig->nodes[1].end_count, 13); /* no repeated OPEN made a channel */
    assert_asleep();
}

TEST(failed_sends_back_off_and_go_on) {
    warp_for(rig, SECOND);
    courier.outcome[1] = CONVENE_ESYSTEM;
    long before = courier.sends;
    for (int i = 0; i < 20; i++) end_send(a, 8, 100, 1);
    warp_for(rig, 10 * SECOND);
    assert_in_range(courier.sends - before, 12, 30);
    assert_int_equal(a->sent, 0);
    assert_int_equal(end_condition(a), CONVENE_PEER_NO_ANSWER);
    courier.outcome[1] = CONVENE_OK;
    warp_for(rig, 1100 * MILLISECOND);
    assert_int_equal(b->received, 20);
    assert_int_equal(end_condition(a), CONVENE_PEER_CANNOT_TELL);
}

TEST(a_refusal_closes_the_channel_as_gone) {
    courier.outcome[1] = CONVENE_EREFUSED;
    end_send(a, 8, 100, 1);
    WARP_UNTIL(rig, a->closed);
    assert_int_equal(a->condition, CONVENE_PEER_GONE);
    assert_int_equal(a->left, 0);
}

TEST(a_steady_exchange_sends_nothing_but_its_frames) {
    warp_for(rig, SECOND);
    long before = courier.sends;
    for (int i = 0; i < 200; i++) {
        end_send(i % 2 ? a : b, 8, 100, 1);
        WARP_UNTIL(rig, is_delivered());
    }
    assert_int_equal(courier.sends - before, 200);
    assert_asleep();
    assert_int_equal(courier.sends - before, 201);
}

TEST(a_peer_may_open_late_or_restart) {
    node_close(&rig->nodes[1]);
    assert_status(convene_carrier_deliver(courier_carrier(&courier, 1), 0, "x", 1),
                  CONVENE_ECLOSED);
    WARP_UNTIL(rig, a->closed);
    assert_ok(node_connect(&rig->nodes[0], 1, NULL, &a, NULL));
    warp_for(rig, 3 * SECOND);
    open_rank(1);
    WARP_UNTIL(rig, a->up && rig->nodes[1].end_count == 1);

    courier.lose = 100;
    node_close(&rig->nodes[1]);
    courier.lose = 0;
    open_rank(1);
    end_send(a, 8, 0, 0);
    WARP_UNTIL(rig, a->closed);
    assert_int_equal(rig->nodes[1].end_count, 0);
}

TEST(a_host_that_completes_nothing_pins_bounded_memory) {
    courier.hoards = true;
    for (int i = 0; i < 8; i++) end_send(a, 8, MIB, 1);
    warp_for(rig, 20 * SECOND);
    assert_in_range(courier.held, 1, WINDOW);
    for (int i = 0; i < 60; i++) {
        end_disconnect(a);
        assert_ok(node_connect(&rig->nodes[0], 1, NULL, &a, NULL));
        warp_for(rig, 2 * SECOND);
    }
    assert_in_range(courier.held, 4 * WINDOW, 4 * WINDOW + 1); /* one is from the peer */
}

TEST(a_receiver_that_makes_no_progress_holds_one_window) {
    const struct pool_stats *stats = pool_stats(b->node->loop.pool);
    b->node->paused = true;
    courier.repeat = 100;
    for (int i = 0; i < 8; i++) end_send(a, 8, MIB, 1);
    warp_for(rig, 60 * SECOND);
    assert_in_range(stats->used, MIB, 3 * MIB);
    b->node->paused = false;
    WARP_UNTIL(rig, is_delivered());
}

TEST(completions_may_outlive_the_context_and_the_carrier) {
    struct node *node = a->node;
    courier.hoards = true;
    end_send(a, 8, 200000, 1);
    convene_carrier_free(courier.stops[0].carrier);
    courier.stops[0].carrier = NULL;
    long sends = courier.sends;
    end_send(a, 8, 10, 1);
    end_disconnect(a);
    port_close(&node->port);
    assert_int_equal(courier.sends, sends);
    loop_close(&node->loop);
    pool_close(node->loop.pool);
    node->loop.pool = NULL;
    assert_int_not_equal(node->heap.live_bytes, 0);
    courier_complete_all(&courier);
    assert_int_equal(node->heap.live_bytes, 0);
}

TEST(wrong_calls_and_messages_are_refused) {
    convene_carrier *carrier = courier_carrier(&courier, 1);
    unsigned char bytes[64] = {0};
    convene_error error;
    assert_null(convene_carrier_new(NULL, NULL));
    assert_status(convene_carrier_set_limit(carrier, 255), CONVENE_EINVAL);
    assert_status(convene_carrier_deliver(carrier, -1, bytes, 64), CONVENE_EINVAL);
    assert_status(convene_carrier_deliver(carrier, RIG_NODES, bytes, 64), CONVENE_EINVAL);
    assert_status(convene_carrier_deliver(carrier, 0, bytes, 64), CONVENE_EPROTOCOL);
    assert_status(node_open(rig, 2, &carried_transport, carrier, &error), CONVENE_EINVAL);
    assert_contains(error.text, "another context");

    uint64_t seed = 1;
    for (int i = 0; i < 20000; i++) {
        for (size_t at = 0; at < sizeof bytes; at++)
            bytes[at] = (unsigned char)test_random(&seed, 9);
        bytes[0] = 0xc1;
        convene_carrier_deliver(carrier, 0, bytes, (size_t)test_random(&seed, 65));
        if (i % 16 == 0) warp_turn(rig, MILLISECOND);
    }
    assert_in_range(pool_stats(b->node->loop.pool)->used, 0, 16 * KIB);
    end_send(a, 8, 100, 1);
    WARP_UNTIL(rig, is_delivered());
    assert_int_equal(b->node->end_count, 1);
}

#define STEP(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

TEST_MAIN(STEP(nothing_is_lost_whatever_the_host_does), STEP(failed_sends_back_off_and_go_on),
          STEP(a_refusal_closes_the_channel_as_gone),
          STEP(a_steady_exchange_sends_nothing_but_its_frames),
          STEP(a_peer_may_open_late_or_restart),
          STEP(a_host_that_completes_nothing_pins_bounded_memory),
          STEP(a_receiver_that_makes_no_progress_holds_one_window),
          STEP(completions_may_outlive_the_context_and_the_carrier),
          STEP(wrong_calls_and_messages_are_refused))
