/* usage: convene-run -n N --set transport=ofi member STEP...
 * One member of the jobs in jobs.sh. It takes the steps in turn, and exits 0 if all held. */
#include <convene/platform.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/util.h"

#define REQUIRE(condition) ((condition) ? (void)0 : die(__func__, #condition))

static convene_context *context;
static convene_group *world;
static int rank = -1, size;
static size_t live_bytes;

static _Noreturn void die(const char *step, const char *why) {
    fprintf(stderr, "rank %d: %s: %s\n", rank, step, why);
    exit(1);
}

static void *allocate(size_t bytes, void *arg) {
    (void)arg;
    live_bytes += bytes;
    return malloc(bytes);
}

static void release(void *memory, size_t bytes, void *arg) {
    (void)arg;
    live_bytes -= bytes;
    free(memory);
}

static void print_line(convene_log_level level, const char *line, void *arg) {
    (void)level, (void)arg;
    fprintf(stderr, "log: %s\n", line);
}

static int64_t read_clock(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

static convene_op *finish(convene_op *op) {
    if (convene_wait(op) != CONVENE_OK) die("an operation", convene_op_message(op));
    return op;
}

static void barrier(void) {
    convene_op *op;
    REQUIRE(convene_barrier(world, &op) == CONVENE_OK);
    convene_op_free(finish(op));
}

static uint64_t word_of(int from, size_t index) {
    return (index + 1) * 0x9e3779b9 + (uint64_t)from;
}

/* Rank 1 gives `words` words, and the others less and less. */
static size_t words_of(int from, size_t words) { return words >> 3 * ((from + size - 1) % size); }

static void allgather(size_t words) {
    size_t own = words_of(rank, words), bytes;
    uint64_t *block = malloc(8 * own + 8);
    REQUIRE(block);
    for (size_t i = 0; i < own; i++) block[i] = word_of(rank, i);
    convene_op *op;
    REQUIRE(convene_allgather(world, block, 8 * own, &op) == CONVENE_OK);
    free(block);
    finish(op);
    for (int from = 0; from < size; from++) {
        const uint64_t *result = convene_result(op, from, &bytes);
        REQUIRE(result && bytes == 8 * words_of(from, words));
        for (size_t i = 0; i < bytes / 8; i++) REQUIRE(result[i] == word_of(from, i));
    }
    convene_op_free(op);
}

static uint64_t sum_of(uint64_t value) {
    convene_op *op;
    REQUIRE(convene_allreduce(world, &value, 1, CONVENE_UINT64, CONVENE_SUM, &op) == CONVENE_OK);
    value = *(const uint64_t *)convene_result(finish(op), 0, NULL);
    convene_op_free(op);
    return value;
}

static void collectives(void) {
    static const char *const algorithms[] = {"tree", "ring", "doubling", "auto"};
    for (size_t i = 0; i < LENGTH_OF(algorithms); i++) {
        REQUIRE(convene_group_set(world, "algorithm", algorithms[i], NULL) == CONVENE_OK);
        barrier();
        for (size_t words = 1; words < 100000; words *= 7) allgather(words);
        REQUIRE(sum_of(1) == (uint64_t)size);
    }
    REQUIRE(sum_of(convene_count(context, CONVENE_COUNT_DIRECT_FRAMES)) > 0);
}

static void large(void) { allgather(20000000 / 8); }

/* Checks after `large` that each of the others has read rank 1's block. */
static void was_read(void) {
    REQUIRE(rank == 1 || convene_count(context, CONVENE_COUNT_RDMA_BYTES) >= 19000000);
    REQUIRE(rank == 1 || convene_count(context, CONVENE_COUNT_RDMA_READS) >= 19);
}

/* Sleeps as a host's loop would. Returns how often it woke. */
static int sleep_for(int64_t duration) {
    int turns = 0;
    int64_t end = read_clock(CLOCK_MONOTONIC) + duration;
    for (int64_t left; (left = end - read_clock(CLOCK_MONOTONIC)) > 0; turns++) {
        int timeout = convene_poll_timeout(context), most = (int)(left / MILLISECOND) + 1;
        poll(&(struct pollfd){convene_fd(context), POLLIN, 0}, 1,
             timeout < 0 ? most : MIN(timeout, most));
        convene_progress(context);
    }
    return turns;
}

/* A slow peer's last messages may spoil the first attempts. A spinning member fails them all. */
static void idle(void) {
    int attempts = 0;
    while (sleep_for(200 * MILLISECOND) > 30) REQUIRE(++attempts < 25);
}

/* Returns how much memory the device can reach, which is what the kernel has pinned. */
static size_t pinned_bytes(void) {
    char line[200];
    size_t kib = SIZE_MAX;
    FILE *status = fopen("/proc/self/status", "re");
    REQUIRE(status);
    while (fgets(line, sizeof line, status))
        if (strncmp(line, "VmPin:", 6) == 0) kib = strtoul(line + 6, NULL, 10);
    fclose(status);
    REQUIRE(kib != SIZE_MAX);
    return kib * KIB;
}

/* Run this after `collectives`, which makes the connections. */
static void large_leaves_nothing_pinned(void) {
    size_t before = pinned_bytes();
    REQUIRE(before > 0);
    large();
    barrier();
    for (int tries = 0; pinned_bytes() > before + 8 * MIB; tries++) {
        REQUIRE(tries < 50);
        sleep_for(100 * MILLISECOND);
    }
}

static void idle_cpu(void) {
    int64_t before = read_clock(CLOCK_PROCESS_CPUTIME_ID);
    int turns = sleep_for(SECOND);
    printf("an idle second: %d wakes, %.1f ms of CPU\n", turns,
           (double)(read_clock(CLOCK_PROCESS_CPUTIME_ID) - before) / MILLISECOND);
}

/* Returns on the last rank only when all the others have ended their earlier operations. */
static void report_to_the_last(void) {
    convene_op *op;
    for (int from = 0; rank == size - 1 && from < rank; from++) {
        REQUIRE(convene_receive(world, from, 0, &op) == CONVENE_OK);
        convene_op_free(finish(op));
    }
    if (rank == size - 1) return;
    REQUIRE(convene_send(world, size - 1, 0, "", 0, &op) == CONVENE_OK);
    convene_wait(op); /* which the death may fail */
    convene_op_free(op);
}

/* The last rank dies while the others offer it large blocks. */
static void death(void) {
    barrier();
    idle();
    barrier();
    report_to_the_last();
    if (rank == size - 1) {
        sleep_for(50 * MILLISECOND);
        raise(SIGKILL);
    }
    static const char block[3 * MIB];
    convene_op *op;
    REQUIRE(convene_allgather(world, block, sizeof block, &op) == CONVENE_OK);
    REQUIRE(convene_wait(op) == CONVENE_EPEER);
    for (int other = 0; other < size; other++)
        REQUIRE(convene_op_fate(op, other) == (other == size - 1 ? CONVENE_DEAD : CONVENE_PRESENT));
    printf("%s\n", convene_op_message(op));
    convene_op_free(op);
    idle();
    REQUIRE(convene_shrink(world, &op) == CONVENE_OK);
    world = convene_op_group(finish(op));
    convene_op_free(op);
    size = convene_size(world);
    allgather(100000);
    convene_group_free(world);
}

/* The last rank dies at any moment of a stream of reads. */
static void sudden_death(void) {
    barrier();
    report_to_the_last();
    if (rank == size - 1) {
        timer_t timer;
        struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
        REQUIRE(timer_create(CLOCK_PROCESS_CPUTIME_ID, &event, &timer) == 0);
        timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 30 * MILLISECOND}, NULL);
    }
    static const char block[2 * MIB];
    for (int status = CONVENE_OK; status == CONVENE_OK;) {
        convene_op *op;
        REQUIRE(convene_allgather(world, block, sizeof block, &op) == CONVENE_OK);
        status = convene_wait(op);
        REQUIRE(status == CONVENE_OK || convene_op_fate(op, size - 1) == CONVENE_DEAD);
        convene_op_free(op);
    }
    idle();
}

/* Rank 0 closes first, and the other's last packets reach it after that. */
static void stagger(void) {
    barrier();
    idle();
    if (rank) usleep(500 * 1000);
}

static void on_signal(int number) { (void)number; }

static void read_handlers(void (*handlers[32])(int)) {
    struct sigaction action;
    for (int number = 1; number < 32; number++)
        handlers[number] = sigaction(number, NULL, &action) == 0 ? action.sa_handler : NULL;
}

static void take_step(const char *name) {
    static const struct {
        const char *name;
        void (*take)(void);
    } steps[] = {
        {"barrier", barrier},   {"collectives", collectives},
        {"large", large},       {"large_leaves_nothing_pinned", large_leaves_nothing_pinned},
        {"was_read", was_read}, {"idle", idle},
        {"idle_cpu", idle_cpu}, {"stagger", stagger},
        {"death", death},       {"sudden_death", sudden_death}};
    size_t i = 0;
    while (strcmp(steps[i].name, name) != 0) REQUIRE(++i < LENGTH_OF(steps));
    steps[i].take();
}

static void be_a_member(char **steps) {
    void (*before[32])(int) = {0}, (*after[32])(int) = {0};
    signal(SIGINT, on_signal);
    read_handlers(before);
    convene_error error;
    convene_config *config = convene_config_new();
    convene_config_set_allocator(config, allocate, release, NULL);
    convene_config_set_log(config, getenv("DEBUG") ? CONVENE_LOG_DEBUG : CONVENE_LOG_INFO,
                           print_line, NULL);
    if (convene_config_from_env(config, &error) != CONVENE_OK ||
        convene_open(config, &context, &error) != CONVENE_OK) {
        convene_config_free(config);
        die("open", error.text);
    }
    convene_config_free(config);
    world = convene_world(context);
    rank = convene_rank(world);
    size = convene_size(world);
    for (; *steps; steps++) take_step(*steps);
    read_handlers(after);
    REQUIRE(memcmp(before, after, sizeof before) == 0);
    convene_close(context);
    REQUIRE(live_bytes == 0);
}

/* The member is a child, so that the launcher does not end the job when it is killed. */
int main(int argc, char **argv) {
    (void)argc;
    pid_t child = fork();
    REQUIRE(child >= 0);
    if (child == 0) {
        be_a_member(argv + 1);
        return 0;
    }
    int status;
    REQUIRE(waitpid(child, &status, 0) == child);
    char left_by_shm[64];
    snprintf(left_by_shm, sizeof left_by_shm, "/dev/shm/%d:%u:0", (int)child, getuid());
    unlink(left_by_shm);
    if (WIFEXITED(status)) return WEXITSTATUS(status);
    fprintf(stderr, "a member ended by signal %d\n", WTERMSIG(status));
    return WTERMSIG(status) != SIGKILL;
}
