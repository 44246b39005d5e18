#include "run/carrier.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>
#include <utlist.h>

#include "base/util.h"
#include "run/daemon.h"
#include "run/slurm.h"
#include "run/ssh.h"

/* This many logins run at once, at first and after a server has turned one away. sshd allows 10 by
 * default. */
enum { FIRST_WIDTH = 64, PACED_WIDTH = 8, MOST_ATTEMPTS = 8 };
#define FIRST_BACKOFF (100 * MILLISECOND)
#define LONGEST_BACKOFF (2 * SECOND)
/* What ssh prints is held back for this long. It may turn out not to matter, or it may be a
 * prompt. */
#define HOLD (2 * SECOND)
/* A relay leaves a host to the launcher if its login takes longer. */
#define RELAYED_LOGIN (10 * SECOND)
/* After a hang-up, an ssh at a password prompt gets this long to restore the terminal. */
#define LAST_LOGIN (200 * MILLISECOND)

enum carrier_kind { CARRIER_GUARD, CARRIER_SSH, CARRIER_SRUN };
enum carrier_state { CARRIER_WAITING, CARRIER_CONNECTING, CARRIER_CONNECTED, CARRIER_GONE };

struct carrier {
    struct carriers *set;
    enum carrier_kind kind;
    enum carrier_state state;
    struct rankset nodes;
    pid_t pid; /* is 0 once the process is reaped */
    int wait_status;
    int attempts;
    int down, up, errors; /* are non-blocking, and -1 once closed; a guard has no `errors` */
    struct queue outbox, inbox, held;
    struct timer retry, hold, limit;
    struct carrier *next, *next_waiting, *previous_waiting;
};

static bool is_relay(const struct carriers *set) { return set->own_node >= 0; }

static bool is_logging_in(const struct carrier *carrier) {
    return carrier->kind == CARRIER_SSH && carrier->state == CARRIER_CONNECTING;
}

static void on_writable(void *owner, void *token, unsigned events) {
    (void)token, (void)events;
    struct carrier *carrier = owner;
    struct loop *loop = carrier->set->loop;
    if (queue_write(&carrier->outbox, carrier->down, SIZE_MAX) < 0)
        unwatch_and_close(loop, &carrier->down);
    if (!carrier->outbox.size) queue_clear(&carrier->outbox);
    watch(loop, carrier->down, carrier->outbox.size ? CONVENE_WRITABLE : 0, on_writable, carrier);
}

static void send_to(struct carrier *carrier, const struct frame *frame) {
    if (!carrier || carrier->down < 0) return;
    frame_put(&carrier->outbox, frame);
    on_writable(carrier, NULL, 0);
}

void carriers_send(struct carriers *set, const struct frame *frame) {
    if (frame->type == DOWN_KEYS || frame->type == DOWN_INPUT) {
        if (frame->rank >= 0 && frame->rank < set->job->hosts.count)
            send_to(set->by_node[frame->rank], frame);
        return;
    }
    for (struct carrier *each = set->all; each; each = each->next) send_to(each, frame);
}

/* Passes on what ssh or srun has printed: its whole lines, or all. */
static void release_held(struct carrier *carrier, bool all) {
    for (struct queue *held = &carrier->held; held->size;) {
        const char *newline = memchr(held->data, '\n', held->size);
        if (!newline && !all) return;
        struct line line = {LINE_FOREIGN, 0, held->data,
                            newline ? (size_t)(newline + 1 - held->data) : held->size};
        queue_take(held, line.size);
        if (!slurm_is_about_our_step(line.bytes, line.size))
            carrier->set->on_line(carrier->set, &line);
    }
}

static void on_hold(struct timer *timer) {
    release_held(CONTAINER_OF(timer, struct carrier, hold), true);
}

static void on_errors(void *owner, void *token, unsigned events) {
    (void)token, (void)events;
    struct carrier *carrier = owner;
    struct loop *loop = carrier->set->loop;
    if (queue_read(&carrier->held, carrier->errors) < 0) unwatch_and_close(loop, &carrier->errors);
    bool holds = is_logging_in(carrier), is_full = carrier->held.size > MIB;
    if (!holds || is_full) release_held(carrier, is_full);
    if (carrier->held.size && !(holds && is_relay(carrier->set)))
        loop_within(loop, &carrier->hold, HOLD);
}

static void enter(struct carrier *carrier, enum carrier_state state) {
    struct carriers *set = carrier->set;
    if (carrier->kind == CARRIER_SSH)
        set->logins += (state == CARRIER_CONNECTING) - (carrier->state == CARRIER_CONNECTING);
    set->left -= state == CARRIER_GONE;
    carrier->state = state;
    timer_stop(&carrier->retry);
    timer_stop(&carrier->hold);
    timer_stop(&carrier->limit);
}

static _Noreturn void become_carrier(const struct carrier *carrier, int pipes[3][2]) {
    const struct carriers *set = carrier->set;
    int node = rankset_next(&carrier->nodes, -1);
    bool takes_input = carrier->kind == CARRIER_GUARD && node == 0 && set->input >= 0;
    int input = takes_input ? fcntl(set->input, F_DUPFD_CLOEXEC, 3) : -1;
    for (int fd = 0; fd < 3 && pipes[fd][0] >= 0; fd++) {
        dup2(pipes[fd][fd != STDIN_FILENO], fd);
        close(pipes[fd][0]);
        close(pipes[fd][1]);
    }
    for (const struct carrier *each = set->all; each; each = each->next) {
        close(each->down);
        close(each->up);
    }
    setrlimit(RLIMIT_NOFILE, &set->files);
    if (carrier->kind == CARRIER_SRUN) slurm_become_srun(set->job, &carrier->nodes);
    if (carrier->kind == CARRIER_SSH) ssh_become(set->job, &carrier->nodes);
    daemon_run(format_text("%d", node), input);
}

static loop_ready_fn on_readable;

static void watch_lines(struct carrier *carrier) {
    unsigned events = carrier->set->is_paused ? 0 : CONVENE_READABLE;
    watch(carrier->set->loop, carrier->up, events, on_readable, carrier);
    watch(carrier->set->loop, carrier->errors, events, on_errors, carrier);
}

static void start(struct carrier *carrier) {
    struct carriers *set = carrier->set;
    int pipes[3][2] = {[STDERR_FILENO] = {-1, -1}};
    bool made = true;
    for (int fd = 0; made && fd < 2 + (carrier->kind != CARRIER_GUARD); fd++)
        made = pipe2(pipes[fd], O_CLOEXEC) == 0;
    carrier->pid = made ? fork() : -1;
    if (carrier->pid == 0) become_carrier(carrier, pipes);
    if (carrier->pid < 0)
        die(STATUS_LAUNCHER, "cannot start on %s: %s",
            set->job->hosts.items[rankset_next(&carrier->nodes, -1)], strerror(errno));
    int *const ours[] = {&carrier->down, &carrier->up, &carrier->errors};
    for (int fd = 0; fd < 3 && pipes[fd][0] >= 0; fd++) {
        close(pipes[fd][fd != STDIN_FILENO]);
        set_nonblocking(*ours[fd] = pipes[fd][fd == STDIN_FILENO]);
    }
    enter(carrier, CARRIER_CONNECTING);
    carrier->attempts++;
    if (carrier->kind == CARRIER_SSH && is_relay(set))
        loop_after(set->loop, &carrier->limit, MIN(RELAYED_LOGIN, set->job->start_timeout / 4));
    watch_lines(carrier);
    queue_add(&carrier->outbox, set->description.data, set->description.size);
    on_writable(carrier, NULL, 0);
}

static void start_logins(struct carriers *set) {
    while (set->waiting && set->logins < set->width) {
        struct carrier *carrier = set->waiting;
        DL_DELETE2(set->waiting, carrier, previous_waiting, next_waiting);
        start(carrier);
    }
}

static void await_turn(struct carrier *carrier) {
    DL_APPEND2(carrier->set->waiting, carrier, previous_waiting, next_waiting);
    start_logins(carrier->set);
}

static void on_retry(struct timer *timer) {
    await_turn(CONTAINER_OF(timer, struct carrier, retry));
}

static void report_end(struct carrier *carrier) {
    static const char *const names[] = {"its guard", "ssh", "srun"};
    int status = carrier->wait_status;
    char how[100];
    snprintf(how, sizeof how, "%s %s %d", names[carrier->kind],
             WIFSIGNALED(status) ? "was killed by signal" : "exited with status",
             WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status));
    bool unreached = is_logging_in(carrier);
    /* The launcher will try that host itself, and then show the errors of its own login. */
    if (!unreached || !is_relay(carrier->set)) release_held(carrier, true);
    enter(carrier, CARRIER_GONE);
    carrier->set->on_end(carrier->set, &carrier->nodes, how, unreached);
}

/* A carrier is done once it has exited and closed its output. Its standard error may stay open, in
 * the master of a shared ssh connection. */
static void retire(struct carrier *carrier) {
    struct carriers *set = carrier->set;
    if (carrier->pid || carrier->up >= 0) return;
    if (carrier->errors >= 0) queue_read(&carrier->held, carrier->errors);
    unwatch_and_close(set->loop, &carrier->errors);
    unwatch_and_close(set->loop, &carrier->down);
    if (is_logging_in(carrier) && carrier->attempts < MOST_ATTEMPTS && !set->has_hung_up &&
        ssh_was_turned_away(&carrier->held)) {
        enter(carrier, CARRIER_WAITING);
        set->width = carrier->attempts == 1 ? MIN(set->width, PACED_WIDTH) : MAX(set->width / 2, 1);
        loop_after(set->loop, &carrier->retry,
                   loop_backoff(set->loop, FIRST_BACKOFF, carrier->attempts - 1, LONGEST_BACKOFF));
    } else {
        report_end(carrier);
    }
    queue_clear(&carrier->outbox);
    queue_clear(&carrier->inbox);
    queue_clear(&carrier->held);
    start_logins(set);
}

static void on_limit(struct timer *timer) {
    struct carrier *carrier = CONTAINER_OF(timer, struct carrier, limit);
    if (carrier->pid) kill(carrier->pid, SIGKILL);
    /* A proxy command may keep the pipe open. */
    unwatch_and_close(carrier->set->loop, &carrier->up);
    retire(carrier);
}

static void take_line(struct carrier *carrier, const struct line *line) {
    struct carriers *set = carrier->set;
    if (line->kind != LINE_FOREIGN && set->by_node[line->node] != carrier) return;
    if (line->kind != LINE_FOREIGN && carrier->state == CARRIER_CONNECTING) {
        enter(carrier, CARRIER_CONNECTED);
        release_held(carrier, true);
        set->width += set->width < PACED_WIDTH;
        start_logins(set);
    }
    if (line->kind == LINE_UNREACHED) {
        rankset_remove(&carrier->nodes, line->node);
        set->by_node[line->node] = NULL;
    }
    set->on_line(set, line);
}

static void on_readable(void *owner, void *token, unsigned events) {
    (void)token, (void)events;
    struct carrier *carrier = owner;
    if (queue_read(&carrier->inbox, carrier->up) < 0) {
        unwatch_and_close(carrier->set->loop, &carrier->up);
        retire(carrier);
    }
    for (struct line line; line_take(&carrier->inbox, carrier->set->job->hosts.count, &line);)
        take_line(carrier, &line);
}

void carriers_pause(struct carriers *set, bool pause) {
    if (pause == set->is_paused) return;
    set->is_paused = pause;
    for (struct carrier *each = set->all; each; each = each->next) watch_lines(each);
}

void carriers_reap(struct carriers *set) {
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        struct carrier *carrier;
        LL_SEARCH_SCALAR(set->all, carrier, pid, pid);
        if (!carrier) continue;
        carrier->pid = 0;
        carrier->wait_status = status;
        retire(carrier);
    }
}

/* Takes over `nodes`, and leaves the set empty. */
static void add_carrier(struct carriers *set, enum carrier_kind kind, struct rankset *nodes) {
    struct carrier *carrier = must(nodes->failed ? NULL : malloc(sizeof *carrier));
    *carrier = (struct carrier){set,
                                kind,
                                CARRIER_WAITING,
                                *nodes,
                                .down = -1,
                                .up = -1,
                                .errors = -1,
                                .retry = {.fire = on_retry},
                                .hold = {.fire = on_hold},
                                .limit = {.fire = on_limit}};
    *nodes = (struct rankset){.pool = nodes->pool};
    RANKSET_EACH (node, &carrier->nodes) set->by_node[node] = carrier;
    LL_PREPEND(set->all, carrier);
    set->left++;
    if (kind == CARRIER_SSH)
        await_turn(carrier);
    else
        start(carrier);
}

/* Starts one srun for each component of the allocation. */
static void add_steps(struct carriers *set, struct rankset *nodes) {
    const struct route *routes = set->job->routes;
    while (!rankset_is_empty(nodes)) {
        struct rankset step = {.pool = nodes->pool};
        int component = routes[rankset_next(nodes, -1)].component;
        RANKSET_EACH (node, nodes)
            if (routes[node].component == component) rankset_add(&step, node);
        rankset_remove_all(nodes, &step);
        add_carrier(set, CARRIER_SRUN, &step);
    }
}

/* Past the fanout, each login's host relays to the hosts that follow it in the list. */
static void add_logins(struct carriers *set, const struct rankset *nodes) {
    int left = rankset_count(nodes), logins = MIN(left, set->job->ssh_fanout);
    for (int node = -1; logins > 0; logins--) {
        struct rankset subtree = {.pool = nodes->pool};
        for (int share = left / logins; share > 0; share--, left--)
            rankset_add(&subtree, node = rankset_next(nodes, node));
        add_carrier(set, CARRIER_SSH, &subtree);
    }
}

void carriers_add(struct carriers *set, const struct rankset *nodes) {
    struct rankset remote = {.pool = set->loop->pool}, local = remote;
    RANKSET_EACH (node, nodes) {
        bool is_local = node == set->own_node || !*set->job->routes[node].login;
        rankset_add(is_local ? &local : &remote, node);
        if (is_local) add_carrier(set, CARRIER_GUARD, &local);
    }
    must(remote.failed ? NULL : &remote);
    if (set->job->by_slurm)
        add_steps(set, &remote);
    else
        add_logins(set, &remote);
    rankset_clear(&remote);
}

void carriers_open(struct carriers *set, const void *description, size_t size) {
    frame_put(&set->description, &(struct frame){DOWN_JOB, .bytes = description, .size = size});
    set->by_node = must(calloc((size_t)set->job->hosts.count, sizeof(struct carrier *)));
    set->width = FIRST_WIDTH;
}

void carriers_hang_up(struct carriers *set) {
    set->has_hung_up = true;
    set->waiting = NULL;
    for (struct carrier *each = set->all; each; each = each->next) {
        unwatch_and_close(set->loop, &each->down);
        if (each->state == CARRIER_WAITING) enter(each, CARRIER_GONE);
        if (is_logging_in(each)) loop_within(set->loop, &each->limit, LAST_LOGIN);
    }
}

/* A guard is left alone, since it ends by itself once the last task has. */
void carriers_abandon(struct carriers *set) {
    for (const struct carrier *each = set->all; each; each = each->next)
        if (each->pid && each->kind != CARRIER_GUARD)
            kill(each->pid, each->kind == CARRIER_SRUN ? SIGTERM : SIGKILL);
}
