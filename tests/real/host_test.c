/* convene as a guest in its host: the loop, callbacks, handles, arguments and costs. */
#include <dirent.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include <convene/platform.h>

#include "support/job.h"
#include "support/sockets.h"
#include "wire/block_body.h"

static void alone(void (*body)(struct member *member)) {
    job_run((struct job){.size = 1, .body = body});
}

struct chain {
    convene_group *group;
    int left;
};

static void next_in_chain(convene_op *op, void *arg) {
    struct chain *chain = arg;
    assert_ok(convene_op_status(op));
    assert_status(convene_wait(op), CONVENE_ECALLBACK);
    assert_status(convene_progress(convene_group_context(chain->group)), CONVENE_ECALLBACK);
    assert_contains(convene_last_error(convene_group_context(chain->group)), "convene_progress");
    convene_op_free(op);
    if (--chain->left == 0) return;
    assert_ok(convene_barrier(chain->group, &op));
    assert_ok(convene_then(op, next_in_chain, chain));
}

static void own_loop(struct member *member) {
    struct chain chain = {member->world, 1000};
    int fd = convene_fd(member->context);
    convene_op *op;
    assert_ok(convene_barrier(member->world, &op));
    assert_ok(convene_then(op, next_in_chain, &chain));
    assert_int_equal(chain.left, 1000);
    for (int turns = 0; chain.left > 0; turns++) {
        poll(&(struct pollfd){fd, POLLIN, 0}, 1, convene_poll_timeout(member->context));
        assert_ok(convene_progress(member->context));
        assert_true(chain.left > 0 || turns > 0); /* one turn's work is bounded */
    }
    assert_int_equal(convene_fd(member->context), fd);
    assert_ok(convene_shutdown(member->context, &op));
    op_expect(op, CONVENE_OK);
    convene_op_free(op);
    assert_status(convene_barrier(member->world, &op), CONVENE_ECLOSED);
    assert_ok(convene_progress(member->context));
    assert_int_equal(convene_poll_timeout(member->context), -1);
}

TEST(a_host_drives_it_through_one_descriptor) {
    alone(own_loop);
    job_run((struct job){.size = 3, .body = own_loop});
}

static int64_t cpu_microseconds(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1000000 + usage.ru_utime.tv_usec +
           usage.ru_stime.tv_usec;
}

static int thread_count(void) {
    DIR *tasks = opendir("/proc/self/task");
    int count = 0;
    for (struct dirent *entry; (entry = readdir(tasks));) count += entry->d_name[0] != '.';
    closedir(tasks);
    return count;
}

static void quiet_guest(struct member *member) {
    struct sigaction before[NSIG] = {0};
    for (int number = 1; number < NSIG; number++) sigaction(number, NULL, &before[number]);
    int threads = thread_count();
    int descriptors = descriptors_open();
    member_open(member);
    member_barrier(member->world);
    if (member->rank == 0) sleep(1);
    int64_t start = cpu_microseconds();
    member_barrier(member->world);
    assert_in_range(cpu_microseconds() - start, 0, 20000);
    assert_int_equal(thread_count(), threads);

    /* Idle, it has no timer left once the last acknowledgement is out. */
    for (int timeout; (timeout = convene_poll_timeout(member->context)) >= 0 && timeout < 2000;) {
        poll(&(struct pollfd){convene_fd(member->context), POLLIN, 0}, 1, timeout);
        convene_progress(member->context);
    }
    member_close(member);
    assert_int_equal(descriptors_open(), descriptors);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction after = {0};
        sigaction(number, NULL, &after);
        assert_ptr_equal(after.sa_handler, before[number].sa_handler);
    }
}

TEST(it_sleeps_and_leaves_the_process_as_it_was) {
    job_run((struct job){.size = 3, .body = quiet_guest, .opens_itself = true});
}

static struct test_heap heap;

static void count_allocations(struct member *member) {
    struct allocator allocator = test_allocator(&heap);
    assert_ok(
        convene_config_set_allocator(member->config, allocator.allocate, allocator.release, &heap));
}

static size_t kilobyte(int rank) { return 1024 + (size_t)rank; }

static void one_round(struct member *member, int round) {
    member_barrier(member->world);
    member_allgather(member->world, kilobyte, round);
}

/* The pool holds what the worst timing so far has needed, so some stretch must need nothing. */
static void warm(struct member *member) {
    enum { ROUNDS = 100 };
    for (int stretch = 0, is_warm = 0; !is_warm; stretch++) {
        assert_in_range(stretch, 0, 20);
        long calls = heap.calls;
        uint64_t sent = convene_count(member->context, CONVENE_COUNT_MESSAGES_SENT);
        uint64_t copied = convene_count(member->context, CONVENE_COUNT_BYTES_COPIED);
        for (int round = 0; round < ROUNDS; round++) one_round(member, round);
        sent = convene_count(member->context, CONVENE_COUNT_MESSAGES_SENT) - sent;
        copied = convene_count(member->context, CONVENE_COUNT_BYTES_COPIED) - copied;
        uint64_t edges = member->rank == 0 ? (uint64_t)member->size - 1 : 1;
        /* A block that comes early is copied too, as a record with its head and its padding. */
        uint64_t most = kilobyte(member->rank) + edges * record_length(kilobyte(member->size));
        int32_t own = heap.calls == calls && sent == edges * 2 * ROUNDS &&
                      copied >= ROUNDS * kilobyte(member->rank) && copied <= ROUNDS * most;
        convene_op *op;
        assert_ok(convene_allreduce(member->world, &own, 1, CONVENE_INT32, CONVENE_MIN, &op));
        op_expect(op, CONVENE_OK);
        is_warm = *(const int32_t *)convene_result(op, 0, NULL);
        convene_op_free(op);
    }
    assert_int_equal(convene_count(member->context, CONVENE_COUNT_ALLOCATIONS), heap.calls);
    member_close(member);
    assert_int_equal(heap.live_bytes, 0);
}

TEST(a_warm_operation_allocates_nothing_and_sends_the_fewest_messages) {
    for (int size = 2; size <= 6; size += 4)
        job_run((struct job){.size = size,
                             .body = warm,
                             .prepare = count_allocations,
                             .settings = "host=one shared_memory=off"});
}

static void many_groups(struct member *member) {
    uint64_t baseline = 0;
    for (uint32_t tag = 0; tag < 2000; tag++) {
        convene_group *group;
        assert_ok(convene_subgroup(member->world, "0-1", tag, &group));
        member_barrier(group);
        convene_group_free(group);
        if (tag == 100) baseline = convene_count(member->context, CONVENE_COUNT_USED_BYTES);
    }
    assert_in_range(convene_count(member->context, CONVENE_COUNT_USED_BYTES), 0, baseline + 8192);
}

TEST(thousands_of_groups_leave_nothing_behind) {
    job_run((struct job){.size = 2, .body = many_groups});
}

#define assert_refused(call, status, words) \
    (assert_status(call, status), assert_contains(convene_last_error(member->context), words))

static void wrong_arguments(struct member *member) {
    convene_group *world = member->world;
    convene_group *group;
    convene_op *op;
    assert_refused(convene_barrier(world, NULL), CONVENE_EINVAL, "`op` is NULL");
    assert_refused(convene_bcast(world, 2, "x", 1, &op), CONVENE_EINVAL, "root 2");
    assert_null(op);
    assert_refused(convene_gather(world, -1, "x", 1, &op), CONVENE_EINVAL, "root -1");
    assert_refused(convene_allgather(world, NULL, 1, &op), CONVENE_EINVAL, "data is NULL");
    assert_refused(convene_allgather(world, "x", SIZE_MAX, &op), CONVENE_ELIMIT, "size");
    assert_refused(convene_scatter(world, member->rank, NULL, NULL, &op), CONVENE_EINVAL, "blocks");
    assert_refused(convene_allreduce(world, "x", 1, CONVENE_FLOAT, CONVENE_BIT_OR, &op),
                   CONVENE_EINVAL, "reduction");
    assert_refused(convene_allreduce(world, "x", SIZE_MAX / 2, CONVENE_INT64, CONVENE_SUM, &op),
                   CONVENE_ELIMIT, "size");
    assert_refused(convene_allreduce_with(world, "x", 1, NULL, NULL, &op), CONVENE_EINVAL,
                   "combine");
    assert_refused(convene_subgroup(world, "0-2", 0, &group), CONVENE_EINVAL, "0-2");
    assert_refused(convene_subgroup(world, "one", 0, &group), CONVENE_EINVAL, "\"one\"");
    assert_refused(convene_subgroup(world, NULL, 0, &group), CONVENE_EINVAL, "`ranks`");
    assert_refused(convene_subgroup(world, member->rank ? "0" : "1", 0, &group), CONVENE_EINVAL,
                   "not among");
    assert_refused(convene_subgroup_of(world, (int[]){1, 1}, 2, 0, &group), CONVENE_EINVAL,
                   "twice");
    assert_refused(convene_subgroup_of(world, (int[]){0, 5}, 2, 0, &group), CONVENE_EINVAL,
                   "rank 5");
    assert_refused(convene_subgroup_of(world, (int[]){0}, 0, 0, &group), CONVENE_EINVAL, "count 0");
    assert_refused(convene_declare_dead(member->context, member->rank), CONVENE_EINVAL, "no other");
    assert_status(convene_barrier(NULL, &op), CONVENE_EINVAL);
    assert_status(convene_wait(NULL), CONVENE_EINVAL);
    assert_status(convene_world_rank(world, 2), CONVENE_EINVAL);
    assert_status(convene_open(member->config, NULL, NULL), CONVENE_EINVAL);

    assert_ok(
        convene_allgather(world, "ab", 2 - (size_t)member->rank, &op)); /* no number was used */
    assert_refused(convene_op_set_timeout(op, -1), CONVENE_EINVAL, "negative");
    assert_ok(convene_op_set_timeout(op, INT64_MAX));
    op_expect(op, CONVENE_OK);
    char all[4] = "";
    size_t total;
    assert_refused(convene_result_copy(op, all, 2, &total), CONVENE_ELIMIT, "3 bytes");
    assert_int_equal(total, 3);
    assert_ok(convene_result_copy(op, NULL, 0, &total));
    assert_int_equal(total, 3);
    assert_ok(convene_result_copy(op, all, 3, &total));
    assert_string_equal(all, "aba");
    assert_null(convene_result(op, 2, &total));
    assert_int_equal(total, 0);
    convene_op_free(op);
}

TEST(a_wrong_argument_is_named) { job_run((struct job){.size = 2, .body = wrong_arguments}); }

static void never(convene_op *op, void *arg) { fail_msg("a callback ran: %p %p", (void *)op, arg); }

static void give_up_waiting(struct member *member) {
    if (member->rank == 0) return;
    member_open(member);
    convene_group *group;
    convene_op *op;
    convene_op *detached;
    char dump[200];
    assert_ok(convene_subgroup(member->world, "0-1", 3, &group));
    assert_ok(convene_barrier(member->world, &op));
    assert_ok(convene_then(op, never, NULL));
    assert_ok(convene_gather(group, 1, NULL, 0, &detached));
    assert_int_equal(convene_op_dump(detached, NULL, 0),
                     convene_op_dump(detached, dump, sizeof dump));
    assert_contains(dump, "gather 1 on the group of ranks 0-1 (tag 3): pending for ");
    assert_contains(dump, "waiting for rank 0");
    assert_ok(convene_then(detached, never, NULL));
    assert_ok(convene_op_set_timeout(detached, 100)); /* the close waits for it until then */
    convene_op_free(detached);
    member_close(member);

    assert_status(convene_wait(op), CONVENE_ECLOSED);
    assert_int_equal(convene_rank(group), 1);
    assert_null(convene_group_context(group));
    assert_status(convene_barrier(group, &detached), CONVENE_ECLOSED);
    convene_group_free(group);
    convene_op_free(op);
    assert_int_equal(heap.live_bytes, 0);
}

TEST(handles_outlive_a_close_during_wire_up) {
    job_run((struct job){.size = 2,
                         .body = give_up_waiting,
                         .prepare = count_allocations,
                         .settings = "timeout=10m linger=10m",
                         .opens_itself = true});
}

static void close_now(convene_op *op, void *arg) {
    convene_op_free(op);
    member_close(arg);
}

static void close_in_callback(struct member *member) {
    convene_op *op;
    assert_ok(convene_barrier(member->world, &op));
    assert_ok(convene_then(op, close_now, member));
    assert_ok(convene_wait(op));
    assert_null(member->context);
    assert_int_equal(heap.live_bytes, 0);
}

TEST(a_callback_may_free_its_operation_and_close) {
    job_run((struct job){.size = 2, .body = close_in_callback, .prepare = count_allocations});
}

TEST(every_status_fate_and_counter_has_a_name) {
    for (int status = CONVENE_OK; status >= CONVENE_EQUORUM; status--)
        assert_string_not_equal(convene_strerror(status), convene_strerror(INT_MIN));
    assert_string_equal(convene_fate_name(CONVENE_UNREACHABLE), "unreachable");
    assert_string_equal(convene_counter_name(CONVENE_COUNT_CHANNELS), "channels");
    assert_null(convene_counter_name(CONVENE_COUNT_SHARED_OPS + 1));
    assert_string_equal(convene_version(), CONVENE_VERSION);
}

/* A poller of the host's, on poll(2). */
static struct pollfd watched[16];
static nfds_t watched_count;

static int watch(int fd, unsigned events, void *arg) {
    (void)arg;
    nfds_t at = 0;
    while (at < watched_count && watched[at].fd != fd) at++;
    assert_in_range(at, 0, LENGTH_OF(watched) - 1);
    watched_count += at == watched_count;
    watched[at] = (struct pollfd){
        fd, (events & CONVENE_READABLE ? POLLIN : 0) | (events & CONVENE_WRITABLE ? POLLOUT : 0),
        0};
    if (!events) watched[at] = watched[--watched_count];
    return 0;
}

static convene_context *polled;

static int wait_for_any(int milliseconds, void *arg) {
    (void)arg;
    poll(watched, watched_count, milliseconds);
    for (const struct pollfd *at = watched; at < watched + watched_count; at++) {
        unsigned events = (at->revents & ~POLLOUT ? CONVENE_READABLE : 0) |
                          (at->revents & POLLOUT ? CONVENE_WRITABLE : 0);
        assert_ok(convene_fd_ready(polled, at->fd, events));
    }
    return 0;
}

static size_t several_megabytes(int rank) { return 3 * MIB * (size_t)rank; }

static void own_poller(struct member *member) {
    convene_poller poller = {.size = sizeof poller, .watch = watch, .wait = wait_for_any};
    assert_ok(convene_config_set_poller(member->config, &poller, NULL));
    member_open(member);
    polled = member->context;
    assert_int_equal(convene_fd(polled), -1);
    assert_status(convene_fd_ready(polled, STDERR_FILENO, CONVENE_READABLE), CONVENE_ENOTFOUND);
    member_allgather(member->world, several_megabytes, 0);
    member_close(member);
    assert_int_equal(watched_count, 0);
}

TEST(a_host_may_bring_its_own_poller) {
    job_run((struct job){.size = 3, .body = own_poller, .opens_itself = true});
}

static void append_digit(void *left, const void *right, size_t size, void *arg) {
    (void)size, (void)arg;
    *(int64_t *)left = *(int64_t *)left * 10 + *(const int64_t *)right;
}

static void assert_dump(convene_op *op, const char *words) {
    char dump[200];
    assert_in_range(convene_op_dump(op, dump, sizeof dump), 1, sizeof dump - 1);
    assert_contains(dump, words);
}

static void dump_each_stage(struct member *member) {
    convene_op *op;
    assert_ok(convene_allreduce_with(member->world, &(int64_t){member->rank + 1}, 8, append_digit,
                                     NULL, &op));
    op_expect(op, CONVENE_OK);
    assert_int_equal(*(const int64_t *)convene_result(op, 0, NULL), 12);
    assert_dump(op, "allreduce 1 on world: success after ");
    convene_op_free(op);
    if (member->rank == 1) {
        member_serve_until(member, 0, 1);
        return;
    }
    assert_ok(convene_shrink(member->world, &op));
    assert_dump(op, "until every survivor has called");
    assert_ok(convene_cancel(op));
    assert_dump(op, "cancelled by rank 0");
    assert_null(convene_op_group(op));
    convene_op_free(op);
    member_raise(member, 0);
}

TEST(a_dump_tells_each_stage) { job_run((struct job){.size = 2, .body = dump_each_stage}); }

TEST_MAIN(CASE(a_host_may_bring_its_own_poller), CASE(a_dump_tells_each_stage),
          CASE(a_host_drives_it_through_one_descriptor),
          CASE(it_sleeps_and_leaves_the_process_as_it_was),
          CASE(a_warm_operation_allocates_nothing_and_sends_the_fewest_messages),
          CASE(thousands_of_groups_leave_nothing_behind), CASE(a_wrong_argument_is_named),
          CASE(handles_outlive_a_close_during_wire_up),
          CASE(a_callback_may_free_its_operation_and_close),
          CASE(every_status_fate_and_counter_has_a_name))
