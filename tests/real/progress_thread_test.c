/* progress=thread. CI runs it under ThreadSanitizer too. Threads cannot use cmocka's assertions, so
 * they count what went wrong. */
#include <dirent.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#include "support/job.h"

enum { WORKERS = 3, ROUNDS = 60 };

static void expect_and_free(convene_op *op, int status) {
    op_expect(op, status);
    convene_op_free(op);
}

static void await_without_progress(const convene_op *op) {
    for (int tries = 0; convene_op_status(op) == CONVENE_EPENDING; tries++, usleep(1000))
        assert_in_range(tries, 0, 30000);
}

/* Rank 0 hands out the addresses and rank 1 forwards, and neither calls convene meanwhile. */
static void compute_while_others_talk(struct member *member) {
    convene_op *op;
    assert_ok(convene_put(member->world, "key", &member->rank, sizeof(int)));
    assert_ok(convene_group_set(member->world, "algorithm", "ring", NULL));
    assert_ok(convene_allgather(member->world, &member->rank, sizeof(int), &op));
    if (member->rank < 2) {
        member_await(member, 0, 2);
        await_without_progress(op);
    }
    expect_and_free(op, CONVENE_OK);
    if (member->rank < 2) return;
    assert_ok(convene_get(member->world, member->rank - 2, "key", &op));
    expect_and_free(op, CONVENE_OK);
    member_raise(member, 0);
}

TEST(a_member_that_computes_still_forwards_and_answers) {
    job_run((struct job){4, compute_while_others_talk, .settings = "progress=thread"});
}

struct worker {
    convene_group *world, *own;
    int number, wrong;
    pthread_t thread;
};

static atomic_int callbacks_running, callbacks_run, callbacks_misplaced;
static _Thread_local bool is_inside_call;

static void note_callback(void) {
    callbacks_misplaced += !is_inside_call || callbacks_running++ != 0;
    sched_yield();
    callbacks_running--;
    callbacks_run++;
}

static void on_done(convene_op *op, void *arg) {
    (void)arg;
    note_callback();
    callbacks_misplaced += convene_wait(op) != CONVENE_ECALLBACK;
}

static void echo(convene_request *request, void *arg) {
    (void)arg;
    size_t size;
    const void *data = convene_request_data(request, &size);
    note_callback();
    convene_reply(request, 0, data, size);
}

static void finish(struct worker *worker, convene_op *op, int rank, int expected) {
    is_inside_call = true;
    bool is_done = convene_wait(op) == CONVENE_OK;
    is_inside_call = false;
    const int *result = rank < 0 ? &expected : convene_result(op, rank, NULL);
    worker->wrong += !is_done || !result || *result != expected;
    convene_op_free(op);
}

static void *work(void *arg) {
    struct worker *worker = arg;
    int rank = convene_rank(worker->world), size = convene_size(worker->world);
    int left = (rank + size - 1) % size;
    uint32_t tag = (uint32_t)worker->number;
    char text[200], refusal[32];
    for (int round = 0; round < ROUNDS; round++) {
        convene_op *sum, *sent, *received, *call;
        convene_allreduce(worker->own, &round, 1, CONVENE_INT32, CONVENE_SUM, &sum);
        convene_then(sum, on_done, NULL);
        convene_receive(worker->world, left, tag, &received);
        convene_send(worker->world, (rank + 1) % size, tag, &round, sizeof round, &sent);
        convene_call(worker->world, "0", "echo", &round, sizeof round, &call);
        convene_op_dump(received, text, sizeof text);
        finish(worker, call, 0, round);
        finish(worker, sent, -1, 0);
        finish(worker, received, left, round);
        finish(worker, sum, 0, round * size);
        convene_receive(worker->world, 100 + worker->number, 0, &received);
        snprintf(refusal, sizeof refusal, "rank %d is not", 100 + worker->number);
        worker->wrong += !strstr(convene_last_error(convene_group_context(worker->own)), refusal);
    }
    convene_op *last;
    convene_barrier(worker->own, &last);
    finish(worker, last, -1, 0);
    convene_group_free(worker->own);
    return NULL;
}

static void call_from_many_threads(struct member *member) {
    struct worker workers[WORKERS];
    assert_ok(convene_serve(member->world, "echo", echo, NULL));
    for (int i = 0; i < WORKERS; i++) {
        workers[i] = (struct worker){.world = member->world, .number = i};
        assert_ok(convene_subgroup(member->world, "0-2", (uint32_t)i, &workers[i].own));
        assert_int_equal(pthread_create(&workers[i].thread, NULL, work, &workers[i]), 0);
    }
    for (int i = 0; i < WORKERS; i++) {
        pthread_join(workers[i].thread, NULL);
        assert_int_equal(workers[i].wrong, 0);
    }
    assert_int_equal(callbacks_misplaced, 0);
    assert_int_equal(callbacks_run, WORKERS * ROUNDS * (member->rank ? 1 : 1 + member->size));
}

TEST(any_thread_may_call_and_callbacks_run_one_at_a_time_inside_waits) {
    job_run((struct job){3, call_from_many_threads, .settings = "progress=thread"});
    job_run((struct job){3, call_from_many_threads, .settings = "progress=thread spin=0"});
}

static void count_call(void *arg) { ++*(int *)arg; }

static void count_end(convene_op *op, void *arg) {
    (void)op;
    count_call(arg);
}

static bool is_readable(const convene_context *context, int milliseconds) {
    return poll(&(struct pollfd){convene_fd(context), POLLIN, 0}, 1, milliseconds) == 1;
}

static void loop_on_the_descriptor(struct member *member) {
    convene_context *context = member->context;
    convene_op *op;
    int calls = 0;
    assert_ok(convene_task_fence(member->world, 0, true, &op));
    assert_ok(convene_then(op, count_end, &calls));
    await_without_progress(op);
    assert_true(is_readable(context, 0) && calls == 0 && convene_poll_timeout(context) == 0);
    assert_ok(convene_progress(context));
    assert_true(!is_readable(context, 0) && calls == 1 && convene_poll_timeout(context) == -1);
    convene_op_free(op);
    assert_ok(convene_post(context, count_call, &calls));
    assert_true(is_readable(context, 30000) && calls == 1);
    assert_ok(convene_progress(context));
    assert_int_equal(calls, 2);

    /* The thread sleeps for longer than this deadline when it is set. */
    assert_ok(convene_receive(member->world, member->rank, 0, &op));
    usleep(20000);
    assert_ok(convene_cancel(op));
    convene_op_free(op);
    assert_ok(convene_progress(context));
    assert_ok(convene_receive(member->world, CONVENE_ANY_RANK, 0, &op));
    assert_ok(convene_op_set_timeout(op, 20));
    assert_true(is_readable(context, 10000));
    expect_and_free(op, CONVENE_ETIMEDOUT);
    member_barrier(member->world);
}

TEST(the_descriptor_wakes_the_host_for_callbacks_and_ends) {
    job_run((struct job){2, loop_on_the_descriptor, .settings = "progress=thread"});
}

static void *wait_and_free(void *op) {
    bool is_closed = convene_wait(op) == CONVENE_ECLOSED;
    convene_op_free(op);
    return is_closed ? op : NULL;
}

static void close_context(convene_op *op, void *context) {
    (void)op;
    convene_close(context);
}

static void close_under_waiters(struct member *member) {
    pthread_t threads[WORKERS];
    convene_op *op;
    member_barrier(member->world);
    for (int i = 0; i < WORKERS; i++) {
        assert_ok(convene_receive(member->world, member->rank, 0, &op));
        assert_int_equal(pthread_create(&threads[i], NULL, wait_and_free, op), 0);
    }
    usleep(5000);
    if (member->rank == 0) {
        convene_close(member->context);
    } else {
        assert_ok(convene_send(member->world, member->rank, 1, "", 0, &op));
        assert_ok(convene_then(op, close_context, member->context));
        expect_and_free(op, CONVENE_OK);
    }
    member->context = NULL;
    for (int i = 0; i < WORKERS; i++) {
        void *result;
        pthread_join(threads[i], &result);
        assert_non_null(result);
    }
}

TEST(a_close_ends_the_waits_of_other_threads) {
    job_run((struct job){2, close_under_waiters, .settings = "progress=thread"});
}

/* No operation comes first, since a member that was just held up in one is not blamed. */
static void be_late_in_two_ways(struct member *member) {
    while (convene_count(member->context, CONVENE_COUNT_CONNECTIONS) < (member->rank ? 1u : 2u))
        usleep(1000);
    member_raise(member, 1);
    member_await(member, 1, member->size);
    if (member->rank == 1) member_await(member, 0, 1);
    if (member->rank == 2) member_stop(member);
    if (member->rank > 0) return;
    convene_op *op;
    member_await_stop(member, 2);
    assert_ok(convene_barrier(member->world, &op));
    assert_ok(convene_op_set_timeout(op, 200));
    assert_status(convene_wait(op), CONVENE_ETIMEDOUT);
    assert_fates(op, "PLL");
    assert_contains(convene_op_message(op), "rank 1 runs, but has not called");
    assert_contains(convene_op_message(op), "rank 2 is stopped");
    convene_op_free(op);
    member_raise(member, 0);
}

TEST(late_tells_a_stopped_process_from_one_that_has_not_called) {
    job_run(
        (struct job){3, be_late_in_two_ways, .settings = "progress=thread linger=1" LONG_GRACE});
}

/* Counts the threads that are named "convene". Each must block the signals. */
static int count_threads(void) {
    DIR *tasks = opendir("/proc/self/task");
    int count = 0;
    for (const struct dirent *task; (task = readdir(tasks));) {
        char path[300], status[4096] = "";
        snprintf(path, sizeof path, "/proc/self/task/%s/status", task->d_name);
        FILE *file = fopen(path, "re");
        bool is_ours =
            file && fread(status, 1, sizeof status - 1, file) && strstr(status, "Name:\tconvene\n");
        if (file) fclose(file);
        if (is_ours) assert_contains(status, "SigBlk:\tfffffff");
        count += is_ours;
    }
    closedir(tasks);
    return count;
}

TEST(there_is_one_thread_only_when_it_is_asked_for) {
    convene_config *config = convene_config_new();
    convene_context *context;
    convene_error error;
    assert_ok(convene_config_set(config, "size", "1", NULL));
    for (int threads = 0; threads < 2; threads++) {
        assert_ok(convene_config_set(config, "progress", threads ? "thread" : "host", NULL));
        assert_ok(convene_open(config, &context, NULL));
        assert_int_equal(count_threads(), threads);
        convene_close(context);
    }
    for (int tries = 0; count_threads() > 0; tries++, usleep(1000))
        assert_in_range(tries, 0, 10000);
    assert_ok(
        convene_config_set_poller(config, &(convene_poller){.size = sizeof(convene_poller)}, NULL));
    assert_status(convene_open(config, &context, &error), CONVENE_EINVAL);
    assert_contains(error.text, "progress=thread");
    convene_config_free(config);
}

TEST_MAIN(CASE(a_member_that_computes_still_forwards_and_answers),
          CASE(any_thread_may_call_and_callbacks_run_one_at_a_time_inside_waits),
          CASE(the_descriptor_wakes_the_host_for_callbacks_and_ends),
          CASE(a_close_ends_the_waits_of_other_threads),
          CASE(late_tells_a_stopped_process_from_one_that_has_not_called),
          CASE(there_is_one_thread_only_when_it_is_asked_for))
