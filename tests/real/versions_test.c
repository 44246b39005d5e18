/* Frames as an earlier or a later release sends them. */
#include <stdlib.h>

#include "fuzz/workload.h"
#include "support/test.h"
#include "wire/frame.h"

enum { UNKNOWN = 0xe7, MORE = 8, MEMBERS = 4, PLAIN_VARIANTS = 128 };

static int extended[256];

/* A sealed frame cannot be changed on its way. The body of DATA is a message's. */
static void speak_a_later_release(struct wire_frame *frame) {
    unsigned char type = frame->head[0];
    if (type == FRAME_DATA) {
        frame->next = calloc(1, sizeof *frame + MORE);
        assert_non_null(frame->next);
        *frame->next = (struct wire_frame){NULL, 1, 8, MORE, {UNKNOWN}};
    }
    if (type == FRAME_SEALED || frame->head_size + MORE > CONVENE_HEAD_MAX) return;
    extended[type]++;
    memset(frame->head + frame->head_size, UNKNOWN, MORE);
    frame->head_size += MORE;
    if (type == FRAME_ACK || type == FRAME_PING) frame->body_size += MORE;
}

static int greetings;

static void count_greetings(struct wire_frame *frame) {
    greetings += frame->head[0] == FRAME_HELLO;
}

static void count_and_extend(struct wire_frame *frame) {
    count_greetings(frame);
    speak_a_later_release(frame);
}

/* A link would mend a broken channel, so the channels are counted too. */
TEST(unknown_frames_and_further_fields_fail_nothing_and_break_no_channel) {
    for (unsigned variant = 0; variant < PLAIN_VARIANTS; variant += 16) {
        int failures = workload_run(variant, false, true, count_greetings);
        greetings = 0;
        assert_int_equal(workload_run(variant, false, true, count_and_extend), failures);
        assert_in_range(greetings, 1, MEMBERS * (MEMBERS - 1));
    }
    static const uint8_t types[] = {FRAME_HELLO, FRAME_CHALLENGE, FRAME_DATA, FRAME_ACK,
                                    FRAME_PING};
    for (size_t i = 0; i < LENGTH_OF(types); i++) assert_true(extended[types[i]] > 0);
}

TEST(the_sealed_end_of_the_handshake_may_have_further_fields) {
    struct writer body = {.pool = pool_new(NULL, 0)};
    struct ready sent = {.members = 3, .host = "node1", .address = "b"}, read;
    wire_encode(&body, wire_ready, &sent);
    write_text(&body, "a later field");
    assert_ok(wire_decode(NULL, 0, body.bytes, wire_ready, &read));
    assert_int_equal(read.members, 3);
    assert_string_equal(read.address, "b");
    slice_drop(&body.bytes);
    pool_close(body.pool);
}

static convene_op *barrier;

static bool has_ended(void) { return convene_op_status(barrier) != CONVENE_EPENDING; }

/* Version 1's REFUSE has the reason 3, and its highest version. */
static void answer_as_version_1(struct wire_frame *frame) {
    if (frame->head[0] == FRAME_CHALLENGE)
        *frame = (struct wire_frame){NULL, 1, 8, 0, {3, 3, 0, 0, 1}};
}

TEST(a_member_that_version_1_refuses_names_both_versions) {
    convene_context *contexts[2];
    wires_open(2, (const char *[]){NULL}, answer_as_version_1, contexts);
    assert_ok(convene_barrier(convene_world(contexts[1]), &barrier));
    wires_run(has_ended, 10);
    assert_status(convene_op_status(barrier), CONVENE_EREFUSED);
    assert_contains(convene_op_message(barrier), "(version 1 there, version 2 here)");
    convene_op_free(barrier);
    wires_close();
}

TEST_MAIN(CASE(unknown_frames_and_further_fields_fail_nothing_and_break_no_channel),
          CASE(the_sealed_end_of_the_handshake_may_have_further_fields),
          CASE(a_member_that_version_1_refuses_names_both_versions))
