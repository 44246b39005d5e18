/* Living in somebody else's process, and leaving it as it was. */
#include <dirent.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#include "support/hosts.h"
#include "support/outsider.h"

enum { READY, DONE };

static bool wall_clock_jumps;

/* Stands in for libc's, so that the wall clock can be a day off, either way in turn. */
/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's are reserved */
int clock_gettime(clockid_t clock, struct timespec *time) {
    static int readings;
    int result = (int)syscall(SYS_clock_gettime, clock, time);
    if (wall_clock_jumps && (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE))
        time->tv_sec += readings++ % 2 ? 86400 : -86400;
    return result;
}

static int thread_count(void) {
    DIR *tasks = opendir("/proc/self/task");
    assert_non_null(tasks);
    int count = 0;
    for (struct dirent *entry; tasks && (entry = readdir(tasks));) count += *entry->d_name != '.';
    if (tasks) closedir(tasks);
    return count;
}

static size_t large_size(int rank) { return MIB + (size_t)rank; }

static void write_to_the_dying(struct member *member) {
    struct sigaction before[SIGSYS + 1], after;
    signal(SIGPIPE, SIG_DFL);
    for (int number = 1; number <= SIGSYS; number++) sigaction(number, NULL, &before[number]);
    member_open(member);
    member_barrier(member->world);
    if (member->rank == 1) {
        member_serve_until(member, READY, 1);
        member_raise(member, DONE);
        member_die(member);
    }
    member_raise(member, READY);
    member_await(member, DONE, 1);
    for (int i = 0; i < 10; i++) { /* each is written at once, without a poll of the socket */
        convene_op *op;
        usleep(5000);
        if (convene_bcast(member->world, 0, &i, sizeof i, &op) == CONVENE_OK) convene_op_free(op);
    }
    barrier_fails(member, CONVENE_EPEER, "PD", "rank 1");
    for (int number = 1; number <= SIGSYS; number++) {
        sigaction(number, NULL, &after);
        assert_true(after.sa_handler == before[number].sa_handler);
    }
}

TEST(a_peer_that_dies_under_a_write_raises_no_signal) {
    job_run((struct job){2, write_to_the_dying, .opens_itself = true});
}

static volatile sig_atomic_t ticks;

static void on_tick(int number) { ticks += number == SIGALRM; }

static void be_disturbed(struct member *member) {
    (void)member;
    wall_clock_jumps = true;
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_tick}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 500}, {0, 500}}, NULL);
}

static void work_then_time_out(struct member *member) {
    for (int round = 0; round < 10; round++)
        member_allgather(member->world, round % 3 ? uneven_size : large_size, round);
    int64_t start = milliseconds_now(); /* this is before anybody's deadline is set */
    member_barrier(member->world);
    if (member->rank < 2) {
        barrier_times_out(member, 2, 400, CONVENE_ETIMEDOUT, "PPL", "rank 2");
        assert_true(milliseconds_now() - start >= 399);
        member_raise(member, DONE);
    }
    member_serve_until(member, DONE, 2);
    assert_true(ticks > 10);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 0}, {0, 0}}, NULL);
}

TEST(deadlines_hold_under_interruptions_and_a_jumping_wall_clock) {
    job_run((struct job){3, work_then_time_out, .prepare = be_disturbed, .settings = LONG_GRACE});
}

static void check_descriptors_all_along(struct member *member) {
    int inheritable = descriptors_inheritable();
    member_open(member);
    convene_op *op;
    assert_ok(convene_barrier(member->world, &op));
    do {
        assert_int_equal(descriptors_inheritable(), inheritable);
        assert_ok(convene_progress(member->context));
    } while (convene_op_status(op) == CONVENE_EPENDING);
    op_expect(op, CONVENE_OK);
    convene_op_free(op);
}

TEST(no_descriptor_would_survive_an_exec) {
    job_run((struct job){3, check_descriptors_all_along, .opens_itself = true});
}

static void root_leaves_first(struct member *member) {
    static unsigned char block[4 * MIB];
    size_t size = *(size_t *)member->arg;
    block_fill(block, size, 0, 0);
    member_barrier(member->world);
    if (member->rank > 0) usleep(40000 * (useconds_t)member->rank);
    convene_op *op;
    assert_ok(convene_bcast(member->world, 0, block, size, &op));
    op_expect(op, CONVENE_OK);
    assert_block(op, 0, size, 0);
    convene_op_free(op);
}

TEST(slow_ranks_complete_after_the_root_has_left) {
    for (size_t size = KIB; size <= 4 * MIB; size *= 64)
        job_run((struct job){4, root_leaves_first, .settings = "fanout=2", .arg = &size});
}

struct baseline {
    int descriptors, threads;
    struct test_heap heap;
};

static void baseline_take(struct baseline *baseline, struct member *member) {
    *baseline = (struct baseline){descriptors_open(), .threads = thread_count()};
    struct allocator heap = test_allocator(&baseline->heap);
    assert_ok(convene_config_set_allocator(member->config, heap.allocate, heap.release, heap.arg));
}

static void assert_baseline(const struct baseline *baseline) {
    assert_int_equal(descriptors_open(), baseline->descriptors);
    assert_int_equal(thread_count(), baseline->threads);
    assert_int_equal(baseline->heap.live_bytes, 0);
}

/* The job's time limit is shorter than the timeout and the linger. */
static void give_up_on_the_absent(struct member *member) {
    if (member->rank == *(int *)member->arg) return;
    struct baseline baseline;
    baseline_take(&baseline, member);
    member_open(member);
    convene_op *op;
    assert_ok(convene_barrier(member->world, &op));
    member_meet(member, READY, 2);
    member_serve_for(member, 30);
    convene_cancel(op);
    op_expect(op, CONVENE_ECANCELED);
    convene_op_free(op);
    member_close(member);
    assert_baseline(&baseline);
}

TEST(giving_up_during_wire_up_is_prompt_and_frees_everything) {
    for (int absent = 0; absent < 3; absent += 2)
        job_run((struct job){3, give_up_on_the_absent, .settings = "timeout=5m linger=5m",
                             .arg = &absent, .opens_itself = true, .seconds = 20});
}

static void serve_groups(struct member *member, uint32_t first, uint32_t count) {
    for (uint32_t tag = first; tag < first + count; tag++) {
        convene_group *group;
        assert_ok(convene_subgroup(member->world, "0-2", tag, &group));
        member_allgather(group, uneven_size, (int)tag);
        convene_group_free(group);
    }
    member_barrier(member->world);
}

static void be_a_daemon(struct member *member) {
    struct baseline baseline;
    baseline_take(&baseline, member);
    member_open(member);
    serve_groups(member, 0, 1200);
    uint64_t used = convene_count(member->context, CONVENE_COUNT_USED_BYTES);
    serve_groups(member, 1200, 1200);
    assert_in_range(convene_count(member->context, CONVENE_COUNT_USED_BYTES), 0, used + 16 * KIB);
    assert_in_range(descriptors_open() - baseline.descriptors, 1, 8);
    assert_int_equal(thread_count(), baseline.threads);
    member_close(member);
    assert_baseline(&baseline);
}

TEST(thousands_of_groups_leave_nothing_behind) {
    job_run((struct job){3, be_a_daemon, .opens_itself = true});
}

/* This uses libc's own resolver, with a hosts file that only this process sees. */
static void be_known_as_127_0_1_1(struct member *member) {
    static const char line[] = "127.0.1.1 node0\n";
    char path[] = "/tmp/convene-hosts-XXXXXX";
    assert_int_equal(unshare(CLONE_NEWNS), 0);
    assert_int_equal(mount("none", "/", "none", MS_REC | MS_PRIVATE, NULL), 0);
    int fd = mkstemp(path);
    assert_int_equal(write(fd, line, sizeof line - 1), sizeof line - 1);
    int failed = mount(path, "/etc/hosts", "none", MS_BIND, NULL);
    unlink(path);
    close(fd);
    assert_false(failed);
    if (member->arg) return;
    convene_config_free(member->config);
    member->config = convene_config_new();
    member_set(member, member->rank ? "rank=1" : "rank=0");
    member_set(member, "size=2 root=node0:7000");
}

static void meet_and_lose_the_thread(struct member *member) {
    member_barrier(member->world);
    while (thread_count() > 1) usleep(1000);
}

TEST(one_host_meets_under_its_own_name_with_a_key_or_without) {
    hosts_make(1);
    struct job job = {2, meet_and_lose_the_thread, be_known_as_127_0_1_1,
                      .settings = "root=node0:7000"};
    job_run(job);
    job.arg = "with a key";
    job_run(job);
}

TEST_MAIN(CASE(a_peer_that_dies_under_a_write_raises_no_signal),
          CASE(deadlines_hold_under_interruptions_and_a_jumping_wall_clock),
          CASE(no_descriptor_would_survive_an_exec),
          CASE(slow_ranks_complete_after_the_root_has_left),
          CASE(giving_up_during_wire_up_is_prompt_and_frees_everything),
          CASE(thousands_of_groups_leave_nothing_behind),
          CASE(one_host_meets_under_its_own_name_with_a_key_or_without))
