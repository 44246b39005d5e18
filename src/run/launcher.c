#include "run/launcher.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/hostlist.h"
#include "base/util.h"
#include "run/carrier.h"
#include "run/output.h"
#include "run/protocol.h"

#define BACKLOG MIB
/* How long silent carriers are waited for once the job is over. */
#define EXIT_WAIT (10 * SECOND)
#define HASTY_EXIT_WAIT SECOND

struct node {
    struct queue frames;
    bool is_ready, is_gone;
};

struct launcher {
    struct loop loop;
    const struct job *job;
    struct outcome outcome;
    struct output output;
    int signals;

    struct carrier *carriers;
    int carrier_count, carriers_left;
    struct node *nodes;
    int ready; /* the tasks start once every node is */
    struct roots roots;
    struct timer start_limit;

    bool forwards_input;
    struct timer input_retry;
    bool is_paused; /* the daemons wait until the output has caught up */
    bool is_over, gave_up;
    struct timer exit_limit;
};

static void on_writable(void *owner, void *token, unsigned events) {
    (void)events;
    struct launcher *launcher = owner;
    struct carrier *carrier = token;
    if (queue_write(&carrier->outbox, carrier->down, SIZE_MAX) < 0)
        unwatch_and_close(&launcher->loop, &carrier->down);
    watch_with(&launcher->loop, carrier->down, carrier->outbox.size ? CONVENE_WRITABLE : 0,
               on_writable, launcher, carrier);
}

static void send_to(struct launcher *launcher, struct carrier *carrier, const struct frame *frame) {
    if (carrier->down < 0) return;
    frame_put(&carrier->outbox, frame);
    on_writable(launcher, carrier, 0);
}

static void send_to_all(struct launcher *launcher, const struct frame *frame) {
    for (int i = 0; i < launcher->carrier_count; i++)
        send_to(launcher, &launcher->carriers[i], frame);
}

static void signal_tasks(struct outcome *outcome, int number) {
    send_to_all(CONTAINER_OF(outcome, struct launcher, outcome),
                &(struct frame){DOWN_SIGNAL, .number = number});
}

static void say(struct outcome *outcome, const char *text) {
    output_say(&CONTAINER_OF(outcome, struct launcher, outcome)->output, text);
}

static void on_input(void *owner, void *token, unsigned events) {
    (void)token, (void)events;
    struct launcher *launcher = owner;
    loop_watch(&launcher->loop, STDIN_FILENO, 0, NULL, NULL, NULL);
    char bytes[64 * KIB];
    ssize_t got = read(STDIN_FILENO, bytes, sizeof bytes);
    /* A terminal answers EIO while the job is in the background. */
    if (got < 0 && (errno == EAGAIN || errno == EINTR || (errno == EIO && isatty(STDIN_FILENO))))
        loop_after(&launcher->loop, &launcher->input_retry, 200 * MILLISECOND);
    else
        send_to(launcher, &launcher->carriers[0],
                &(struct frame){DOWN_INPUT, .bytes = bytes, .size = (size_t)MAX(got, 0)});
}

static void await_input(struct launcher *launcher) {
    if (!launcher->forwards_input || launcher->is_over) return;
    /* What epoll refuses is a file, which is always ready. */
    if (loop_watch(&launcher->loop, STDIN_FILENO, CONVENE_READABLE, on_input, launcher, NULL))
        on_input(launcher, NULL, 0);
}

static void on_input_retry(struct timer *timer) {
    await_input(CONTAINER_OF(timer, struct launcher, input_retry));
}

static void on_ready(struct launcher *launcher, int node, const struct frame *frame) {
    if (launcher->nodes[node].is_ready) return;
    launcher->nodes[node].is_ready = true;
    if (frame->size == sizeof launcher->roots) memcpy(&launcher->roots, frame->bytes, frame->size);
    if (launcher->outcome.state != JOB_RUNNING || ++launcher->ready < launcher->job->hosts.count)
        return;
    timer_stop(&launcher->start_limit);
    send_to_all(launcher, &(struct frame){DOWN_START, .bytes = (const char *)&launcher->roots,
                                          .size = sizeof launcher->roots});
    await_input(launcher);
}

static void on_failed(struct launcher *launcher, int node, const struct frame *frame) {
    if (launcher->outcome.state == JOB_OVER) return; /* nodes notice each other leaving */
    const char *host = launcher->job->hosts.items[node];
    char text[1200];
    error_printable(text, sizeof text, frame->bytes, frame->size);
    if (frame->rank < 0)
        outcome_fail(&launcher->outcome, frame->number, "%s: %s", host, text);
    else
        outcome_fail(&launcher->outcome, frame->number, "rank %d on %s %s", frame->rank, host,
                     text);
}

static void on_frame(struct launcher *launcher, int node, const struct frame *frame) {
    struct outcome *outcome = &launcher->outcome;
    int rank = frame->rank;
    if (rank >= launcher->job->tasks || (rank < 0 && frame->type != UP_FAILED)) return;
    switch (frame->type) {
    case UP_READY: on_ready(launcher, node, frame); break;
    case UP_INPUT: await_input(launcher); break;
    case UP_OUTPUT:
        output_add(&launcher->output, rank, frame->number, frame->bytes, frame->size);
        break;
    case UP_JOINED: outcome_on_join(outcome, rank); break;
    case UP_FENCE: outcome_on_fence(outcome, node); break;
    case UP_FINALIZED: outcome_on_finalize(outcome, rank); break;
    case UP_EXITED: outcome_on_exit(outcome, rank, frame->number); break;
    case UP_FAILED: on_failed(launcher, node, frame); break;
    default: break;
    }
}

/* Folds the names of a carrier's nodes that are not gone; of the unready ones only, if asked. */
static int name_nodes(const struct launcher *launcher, int only, bool unready, char text[600]) {
    const struct strings *hosts = &launcher->job->hosts;
    const char **names = must(calloc((size_t)hosts->count, sizeof *names));
    int count = 0;
    for (int i = 0; i < hosts->count; i++) {
        const struct node *node = &launcher->nodes[i];
        if ((only == EVERY_NODE || only == i) && !node->is_gone && !(unready && node->is_ready))
            names[count++] = hosts->items[i];
    }
    struct text folded = text_in(text, 600);
    hostlist_fold(names, count, &folded);
    free(names);
    return count;
}

static void lose_nodes(struct launcher *launcher, int only, const char *how) {
    char names[600];
    if (!name_nodes(launcher, only, false, names)) return;
    int first = MAX(only, 0), end = only == EVERY_NODE ? launcher->job->hosts.count : only + 1;
    if (launcher->outcome.state != JOB_OVER)
        outcome_fail(&launcher->outcome, STATUS_LAUNCHER, "%s %s: %s",
                     launcher->nodes[first].is_ready ? "lost" : "cannot start on", names, how);
    for (int node = first; node < end; node++) {
        launcher->nodes[node].is_gone = true;
        outcome_on_node_lost(&launcher->outcome, node);
    }
}

/* Once it has both ended and said all. */
static void retire(struct launcher *launcher, struct carrier *carrier) {
    if (carrier->pid || carrier->up >= 0) return;
    launcher->carriers_left--;
    int status = carrier->wait_status;
    char how[100];
    snprintf(how, sizeof how, "%s %s %d", carrier->name,
             WIFSIGNALED(status) ? "was killed by signal" : "exited with status",
             WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status));
    lose_nodes(launcher, carrier->node, how);
}

static void on_line(struct launcher *launcher, const struct line *line) {
    struct queue *frames = &launcher->nodes[line->node].frames;
    switch (line->kind) {
    case LINE_FRAMES:
        queue_add(frames, line->bytes, line->size);
        for (struct frame frame; frame_take(frames, &frame);)
            on_frame(launcher, line->node, &frame);
        break;
    case LINE_END:
        if (!launcher->is_over) lose_nodes(launcher, line->node, "its daemon died");
        break;
    case LINE_FOREIGN:
        if (*line->bytes == '\n') break;
        output_add(&launcher->output, FROM_LAUNCHER, 2, line->bytes, line->size);
        if (line->bytes[line->size - 1] != '\n')
            output_add(&launcher->output, FROM_LAUNCHER, 2, "\n", 1);
        break;
    }
}

static void on_readable(void *owner, void *token, unsigned events) {
    (void)events;
    struct launcher *launcher = owner;
    struct carrier *carrier = token;
    if (queue_read(&carrier->inbox, carrier->up) < 0) {
        unwatch_and_close(&launcher->loop, &carrier->up);
        retire(launcher, carrier);
    }
    for (struct line line; line_take(&carrier->inbox, launcher->job->hosts.count, &line);)
        on_line(launcher, &line);
    if (launcher->is_over && !launcher->outcome.is_interrupted)
        loop_after(&launcher->loop, &launcher->exit_limit, EXIT_WAIT);
}

static void watch_carriers(struct launcher *launcher) {
    for (int i = 0; i < launcher->carrier_count; i++)
        watch_with(&launcher->loop, launcher->carriers[i].up,
                   launcher->is_paused ? 0 : CONVENE_READABLE, on_readable, launcher,
                   &launcher->carriers[i]);
}

static void reap(struct launcher *launcher) {
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        for (int i = 0; i < launcher->carrier_count; i++) {
            struct carrier *carrier = &launcher->carriers[i];
            if (carrier->pid != pid) continue;
            carrier->pid = 0;
            carrier->wait_status = status;
            retire(launcher, carrier);
        }
    }
}

static void on_signal(void *owner, void *token, unsigned events) {
    (void)token, (void)events;
    struct launcher *launcher = owner;
    struct outcome *outcome = &launcher->outcome;
    struct signalfd_siginfo info;
    if (read(launcher->signals, &info, sizeof info) != sizeof info) return;
    int number = (int)info.ssi_signo;
    switch (number) {
    case SIGCHLD: reap(launcher); break;
    case SIGUSR1:
    case SIGUSR2: signal_tasks(outcome, number); break;
    case SIGTSTP:
        signal_tasks(outcome, SIGSTOP);
        outcome_set_deaf(outcome, true);
        raise(SIGSTOP);
        loop_tick(&launcher->loop);
        outcome_set_deaf(outcome, launcher->is_paused);
        signal_tasks(outcome, SIGCONT);
        break;
    default:
        outcome_on_interrupt(outcome, number);
        if (launcher->is_over) loop_within(&launcher->loop, &launcher->exit_limit, HASTY_EXIT_WAIT);
    }
}

static void on_start_limit(struct timer *timer) {
    struct launcher *launcher = CONTAINER_OF(timer, struct launcher, start_limit);
    char names[600];
    name_nodes(launcher, EVERY_NODE, true, names);
    outcome_fail(&launcher->outcome, STATUS_LAUNCHER,
                 "cannot start on %s: no answer within %g s; --start-timeout waits longer", names,
                 (double)launcher->job->start_timeout / SECOND);
}

static void on_exit_limit(struct timer *timer) {
    struct launcher *launcher = CONTAINER_OF(timer, struct launcher, exit_limit);
    if (output_backlog(&launcher->output) && !launcher->outcome.is_interrupted)
        loop_after(&launcher->loop, timer, EXIT_WAIT);
    else
        launcher->gave_up = true;
}

static void hang_up(struct launcher *launcher) {
    launcher->is_over = true;
    timer_stop(&launcher->start_limit);
    timer_stop(&launcher->input_retry);
    loop_watch(&launcher->loop, STDIN_FILENO, 0, NULL, NULL, NULL);
    for (int i = 0; i < launcher->carrier_count; i++)
        unwatch_and_close(&launcher->loop, &launcher->carriers[i].down);
    bool hasty = launcher->outcome.is_interrupted || launcher->ready < launcher->job->hosts.count;
    loop_after(&launcher->loop, &launcher->exit_limit, hasty ? HASTY_EXIT_WAIT : EXIT_WAIT);
}

static void flush_output(struct launcher *launcher) {
    output_flush(&launcher->output);
    int error = launcher->output.sinks[0].error;
    if (error == EPIPE)
        outcome_fail(&launcher->outcome, STATUS_SIGNAL + SIGPIPE, "%s", "");
    else if (error && !launcher->outcome.is_interrupted)
        outcome_fail(&launcher->outcome, STATUS_LAUNCHER, "cannot write the tasks' output: %s",
                     strerror(error));
    bool pause = output_backlog(&launcher->output) > BACKLOG;
    if (pause == launcher->is_paused) return;
    launcher->is_paused = pause;
    outcome_set_deaf(&launcher->outcome, pause);
    watch_carriers(launcher);
}

static void turn(struct launcher *launcher) {
    turn_loop(&launcher->loop, -1);
    flush_output(launcher);
    struct outcome *outcome = &launcher->outcome;
    if (outcome->state != JOB_RUNNING && launcher->ready < launcher->job->hosts.count)
        outcome_give_up(outcome);
    if (outcome->state == JOB_OVER && !launcher->is_over) hang_up(launcher);
}

/* A guard is left alone: it ends by itself, once the last task has. */
static void abandon_carriers(struct launcher *launcher, const struct plan *plan) {
    for (int i = 0; i < launcher->carrier_count; i++) {
        const struct carrier *carrier = &launcher->carriers[i];
        if (carrier->pid && plan->by_slurm) kill(carrier->pid, SIGTERM);
        if (carrier->pid && *plan->logins.items[i]) kill(carrier->pid, SIGKILL);
    }
}

static void send_job(struct launcher *launcher) {
    struct writer writer = {.pool = launcher->loop.pool};
    job_encode(launcher->job, &writer);
    must(writer.failed ? NULL : &writer);
    send_to_all(launcher, &(struct frame){DOWN_JOB, .bytes = (const char *)writer.bytes.data,
                                          .size = writer.bytes.size});
    slice_drop(&writer.bytes);
}

static void open_signals(struct launcher *launcher) {
    struct sigaction hangup;
    sigaction(SIGHUP, NULL, &hangup);
    launcher->signals =
        catch_signals((const int[]){SIGCHLD, SIGINT, SIGTERM, SIGQUIT, SIGUSR1, SIGUSR2, SIGTSTP,
                                    hangup.sa_handler == SIG_IGN ? 0 : SIGHUP, 0});
    watch(&launcher->loop, launcher->signals, CONVENE_READABLE, on_signal, launcher);
}

static void start(struct launcher *launcher, const struct plan *plan,
                  const struct options *options) {
    const struct job *job = launcher->job = &plan->job;
    signal(SIGCHLD, SIG_DFL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGTTIN, SIG_IGN);
    open_loop(&launcher->loop);
    open_signals(launcher);
    launcher->forwards_input = plan->by_slurm || *plan->logins.items[0] || isatty(STDIN_FILENO);
    launcher->carriers_left = launcher->carrier_count =
        carriers_start(plan, options, !launcher->forwards_input, &launcher->carriers);
    launcher->nodes = must(calloc((size_t)job->hosts.count, sizeof *launcher->nodes));
    send_job(launcher);
    watch_carriers(launcher);
    output_open(&launcher->output, &launcher->loop,
                options->label ? snprintf(NULL, 0, "%d", job->tasks - 1) : 0);

    struct outcome *outcome = &launcher->outcome;
    *outcome = (struct outcome){&launcher->loop, job, options->policy, signal_tasks, .say = say};
    if (!outcome->policy.join_timeout)
        outcome->policy.join_timeout = 30 * SECOND + 50 * MILLISECOND * job->tasks;
    outcome_start(outcome);
    launcher->input_retry.fire = on_input_retry;
    launcher->exit_limit.fire = on_exit_limit;
    launcher->start_limit.fire = on_start_limit;
    loop_after(&launcher->loop, &launcher->start_limit, job->start_timeout);
}

int launcher_run(const struct plan *plan, const struct options *options) {
    static struct launcher launcher;
    start(&launcher, plan, options);
    while ((launcher.carriers_left || output_backlog(&launcher.output)) && !launcher.gave_up)
        turn(&launcher);
    abandon_carriers(&launcher, plan);
    if (*launcher.outcome.message) output_say(&launcher.output, launcher.outcome.message);
    output_flush(&launcher.output);
    while (output_backlog(&launcher.output) && !launcher.gave_up) turn(&launcher);
    return launcher.outcome.status;
}
