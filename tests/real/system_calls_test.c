/* Counts the system calls of a warm operation. Two members take turns in one traced process, and
 * their clock stands still meanwhile, so that no timer adds to the count. */
#include <convene/platform.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "support/test.h"

enum { MEMBERS = 2, ROUNDS = 100, WARM_ROUNDS = 10, CANNOT_TRACE = 77 };
/* Each member needs one call to write, one to wait and one to read. */
enum { CALLS_EACH = 3 };

static convene_context *contexts[MEMBERS];
static bool clock_stands, shares_memory;

static int64_t read_clock(void *arg) {
    (void)arg;
    static struct timespec now;
    if (!clock_stands) clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

/* The traced process is a fork, in which a failed assertion would go on to the next case. */
static void must(int status) {
    if (status != CONVENE_OK) _exit(1);
}

static void open_member(int rank, const char *root) {
    convene_config *config = convene_config_new();
    must(convene_config_set(config, "rank", rank ? "1" : "0", NULL));
    must(convene_config_set(config, "size", "2", NULL));
    must(convene_config_set(config, "root", root, NULL));
    must(convene_config_set(config, "spin", "0", NULL));
    must(convene_config_set(config, "shared_memory", shares_memory ? "on" : "off", NULL));
    must(convene_config_set_clock(config, read_clock, NULL));
    must(convene_open(config, &contexts[rank], NULL));
    convene_config_free(config);
}

static void one_round(size_t size) {
    static const char block[KIB];
    convene_op *ops[MEMBERS];
    for (int rank = 0; rank < MEMBERS; rank++) {
        convene_group *world = convene_world(contexts[rank]);
        if (size == sizeof(double))
            must(
                convene_allreduce(world, &(double){1}, 1, CONVENE_DOUBLE, CONVENE_SUM, &ops[rank]));
        else
            must(size ? convene_allgather(world, block, size, &ops[rank])
                      : convene_barrier(world, &ops[rank]));
    }
    /* Until they have joined, each needs the other's turns. */
    while (!clock_stands && (convene_op_status(ops[0]) == CONVENE_EPENDING ||
                             convene_op_status(ops[1]) == CONVENE_EPENDING))
        for (int rank = 0; rank < MEMBERS; rank++) must(convene_progress(contexts[rank]));
    for (int rank = 0; rank < MEMBERS; rank++) {
        must(convene_wait(ops[rank]));
        convene_op_free(ops[rank]);
    }
}

static uint64_t count_of(convene_counter counter) {
    return convene_count(contexts[0], counter) + convene_count(contexts[1], counter);
}

static __attribute__((noreturn)) void be_traced(size_t size) {
    alarm(60);
    if (ptrace(PTRACE_TRACEME, 0, NULL, NULL) != 0) _exit(CANNOT_TRACE);
    open_member(0, "127.0.0.1:0");
    open_member(1, convene_address(contexts[0]));
    do one_round(size);
    while (shares_memory && !count_of(CONVENE_COUNT_SHARED_OPS));
    clock_stands = true;
    for (int round = 0; round < WARM_ROUNDS; round++) one_round(size);
    uint64_t allocations = count_of(CONVENE_COUNT_ALLOCATIONS);
    kill(getpid(), SIGSTOP);
    for (int round = 0; round < ROUNDS; round++) one_round(size);
    if (count_of(CONVENE_COUNT_ALLOCATIONS) != allocations) _exit(1);
    kill(getpid(), SIGSTOP);
    _exit(0);
}

static void check_system_calls(size_t size, bool is_shared) {
    shares_memory = is_shared;
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0) be_traced(size);
    int status, stops = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    if (WIFEXITED(status) && WEXITSTATUS(status) == CANNOT_TRACE) skip();
    assert_true(WIFSTOPPED(status));
    while (ptrace(PTRACE_SYSCALL, child, NULL, NULL) == 0 && waitpid(child, &status, 0) == child &&
           WIFSTOPPED(status) && WSTOPSIG(status) == SIGTRAP)
        stops++;
    assert_true(WIFSTOPPED(status));
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    assert_int_equal(WSTOPSIG(status), SIGSTOP);
    /* A call stops it on the way in and out. The last two are getpid and kill. */
    assert_int_equal(stops / 2 - 2, is_shared ? 0 : ROUNDS * MEMBERS * CALLS_EACH);
}

TEST(a_barrier_takes_three_system_calls) { check_system_calls(0, false); }

TEST(a_small_allgather_takes_three_system_calls) { check_system_calls(KIB, false); }

TEST(in_shared_memory_a_small_collective_takes_none) {
    static const size_t sizes[] = {0, sizeof(double), KIB};
    for (size_t i = 0; i < LENGTH_OF(sizes); i++) check_system_calls(sizes[i], true);
}

TEST_MAIN(CASE(a_barrier_takes_three_system_calls),
          CASE(a_small_allgather_takes_three_system_calls),
          CASE(in_shared_memory_a_small_collective_takes_none))
