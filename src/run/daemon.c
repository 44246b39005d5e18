#include "run/daemon.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/util.h"
#include "run/bootstrap.h"
#include "run/guard.h"
#include "run/roots.h"
#include "run/tasks.h"

#define BACKLOG (256 * KIB)
/* How long the end of a job waits for filters that its tasks left behind, such as tee. */
#define LINGER (200 * MILLISECOND)

enum { CLOSE_SECONDS = 3 };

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
    lines_put(&daemon->lines, daemon->node, &daemon->frames);
    if (queue_write(&daemon->lines, daemon->up, SIZE_MAX) < 0) {
        queue_clear(&daemon->lines);
        daemon->is_ending = true;
    }
    watch(&daemon->loop, daemon->up, daemon->lines.size ? CONVENE_WRITABLE : 0, on_writable, NULL);
    tasks_pause(daemon, daemon->lines.size > BACKLOG);
}

static bool start(struct daemon *daemon) {
    const char *directory = daemon->job.directory;
    if (*directory && chdir(directory) != 0) {
        daemon_fail(daemon, -1, STATUS_LAUNCHER,
                    "cannot enter %s: %s; --chdir names another folder", directory,
                    strerror(errno));
        return false;
    }
    return bootstrap_open(daemon) && tasks_start(daemon);
}

static void greet(struct daemon *daemon) {
    struct frame ready = {.type = UP_READY};
    if (daemon->node == 0) {
        convene_error error;
        if (roots_reserve(&daemon->roots, &daemon->job, &error) != CONVENE_OK) {
            daemon_fail(daemon, -1, STATUS_LAUNCHER, "%s", error.text);
            return;
        }
        ready.bytes = (const char *)&daemon->roots;
        ready.size = sizeof daemon->roots;
    }
    daemon_send(daemon, &ready);
}

static void obey(struct daemon *daemon) {
    for (struct frame frame; frame_take(&daemon->inbox, &frame);) {
        if (frame.type == DOWN_START && frame.size == sizeof daemon->roots) {
            memcpy(&daemon->roots, frame.bytes, frame.size);
            if (!start(daemon)) daemon->is_ending = true;
        } else if (frame.type == DOWN_SIGNAL) {
            tasks_signal(daemon, frame.number);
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

/* Nothing that prints or reads by accident, in a library say, may reach the launcher. */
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

static void read_job(struct daemon *daemon) {
    struct frame frame;
    while (!frame_take(&daemon->inbox, &frame))
        if (queue_read(&daemon->inbox, daemon->down) < 0) _exit(0);
    if (frame.type != DOWN_JOB || !job_decode(&daemon->job, frame.bytes, frame.size))
        die(STATUS_LAUNCHER, "%s has release " CONVENE_VERSION ", and the launcher another",
            own_host_name());
}

static int find_node(const struct job *job, int node) {
    const char *name = getenv("SLURMD_NODENAME");
    for (int i = 0; node == NODE_FROM_SLURM && name && i < job->hosts.count; i++)
        if (strcmp(name, job->hosts.items[i]) == 0) node = i;
    if (node < 0 || node >= job->hosts.count)
        die(STATUS_LAUNCHER, "%s is not a node of this job", name ? name : own_host_name());
    return node;
}

/* In memory if possible, as Open MPI keeps its shared segments there. */
static char *make_folder(void) {
    const char *const places[] = {"/dev/shm", getenv("TMPDIR"), "/tmp"};
    for (size_t i = 0; i < LENGTH_OF(places); i++) {
        if (!places[i] || places[i][0] != '/') continue;
        char *folder = format_text("%s/convene-run.XXXXXX", places[i]);
        if (mkdtemp(folder)) return folder;
        free(folder);
    }
    return NULL;
}

/* The daemon takes the tasks' environment too, so that libpmix is set up alike on both sides. */
static void build_environment(struct daemon *daemon) {
    struct strings *list = &daemon->environment;
    for (char **variable = environ; *variable; variable++)
        if (!job_withholds(*variable)) strings_add(list, "%s", *variable);
    for (int i = 0; i < daemon->job.environment.count; i++)
        environment_put(list, daemon->job.environment.items[i]);
    static struct strings own;
    for (int i = 0; i < list->count; i++) strings_add(&own, "%s", list->items[i]);
    environ = own.items;
}

static void turn(struct daemon *daemon) {
    turn_loop(&daemon->loop, bootstrap_timeout(daemon));
    bootstrap_progress(daemon);
    flush(daemon);
}

static void on_linger(struct timer *timer) { (void)timer; }

static void end(struct daemon *daemon) {
    daemon->linger.fire = on_linger;
    loop_after(&daemon->loop, &daemon->linger, LINGER);
    while (!daemon->running && daemon->open_streams && timer_is_armed(&daemon->linger))
        turn(daemon);
    tasks_signal(daemon, SIGKILL);
    guard_sweep(NULL);
    tasks_close(daemon);
    for (flush(daemon); daemon->lines.size;) turn(daemon);

    /* libpmix has been seen to hang on its way out. The guard cleans up just as well. */
    restore_signals();
    signal(SIGPIPE, SIG_IGN);
    alarm(CLOSE_SECONDS);
    bootstrap_close(daemon);
    guard_sweep(daemon->folder);
}

void daemon_run(int node, int input) {
    static struct daemon daemon;
    daemon.input = input;
    take_channel(&daemon);
    read_job(&daemon);
    daemon.node = find_node(&daemon.job, node);
    if (daemon.job.mpi & MPI_PMIX) daemon.folder = make_folder();
    guard_start(daemon.node, daemon.up, daemon.folder);

    daemon.files = raise_file_limit();
    build_environment(&daemon);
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
