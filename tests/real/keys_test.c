/* What a key, two keys and no key admit, and which channels are sealed by default. */
#include <grp.h>
#include <unistd.h>

#include "support/outsider.h"
#include "support/scratch.h"
#include "wire/frame.h"

enum { JOINED, VISITED };
enum { SOMEBODY_ELSE = 4242 };

static void check_sealing(struct member *member) {
    const char *const *row = member->arg;
    member_allgather(member->world, uneven_size, 0);
    assert_contains(member_log, row[1]);
    assert_null(strstr(member_log, strstr(row[1], "not") ? "is sealed" : "is not sealed"));
}

static void apply_row(struct member *member) { member_set(member, *(const char **)member->arg); }

TEST(by_default_only_what_leaves_the_host_is_sealed) {
    static const char *rows[][2] = {
        {"timeout=20", "is sealed"}, /* each has a host name of its own */
        {"host=one", "is not sealed"},
        {"host=one encrypt=on", "is sealed"},
        {"encrypt=off", "is not sealed"},
        {"key=none", "is not sealed"}};
    for (size_t i = 0; i < LENGTH_OF(rows); i++)
        job_run_with((struct job){3, check_sealing, apply_row, .arg = rows[i]}, 3, NULL);
}

static void become_somebody_else(void) {
    assert_true(setgroups(0, NULL) == 0 && setgid(SOMEBODY_ELSE) == 0 &&
                setuid(SOMEBODY_ELSE) == 0);
}

static void rank_1_is_somebody_else(struct member *member) {
    apply_row(member);
    if (member->rank == 1) become_somebody_else();
}

TEST(a_channel_to_another_user_is_sealed) {
    static const char *row[] = {"host=one", "is sealed"};
    if (geteuid() != 0) skip();
    job_run_with((struct job){2, check_sealing, rank_1_is_somebody_else, .arg = row}, 2, NULL);
}

static void have_no_key(struct member *member) {
    assert_ok(convene_config_set(member->config, "key", NULL, NULL));
}

static void join_after_the_visit(struct member *member) {
    if (member->rank > 0) member_await(member, VISITED, 1);
    member_open(member);
    member_serve_until(member, VISITED, 1);
    member_allgather(member->world, uneven_size, 0);
}

static void be_refused_as_somebody_else(struct member *member) {
    become_somebody_else();
    have_no_key(member);
    member_open(member);
    barrier_fails(member, CONVENE_EREFUSED, "", "the user differs, and the job has no key");
    member_raise(member, VISITED);
}

TEST(a_job_without_a_key_refuses_another_user) {
    if (geteuid() != 0) skip();
    job_run_with((struct job){4, join_after_the_visit, have_no_key, .opens_itself = true}, 3,
                 be_refused_as_somebody_else);
}

/* Rank 0 has key=none, and so would take anybody. */
static void dial_somebody_elses_root(struct member *member) {
    if (member->rank == 0) {
        become_somebody_else();
        member_set(member, "key=none linger=0");
        member_open(member);
        member_serve_until(member, VISITED, 1);
        assert_int_equal(convene_count(member->context, CONVENE_COUNT_CONNECTIONS), 0);
        return;
    }
    have_no_key(member);
    member_open(member);
    barrier_fails(member, CONVENE_EREFUSED, "", "the user differs");
    member_raise(member, VISITED);
}

TEST(a_member_without_a_key_does_not_join_another_users_job) {
    if (geteuid() != 0) skip();
    job_run((struct job){2, dial_somebody_elses_root, .opens_itself = true});
}

static void use_key_file(struct member *member) {
    const char *text = ((const char **)member->arg)[member->rank];
    assert_ok(
        convene_config_set(member->config, "key_file", scratch_file(text, strlen(text)), NULL));
}

static void meet_without_a_refusal(struct member *member) {
    member_allgather(member->world, uneven_size, 0);
    assert_null(strstr(member_log, "key differs"));
}

TEST(members_that_have_one_key_in_common_work_together) {
    static const char *stages[][3] = {{"old", "old\nnew", "new\nold"},
                                      {"old\nnew", "old", "old"},
                                      {"new", "old\nnew", "new"},
                                      {"old\nnew", "new", "old\nnew"}};
    for (size_t i = 0; i < LENGTH_OF(stages); i++)
        job_run_with((struct job){3, meet_without_a_refusal, use_key_file, .arg = stages[i]}, 3,
                     NULL);
}

/* The end of a lifeline says that its member has gone, so an outsider must not be able to open
 * one. */
static void send_an_old_lifeline(struct member *member) {
    unsigned char frame[8 + LIFELINE_SIZE] = {LIFELINE_SIZE, [8] = FRAME_LIFELINE};
    member_await(member, JOINED, 2);
    for (uint64_t session = 0; session < 4; session++) {
        store32(frame + 8 + LIFELINE_FROM, 1);
        store64(frame + 8 + LIFELINE_SESSION, session);
        int fd = plain_connect(job_root);
        plain_send(fd, frame, sizeof frame);
        assert_int_equal(plain_read_frame(fd, frame, sizeof frame), 0);
        close(fd);
    }
    member_raise(member, VISITED);
}

static void carry_on(struct member *member) {
    member_barrier(member->world);
    member_raise(member, JOINED);
    member_serve_until(member, VISITED, 1);
    member_allgather(member->world, uneven_size, 0);
    if (member->rank == 0)
        assert_true(convene_count(member->context, CONVENE_COUNT_STRANGERS) >= 4);
}

TEST(a_lifeline_of_another_job_is_turned_away) {
    job_run_with((struct job){3, .body = carry_on}, 2, send_an_old_lifeline);
}

TEST_MAIN(CASE(by_default_only_what_leaves_the_host_is_sealed),
          CASE(a_channel_to_another_user_is_sealed), CASE(a_job_without_a_key_refuses_another_user),
          CASE(a_member_without_a_key_does_not_join_another_users_job),
          CASE(members_that_have_one_key_in_common_work_together),
          CASE(a_lifeline_of_another_job_is_turned_away))
