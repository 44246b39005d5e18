#include "support/conformance.h"

#include <stdio.h>

static const struct conformance *subject;
static struct rig *rig;
static struct end *a, *b; /* a dialed from rank 0, and rank 1 accepted b */

static int open_rank(int rank, convene_error *error) {
    struct node *node = &rig->nodes[rank];
    node->settings = subject->settings;
    int status =
        node_open(rig, rank, subject->transport, subject->arg ? subject->arg(rank) : NULL, error);
    if (status == CONVENE_OK && subject->opened) subject->opened(rank, node->port.self);
    return status;
}

static void close_rank(int rank) {
    if (rig->nodes[rank].port.is_open && subject->opened) subject->opened(rank, NULL);
    node_close(&rig->nodes[rank]);
}

static void must_open(int rank) {
    convene_error error;
    if (open_rank(rank, &error) != CONVENE_OK) fail_msg("%s", error.text);
}

static int set_up(void **state) {
    (void)state;
    rig = rig_new();
    rig->turn = subject->turn;
    must_open(0);
    must_open(1);
    rig_join(rig, 0, 1, NULL, &a, &b);
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    for (int rank = 0; rank < RIG_NODES; rank++) close_rank(rank);
    rig_free(rig);
    return 0;
}

static bool delivered(const struct end *from, const struct end *to) {
    return to->received == from->queued && from->sent == from->queued;
}

static struct end *dial(int from, int to) {
    struct end *end;
    assert_ok(node_connect(&rig->nodes[from], to, node_address(&rig->nodes[to]), &end, NULL));
    return end;
}

static void send_small(struct end *end) { end_send(end, 16, 100, 1); }

static void send_burst(struct end *end, int count, size_t size) {
    while (count-- > 0 && end->connection) end_send(end, 24, size, 2);
}

TEST(frames_of_every_shape_arrive) {
    static const size_t sizes[] = {0,    1,    7,     8,     9,      511,    1024,
                                   4095, 8193, 16384, 65536, 131073, 300001, CONVENE_BODY_MAX};
    static const size_t slices[] = {1, 3, CONVENE_SLICES_MAX};
    for (size_t i = 0; i < LENGTH_OF(sizes) * LENGTH_OF(slices); i++) {
        size_t head_size = 8 + i * 8 % CONVENE_HEAD_MAX;
        struct end *from = i % 2 ? a : b, *to = i % 2 ? b : a;
        end_send(from, head_size, sizes[i / LENGTH_OF(slices)], slices[i % LENGTH_OF(slices)]);
        RIG_UNTIL(rig, delivered(from, to));
    }
    assert_int_equal(a->left, a->queued);
    assert_int_equal(b->left, b->queued);
}

TEST(a_mixed_stream_keeps_its_order_and_its_bodies) {
    uint64_t seed = 1;
    a->node->keeps = b->node->keeps = true;
    for (int i = 0; i < 700; i++) {
        size_t size = (size_t)test_random(&seed, 1 << test_random(&seed, 19));
        end_send(test_random(&seed, 2) ? a : b, 8 + 8 * (size_t)test_random(&seed, 16), size,
                 1 + (size_t)test_random(&seed, 5));
        if (test_random(&seed, 12) == 0) rig_turn(rig);
    }
    RIG_UNTIL(rig, delivered(a, b) && delivered(b, a));
}

TEST(sends_queue_while_the_peer_does_not_read) {
    b->node->paused = true;
    send_burst(a, 12, MIB);
    send_burst(a, 3000, 40);
    rig_run_for(rig, 10 * MILLISECOND);
    assert_false(a->closed);
    b->node->paused = false;
    RIG_UNTIL(rig, delivered(a, b));
    assert_int_equal(a->left, a->queued);
}

TEST(large_bodies_land_where_they_are_placed) {
    send_burst(a, 4, MIB);
    RIG_UNTIL(rig, delivered(a, b));
    assert_int_equal(b->placed, 4);
}

TEST(channels_do_not_mix) {
    enum { COUNT = 12 };
    struct end *dialers[COUNT], *acceptors[COUNT];
    must_open(2);
    for (int i = 0; i < COUNT; i++)
        rig_join(rig, i % 3, (i + 1 + i / 6) % 3, NULL, &dialers[i], &acceptors[i]);
    for (int i = 0; i < COUNT; i++) {
        send_burst(dialers[i], i + 1, 30000);
        send_burst(acceptors[i], COUNT - i, 17);
    }
    end_disconnect(a);
    for (int i = 0; i < COUNT; i++)
        RIG_UNTIL(rig, delivered(dialers[i], acceptors[i]) && delivered(acceptors[i], dialers[i]));
}

TEST(both_may_connect_at_once_and_send_when_told) {
    a->node->model.on_up = b->node->model.on_up = send_small;
    struct end *there = dial(0, 1), *back = dial(1, 0);
    RIG_UNTIL(rig, there->received && back->received);
    for (int rank = 0; rank < 2; rank++) {
        RIG_UNTIL(rig, rig->nodes[rank].ends[2].received);
        assert_int_equal(rig->nodes[rank].end_count, 3);
    }
}

static void send_until_200(struct end *end) {
    if (end->connection && end->queued < 200) send_small(end);
}

TEST(received_and_sent_may_send) {
    a->on_sent = send_until_200;
    b->on_received = send_small;
    send_small(a);
    RIG_UNTIL(rig, a->received == 199 && delivered(a, b));
}

TEST(what_has_left_arrives_before_closed) {
    b->node->paused = true;
    send_burst(a, 40, 20000);
    send_burst(b, 3, 100); /* unread at the disconnect */
    end_disconnect(a);
    rig_run_for(rig, 5 * MILLISECOND);
    send_small(b);
    b->node->paused = false;
    RIG_UNTIL(rig, b->closed && a->sent == a->queued);
    assert_true(b->received >= a->left);
    assert_int_not_equal(b->condition, CONVENE_PEER_REFUSED);
}

TEST(a_channel_can_be_made_again) {
    for (int i = 0; i < 10; i++) {
        send_burst(a, 2, 200000);
        end_disconnect(i % 2 ? a : b);
        RIG_UNTIL(rig, i % 2 ? b->closed : a->closed);
        rig_join(rig, 0, 1, NULL, &a, &b);
    }
}

static void disconnect_other(struct end *end) { end_disconnect(end->other); }

TEST(received_may_disconnect_any_channel) {
    struct end *c, *d;
    rig_join(rig, 0, 1, NULL, &c, &d);
    b->on_received = d->on_received = disconnect_other;
    b->other = d;
    d->other = b;
    send_burst(a, 5, 50);
    send_burst(c, 5, 50);
    RIG_UNTIL(rig, a->closed || c->closed);
    struct end *dialer = a->closed ? c : a, *survivor = a->closed ? d : b;
    RIG_UNTIL(rig, delivered(dialer, survivor));
    survivor->on_received = end_disconnect;
    send_burst(dialer, 5, 50);
    RIG_UNTIL(rig, dialer->closed);
    assert_int_equal(survivor->received, 7);
}

TEST(sent_may_disconnect) {
    a->on_sent = end_disconnect;
    send_burst(a, 5, MIB);
    RIG_UNTIL(rig, b->closed && a->sent == a->queued);
    assert_true(b->received >= a->left);
}

TEST(place_may_refuse) {
    b->on_place = end_disconnect;
    send_burst(a, 2, CONVENE_BODY_MAX);
    RIG_UNTIL(rig, a->closed);
    assert_int_equal(b->received, 1);
}

TEST(connected_may_disconnect) {
    a->node->model.on_up = end_disconnect;
    struct end *end = dial(0, 1);
    RIG_UNTIL(rig, end->up);
    send_small(a);
    RIG_UNTIL(rig, delivered(a, b));
}

static void dial_again(struct end *end) { end->other = dial(0, 1); }

TEST(closed_may_connect) {
    a->on_closed = dial_again;
    end_disconnect(b);
    RIG_UNTIL(rig, a->other && a->other->up);
}

TEST(a_connect_may_be_given_up) {
    struct end *end = dial(0, 1);
    end_disconnect(end);
    rig_run_for(rig, 10 * MILLISECOND);
    assert_false(end->up);
    send_small(a);
    RIG_UNTIL(rig, delivered(a, b));
}

TEST(a_refused_connection_is_closed_but_proves_no_death) {
    b->node->refuses = true;
    a->node->model.on_up = send_small;
    struct end *end = dial(0, 1);
    RIG_UNTIL(rig, end->closed);
    assert_int_not_equal(end->condition, CONVENE_PEER_REFUSED);
}

/* With a transport that can reset, an orderly end counts as the end of the process. */
TEST(a_refused_connection_that_carried_nothing_does_not_end_in_order) {
    b->node->refuses = true;
    struct end *end = dial(0, 1);
    RIG_UNTIL(rig, end->closed);
    if (subject->transport->reset) assert_int_not_equal(end->condition, CONVENE_PEER_HUNG_UP);
}

TEST(an_absent_peer_never_connects) {
    char address[CONVENE_ADDRESS_MAX] = "";
    if (node_address(b->node)) snprintf(address, sizeof address, "%s", node_address(b->node));
    close_rank(1);
    struct end *end;
    if (node_connect(a->node, 1, *address ? address : NULL, &end, NULL) != CONVENE_OK) return;
    if (subject->misses_absence)
        rig_run_for(rig, 50 * MILLISECOND);
    else
        RIG_UNTIL(rig, end->closed && a->closed);
    assert_false(end->up);
}

TEST(close_returns_every_frame) {
    b->node->paused = true;
    send_burst(a, 12, MIB);
    send_burst(b, 12, MIB);
    rig_turn(rig);
    close_rank(0);
    close_rank(1);
    assert_int_equal(a->sent, 13);
    assert_int_equal(b->sent, 12);
}

TEST(a_frame_is_found_by_poll_or_by_progress) {
    send_small(a);
    b->node->paused = b->node->port.transport.poll;
    RIG_UNTIL(rig, (b->node->paused ? end_poll(b) : (void)0, delivered(a, b)));
}

TEST(warm_traffic_does_not_allocate) {
    long calls = 0;
    for (int i = 0; i < 600; i++) {
        if (i == 300) calls = a->node->heap.calls + b->node->heap.calls;
        send_small(a);
        send_small(b);
        RIG_UNTIL(rig, delivered(a, b) && delivered(b, a));
    }
    assert_int_equal(a->node->heap.calls + b->node->heap.calls, calls);
}

static void exchange_until_something_breaks(int rank) {
    struct end *end;
    if (node_connect(&rig->nodes[rank], 1, node_address(b->node), &end, NULL) != CONVENE_OK) return;
    const struct node *node = end->node;
    RIG_UNTIL(rig, !end->connection || end->received == 2 || node->failure.status);
}

static void send_two(struct end *end) {
    send_small(end);
    if (end->connection) end_send(end, 8, 400000, 1);
}

TEST(each_allocation_may_fail) {
    struct node *node = &rig->nodes[2];
    b->node->model.on_up = node->model.on_up = send_two;
    for (long n = 1; n == 1 || node->heap.calls >= n - 1; n++) {
        node->heap = (struct test_heap){.fail_at = n};
        node->failure.status = CONVENE_OK;
        convene_error error;
        if (open_rank(2, &error) == CONVENE_OK)
            exchange_until_something_breaks(2);
        else
            assert_int_not_equal(strlen(error.text), 0);
        close_rank(2);
        while (b->node->end_count > 1 && !b->node->ends[b->node->end_count - 1].connection &&
               b->node->unsent == 0)
            b->node->end_count--;
    }
    assert_int_equal(node->ends[0].received, 2);
}

#define STEP(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int conformance_run(const struct conformance *chosen) {
    const struct CMUnitTest cases[] = {
        STEP(frames_of_every_shape_arrive),
        STEP(a_mixed_stream_keeps_its_order_and_its_bodies),
        STEP(sends_queue_while_the_peer_does_not_read),
        STEP(large_bodies_land_where_they_are_placed),
        STEP(channels_do_not_mix),
        STEP(both_may_connect_at_once_and_send_when_told),
        STEP(received_and_sent_may_send),
        STEP(what_has_left_arrives_before_closed),
        STEP(a_channel_can_be_made_again),
        STEP(received_may_disconnect_any_channel),
        STEP(sent_may_disconnect),
        STEP(place_may_refuse),
        STEP(connected_may_disconnect),
        STEP(closed_may_connect),
        STEP(a_connect_may_be_given_up),
        STEP(a_refused_connection_is_closed_but_proves_no_death),
        STEP(a_refused_connection_that_carried_nothing_does_not_end_in_order),
        STEP(an_absent_peer_never_connects),
        STEP(close_returns_every_frame),
        STEP(a_frame_is_found_by_poll_or_by_progress),
        STEP(warm_traffic_does_not_allocate),
        STEP(each_allocation_may_fail),
    };
    subject = chosen;
    test_filter();
    return cmocka_run_group_tests_name(subject->name, cases, NULL, NULL);
}
