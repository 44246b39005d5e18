#include "engine/settings.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/scratch.h"
#include "support/test.h"

static struct settings settings;
static struct pool *pool;
static convene_error error;

static void unload(void) {
    if (!pool) return;
    settings_free(&settings);
    assert_int_equal(pool_stats(pool)->used, 0);
    pool_close(pool);
    pool = NULL;
}

static convene_config *config_of(const char *assignments) {
    convene_config *config = convene_config_new();
    char key[32], value[128];
    for (int used; sscanf(assignments, " %31[^=]=%127s%n", key, value, &used) == 2;) {
        assert_ok(convene_config_set(config, key, value, &error));
        assignments += used;
    }
    return config;
}

/* Frees the config first, as nothing may point into it. */
static int load_config(convene_config *config) {
    unload();
    int status = settings_load(&settings, config, &pool, &error);
    convene_config_free(config);
    return status;
}

static int load(const char *assignments) {
    scratch_environment("");
    return load_config(config_of(assignments));
}

static int load_environment(const char *assignments) {
    scratch_environment(assignments);
    return load_config(NULL);
}

static const char *refusal(int status) {
    assert_status(status, CONVENE_EINVAL);
    assert_int_equal(error.status, status);
    return error.text;
}

TEST(unset_settings_have_their_defaults) {
    assert_ok(load("size=1"));
    assert_int_equal(settings.source, WIREUP_ALONE);
    assert_int_equal(settings.rank, 0);
    assert_string_equal(settings.job, "");
    assert_true(*settings.host && settings.loopback_only);
    assert_false(settings.keys.count || settings.encrypt != ENCRYPT_AUTO || settings.tcp ||
                 settings.ofi || settings.rejoin || settings.preconnect);
    assert_true(settings.group.algorithm == COLL_AUTO && settings.group.fanout == 0);
    assert_true(settings.grace == SECOND && settings.linger == -1 && settings.spin == -1);
    assert_true(settings.quorum && settings.dead_after == 5 * SECOND);
    assert_int_equal(settings.memory_limit, 256 * MIB);
    assert_true(settings.batch_window == 2 * MILLISECOND && settings.batch_count == 256 &&
                settings.batch_size == 64 * KIB);
    assert_null(settings.text_of(&settings, "backlog"));
    assert_ok(load("rank=0 size=256 root=a:1"));
    assert_int_equal(settings.group.timeout, 30 * SECOND);
    assert_ok(load("rank=0 size=65536 root=a:1"));
    assert_int_equal(settings.group.timeout, 110 * SECOND);
    assert_in_range(pool_stats(pool)->used, 1, 256);
}

TEST(connections_follow_the_descriptor_limit) {
    struct rlimit old;
    getrlimit(RLIMIT_NOFILE, &old);
    static const int cases[][2] = {{32, 24}, {128, 64}, {1024, 512}};
    for (size_t i = 0; i < LENGTH_OF(cases); i++) {
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){(rlim_t)cases[i][0], old.rlim_max});
        assert_ok(load("size=1"));
        assert_int_equal(settings.connections, cases[i][1]);
        convene_config *config = config_of("size=1");
        assert_ok(convene_config_set_poller(
            config, &(convene_poller){.size = sizeof(convene_poller)}, NULL));
        assert_ok(load_config(config));
        assert_int_equal(settings.connections, 512);
    }
    setrlimit(RLIMIT_NOFILE, &old);
}

TEST(values_in_any_case) {
    assert_ok(load("RANK=2 Size=3 root=[::1]:70 timeout=1.5S grace=200ms linger=5m spin=.5us "
                   "memory_limit=1.5GiB algorithm=Ring fanout=4 transport=OFI rejoin=YES backlog=8 "
                   "host=h job=J connections=7 preconnect=on batch_window=0 batch_size=1k"));
    assert_true(settings.rank == 2 && settings.size == 3 && settings.source == WIREUP_ROOT);
    assert_int_equal(settings.group.timeout, 1500 * MILLISECOND);
    assert_true(settings.grace == 200 * MILLISECOND && settings.linger == 300 * SECOND);
    assert_true(settings.spin == 500 && settings.memory_limit == 1536 * MIB);
    assert_true(settings.group.algorithm == COLL_RING && settings.group.fanout == 4);
    assert_true(settings.ofi && !settings.tcp && settings.rejoin && settings.preconnect);
    assert_true(settings.connections == 7 && !settings.batch_window && settings.batch_size == KIB);
    assert_string_equal(settings.root, "[::1]:70");
    assert_string_equal(settings.host, "h");
    assert_string_equal(settings.job, "J");
    assert_string_equal(settings.text_of(&settings, "backlog"), "8");
    assert_null(settings.text_of(&settings, "colour"));
}

TEST(bad_values_are_refused_by_name_and_change_nothing) {
    static const char *const cases[][2] = {
        {"colour", "red"},     {"rank", "-1"},         {"rank", "1.0"},
        {"rank", "1k"},        {"size", "0"},          {"size", "16777217"},
        {"size", ""},          {"timeout", "0"},       {"timeout", "1,5"},
        {"timeout", "nan"},    {"timeout", "9999h"},   {"timeout", "."},
        {"timeout", "1.2.3"},  {"fanout", "1"},        {"algorithm", "rin"},
        {"encrypt", "maybe"},  {"transport", "auto"},  {"job", "a\nb"},
        {"peers", "n[2-1]:1"}, {"memory_limit", "1x"}, {"memory_limit", "99999999999999999999"}};
    convene_config *config = config_of("size=1 timeout=7 job=gone");
    for (size_t i = 0; i < LENGTH_OF(cases); i++)
        assert_contains(refusal(convene_config_set(config, cases[i][0], cases[i][1], &error)),
                        cases[i][0]);
    assert_ok(convene_config_set(config, "job", NULL, NULL));
    assert_ok(load_config(config));
    assert_true(settings.group.timeout == 7 * SECOND && !*settings.job);
}

TEST(contradictions_are_refused) {
    assert_contains(refusal(load("rank=2 size=2 root=a:1")), "rank is 2, but size is 2");
    assert_contains(refusal(load("rank=0 size=3 peers=a:1,b:1")), "peers names 2");
    assert_contains(refusal(load("rank=0 root=a:1 peers=a:1")), "root and peers");
    assert_contains(refusal(load("rank=0 size=2 root=a")), "root: expected host:port");
    assert_contains(refusal(load("rank=0 peers=a:1,b")), "peers: \"b\"");
    assert_contains(refusal(load("rank=0 peers=n[1-2]:1 encrypt=on")), "needs key");
    assert_ok(load("rank=63 peers=n[01-64]:7000"));
    assert_true(settings.size == 64 && settings.source == WIREUP_PEERS);
}

TEST(a_group_takes_three_settings) {
    assert_ok(load("rank=0 size=512 root=a:1 timeout=1"));
    struct group_settings group = settings.group;
    assert_ok(group_settings_set(&group, "Algorithm", "tree", NULL));
    assert_ok(group_settings_set(&group, "timeout", "auto", NULL));
    assert_contains(refusal(group_settings_set(&group, "fanout", "x", &error)), "fanout");
    assert_contains(refusal(group_settings_set(&group, "grace", "1", &error)), "grace cannot");
    assert_true(group.algorithm == COLL_TREE && group.timeout == 40 * SECOND && !group.fanout);
}

static int load_key_file(const char *path) {
    convene_config *config = config_of("size=1 key=overridden");
    assert_ok(convene_config_set(config, "key_file", path, NULL));
    return load_config(config);
}

TEST(a_key_is_hashed_and_never_shown) {
    static const unsigned char zeros[KEY_SIZE];
    unsigned char key[KEY_SIZE];
    assert_ok(load("size=1 key=None"));
    assert_false(settings.keys.count || settings.loopback_only);
    assert_ok(load("size=1 key=se#cret"));
    assert_true(settings.keys.count && !settings.loopback_only &&
                !settings.text_of(&settings, "key"));
    memcpy(key, settings.keys.keys[0], sizeof key);
    unload();
    assert_memory_equal(settings.keys.keys[0], zeros, sizeof key);
    assert_ok(load_key_file(SCRATCH_TEXT("\xef\xbb\xbf# job 7\r\n\r\n se#cret \t# new\r\n")));
    assert_memory_equal(settings.keys.keys[0], key, sizeof key);
    assert_ok(load("size=1 key=SE#CRET"));
    assert_memory_not_equal(settings.keys.keys[0], key, sizeof key);

    assert_ok(load("size=1 key=00C0FFEE"));
    memcpy(key, settings.keys.keys[0], sizeof key);
    assert_ok(load_key_file(SCRATCH_TEXT("00c0ffee")));
    assert_memory_equal(settings.keys.keys[0], key, sizeof key);

    assert_ok(load_key_file(SCRATCH_TEXT("a\n#\x80\x01")));
    memcpy(key, settings.keys.keys[0], sizeof key);
    assert_ok(load_key_file(SCRATCH_TEXT("a\n#\x80\x02")));
    assert_memory_not_equal(settings.keys.keys[0], key, sizeof key);
}

TEST(a_key_file_that_is_open_to_every_user_is_refused_with_the_cure) {
    const char *path = SCRATCH_TEXT("secret\n");
    assert_int_equal(chmod(path, 0644), 0);
    assert_contains(refusal(load_key_file(path)),
                    "may read the key (mode 0644); run: chmod o-rwx /");
    assert_int_equal(chmod(path, 0602), 0);
    assert_contains(refusal(load_key_file(path)), "may replace the key");
    assert_int_equal(chmod(path, 0640), 0);
    assert_ok(load_key_file(path));
}

TEST(a_key_file_holds_two_keys_but_not_one_that_was_wrapped) {
    unsigned char key[KEY_SIZE];
    assert_ok(load("size=1 key=new"));
    memcpy(key, settings.keys.keys[0], sizeof key);
    assert_ok(load_key_file(SCRATCH_TEXT("old\r\n# since May\r\nnew\r\n")));
    assert_int_equal(settings.keys.count, 2);
    assert_memory_equal(settings.keys.keys[1], key, sizeof key);
    char wrapped[76 + 7];
    memcpy((char *)memset(wrapped, 'x', 76) + 76, "\nYQ==\n", 7);
    assert_contains(refusal(load_key_file(scratch_file(wrapped, strlen(wrapped)))), "on one line");
}

TEST(no_error_shows_a_key) {
    assert_contains(refusal(load_key_file(SCRATCH_TEXT("secret\n\nsecret\nsecret"))),
                    ":4: a third");
    assert_null(strstr(error.text, "secret"));
    assert_contains(refusal(load_key_file(SCRATCH_TEXT("#secret\n"))), "holds no key");
    assert_contains(refusal(load_key_file(SCRATCH_TEXT("none\n"))), "key_file: ");
    assert_status(load_key_file("/dev/zero"), CONVENE_ELIMIT);
    convene_config *config = convene_config_new();
    assert_null(strstr(refusal(convene_config_set(config, "key", "secret\x01", &error)), "secret"));
    assert_null(strstr(refusal(convene_config_set(config, "key=secret", "", &error)), "secret"));
    convene_config_free(config);
}

TEST(the_environment_gives_settings_and_what_is_missing_is_named) {
    assert_ok(load_environment("CONVENE_SIZE=1 CONVENE_MEMORY_LIMIT=1m CONVENE_MY_OWN=x"));
    assert_int_equal(settings.memory_limit, MIB);
    assert_contains(refusal(load_environment("CONVENE_GRACE=soon")), "CONVENE_GRACE");
    assert_contains(refusal(load_environment("")),
                    "rank (CONVENE_RANK), size (CONVENE_SIZE), root");
    assert_contains(refusal(load_environment("CONVENE_RANK=0 CONVENE_SIZE=2")), "settings: root");
    assert_contains(refusal(load("peers=a:1,b:1")), "settings: rank (CONVENE_RANK);");
}

#define PMI "PMI_FD=9 PMI_RANK=2 PMI_SIZE=4 "
#define SRUN "SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=3 "

TEST(pmi_yields_to_what_was_set) {
    assert_ok(load_environment(PMI "CONVENE_ENCRYPT=on"));
    assert_true(settings.source == WIREUP_SOURCE && settings.rank == 2 && settings.size == 4);
    assert_false(settings.loopback_only || settings.keys.count);
    assert_ok(load_environment(PMI "CONVENE_ROOT=a:1"));
    assert_true(settings.source == WIREUP_ROOT && settings.rank == 2 && settings.loopback_only);
    assert_ok(load_environment(PMI "CONVENE_SIZE=1"));
    assert_true(settings.source == WIREUP_ALONE && settings.rank == 0);
    assert_contains(refusal(load_environment(PMI "CONVENE_SIZE=8")), "launcher says 2 of 4");
    assert_contains(refusal(load_environment("PMI_FD=9 PMI_RANK=0")), "PMI_SIZE");
    assert_contains(refusal(load_environment(PMI "PMI_RANK=4")), "PMI_RANK is \"4\"");
    assert_contains(refusal(load_environment("PMI_RANK=0 PMI_SIZE=2")), "PMI_FD");
}

#define TORCH "RANK=1 WORLD_SIZE=3 MASTER_ADDR=fd00::1 MASTER_PORT=29500 CONVENE_KEY=k "

TEST(launchers_without_pmi_give_the_place_and_the_root) {
    assert_ok(load_environment(SRUN "SLURM_STEP_NODELIST=n[08-10] CONVENE_KEY=k"));
    assert_string_equal(settings.origin.root, "n08:0");
    assert_ok(load_environment(SRUN "SLURM_RESTART_COUNT=2 CONVENE_ROOT=a:1"));
    assert_true(settings.rank == 1 && settings.size == 3);
    assert_string_equal(settings.job, "slurm-7.0-restart-2");
    assert_ok(load_environment(TORCH));
    assert_string_equal(settings.origin.root, "[fd00::1]:0");
    assert_contains(refusal(load_environment(TORCH "MASTER_PORT=x")), "MASTER_PORT is \"x\"");
    assert_contains(refusal(load_environment(SRUN PMI)), "by a PMI launcher such as mpiexec "
                                                         "(PMI_RANK=2, PMI_SIZE=4) or by srun");
    /* A batch script and an interactive shell are not jobs of one member. */
    assert_contains(refusal(load_environment("SLURM_PROCID=0 SLURM_NTASKS=1")), "no launcher");
    assert_contains(refusal(load_environment("SLURM_STEP_ID=4294967290 SLURM_PROCID=0 "
                                             "SLURM_STEP_NUM_TASKS=1")),
                    "no launcher");
}

TEST(complete_settings_take_the_launchers_job_name_unless_members_restart) {
    scratch_environment(SRUN);
    assert_ok(load_config(config_of("rank=0 size=3 root=a:1")));
    assert_string_equal(settings.job, "slurm-7.0");
    assert_ok(load_config(config_of("rank=0 size=3 root=a:1 rejoin=on")));
    assert_string_equal(settings.job, "");
    assert_ok(load_config(config_of("rank=0 size=4 root=a:1")));
    assert_string_equal(settings.job, "");
}

TEST(a_restart_by_torchrun_on_one_host_has_a_new_name) {
    char first[256];
    assert_ok(load_environment(TORCH "LOCAL_WORLD_SIZE=3 TORCHELASTIC_RUN_ID=none "
                                     "TORCHELASTIC_RESTART_COUNT=0"));
    snprintf(first, sizeof first, "%s", settings.job);
    setenv("TORCHELASTIC_RESTART_COUNT", "1", 1);
    assert_ok(load_config(NULL));
    assert_string_not_equal(settings.job, first);
    assert_int_equal(settings.origin.ordinal, 0);
}

TEST(the_users_secret_is_made_once_and_must_be_private) {
    char home[] = "/tmp/convene-home-XXXXXX", path[64];
    unsigned char secret[KEY_SIZE] = {0};
    setenv("HOME", mkdtemp(home), 1);
    snprintf(path, sizeof path, "%s/.convene/secret", home);
    assert_ok(load_environment(SRUN "SLURM_STEP_NODELIST=n1"));
    assert_memory_not_equal(settings.origin.secret, secret, KEY_SIZE);
    memcpy(secret, settings.origin.secret, KEY_SIZE);
    assert_ok(load_config(NULL));
    assert_memory_equal(settings.origin.secret, secret, KEY_SIZE);
    assert_int_equal(chmod(path, 0640), 0);
    assert_contains(refusal(load_config(NULL)), "run: chmod go-rwx /tmp/convene-home-");
    assert_int_equal(unlink(path), 0);
    *strrchr(path, '/') = '\0';
    assert_int_equal(rmdir(path) | rmdir(home), 0);
}

TEST(tables_are_checked_and_copied) {
    convene_config *config = config_of("rank=1 size=2");
    char name[] = "mine";
    convene_transport transport;
    memset(&transport, 1, sizeof transport); /* its functions are never called */
    transport.name = name;
    transport.flags = CONVENE_TRANSPORT_BY_RANK;
    transport.size = offsetof(convene_transport, disconnect);
    assert_status(convene_config_set_transport(config, &transport, NULL), CONVENE_EINVAL);
    transport.size = offsetof(convene_transport, progress);
    assert_ok(convene_config_set_transport(config, &transport, name));
    transport.send = NULL;
    assert_status(convene_config_set_transport(config, &transport, NULL), CONVENE_EINVAL);
    assert_status(convene_config_set_poller(config, &(convene_poller){0}, NULL), CONVENE_EINVAL);
    assert_status(
        convene_config_set_allocator(config, allocator_or_default(NULL).allocate, NULL, NULL),
        CONVENE_EINVAL);
    name[0] = 'x';
    assert_ok(load_config(config));
    assert_true(settings.source == WIREUP_BY_RANK && settings.transport_arg == name);
    assert_true(settings.transport.send && settings.transport.ready &&
                !settings.transport.progress);
    assert_string_equal(settings.transport.name, "mine");
}

TEST(each_allocation_may_fail) {
    int status = CONVENE_ENOMEM;
    for (long nth = 1; status != CONVENE_OK; nth++) {
        struct test_heap heap = {.fail_at = nth};
        struct allocator allocator = test_allocator(&heap);
        convene_config *config = config_of("rank=0 peers=a[1-2]:1,b:[1,3],c:1,d:1,e:1");
        assert_ok(convene_config_set(config, "key_file", SCRATCH_TEXT("\xff\xfek\0"), NULL));
        assert_ok(
            convene_config_set_allocator(config, allocator.allocate, allocator.release, &heap));
        status = load_config(config);
        assert_status(status, heap.calls < nth ? CONVENE_OK : CONVENE_ENOMEM);
        unload();
        assert_int_equal(heap.live_bytes, 0);
    }
}

TEST(the_manual_has_every_setting) {
    static char page[32 * 1024];
    FILE *file = fopen("man/convene-settings.7", "re");
    assert_non_null(file);
    assert_in_range(fread(page, 1, sizeof page, file), 1, sizeof page - 1);
    fclose(file);
    assert_null(convene_setting_name(-1));
    for (int i = 0; convene_setting_name(i); i++) {
        char entry[64];
        snprintf(entry, sizeof entry, "\n.It Cm %s ", convene_setting_name(i));
        assert_contains(page, entry);
        assert_non_null(convene_setting_help(i));
    }
}

TEST_MAIN(CASE(unset_settings_have_their_defaults), CASE(connections_follow_the_descriptor_limit),
          CASE(values_in_any_case), CASE(bad_values_are_refused_by_name_and_change_nothing),
          CASE(contradictions_are_refused), CASE(a_group_takes_three_settings),
          CASE(a_key_is_hashed_and_never_shown),
          CASE(a_key_file_that_is_open_to_every_user_is_refused_with_the_cure),
          CASE(a_key_file_holds_two_keys_but_not_one_that_was_wrapped), CASE(no_error_shows_a_key),
          CASE(the_environment_gives_settings_and_what_is_missing_is_named),
          CASE(pmi_yields_to_what_was_set), CASE(launchers_without_pmi_give_the_place_and_the_root),
          CASE(complete_settings_take_the_launchers_job_name_unless_members_restart),
          CASE(a_restart_by_torchrun_on_one_host_has_a_new_name),
          CASE(the_users_secret_is_made_once_and_must_be_private),
          CASE(tables_are_checked_and_copied), CASE(each_allocation_may_fail),
          CASE(the_manual_has_every_setting))
