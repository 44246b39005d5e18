/* A user namespace shows everybody whom it does not map as one user, who is never our own. */
#include <convene/pmi.h>
#include <sched.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/outsider.h"
#include "support/shared.h"

enum { NOBODY = 65534, SOMEBODY_ELSE = 4242 };
enum { VISITED };

static void need_root_and_namespaces(void) {
    int status;
    pid_t child = fork();
    if (child == 0) _exit(setuid(SOMEBODY_ELSE) != 0 || unshare(CLONE_NEWUSER) != 0);
    assert_int_equal(waitpid(child, &status, 0), child);
    if (status != 0) skip();
}

static void become_unmapped(struct member *member) {
    if (member->rank == 1) assert_int_equal(setuid(SOMEBODY_ELSE), 0);
    assert_int_equal(unshare(CLONE_NEWUSER), 0);
}

static void drop_key(struct member *member) {
    assert_ok(convene_config_set(member->config, "key", NULL, NULL));
}

static void be_refused_without_a_key(struct member *member) {
    become_unmapped(member);
    drop_key(member);
    member_set(member, "linger=0");
    member_open(member);
    if (member->rank == 0) {
        member_serve_until(member, VISITED, 1);
        assert_int_equal(convene_count(member->context, CONVENE_COUNT_CONNECTIONS), 0);
        return;
    }
    while (!strstr(member_log, "the job needs a key")) member_serve_for(member, 1);
    member_raise(member, VISITED);
}

TEST(a_job_without_a_key_admits_no_unmapped_user) {
    need_root_and_namespaces();
    job_run_with((struct job){2, be_refused_without_a_key, .opens_itself = true}, 2, NULL);
}

static void keep_to_sealed_channels(struct member *member) {
    for (int round = 0; round < 6 * SHARED_KINDS; round++)
        member_run_kind(member->world, round % SHARED_KINDS, 3000, round);
    assert_int_equal(shared_ops(member), 0);
    assert_int_equal(convene_count(member->context, CONVENE_COUNT_SHARED_FRAMES), 0);
    assert_contains(member_log, "is sealed");
    assert_null(strstr(member_log, "is not sealed"));
}

TEST(with_a_key_unmapped_users_seal_and_share_no_memory) {
    need_root_and_namespaces();
    job_run_with((struct job){2, keep_to_sealed_channels, become_unmapped, .settings = "host=one"},
                 2, NULL);
}

static void ignore(convene_pmi_event event, int rank, int code, const char *message, void *arg) {
    (void)event, (void)rank, (void)code, (void)message, (void)arg;
}

static void attach_a_task(struct member *member) {
    convene_pmi_job job = {.size = sizeof job,
                           .name = "j",
                           .tasks = 1,
                           .members = (int[]){0},
                           .notify = ignore,
                           .user = &(convene_pmi_user){geteuid(), getegid()}};
    convene_pmi *server;
    convene_error error;
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    assert_ok(convene_pmi_open(member->world, &job, &server, &error));
    assert_int_equal(convene_pmi_attach(server, 0, ends[0], &error), CONVENE_EINVAL);
    assert_contains(error.text, "user namespace does not map");
    convene_pmi_close(server);
}

TEST(pmi_is_not_served_to_an_unmapped_user) {
    need_root_and_namespaces();
    job_run((struct job){1, attach_a_task, become_unmapped, .seconds = 60});
}

static bool is_everybody_mapped(void) {
    char line[64] = "";
    FILE *map = fopen("/proc/self/uid_map", "r");
    bool is_whole = map && fgets(line, sizeof line, map) && strstr(line, " 4294967295");
    if (map) fclose(map);
    return is_whole;
}

static void become_nobody(struct member *member) {
    assert_int_equal(setuid(NOBODY), 0);
    drop_key(member);
}

static void share(struct member *member) { member_share(member, member->world); }

TEST(the_real_nobody_needs_no_key_and_shares_memory) {
    if (geteuid() != 0 || !is_everybody_mapped()) skip();
    job_run((struct job){2, share, become_nobody, .settings = "host=one"});
}

TEST_MAIN(CASE(a_job_without_a_key_admits_no_unmapped_user),
          CASE(with_a_key_unmapped_users_seal_and_share_no_memory),
          CASE(pmi_is_not_served_to_an_unmapped_user),
          CASE(the_real_nobody_needs_no_key_and_shares_memory))
