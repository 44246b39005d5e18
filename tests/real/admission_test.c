/* Tests whom a job lets in, and what outsiders can and cannot do to it. */
#include <unistd.h>

#include "base/codec.h"
#include "link/noise.h"
#include "support/outsider.h"
#include "wire/frame.h"

enum { JOINED, VISITED, DONE };
enum { HELLO_FRAME = 8 + GREETING_SIZE + NOISE_OVERHEAD };

static void join_after_the_visit(struct member *member) {
    if (member->rank > 0) member_await(member, VISITED, 1);
    member_open(member);
    member_serve_until(member, VISITED, 1);
    member_allgather(member->world, uneven_size, 0);
}

static void be_refused(struct member *member) {
    const char *const *row = member->arg;
    member_set(member, row[0]);
    member_open(member);
    barrier_fails(member, CONVENE_EREFUSED, "", row[1]);
    assert_null(strstr(convene_last_error(member->context), "other-secret"));
    assert_null(strstr(member_log, "other-secret"));
    member_raise(member, VISITED);
}

TEST(a_misfit_is_told_why_and_the_job_carries_on) {
    static const char *rows[][2] = {{"key=other-secret", "the key differs"},
                                    {"key=none", "the key differs"},
                                    {"job=yesterday", "the job name differs"},
                                    {"size=5", "the size differs (3 there, 5 here)"},
                                    {"size=9 rank=7", "the size differs"},
                                    {"encrypt=on", "encrypt differs (auto there, on here)"},
                                    {"encrypt=off", "encrypt differs (auto there, off here)"}};
    for (size_t i = 0; i < LENGTH_OF(rows); i++)
        job_run_with((struct job){4, join_after_the_visit, .arg = rows[i], .opens_itself = true}, 3,
                     be_refused);
}

static void carry_on_through_the_visit(struct member *member) {
    member_barrier(member->world);
    member_raise(member, JOINED);
    member_serve_until(member, VISITED, 1);
    member_allgather(member->world, uneven_size, 0);
}

static void claim_rank_1_too(struct member *member) {
    member_await(member, JOINED, 3);
    member_open(member);
    barrier_fails(member, CONVENE_EREFUSED, "", "rank 1: the rank is claimed twice");
    member_close(member);
    member_raise(member, VISITED);
}

TEST(a_rank_claimed_twice_is_named_and_not_replaced) {
    job_run_with((struct job){4, .body = carry_on_through_the_visit}, 3, claim_rank_1_too);
}

static void take_the_wrong_place(struct member *member) {
    member_await(member, JOINED, 1);
    be_refused(member);
}

static void miss_rank_2(struct member *member) {
    const char *const *row = member->arg;
    if (member->rank == 2) return;
    member_open(member);
    while (!convene_count(member->context, CONVENE_COUNT_CONNECTIONS)) member_serve_for(member, 1);
    if (member->rank == 0) member_raise(member, JOINED);
    member_serve_until(member, VISITED, 1);
    int status = row[2][2] == 'M' ? CONVENE_EMISMATCH : CONVENE_ETIMEDOUT;
    barrier_times_out(member, 2, 200, status, row[2], row[1]);
}

TEST(those_who_wait_for_a_misfit_learn_why_it_was_refused) {
    static const char *rows[][3] = {{"rank=1", "rank 1: the rank is claimed twice", "PPS"},
                                    {"rank=2 key=other-secret", "the key differs", "PPS"},
                                    {"rank=2 size=4", "the size differs", "PPM"}};
    for (size_t i = 0; i < LENGTH_OF(rows); i++)
        job_run_with((struct job){4, miss_rank_2, .settings = LONG_GRACE, .arg = rows[i],
                                  .opens_itself = true},
                     3, take_the_wrong_place);
}

static void rank_2_has_another_key(struct member *member) {
    if (member->rank == 2) member_set(member, "key=other-secret");
    member_open(member);
    if (member->rank == 2) {
        barrier_fails(member, CONVENE_EREFUSED, "", "the key differs");
        member_close(member);
        member_set(member, "key=right");
        member_open(member);
    }
    member_allgather(member->world, uneven_size, 0);
}

TEST(with_peers_too_only_the_misfit_is_refused) {
    job_run((struct job){4, rank_2_has_another_key, .settings = "key=right", .by_peers = true,
                         .opens_itself = true});
}

static void rank_1_dies(struct member *member) {
    member_barrier(member->world);
    member_meet(member, JOINED, 3);
    if (member->rank == 1) member_die(member);
    barrier_fails(member, CONVENE_EPEER, "PDP", "rank 1");
    member_serve_until(member, VISITED, 1);
}

static void restart_rank_1(struct member *member) {
    member_await_end(member, 1);
    member_open(member);
    barrier_fails(member, CONVENE_EREFUSED, "", "restarted");
    member_raise(member, VISITED);
}

TEST(a_restarted_member_is_not_taken_for_its_predecessor) {
    job_run_with((struct job){4, .body = rank_1_dies}, 3, restart_rank_1);
}

static void run_several_times(struct member *member) {
    for (int run = 0; run < 8; run++) {
        member_open(member);
        member_allgather(member->world, uneven_size, run);
        if (member->rank == run % member->size) member_serve_for(member, 30);
        member_close(member);
    }
}

TEST(a_program_may_be_run_again_at_once) {
    job_run((struct job){4, run_several_times, .opens_itself = true});
    job_run((struct job){4, run_several_times, .opens_itself = true, .by_peers = true});
}

/* Takes the greeting that this process would send to the root, at a listener of its own. */
static int catch_own_hello(struct member *member, unsigned char hello[HELLO_FRAME]) {
    char address[ADDRESS_TEXT_SIZE];
    int listener = plain_reserve(address);
    assert_int_equal(listen(listener, 8), 0);
    assert_ok(convene_config_set(member->config, "root", address, NULL));
    member_set(member, "linger=0");
    member_open(member);
    while (convene_count(member->context, CONVENE_COUNT_FRAMES_SENT) == 0)
        member_serve_for(member, 1);
    int fd = accept(listener, NULL, NULL);
    assert_int_equal(plain_read_frame(fd, hello, HELLO_FRAME), HELLO_FRAME);
    return fd;
}

static void speak_a_later_version(struct member *member) {
    unsigned char hello[HELLO_FRAME], answer[HELLO_FRAME];
    int own = catch_own_hello(member, hello);
    store32(hello + 8 + GREETING_LOWEST, PROTOCOL_HIGHEST + 1);
    store32(hello + 8 + GREETING_HIGHEST, PROTOCOL_HIGHEST + 1);
    int root = plain_connect_patiently(job_root);
    plain_send(root, hello, sizeof hello);
    plain_send(own, answer, plain_read_frame(root, answer, sizeof answer));
    while (!strstr(member_log, "the protocol version differs")) member_serve_for(member, 1);
    member_raise(member, VISITED);
}

TEST(another_protocol_version_is_named) {
    job_run_with((struct job){3, join_after_the_visit, .opens_itself = true}, 2,
                 speak_a_later_version);
}

/* Version 1 sent a head of 80 bytes and no body, and names the versions only for such a head. */
static void speak_version_1(struct member *member) {
    unsigned char hello[HELLO_FRAME], answer[HELLO_FRAME];
    close(catch_own_hello(member, hello));
    assert_int_equal(load32(hello), 80);
    store32(hello + 4, 0);
    store32(hello + 8 + 8, 1);
    store32(hello + 8 + 12, 1);
    int root = plain_connect_patiently(job_root);
    plain_send(root, hello, 8 + 80);
    assert_int_equal(plain_read_frame(root, answer, sizeof answer), 16);
    assert_memory_equal(answer + 8, "\3\3\0\0\2\0\0", 8);
    member_raise(member, VISITED);
}

static void name_both_versions(struct member *member) {
    join_after_the_visit(member);
    if (member->rank == 0) assert_contains(member_log, "(version 1 there, version 2 here)");
}

TEST(a_peer_of_version_1_is_refused_in_its_own_terms) {
    job_run_with((struct job){3, name_both_versions, .opens_itself = true}, 2, speak_version_1);
}

static void await_close(int fd) {
    while (!plain_is_closed(fd)) usleep(200);
    close(fd);
}

static void pester(void) {
    static const char http[] = "GET /healthz HTTP/1.1\r\nHost: node0\r\n\r\n";
    static const uint32_t claims[] = {1025, CONVENE_BODY_MAX, INT32_MAX, UINT32_MAX};
    close(plain_connect_patiently(job_root));
    int fd = plain_connect(job_root);
    plain_send(fd, http, sizeof http - 1);
    await_close(fd);
    uint64_t seed = 5;
    for (size_t i = 0; i < 40; i++) {
        unsigned char junk[8 + CONVENE_HEAD_MAX];
        for (size_t at = 0; at < sizeof junk; at++) junk[at] = (uint8_t)test_random(&seed, 256);
        store32(junk, i % 2 ? GREETING_SIZE : 8 + 8 * (uint32_t)(i % 16));
        store32(junk + 4, i < LENGTH_OF(claims) ? claims[i] : 0);
        junk[8] = (unsigned char)(i % 11);
        fd = plain_connect(job_root);
        plain_send(fd, junk, sizeof junk);
        await_close(fd);
    }
}

static void pester_before_and_after_wire_up(struct member *member) {
    pester();
    member_raise(member, VISITED);
    member_await(member, JOINED, 3);
    pester();
    member_raise(member, DONE);
}

static void ignore_outsiders(struct member *member) {
    join_after_the_visit(member);
    member_raise(member, JOINED);
    member_serve_until(member, DONE, 1);
    member_allgather(member->world, uneven_size, 1);
    if (member->rank > 0) return;
    assert_true(convene_count(member->context, CONVENE_COUNT_STRANGERS) >= 84);
    assert_true(convene_count(member->context, CONVENE_COUNT_USED_BYTES) +
                    convene_count(member->context, CONVENE_COUNT_IDLE_BYTES) <
                MIB);
}

TEST(scans_junk_and_huge_claims_fail_nothing_and_cost_little) {
    job_run_with((struct job){4, ignore_outsiders, .opens_itself = true}, 3,
                 pester_before_and_after_wire_up);
}

/* Keeps more connections than the root has descriptors: silent, or with a recorded greeting. */
static void open_many_connections(struct member *member) {
    enum { COUNT = 150 };
    unsigned char hello[HELLO_FRAME];
    catch_own_hello(member, hello);
    int fds[COUNT];
    for (int turn = 0; turn < 200 * COUNT; turn++) {
        int *fd = &fds[turn % COUNT];
        if (turn == COUNT) member_raise(member, VISITED);
        if (turn % 10 == 0) usleep(500);
        if (turn >= COUNT && !plain_is_closed(*fd)) continue;
        if (turn >= COUNT) close(*fd);
        *fd = turn ? plain_connect(job_root) : plain_connect_patiently(job_root);
        if (*fd < 0) return; /* the job is over */
        if (turn % 2) plain_send(*fd, hello, sizeof hello);
    }
}

static void have_few_descriptors(struct member *member) {
    (void)member;
    descriptors_allow(64);
}

TEST(outsiders_cannot_use_up_the_connections_of_members) {
    job_run_with((struct job){5, join_after_the_visit, have_few_descriptors, .opens_itself = true},
                 4, open_many_connections);
}

TEST_MAIN(CASE(a_misfit_is_told_why_and_the_job_carries_on),
          CASE(a_rank_claimed_twice_is_named_and_not_replaced),
          CASE(those_who_wait_for_a_misfit_learn_why_it_was_refused),
          CASE(with_peers_too_only_the_misfit_is_refused),
          CASE(a_restarted_member_is_not_taken_for_its_predecessor),
          CASE(a_program_may_be_run_again_at_once), CASE(another_protocol_version_is_named),
          CASE(a_peer_of_version_1_is_refused_in_its_own_terms),
          CASE(scans_junk_and_huge_claims_fail_nothing_and_cost_little),
          CASE(outsiders_cannot_use_up_the_connections_of_members))
