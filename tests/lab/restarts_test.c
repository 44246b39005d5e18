/* Real daemons are killed, closed, stopped and started in any order, and then work together.
 * In the environment, SEEDS=FIRST,COUNT picks other histories. */
#include <convene/service.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/text.h"
#include "support/services.h"
#include "support/sockets.h"

enum { MEMBERS_MOST = 7, CALM_MS = 1000, PATIENCE_MS = 30000 };

static struct board {
    atomic_int jobs, running; /* how many are ordered, and a bit for each rank in the latest */
    struct {
        atomic_int present; /* has a bit for each rank that this daemon holds present */
        atomic_int jobs, is_to_close;
    } daemons[MEMBERS_MOST];
} * board;

static struct {
    int size, stopped;
    bool by_root, is_elastic;
    pid_t pids[MEMBERS_MOST];
    char addresses[MEMBERS_MOST][ADDRESS_TEXT_SIZE];
} cluster;

static void must_succeed(int status, convene_op **op) {
    if (status == CONVENE_OK && convene_wait(*op) == CONVENE_OK) {
        convene_op_free(*op);
        return;
    }
    fprintf(stderr, "%s\n", *op ? convene_op_message(*op) : convene_strerror(status));
    _exit(1);
}

static void run_job(convene_group *world) {
    int ranks[MEMBERS_MOST], count = 0;
    convene_group *group;
    convene_op *op;
    for (int rank = 0; rank < cluster.size; rank++)
        if (board->running >> rank & 1) ranks[count++] = rank;
    if (convene_subgroup_named(world, "job.1", ranks, count, &group)) _exit(1);
    must_succeed(convene_call_of(world, ranks, count, "echo", "x", 1, &op), &op);
    if (board->running & 1) must_succeed(convene_submit(world, "echo", "x", 1, &op), &op);
    must_succeed(convene_barrier(group, &op), &op);
    convene_group_free(group);
}

static void on_event(convene_event event, int rank, void *context) {
    (void)rank;
    if (event != CONVENE_EVENT_FAILED) return;
    fprintf(stderr, "a healthy daemon failed: %s\n", convene_last_error(context));
    _exit(1);
}

static _Noreturn void serve(int rank, int jobs) {
    struct member member = {.rank = rank, .size = cluster.size, .config = convene_config_new()};
    char settings[MEMBERS_MOST * ADDRESS_TEXT_SIZE + 200];
    struct text text = text_in(settings, sizeof settings);
    text_add(&text,
             "rank=%d size=%d job=restarts key=the-key-of-this-test heartbeat=200ms %s=on %s=",
             rank, cluster.size, cluster.is_elastic ? "elastic" : "rejoin",
             cluster.by_root ? "root" : "peers");
    for (int i = 0; i < (cluster.by_root ? 1 : cluster.size); i++)
        text_add(&text, "%s%s", i ? "," : "", cluster.addresses[i]);
    member_set(&member, settings);
    convene_context *context;
    if (convene_open(member.config, &context, NULL)) _exit(1);
    convene_on_event(context, on_event, context);
    convene_serve(convene_world(context), "echo", serve_echo, NULL);
    while (!board->daemons[rank].is_to_close) {
        int timeout = convene_poll_timeout(context), present = 0;
        poll(&(struct pollfd){convene_fd(context), POLLIN, 0}, 1,
             timeout < 0 || timeout > 20 ? 20 : timeout);
        convene_progress(context);
        for (int other = 0; other < cluster.size; other++)
            present |= (convene_member_fate(context, other) == CONVENE_PRESENT) << other;
        board->daemons[rank].present = present;
        if (jobs == board->jobs) continue;
        run_job(convene_world(context));
        board->daemons[rank].jobs = ++jobs;
    }
    convene_close(context);
    _exit(0);
}

static void start(int rank) {
    if (cluster.pids[rank]) return;
    int jobs = board->jobs;
    board->daemons[rank].present = board->daemons[rank].is_to_close = 0;
    cluster.pids[rank] = fork();
    assert_true(cluster.pids[rank] >= 0);
    if (cluster.pids[rank]) return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    serve(rank, jobs);
}

static void set_stopped(int rank, bool is_stopped) {
    if (!cluster.pids[rank]) return;
    kill(cluster.pids[rank], is_stopped ? SIGSTOP : SIGCONT);
    cluster.stopped = (cluster.stopped & ~(1 << rank)) | is_stopped << rank;
}

static void end(int rank, bool is_clean) {
    int status;
    if (!cluster.pids[rank]) return;
    board->daemons[rank].is_to_close = is_clean;
    if (!is_clean) kill(cluster.pids[rank], SIGKILL);
    set_stopped(rank, false);
    assert_int_equal(waitpid(cluster.pids[rank], &status, 0), cluster.pids[rank]);
    assert_int_equal(status, is_clean ? 0 : SIGKILL);
    cluster.pids[rank] = 0;
}

/* Waits until all who run have had the right view for a while, or have finished the latest job. */
static void await_all(int running, bool has_job) {
    int64_t began = milliseconds_now(), wrong_at = began;
    for (bool is_right = false; !is_right; usleep(10000)) {
        is_right = has_job || milliseconds_now() > wrong_at + CALM_MS;
        for (int rank = 0; rank < cluster.size; rank++) {
            if (!(running >> rank & 1) || (has_job ? board->daemons[rank].jobs == board->jobs
                                                   : board->daemons[rank].present == running))
                continue;
            is_right = false;
            wrong_at = milliseconds_now();
            if (wrong_at > began + PATIENCE_MS || waitpid(cluster.pids[rank], NULL, WNOHANG))
                fail_msg("rank %d %s, and sees 0x%x of 0x%x", rank,
                         has_job ? "does not finish the job" : "has a wrong view",
                         board->daemons[rank].present, running);
        }
    }
}

static void work_together(void) {
    if (cluster.by_root) set_stopped(0, false);
    if (cluster.by_root) start(0);
    int running = 0;
    for (int rank = 0; rank < cluster.size; rank++) running |= (cluster.pids[rank] != 0) << rank;
    running &= ~cluster.stopped;
    await_all(running, false);
    board->running = running;
    board->jobs++;
    await_all(running, true);
}

static void play(uint64_t seed) {
    static const int gaps[] = {0, 0, 2, 30, 300};
    int held[MEMBERS_MOST];
    print_message("seed %llu\n", (unsigned long long)seed);
    memset(board, 0, sizeof *board);
    memset(&cluster, 0, sizeof cluster);
    cluster.size = 2 + test_random(&seed, MEMBERS_MOST - 1);
    cluster.by_root = test_random(&seed, 2);
    cluster.is_elastic = test_random(&seed, 2);
    for (int rank = 0; rank < cluster.size; rank++)
        held[rank] = plain_reserve(cluster.addresses[rank]);
    bool starts_all = test_random(&seed, 2);
    for (int rank = 0; rank < cluster.size; rank++)
        if (starts_all || test_random(&seed, 4)) start(rank);
    if (starts_all) work_together();
    for (int steps = 4 + test_random(&seed, 10); steps > 0; steps--) {
        int rank = test_random(&seed, cluster.size), step = test_random(&seed, 7);
        usleep(1000 * (unsigned)gaps[test_random(&seed, 5)]);
        if (step < 2)
            end(rank, step);
        else if (step < 4)
            set_stopped(rank, step == 2);
        else
            start(rank);
    }
    work_together();
    for (int rank = 0; rank < cluster.size; rank++) end(rank, false);
    for (int rank = 0; rank < cluster.size; rank++) close(held[rank]);
}

TEST(daemons_work_together_after_any_history) {
    unsigned long long first = 1, count = 4;
    test_seeds(&first, &count);
    board = mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    assert_true(board != MAP_FAILED);
    for (uint64_t seed = first; seed < first + count; seed++) play(seed);
}

TEST_MAIN(CASE(daemons_work_together_after_any_history))
