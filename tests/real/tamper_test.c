/* Rank 1 reaches rank 0 through a proxy, which records the frames and may meddle with one. */
#include <poll.h>
#include <unistd.h>

#include "api/key.h"
#include "support/outsider.h"
#include "wire/frame.h"

enum { RELAYED, REPLAYED };
enum { SECRET_SIZE = 3000, FRAME_MAX = 8192 };
enum meddling { NONE, FLIP_BODY, FLIP_HEAD, REPLAY, DROP };

static const char secret[] = "the launch codes";
static char proxy_address[ADDRESS_TEXT_SIZE];
static int listener;
static enum meddling meddling;
static bool is_sealed;

/* This records what rank 1 sent on its first connection. */
static unsigned char tape[16 * FRAME_MAX];
static size_t tape_size;

static void dial_the_proxy(struct member *member) {
    if (member->rank == 1)
        assert_ok(convene_config_set(member->config, "root", proxy_address, NULL));
}

static void share_secrets(struct member *member) {
    for (int round = 0; round < 3; round++) {
        char block[SECRET_SIZE];
        block_fill(block, sizeof block, 1, round);
        memcpy(block, secret, sizeof secret);
        convene_op *op;
        assert_ok(convene_allgather(member->world, block, member->rank ? sizeof block : 0, &op));
        op_expect(op, CONVENE_OK);
        size_t size;
        const void *result = convene_result(op, 1, &size);
        assert_int_equal(size, sizeof block);
        assert_memory_equal(result, block, size);
        convene_op_free(op);
    }
    member_barrier(member->world);
    if (member->rank == 0)
        assert_int_equal(!!strstr(member_log, "altered, replayed or dropped"), meddling != NONE);
}

static void pass_on(int fd, unsigned char *frame, size_t size) {
    static bool has_meddled;
    enum meddling now = size >= SECRET_SIZE && !has_meddled ? meddling : NONE;
    has_meddled |= now != NONE;
    if (now == FLIP_BODY) frame[size / 2] ^= 1;
    if (now == FLIP_HEAD) frame[8 + SEALED_TAG - 1] ^= 1;
    if (now == REPLAY) plain_send(fd, frame, size);
    if (now != DROP) plain_send(fd, frame, size);
}

static void assert_keeps_secrets(const unsigned char *frame, size_t size) {
    unsigned char key[KEY_SIZE];
    assert_ok(key_from_text(JOB_KEY, strlen(JOB_KEY), key, NULL));
    assert_null(memmem(frame, size, key, 8));
    assert_null(memmem(frame, size, JOB_KEY, 8));
    if (size >= SECRET_SIZE) assert_int_equal(!memmem(frame, size, secret, 8), is_sealed);
}

static void relay(int dialer, int root, bool records) {
    struct pollfd ends[2] = {{dialer, POLLIN, 0}, {root, POLLIN, 0}};
    unsigned char frame[FRAME_MAX];
    while (poll(ends, 2, -1) > 0) {
        int from = ends[0].revents ? 0 : 1;
        size_t size = plain_read_frame(ends[from].fd, frame, sizeof frame);
        if (size == 0) break;
        assert_keeps_secrets(frame, size);
        if (records && from == 0 && tape_size + size <= sizeof tape)
            tape_size = (size_t)((unsigned char *)mempcpy(tape + tape_size, frame, size) - tape);
        pass_on(ends[!from].fd, frame, size);
    }
    close(dialer);
    close(root);
}

/* Relays until rank 0 has gone. */
static void be_the_proxy(struct member *member) {
    close(plain_connect_patiently(job_root));
    for (int root; (root = plain_connect(job_root)) >= 0;) {
        if (poll(&(struct pollfd){listener, POLLIN, 0}, 1, 20) == 1)
            relay(accept(listener, NULL, NULL), root, tape_size < SECRET_SIZE);
        else
            close(root);
    }
    assert_true(tape_size >= SECRET_SIZE);
    member_raise(member, RELAYED);
}

static void run_through_proxy(void (*body)(struct member *), void (*proxy)(struct member *)) {
    listener = plain_reserve(proxy_address);
    assert_int_equal(listen(listener, 8), 0);
    job_run_with(
        (struct job){3, body, dial_the_proxy, .settings = is_sealed ? "host=one" : "encrypt=off"},
        2, proxy);
    close(listener);
}

TEST(a_relay_sees_data_only_with_encrypt_off_and_never_the_key) {
    meddling = NONE;
    for (int seal = 0; seal < 2; seal++) {
        is_sealed = seal;
        run_through_proxy(share_secrets, be_the_proxy);
    }
}

TEST(a_flipped_replayed_or_dropped_frame_is_detected_and_mended) {
    is_sealed = true;
    for (meddling = FLIP_BODY; meddling <= DROP; meddling++)
        run_through_proxy(share_secrets, be_the_proxy);
}

static void record_then_replay(struct member *member) {
    be_the_proxy(member);
    int fd = plain_connect_patiently(job_root);
    plain_send(fd, tape, tape_size);
    unsigned char frame[FRAME_MAX];
    assert_true(plain_read_frame(fd, frame, sizeof frame));
    assert_int_equal(frame[8], FRAME_CHALLENGE);
    assert_int_equal(plain_read_frame(fd, frame, sizeof frame), 0);
    member_raise(member, REPLAYED);
}

/* The second run has the same key and job name, and nobody has claimed rank 1 in it. */
static void run_then_await_the_replay(struct member *member) {
    share_secrets(member);
    member_close(member);
    if (member->rank == 1) return;
    member_await(member, RELAYED, 1);
    member_set(member, "linger=0");
    member_open(member);
    member_serve_until(member, REPLAYED, 1);
    assert_int_equal(convene_count(member->context, CONVENE_COUNT_CONNECTIONS), 0);
    assert_int_equal(convene_count(member->context, CONVENE_COUNT_MESSAGES_RECEIVED), 0);
    assert_int_equal(convene_count(member->context, CONVENE_COUNT_STRANGERS), 1);
}

TEST(a_recorded_handshake_is_useless) {
    meddling = NONE;
    is_sealed = false;
    run_through_proxy(run_then_await_the_replay, record_then_replay);
}

TEST_MAIN(CASE(a_relay_sees_data_only_with_encrypt_off_and_never_the_key),
          CASE(a_flipped_replayed_or_dropped_frame_is_detected_and_mended),
          CASE(a_recorded_handshake_is_useless))
