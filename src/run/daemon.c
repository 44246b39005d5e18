#include "run/daemon.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/run_folder.h"
#include "base/util.h"
#include "run/bootstrap.h"
#include "run/guard.h"
#include "run/roots.h"
#include "run/slurm.h"
#include "run/spawn.h"
#include "run/tasks.h"
#include "run/variables.h"

#define BACKLOG (256 * KIB)
/* The end of a job waits this long for filters that its tasks left behind, such as tee. */
#define LINGER (200 * MILLISECOND)

void daemon_send(struct daemon *daemon, const struct frame *frame) {
    frame_put(&daemon->frames, frame);
}

void daemon_fail(struct daemon *daemon, int rank, int status, const char *format, ...) {
    char text[1200];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    daemon_send(daemon, &(struct frame){UP_FAILED, rank, status, text, strlen(text)});
}

static void on_writable(void *owner, void *token, unsigned events) {
    (void)owner, (void)token, (void)events; /* every turn of the loop flushes */
}

static void flush(struct daemon *daemon) {
    struct queue *frames = &daemon->frames;
    if (frames->size)
        line_put(&daemon->lines,
                 &(struct line){LINE_FRAMES, daemon->node, frames->data, frames->size});
    queue_take(frames, frames->size);
    if (queue_write(&daemon->lines, daemon->up, SIZE_MAX) < 0) {
        queue_clear(&daemon->lines);
        daemon->is_ending = true;
    }
    watch(&daemon->loop, daemon->up, daemon->lines.size ? CONVENE_WRITABLE : 0, on_writable, NULL);
    tasks_pause(daemon, daemon->is_held || daemon->lines.size > BACKLOG);
}

static bool start(struct daemon *daemon) {
    const char *directory = daemon->job.directory;
    if (*directory && chdir(directory) != 0) {
        daemon_fail(daemon, -1, STATUS_LAUNCHER,
                    "cannot enter %s: %s; --chdir names another folder", directory,
                    strerror(errno));
        return false;
    }
    variables_add_job(daemon);
    return bootstrap_open(daemon, spawn_on_request) && tasks_start(daemon);
}

static void report_bindings(struct daemon *daemon) {
    const struct job *job = &daemon->job;
    const struct affinity *affinity = daemon->affinities;
    for (int rank = 0; job->binding.report && rank < job->tasks; rank++) {
        if (job->node_of[rank] != daemon->node) continue;
        const char *host = job->hosts.items[daemon->node];
        char *text = affinity->cpus ? format_text("rank %d on %s is bound to CPUs %s (%s)", rank,
                                                  host, affinity->cpus, affinity->parts)
                                    : format_text("rank %d on %s is not bound", rank, host);
        daemon_send(daemon, &(struct frame){UP_NOTE, .bytes = text, .size = strlen(text)});
        free(text);
        affinity++;
    }
}

/* Nodes that were made on one machine share its processors. */
static int plan_bindings(struct daemon *daemon, convene_error *error) {
    const struct job *job = &daemon->job;
    if (!daemon->local_size) return CONVENE_OK;
    int sharers = job->one_machine ? job->tasks : daemon->local_size;
    struct binding binding = job->binding;
    binding.shares_all =
        job->by_slurm &&
        slurm_cpus_per_task(&daemon->environment, job->routes[daemon->node].component) > 1;
    daemon->affinities = binding_plan(&binding, job->tasks, sharers, error);
    if (!daemon->affinities) return CONVENE_EINVAL;
    for (int rank = 0, local = 0; job->one_machine && rank < job->tasks; rank++) {
        if (job->node_of[rank] != daemon->node) continue;
        struct affinity other = daemon->affinities[local];
        daemon->affinities[local++] = daemon->affinities[rank];
        daemon->affinities[rank] = other;
    }
    report_bindings(daemon);
    return CONVENE_OK;
}

static void greet(struct daemon *daemon) {
    const struct job *job = &daemon->job;
    daemon->local_size = job_count_on(job, job_world_of(job, 0), daemon->node);
    convene_error error;
    if (plan_bindings(daemon, &error) != CONVENE_OK ||
        (daemon->node == 0 && roots_reserve(&daemon->roots, job, &error) != CONVENE_OK)) {
        daemon_fail(daemon, -1, STATUS_LAUNCHER, "%s", error.text);
        return;
    }
    if (daemon->node == 0)
        daemon_send(daemon, &(struct frame){UP_ROOTS, .bytes = (const char *)&daemon->roots,
                                            .size = sizeof daemon->roots});
    if (!job->one_machine) exchange_begin(&daemon->exchange);
    daemon_send(daemon,
                &(struct frame){UP_READY, .bytes = (const char *)daemon->exchange.public_key,
                                .size = daemon->exchange.pair ? KEY_SIZE : 0});
}

static void take_keys(struct daemon *daemon, const struct frame *frame) {
    struct queue opened = {0};
    bool is_sound = exchange_open(&daemon->exchange, daemon->job.public_key, frame->bytes,
                                  frame->size, &opened);
    struct reader reader = reader_of(opened.data, opened.size);
    if (!is_sound || !job_decode_keys(&daemon->job, &reader))
        daemon_fail(daemon, -1, STATUS_LAUNCHER, "the job's keys were changed on their way");
    queue_clear(&opened);
    exchange_end(&daemon->exchange);
}

static void obey(struct daemon *daemon) {
    for (struct frame frame; frame_take(&daemon->inbox, &frame);) {
        if (frame.type == DOWN_KEYS && frame.rank == daemon->node && daemon->exchange.pair) {
            take_keys(daemon, &frame);
        } else if (frame.type == DOWN_START && frame.size == sizeof daemon->roots) {
            memcpy(&daemon->roots, frame.bytes, frame.size);
            if (!daemon->job.key || !start(daemon)) daemon->is_ending = true;
        } else if (frame.type == DOWN_SIGNAL) {
            tasks_signal(daemon, frame.number);
        } else if (frame.type == DOWN_ROLL_CALL) {
            tasks_call_roll(daemon, frame.number);
        } else if ((frame.type == DOWN_SPAWN || frame.type == DOWN_SPAWNED) && daemon->bootstrap) {
            spawn_obey(daemon, &frame);
        } else if (frame.type == DOWN_PAUSE) {
            daemon->is_held = frame.number;
        } else if (frame.type == DOWN_INPUT && daemon->node == 0) {
            tasks_feed(daemon, frame.bytes, frame.size);
        }
    }
}

static void on_down(void *owner, void *token, unsigned events) {
    (void)token, (void)events;
    struct daemon *daemon = owner;
    if (queue_read(&daemon->inbox, daemon->down) >= 0) {
        obey(daemon);
        return;
    }
    unwatch_and_close(&daemon->loop, &daemon->down);
    daemon->is_ending = true;
}

static void on_signal(void *owner, void *token, unsigned events) {
    (void)token, (void)events;
    struct daemon *daemon = owner;
    struct signalfd_siginfo info;
    if (read(daemon->signals, &info, sizeof info) != sizeof info) return;
    int number = (int)info.ssi_signo;
    if (number == SIGCHLD)
        tasks_reap(daemon, (pid_t)info.ssi_pid);
    else
        daemon_fail(daemon, -1, STATUS_SIGNAL + number, "the daemon got signal %d (%s)", number,
                    strsignal(number));
}

/* Moves the launcher's channel off the standard streams, so that a library which prints or reads
 * cannot disturb it. */
static void take_channel(struct daemon *daemon) {
    daemon->down = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3);
    daemon->up = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3);
    int null = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (daemon->down < 0 || daemon->up < 0 || null < 0)
        die(STATUS_LAUNCHER, "cannot set up a daemon: %s", strerror(errno));
    daemon->pmi_number = daemon->down;
    dup2(null, STDIN_FILENO);
    dup2(STDERR_FILENO, STDOUT_FILENO);
    close(null);
}

static int find_node(const struct job *job, const char *text) {
    int node = slurm_find_node(job, text);
    if (node < 0 && !parse_number(text, 0, job->hosts.count - 1, &node))
        die(STATUS_LAUNCHER, "%s is not a node of this job", own_host_name());
    return node;
}

static char *make_folder(void) {
    for (int i = 0; i < RUN_FOLDER_PLACES; i++) {
        if (!run_folder_place(i)) continue;
        char *folder = format_text("%s/" RUN_FOLDER_PREFIX "XXXXXX", run_folder_place(i));
        if (mkdtemp(folder)) return folder;
        free(folder);
    }
    return NULL;
}

static void turn(struct daemon *daemon) {
    turn_loop(&daemon->loop, bootstrap_timeout(daemon));
    bootstrap_progress(daemon);
    flush(daemon);
}

static void on_linger(struct timer *timer) { (void)timer; }

static void end(struct daemon *daemon) {
    daemon->is_held = false;
    daemon->linger.fire = on_linger;
    loop_after(&daemon->loop, &daemon->linger, LINGER);
    while (!daemon->running && daemon->open_streams && timer_is_armed(&daemon->linger))
        turn(daemon);
    tasks_signal(daemon, SIGKILL);
    /* Once the PMIx server's process is gone, there is usually no child left to search /proc
     * for. */
    if (!daemon->running) bootstrap_close(daemon);
    guard_clean_up(NULL);
    tasks_close(daemon);
    for (flush(daemon); daemon->lines.size;) turn(daemon);

    bootstrap_close(daemon);
    guard_clean_up(daemon->folder);
}

void daemon_run(const char *node, int input) {
    static struct daemon daemon;
    daemon.input = input;
    take_channel(&daemon);
    job_receive(&daemon.job, &daemon.inbox, daemon.down);
    daemon.node = find_node(&daemon.job, node);
    daemon.folder = make_folder();
    guard_start(daemon.node, daemon.up, daemon.folder);

    daemon.files = raise_file_limit();
    variables_inherit(&daemon);
    open_loop(&daemon.loop);
    daemon.signals = catch_signals((const int[]){SIGCHLD, SIGTERM, SIGINT, SIGHUP, 0});
    set_nonblocking(daemon.down);
    set_nonblocking(daemon.up);
    watch(&daemon.loop, daemon.signals, CONVENE_READABLE, on_signal, &daemon);
    watch(&daemon.loop, daemon.down, CONVENE_READABLE, on_down, &daemon);

    greet(&daemon);
    obey(&daemon);
    for (flush(&daemon); !daemon.is_ending;) turn(&daemon);
    end(&daemon);
    _exit(0);
}
