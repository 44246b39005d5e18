/* TCP on loopback: the byte stream, junk, ports and descriptors. */
#include <unistd.h>

#include "base/codec.h"
#include "support/tcp_rig.h"

#define LOCAL "127.0.0.1:0"

static size_t put_frame(unsigned char *at, uint32_t number, size_t head_size, size_t body_size) {
    size_t size = 8 + head_size + align8(body_size);
    memset(at, 0, size);
    store32(at, (uint32_t)head_size);
    store32(at + 4, (uint32_t)body_size);
    frame_fill(number, at + 8, head_size, at + 8 + head_size, body_size);
    return size;
}

static struct end *accept_plain(struct node *node, int *fd) {
    int index = node->end_count;
    *fd = plain_connect(node_address(node));
    UNTIL(node->end_count > index);
    return &node->ends[index];
}

static void join_pair(struct end **a, struct end **b) {
    tcp_must_open(0, LOCAL, NULL);
    tcp_must_open(1, LOCAL, NULL);
    rig_join(tcp_rig, 0, 1, NULL, a, b);
}

TEST(a_stream_may_be_cut_anywhere) {
    static unsigned char stream[RIG_KEPT * 300];
    for (int longest = 1; longest < 2000; longest *= 6) {
        struct node *node = tcp_must_open(0, LOCAL, NULL);
        node->keeps = true;
        int fd, frames = longest == 1 ? 30 : RIG_KEPT;
        struct end *end = accept_plain(node, &fd);
        uint64_t seed = (uint64_t)longest;
        size_t size = 0;
        for (int i = 0; i < frames; i++)
            size += put_frame(stream + size, (uint32_t)i, 8 + 8 * (size_t)test_random(&seed, 16),
                              (size_t)test_random(&seed, 100));
        for (size_t at = 0, piece; at < size; at += piece) {
            piece = 1 + (size_t)test_random(&seed, longest);
            piece = MIN(piece, size - at);
            assert_true(plain_send(fd, stream + at, piece));
            end_poll(end);
        }
        UNTIL(end->received == frames);
        for (int i = 0; i < frames; i++)
            assert_int_equal((uintptr_t)node->kept[i].body.data % 8, 0);
        node_close(node);
        close(fd);
    }
}

static void must_not_happen(struct end *end) { fail_msg("junk went up to %p", (void *)end); }

TEST(a_bad_prefix_closes_before_any_length_is_trusted) {
    static const uint32_t prefixes[][2] = {{0, 0},
                                           {12, 0},
                                           {CONVENE_HEAD_MAX + 8, 0},
                                           {8, CONVENE_BODY_MAX + 1},
                                           {8, UINT32_MAX},
                                           {0x20544547, 0x5448202f} /* "GET / HT" */};
    struct node *node = tcp_must_open(0, LOCAL, NULL);
    node->model.on_place = node->model.on_received = must_not_happen;
    for (size_t i = 0; i < LENGTH_OF(prefixes); i++) {
        int fd;
        struct end *end = accept_plain(node, &fd);
        unsigned char junk[8];
        store32(junk, prefixes[i][0]);
        store32(junk + 4, prefixes[i][1]);
        plain_send(fd, junk, sizeof junk);
        UNTIL(end->closed && plain_is_closed(fd));
        assert_contains(end->cause, "not a convene frame");
        assert_contains(end->cause, "127.0.0.1:");
        close(fd);
    }
    assert_true(node->heap.live_bytes < 200 * KIB);
}

TEST(a_waiting_connection_holds_little) {
    struct node *node = tcp_must_open(0, LOCAL, NULL);
    int fds[41];
    size_t before = 0;
    for (int i = 0; i < 41; i++) {
        struct end *end = accept_plain(node, &fds[i]);
        plain_send(fds[i], "\x80\0\0\0\0\0\x20\0abc", 11);
        end_poll(end);
        if (i == 0) before = node->heap.live_bytes;
    }
    assert_true(node->heap.live_bytes - before < 40 * KIB);
    for (int i = 0; i < 41; i++) close(fds[i]);
}

TEST(small_frames_and_streams_of_chunks_are_hardly_copied) {
    struct end *a, *b;
    join_pair(&a, &b);
    const uint64_t *copied = &b->node->loop.counters[CONVENE_COUNT_BYTES_COPIED];
    for (int i = 0; i < 20; i++) end_send(a, 32, 1001, 1);
    UNTIL(b->received == a->queued);
    assert_int_equal(*copied, 0);
    for (int i = 0; i < 40; i++) {
        end_send(a, 32, 256 * KIB, 1);
        end_send(a, 32, 0, 0);
        if (i % 4 == 0) UNTIL(b->received == a->queued);
    }
    UNTIL(b->received == a->queued);
    assert_in_range(*copied, 0, 128 * KIB + 40 * KIB);
}

TEST(a_write_error_raises_no_signal_and_loses_no_input) {
    struct node *node = tcp_must_open(0, LOCAL, NULL);
    int fd;
    struct end *end = accept_plain(node, &fd);
    unsigned char frame[64];
    for (uint32_t i = 0; i < 3; i++) plain_send(fd, frame, put_frame(frame, i, 8, 20));
    close(fd);
    for (int i = 0; i < 5000 && end->left == end->queued; i++) {
        end_send(end, 8, 8, 1);
        usleep(1000);
    }
    assert_true(end->left < end->queued);
    UNTIL(end->closed);
    assert_int_equal(end->received, 3);
    assert_int_equal(end->condition, CONVENE_PEER_CANNOT_TELL);
}

TEST(input_after_a_disconnect_does_not_destroy_output) {
    struct end *a, *b;
    join_pair(&a, &b);
    int descriptors = descriptors_open();
    b->node->paused = true;
    while (a->sent == a->queued) end_send(a, 8, 64 * KIB, 1);
    end_disconnect(a);
    for (int i = 0; i < 5; i++) {
        end_send(b, 8, 8, 1);
        rig_turn(tcp_rig);
    }
    b->node->paused = false;
    UNTIL(b->closed);
    assert_int_equal(b->received, a->left);
    UNTIL(descriptors_open() == descriptors - 2);
}

TEST(peers_that_never_read_hold_few_descriptors) {
    struct node *node = tcp_must_open(0, LOCAL, NULL);
    int descriptors = descriptors_open(), fds[24];
    for (int i = 0; i < 24; i++) {
        struct end *end = accept_plain(node, &fds[i]);
        end_send(end, 8, MIB, 1);
        end_disconnect(end);
    }
    assert_in_range(descriptors_open() - descriptors - 24, 1, 16);
    for (int i = 0; i < 24; i++) close(fds[i]);
}

TEST(a_peer_that_does_not_read_is_silent) {
    struct end *a, *b;
    join_pair(&a, &b);
    b->node->paused = true;
    assert_int_equal(end_condition(a), CONVENE_PEER_SILENT);
    while (a->sent == a->queued) end_send(a, 8, MIB, 1);
    for (int i = 0; i < 90; i++) {
        rig_run_for(tcp_rig, 10 * MILLISECOND);
        assert_int_equal(end_condition(a), CONVENE_PEER_SILENT);
    }
}

TEST(a_reserved_port_refuses_and_can_be_taken_once) {
    char address[ADDRESS_TEXT_SIZE];
    int reserved = plain_reserve(address);
    tcp_must_open(0, LOCAL, NULL);
    struct end *a = tcp_dial(0, address), *b;
    assert_int_equal(a->condition, CONVENE_PEER_GONE);
    assert_contains(a->cause, address);

    assert_string_equal(node_address(tcp_must_open(1, address, NULL)), address);
    assert_status(tcp_try_open(2, address, NULL), CONVENE_ESYSTEM);
    assert_contains(tcp_rig_error.text, address);
    assert_contains(tcp_rig_error.text, "in use");

    rig_join(tcp_rig, 0, 1, NULL, &a, &b);
    node_close(b->node); /* which leaves the port in TIME_WAIT */
    UNTIL(a->closed);
    tcp_must_open(1, address, NULL);
    assert_true(tcp_dial(0, address)->up);
    close(reserved);
}

TEST(no_descriptor_survives_exec_or_close) {
    int inheritable = descriptors_inheritable(), open = descriptors_open();
    struct end *a, *b;
    join_pair(&a, &b);
    assert_int_equal(descriptors_inheritable(), inheritable);
    node_close(a->node);
    node_close(b->node);
    assert_int_equal(descriptors_open(), open);
}

TEST(a_lack_of_descriptors_is_named_and_passes) {
    struct node *node = tcp_must_open(0, LOCAL, NULL);
    int fd = plain_connect(node_address(node));
    descriptors_allow(0);
    struct end *end;
    assert_status(tcp_try_dial(0, node_address(node), &end), CONVENE_ESYSTEM);
    assert_contains(tcp_rig_error.text, "out of file descriptors (ulimit -n is ");
    UNTIL(strstr(node->log, "cannot accept a connection on"));
    assert_true(node->starvations >= 2);
    assert_int_equal(loop_poll(&node->loop, 0), 0);
    rig_run_for(tcp_rig, 120 * MILLISECOND);
    assert_null(strstr(strstr(node->log, "cannot accept") + 1, "cannot accept"));
    descriptors_allow(-1);
    UNTIL(node->end_count == 2);
    close(fd);
}

TEST(a_full_backlog_gives_no_answer_and_no_refusal) {
    tcp_must_open(0, LOCAL, NULL);
    struct node *busy = tcp_must_open(1, LOCAL, SETTINGS("backlog", "1"));
    busy->paused = true;
    struct end *end;
    for (int i = 0; i < 2; i++) assert_true(tcp_dial(0, node_address(busy))->up);
    assert_ok(tcp_try_dial(0, node_address(busy), &end));
    rig_run_for(tcp_rig, 20 * MILLISECOND);
    assert_false(end->up || end->closed);
    assert_int_equal(end_condition(end), CONVENE_PEER_NO_ANSWER);
}

TEST_MAIN(TCP_CASE(a_stream_may_be_cut_anywhere),
          TCP_CASE(a_bad_prefix_closes_before_any_length_is_trusted),
          TCP_CASE(a_waiting_connection_holds_little),
          TCP_CASE(small_frames_and_streams_of_chunks_are_hardly_copied),
          TCP_CASE(a_write_error_raises_no_signal_and_loses_no_input),
          TCP_CASE(input_after_a_disconnect_does_not_destroy_output),
          TCP_CASE(peers_that_never_read_hold_few_descriptors),
          TCP_CASE(a_peer_that_does_not_read_is_silent),
          TCP_CASE(a_reserved_port_refuses_and_can_be_taken_once),
          TCP_CASE(no_descriptor_survives_exec_or_close),
          TCP_CASE(a_lack_of_descriptors_is_named_and_passes),
          TCP_CASE(a_full_backlog_gives_no_answer_and_no_refusal))
