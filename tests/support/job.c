#include "support/job.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/text.h"

enum { CALLERS = JOB_FLAGS }; /* the flag of member_time_out */

struct job_board {
    atomic_int flags[JOB_FLAGS + 1];
    struct seat {
        atomic_int pid;
        atomic_bool may_die, is_stopped, has_ended;
        int socket;
        char address[24];
    } seats[];
};

int64_t milliseconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* A bound socket that does not listen keeps the port for the member, and refuses connections. */
static void reserve_port(struct seat *seat) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    seat->socket = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    assert_int_equal(bind(seat->socket, (struct sockaddr *)&address, size), 0);
    assert_int_equal(setsockopt(seat->socket, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)), 0);
    assert_int_equal(getsockname(seat->socket, (struct sockaddr *)&address, &size), 0);
    snprintf(seat->address, sizeof seat->address, "127.0.0.1:%d", ntohs(address.sin_port));
}

static void set(struct member *member, const char *key, const char *value) {
    convene_error error;
    if (convene_config_set(member->config, key, value, &error) != CONVENE_OK)
        fail_msg("%s", error.text);
}

void member_set(struct member *member, const char *settings) {
    char *copy = strdup(settings);
    char *rest;
    for (char *key = strtok_r(copy, " ", &rest); key; key = strtok_r(NULL, " ", &rest)) {
        char *value = strchr(key, '=');
        assert_non_null(value);
        *value = '\0';
        set(member, key, value + 1);
    }
    free(copy);
}

static void print_log(convene_log_level level, const char *line, void *arg) {
    fprintf(stderr, "# %05d rank %d <%d> %s\n", (int)(milliseconds_now() % 100000),
            ((struct member *)arg)->rank, level, line);
}

static void configure(struct member *member, const struct job *job) {
    char own[128];
    snprintf(own, sizeof own, "rank=%d size=%d host=node%d key=test-key-of-%d timeout=50",
             member->rank, job->size, member->rank, getppid());
    member->config = convene_config_new();
    member_set(member, own);
    size_t capacity = (size_t)job->size * sizeof member->board->seats->address;
    struct text peers = text_in(malloc(capacity), capacity);
    for (int rank = 0; rank < (job->by_peers ? job->size : 1); rank++) {
        text_add(&peers, "%s%s", rank ? "," : "", member->board->seats[rank].address);
        close(member->board->seats[rank].socket);
    }
    set(member, job->by_peers ? "peers" : "root", peers.data);
    free(peers.data);
    if (job->settings) member_set(member, job->settings);
    const char *level = getenv("JOB_LOG");
    if (level)
        convene_config_set_log(member->config, (convene_log_level)(*level - '0'), print_log,
                               member);
}

void member_open(struct member *member) {
    convene_error error;
    if (convene_open(member->config, &member->context, &error) != CONVENE_OK)
        fail_msg("%s", error.text);
    member->world = convene_world(member->context);
}

void member_close(struct member *member) {
    convene_close(member->context);
    member->context = NULL;
    member->world = NULL;
}

static _Noreturn void be_member(const struct job *job, struct job_board *board, int rank) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    static const int cmockas[] = {SIGFPE, SIGILL, SIGSEGV, SIGBUS, SIGSYS};
    for (size_t i = 0; i < LENGTH_OF(cmockas); i++) signal(cmockas[i], SIG_DFL);
    struct member member = {.rank = rank, .size = job->size, .arg = job->arg, .board = board};
    board->seats[rank].pid = getpid();
    configure(&member, job);
    if (job->prepare) job->prepare(&member);
    if (!job->opens_itself) member_open(&member);
    job->body(&member);
    member_close(&member);
    convene_config_free(member.config);
    exit(0);
}

/* Returns how many have yet to end, not counting those that are stopped. */
static int reap(struct job_board *board, int size, struct text *faults) {
    int running = 0;
    for (int rank = 0; rank < size; rank++) {
        struct seat *seat = &board->seats[rank];
        int status;
        if (seat->has_ended) continue;
        seat->has_ended = waitpid(seat->pid, &status, WNOHANG) > 0;
        running += !seat->has_ended && !seat->is_stopped;
        if (seat->has_ended && status != 0 && !(seat->may_die && status == SIGKILL))
            text_add(faults, "rank %d ended with wait status %#x; ", rank, (unsigned)status);
    }
    return running;
}

void job_run(struct job job) {
    size_t bytes = sizeof(struct job_board) + (size_t)job.size * sizeof(struct seat);
    struct job_board *board =
        mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    assert_true(board != MAP_FAILED);
    int ports = job.by_peers ? job.size : 1;
    for (int rank = 0; rank < ports; rank++) reserve_port(&board->seats[rank]);
    fflush(NULL);
    for (int rank = 0; rank < job.size; rank++) {
        pid_t pid = fork();
        assert_true(pid >= 0);
        if (pid == 0) be_member(&job, board, rank);
        board->seats[rank].pid = pid;
    }
    char line[400];
    struct text faults = text_in(line, sizeof line);
    int64_t until = milliseconds_now() + 1000 * (job.seconds ? job.seconds : 120);
    while (reap(board, job.size, &faults) > 0 && !faults.length) {
        if (milliseconds_now() > until) text_add(&faults, "the job did not end in time");
        usleep(2000);
    }
    /* All are killed at once, or the rest would run a diagnosis on each death. */
    for (int rank = 0; rank < job.size; rank++)
        if (!board->seats[rank].has_ended) kill(board->seats[rank].pid, SIGKILL);
    for (int rank = 0; rank < job.size; rank++) {
        if (rank < ports) close(board->seats[rank].socket);
        if (!board->seats[rank].has_ended) waitpid(board->seats[rank].pid, NULL, 0);
    }
    munmap(board, bytes);
    if (faults.length)
        fail_msg("%d members (%s): %s", job.size, job.settings ? job.settings : "", line);
}

void member_die(struct member *member) {
    member->board->seats[member->rank].may_die = true;
    for (;;) raise(SIGKILL);
}

void member_stop(struct member *member) {
    member->board->seats[member->rank].is_stopped = true;
    raise(SIGSTOP);
    member->board->seats[member->rank].is_stopped = false;
}

void member_resume(struct member *member, int rank) {
    struct seat *seat = &member->board->seats[rank];
    while (!seat->is_stopped) usleep(1000);
    for (; seat->is_stopped; usleep(1000)) kill(seat->pid, SIGCONT);
}

void member_await_stop(struct member *member, int rank) {
    const struct seat *seat = &member->board->seats[rank];
    while (!seat->is_stopped) usleep(1000);
    char path[32], status[256] = "";
    snprintf(path, sizeof path, "/proc/%d/status", seat->pid);
    for (; !strstr(status, "State:\tT"); usleep(1000)) {
        int fd = open(path, O_RDONLY | O_CLOEXEC);
        assert_true(read(fd, status, sizeof status - 1) > 0);
        close(fd);
    }
}

void member_await_end(struct member *member, int rank) {
    while (!member->board->seats[rank].has_ended) usleep(1000);
}

void member_raise(struct member *member, int flag) { member->board->flags[flag]++; }

void member_await(struct member *member, int flag, int count) {
    while (member->board->flags[flag] < count) usleep(2000);
}

void member_serve_until(struct member *member, int flag, int count) {
    while (member->board->flags[flag] < count) {
        int timeout = convene_poll_timeout(member->context);
        poll(&(struct pollfd){convene_fd(member->context), POLLIN, 0}, 1,
             timeout < 0 ? 5 : MIN(timeout, 5));
        assert_ok(convene_progress(member->context));
    }
}

void member_meet(struct member *member, int flag, int count) {
    member_raise(member, flag);
    member_serve_until(member, flag, count);
}

void member_time_out(struct member *member, convene_op *op, int callers, int milliseconds) {
    member_meet(member, CALLERS, member->callers += callers);
    assert_ok(convene_op_set_timeout(op, milliseconds));
}

void op_expect(convene_op *op, int status) {
    if (convene_wait(op) != status)
        fail_msg("expected \"%s\", but: %s", convene_strerror(status), convene_op_message(op));
}

void member_barrier(convene_group *group) {
    convene_op *op;
    assert_ok(convene_barrier(group, &op));
    op_expect(op, CONVENE_OK);
    convene_op_free(op);
}

void assert_fates(const convene_op *op, const char *fates) {
    for (int rank = 0; fates[rank]; rank++)
        if ("PSLUDFMK"[convene_op_fate(op, rank)] != fates[rank])
            fail_msg("rank %d is not as in %s: %s", rank, fates, convene_op_message(op));
}

enum { ROW = 256 };

/* The bytes of a row count up, from a start that differs with the row. */
static const unsigned char *row_at(size_t at, int rank, int round) {
    static unsigned char ramp[2 * ROW];
    for (size_t i = 0; !ramp[sizeof ramp - 1]; i++) ramp[i] = (unsigned char)i;
    return ramp + ((at >> 8) * 3 + (at >> 16) * 5 + (size_t)rank * 37 + (size_t)round * 101) % ROW;
}

void block_fill(void *block, size_t size, int rank, int round) {
    for (size_t at = 0; at < size; at += ROW)
        memcpy((unsigned char *)block + at, row_at(at, rank, round), MIN(size - at, (size_t)ROW));
}

void assert_block(const convene_op *op, int rank, size_t size, int round) {
    size_t found;
    const unsigned char *block = convene_result(op, rank, &found);
    assert_non_null(block);
    assert_int_equal((uintptr_t)block % 8, 0);
    assert_int_equal(found, size);
    for (size_t at = 0; at < size; at += ROW)
        if (memcmp(block + at, row_at(at, rank, round), MIN(size - at, (size_t)ROW)) != 0)
            fail_msg("rank %d's block of round %d is wrong", rank, round);
}

void member_allgather(convene_group *group, size_t (*size_of)(int rank), int round) {
    size_t size = size_of(convene_rank(group));
    void *block = malloc(size + 1);
    block_fill(block, size, convene_rank(group), round);
    convene_op *op;
    assert_ok(convene_allgather(group, block, size, &op));
    free(block);
    op_expect(op, CONVENE_OK);
    for (int rank = 0; rank < convene_size(group); rank++)
        assert_block(op, rank, size_of(rank), round);
    convene_op_free(op);
}
