#include "run/launcher.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/util.h"
#include "run/spawn.h"
#include "run/startup.h"

#define BACKLOG MIB
/* Once the job is over, the launcher waits this long for silent carriers. */
#define EXIT_WAIT (10 * SECOND)
#define HASTY_EXIT_WAIT SECOND

struct launcher {
    struct loop loop;
    const struct job *job;
    struct outcome outcome;
    struct output output;
    int signals;

    struct carriers carriers;
    struct startup startup;
    struct spawner spawner;
    struct queue *frames; /* by node */
    struct rankset gone;

    bool forwards_input;
    struct timer input_retry;
    bool is_paused; /* the tasks' output waits until the launcher's has caught up */
    bool is_over, gave_up;
    struct timer exit_limit;
};

static bool has_started(const struct launcher *launcher) {
    return rankset_is_empty(&launcher->startup.awaited);
}

static void signal_tasks(struct outcome *outcome, int number) {
    carriers_send(&CONTAINER_OF(outcome, struct launcher, outcome)->carriers,
                  &(struct frame){DOWN_SIGNAL, .number = number});
}

static void call_roll(struct outcome *outcome, int number) {
    carriers_send(&CONTAINER_OF(outcome, struct launcher, outcome)->carriers,
                  &(struct frame){DOWN_ROLL_CALL, .number = number});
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
        carriers_send(&launcher->carriers,
                      &(struct frame){DOWN_INPUT, .bytes = bytes, .size = (size_t)MAX(got, 0)});
}

static void await_input(struct launcher *launcher) {
    if (!launcher->forwards_input || launcher->is_over) return;
    /* epoll refuses only a file, which is always ready. */
    if (loop_watch(&launcher->loop, STDIN_FILENO, CONVENE_READABLE, on_input, launcher, NULL))
        on_input(launcher, NULL, 0);
}

static void on_input_retry(struct timer *timer) {
    await_input(CONTAINER_OF(timer, struct launcher, input_retry));
}

static void on_note(struct launcher *launcher, const struct frame *frame) {
    char text[1200];
    error_printable(text, sizeof text, frame->bytes, frame->size);
    output_say(&launcher->output, text);
}

static void on_failed(struct launcher *launcher, int node, const struct frame *frame) {
    if (launcher->outcome.state == JOB_OVER) return; /* nodes notice each other leaving */
    const char *host = launcher->job->hosts.items[node];
    char text[1200], name[TASK_NAME_SIZE];
    error_printable(text, sizeof text, frame->bytes, frame->size);
    if (frame->rank < 0) {
        outcome_fail(&launcher->outcome, frame->number, "%s: %s", host, text);
        return;
    }
    char *line = format_text("%s %s", job_name_task(launcher->job, frame->rank, name), text);
    outcome_on_abort(&launcher->outcome, frame->number, line);
    free(line);
}

static void on_frame(struct launcher *launcher, int node, const struct frame *frame) {
    struct outcome *outcome = &launcher->outcome;
    int rank = frame->rank;
    if (rank >= launcher->job->tasks + launcher->job->spawned ||
        (rank < 0 && frame->type != UP_FAILED))
        return;
    switch (frame->type) {
    case UP_ROOTS:
    case UP_READY:
        if (startup_on_frame(&launcher->startup, node, frame)) await_input(launcher);
        break;
    case UP_NOTE: on_note(launcher, frame); break;
    case UP_INPUT: await_input(launcher); break;
    case UP_OUTPUT:
        output_add(&launcher->output, rank, frame->number, frame->bytes, frame->size);
        break;
    case UP_JOINED: outcome_on_join(outcome, rank); break;
    case UP_FENCE: outcome_on_fence(outcome, rank); break;
    case UP_FINALIZED: outcome_on_finalize(outcome, rank); break;
    case UP_ALIVE: outcome_on_alive(outcome, rank, frame->number); break;
    case UP_EXITED: outcome_on_exit(outcome, rank, frame->number); break;
    case UP_SPAWN:
    case UP_ADDED: spawner_on_frame(&launcher->spawner, frame); break;
    case UP_FAILED: on_failed(launcher, node, frame); break;
    default: break;
    }
}

static void lose_nodes(struct launcher *launcher, const struct rankset *nodes, const char *how) {
    struct rankset lost = {.pool = launcher->loop.pool};
    rankset_add_all(&lost, nodes);
    rankset_remove_all(&lost, &launcher->gone);
    rankset_add_all(&launcher->gone, &lost);
    must(lost.failed || launcher->gone.failed ? NULL : &lost);
    if (!rankset_is_empty(&lost) && launcher->outcome.state != JOB_OVER) {
        char names[NODE_NAMES_SIZE];
        name_nodes(launcher->job, &lost, names);
        bool was_up = !rankset_overlaps(&lost, &launcher->startup.awaited);
        outcome_fail(&launcher->outcome, STATUS_LAUNCHER, "%s %s: %s",
                     was_up ? "lost" : "cannot start on", names, how);
    }
    RANKSET_EACH (node, &lost)
        if (launcher->outcome.state != JOB_OVER) outcome_on_node_lost(&launcher->outcome, node);
    rankset_clear(&lost);
}

/* Of the hosts behind a login that failed, only the first is known to be at fault. */
static void on_end(struct carriers *carriers, const struct rankset *nodes, const char *how,
                   bool unreached) {
    struct launcher *launcher = CONTAINER_OF(carriers, struct launcher, carriers);
    struct range first = {rankset_next(nodes, -1), rankset_next(nodes, -1)};
    if (unreached) lose_nodes(launcher, &(struct rankset){.ranges = &first, .length = 1}, how);
    lose_nodes(launcher, nodes, how);
}

static void on_line(struct carriers *carriers, const struct line *line) {
    struct launcher *launcher = CONTAINER_OF(carriers, struct launcher, carriers);
    struct queue *frames = &launcher->frames[line->node];
    struct rankset node = {.ranges = &(struct range){line->node, line->node}, .length = 1};
    char how[200] = "its daemon died";
    switch (line->kind) {
    case LINE_FRAMES:
        queue_add(frames, line->bytes, line->size);
        for (struct frame frame; frame_take(frames, &frame);)
            on_frame(launcher, line->node, &frame);
        break;
    case LINE_END:
        if (line->size) error_printable(how, sizeof how, line->bytes, line->size);
        lose_nodes(launcher, &node, how);
        break;
    case LINE_UNREACHED:
        if (!launcher->is_over) carriers_add(carriers, &node);
        break;
    case LINE_FOREIGN:
        if (line->size == 1 && *line->bytes == '\n') break;
        output_add(&launcher->output, FROM_LAUNCHER, 2, line->bytes, line->size);
        if (line->bytes[line->size - 1] != '\n')
            output_add(&launcher->output, FROM_LAUNCHER, 2, "\n", 1);
        break;
    }
    if (launcher->is_over && !launcher->outcome.is_interrupted && has_started(launcher))
        loop_after(&launcher->loop, &launcher->exit_limit, EXIT_WAIT);
}

static void on_signal(void *owner, void *token, unsigned events) {
    (void)token, (void)events;
    struct launcher *launcher = owner;
    struct outcome *outcome = &launcher->outcome;
    struct signalfd_siginfo info;
    if (read(launcher->signals, &info, sizeof info) != sizeof info) return;
    int number = (int)info.ssi_signo;
    switch (number) {
    case SIGCHLD: carriers_reap(&launcher->carriers); break;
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

static void on_exit_limit(struct timer *timer) {
    struct launcher *launcher = CONTAINER_OF(timer, struct launcher, exit_limit);
    if (output_backlog(&launcher->output) && !launcher->outcome.is_interrupted)
        loop_after(&launcher->loop, timer, EXIT_WAIT);
    else
        launcher->gave_up = true;
}

static void hang_up(struct launcher *launcher) {
    launcher->is_over = true;
    startup_end(&launcher->startup);
    timer_stop(&launcher->input_retry);
    loop_watch(&launcher->loop, STDIN_FILENO, 0, NULL, NULL, NULL);
    carriers_hang_up(&launcher->carriers);
    bool hasty = launcher->outcome.is_interrupted || !has_started(launcher);
    loop_after(&launcher->loop, &launcher->exit_limit, hasty ? HASTY_EXIT_WAIT : EXIT_WAIT);
}

/* The daemons hold the tasks' output back, and the launcher reads on, so that it hears of a failure
 * however slow its own reader is. */
static void flush_output(struct launcher *launcher) {
    struct output *output = &launcher->output;
    if (output_backlog(output)) progress_hide(&launcher->startup.progress);
    output_flush(output);
    int error = output->sinks[0].error ? output->sinks[0].error : output->file_error;
    if (error == EPIPE)
        outcome_fail(&launcher->outcome, STATUS_SIGNAL + SIGPIPE, "%s", "");
    else if (error && !launcher->outcome.is_interrupted)
        outcome_fail(&launcher->outcome, STATUS_LAUNCHER, "cannot write the tasks' output: %s",
                     strerror(error));
    bool pause = output_backlog(output) > (launcher->is_paused ? BACKLOG / 2 : BACKLOG);
    if (pause == launcher->is_paused) return;
    launcher->is_paused = pause;
    outcome_set_deaf(&launcher->outcome, pause);
    carriers_send(&launcher->carriers, &(struct frame){DOWN_PAUSE, .number = pause});
}

static void turn(struct launcher *launcher) {
    turn_loop(&launcher->loop, -1);
    flush_output(launcher);
    struct outcome *outcome = &launcher->outcome;
    if (outcome->state != JOB_RUNNING && !has_started(launcher)) outcome_give_up(outcome);
    if (outcome->state == JOB_OVER && !launcher->is_over) hang_up(launcher);
}

static void open_signals(struct launcher *launcher) {
    struct sigaction hangup;
    sigaction(SIGHUP, NULL, &hangup);
    launcher->signals =
        catch_signals((const int[]){SIGCHLD, SIGINT, SIGTERM, SIGQUIT, SIGUSR1, SIGUSR2, SIGTSTP,
                                    hangup.sa_handler == SIG_IGN ? 0 : SIGHUP, 0});
    watch(&launcher->loop, launcher->signals, CONVENE_READABLE, on_signal, launcher);
}

static void start(struct launcher *launcher, struct job *job, const struct options *options) {
    launcher->job = job;
    signal(SIGPIPE, SIG_IGN);
    signal(SIGTTIN, SIG_IGN);
    open_loop(&launcher->loop);
    open_signals(launcher);
    struct rlimit files = raise_file_limit();
    launcher->frames = must(calloc((size_t)job->hosts.count, sizeof *launcher->frames));
    launcher->gone.pool = launcher->loop.pool;
    launcher->input_retry.fire = on_input_retry;
    launcher->exit_limit.fire = on_exit_limit;

    struct outcome *outcome = &launcher->outcome;
    *outcome = (struct outcome){&launcher->loop, job, options->policy,
                                signal_tasks,    say, .call_roll = call_roll};
    outcome_start(outcome);
    launcher->spawner = (struct spawner){job, &launcher->carriers, .outcome = outcome};

    launcher->forwards_input = *job->routes[0].login || isatty(STDIN_FILENO);
    launcher->carriers =
        (struct carriers){&launcher->loop, job,
                          .own_node = -1,  .input = launcher->forwards_input ? -1 : STDIN_FILENO,
                          .files = files,  .on_line = on_line,
                          .on_end = on_end};
    startup_begin(&launcher->startup, job, &launcher->carriers, outcome);
    /* This comes last, so that the daemons on this machine do not inherit the files. */
    output_open(&launcher->output, &launcher->loop, &options->style, job);
}

int launcher_run(struct job *job, const struct options *options) {
    static struct launcher launcher;
    start(&launcher, job, options);
    while ((launcher.carriers.left || !launcher.is_over) && !launcher.gave_up) turn(&launcher);
    carriers_abandon(&launcher.carriers);
    if (*launcher.outcome.message) output_say(&launcher.output, launcher.outcome.message);
    flush_output(&launcher);
    while (output_backlog(&launcher.output) && !launcher.gave_up) turn(&launcher);
    return launcher.outcome.status;
}
