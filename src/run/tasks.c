#include "run/tasks.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

#include "base/util.h"
#include "run/bootstrap.h"
#include "run/nesting.h"
#include "run/process.h"
#include "run/variables.h"

#define LONGEST_LINE (4 * MIB)
/* At a terminal an unfinished line may be a prompt, and is shown after this long. */
#define PROMPT_DELAY (250 * MILLISECOND)
/* A line that redraws itself is shown this often. The wait keeps a CR with the LF after it. */
#define REDRAW_DELAY (100 * MILLISECOND)

struct stream {
    struct daemon *daemon;
    int rank;
    int number; /* is 1 for output, and 2 for errors */
    int fd;
    struct queue held; /* holds no newline between events */
    bool redraws;      /* it holds a carriage return */
    int64_t read_at;
};

struct task {
    int rank;
    pid_t pid; /* is 0 unless it runs */
    struct stream streams[2];
};

/* A child inherits these. A descriptor of -1 means none. */
struct inheritance {
    int standard[3];
    int pmi;
    struct strings environment;
    const struct affinity *affinity;
};

struct exec_error {
    int rank, number, in_chdir;
};

static void forward(struct stream *stream, size_t size) {
    if (!size) return;
    daemon_send(stream->daemon,
                &(struct frame){UP_OUTPUT, stream->rank, stream->number, stream->held.data, size});
    queue_take(&stream->held, size);
    stream->redraws = false;
}

static void close_stream(struct stream *stream) {
    if (stream->fd < 0) return;
    forward(stream, stream->held.size);
    queue_clear(&stream->held);
    unwatch_and_close(&stream->daemon->loop, &stream->fd);
    stream->daemon->open_streams--;
}

static size_t read_stream(struct stream *stream) {
    struct daemon *daemon = stream->daemon;
    struct queue *held = &stream->held;
    ssize_t got = stream->fd < 0 ? 0 : queue_read(held, stream->fd);
    if (got < 0) close_stream(stream);
    if (got <= 0) return 0;
    const char *newline = memrchr(held->data + held->size - got, '\n', (size_t)got);
    if (daemon->job.tasks + daemon->job.spawned == 1 || (!newline && held->size > LONGEST_LINE))
        forward(stream, held->size);
    else if (newline)
        forward(stream, (size_t)(newline + 1 - held->data));
    stream->read_at = daemon->loop.now;
    size_t fresh = MIN(held->size, (size_t)got);
    stream->redraws |= memchr(held->data + held->size - fresh, '\r', fresh) != NULL;
    if (stream->redraws) loop_within(&daemon->loop, &daemon->prompts, REDRAW_DELAY);
    if (held->size && daemon->job.terminal)
        loop_within(&daemon->loop, &daemon->prompts, PROMPT_DELAY);
    return (size_t)got;
}

/* Reads no more than a pipe can hold, since a process that the task left behind may keep
 * writing. */
static void drain(struct stream *stream) {
    for (size_t total = 0, got = 1; got && total <= MIB; total += got) got = read_stream(stream);
}

static void on_stream(void *owner, void *token, unsigned events) {
    (void)token, (void)events;
    read_stream(owner);
}

static void watch_stream(struct stream *stream) {
    struct daemon *daemon = stream->daemon;
    watch(&daemon->loop, stream->fd, daemon->is_paused ? 0 : CONVENE_READABLE, on_stream, stream);
}

static struct stream *nth_stream(const struct daemon *daemon, int index) {
    return index < 2 * daemon->task_count ? &daemon->tasks[index / 2]->streams[index % 2] : NULL;
}

static void on_prompts(struct timer *timer) {
    struct daemon *daemon = CONTAINER_OF(timer, struct daemon, prompts);
    struct stream *stream;
    for (int i = 0; (stream = nth_stream(daemon, i)); i++) {
        if (!stream->held.size || !(stream->redraws || daemon->job.terminal)) continue;
        if (!daemon->is_paused &&
            (stream->redraws || daemon->loop.now - stream->read_at >= PROMPT_DELAY))
            forward(stream, stream->held.size);
        else
            loop_within(&daemon->loop, timer, PROMPT_DELAY);
    }
}

void tasks_pause(struct daemon *daemon, bool pause) {
    if (pause == daemon->is_paused) return;
    daemon->is_paused = pause;
    struct stream *stream;
    for (int i = 0; (stream = nth_stream(daemon, i)); i++) watch_stream(stream);
}

void tasks_close(struct daemon *daemon) {
    struct stream *stream;
    for (int i = 0; (stream = nth_stream(daemon, i)); i++) {
        drain(stream);
        close_stream(stream);
    }
    unwatch_and_close(&daemon->loop, &daemon->input);
}

static void on_input(void *owner, void *token, unsigned events) {
    (void)token, (void)events;
    struct daemon *daemon = owner;
    struct queue *queue = &daemon->input_queue;
    if (queue_write(queue, daemon->input, SIZE_MAX) < 0) {
        unwatch_and_close(&daemon->loop, &daemon->input);
        return;
    }
    watch(&daemon->loop, daemon->input, queue->size ? CONVENE_WRITABLE : 0, on_input, daemon);
    if (!queue->size) daemon_send(daemon, &(struct frame){.type = UP_INPUT});
}

void tasks_feed(struct daemon *daemon, const char *bytes, size_t size) {
    if (!size) unwatch_and_close(&daemon->loop, &daemon->input);
    if (daemon->input < 0) return;
    queue_add(&daemon->input_queue, bytes, size);
    on_input(daemon, NULL, 0);
}

/* Programs that see a terminal print each line at once, as they would without a launcher. */
static bool open_terminal(int ends[2]) {
    ends[0] = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (ends[0] < 0) return false;
    unlockpt(ends[0]);
    ends[1] = ioctl(ends[0], TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
    struct termios modes;
    if (ends[1] < 0 || tcgetattr(ends[1], &modes) != 0) {
        close(ends[0]);
        return false;
    }
    cfmakeraw(&modes);
    tcsetattr(ends[1], TCSANOW, &modes);
    return true;
}

static bool open_streams(struct daemon *daemon, struct task *task, int standard[3]) {
    int ends[2];
    for (int number = 1; number <= 2; number++) {
        bool terminal = number == STDOUT_FILENO && daemon->job.terminal && open_terminal(ends);
        if (!terminal && pipe2(ends, O_CLOEXEC) != 0) return false;
        struct stream *stream = &task->streams[number - 1];
        *stream = (struct stream){daemon, task->rank, number, .fd = ends[0]};
        standard[number] = ends[1];
        daemon->open_streams++;
        set_nonblocking(stream->fd);
        watch_stream(stream);
    }
    if (task->rank != 0) return true;
    standard[0] = daemon->input;
    daemon->input = -1;
    if (standard[0] >= 0) return true;
    if (pipe2(ends, O_CLOEXEC) != 0) return false;
    standard[0] = ends[0];
    daemon->input = ends[1];
    set_nonblocking(daemon->input);
    return true;
}

static const struct app *app_of(const struct daemon *daemon, int rank) {
    return &daemon->job.apps[job_app_of(&daemon->job, rank)];
}

/* This runs after a fork, and the daemon may have a thread that looks up a name. So it takes no
 * lock. */
static _Noreturn void become_task(const struct daemon *daemon, int rank, pid_t parent,
                                  const struct inheritance *inheritance) {
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent) _exit(STATUS_LAUNCHER);
    for (int fd = 0; fd < 3; fd++)
        if (inheritance->standard[fd] >= 0) dup2(inheritance->standard[fd], fd);
    if (inheritance->pmi >= 0) dup2(inheritance->pmi, daemon->pmi_number);
    setrlimit(RLIMIT_NOFILE, &daemon->files);
    restore_signals();

    const struct affinity *affinity = inheritance->affinity;
    if (affinity->set) sched_setaffinity(0, affinity->size, affinity->set);

    const struct app *app = app_of(daemon, rank);
    char **command = app->command.items;
    environ = inheritance->environment.items;
    bool entered = !*app->directory || chdir(app->directory) == 0;
    if (entered) execvp(command[0], command);
    /* As with mpirun and srun, a bare name may also be a program in the working directory. */
    if (entered && errno == ENOENT && !strchr(command[0], '/')) execv(command[0], command);
    struct exec_error error = {rank, errno, !entered};
    bool told = write(daemon->exec_errors[1], &error, sizeof error) == sizeof error;
    _exit(told && error.number == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN);
}

/* A task that is itself a launcher gets no rank in this job. */
static bool describe_task(struct daemon *daemon, int rank, int local_rank,
                          struct inheritance *inheritance) {
    struct strings *environment = &inheritance->environment;
    const struct app *app = app_of(daemon, rank);
    strings_add_all(environment, &daemon->environment);
    variables_add_task(daemon, rank, local_rank, environment);
    bool is_launcher = nesting_is_launcher(app->command.items[0]);
    if (!is_launcher && !bootstrap_add_task(daemon, rank, environment, &inheritance->pmi))
        return false;
    nesting_note_added(environment, daemon->inherited);
    if (is_launcher) nesting_forget(environment);
    environment_put_all(environment, &app->environment);
    return true;
}

static bool fork_task(struct daemon *daemon, struct task *task, struct inheritance *inheritance) {
    pid_t parent = getpid();
    pid_t pid = open_streams(daemon, task, inheritance->standard) ? fork() : -1;
    if (pid == 0) become_task(daemon, task->rank, parent, inheritance);
    if (pid < 0) {
        daemon_fail(daemon, task->rank, STATUS_LAUNCHER, "cannot be started: %s", strerror(errno));
        return false;
    }
    setpgid(pid, pid); /* a signal may come before the child has run */
    task->pid = pid;
    daemon->running++;
    return true;
}

/* Spawned tasks are not bound. */
static bool start_task(struct daemon *daemon, int rank, int local_rank) {
    static const struct affinity unbound;
    struct task *task = daemon->tasks[daemon->task_count++] = must(malloc(sizeof *task));
    *task = (struct task){.rank = rank, .streams = {{daemon, .fd = -1}, {daemon, .fd = -1}}};

    struct inheritance inheritance = {
        .standard = {-1, -1, -1},
        .pmi = -1,
        .affinity = rank < daemon->job.tasks ? &daemon->affinities[local_rank] : &unbound};
    bool started = describe_task(daemon, rank, local_rank, &inheritance) &&
                   fork_task(daemon, task, &inheritance);

    strings_clear(&inheritance.environment);
    for (int fd = 0; fd < 3; fd++)
        if (inheritance.standard[fd] >= 0) close(inheritance.standard[fd]);
    if (inheritance.pmi >= 0) close(inheritance.pmi);
    return started;
}

bool tasks_start_world(struct daemon *daemon, int first) {
    const struct job *job = &daemon->job;
    struct world world = job_world_of(job, first);
    int count = daemon->task_count + job_count_on(job, world, daemon->node);
    daemon->tasks = must(reallocarray(daemon->tasks, (size_t)count, sizeof(struct task *)));
    for (int rank = first, local_rank = 0; rank < first + world.tasks; rank++)
        if (job->node_of[rank] == daemon->node && !start_task(daemon, rank, local_rank++))
            return false;
    return true;
}

bool tasks_start(struct daemon *daemon) {
    if (pipe2(daemon->exec_errors, O_CLOEXEC | O_NONBLOCK) != 0) {
        daemon_fail(daemon, -1, STATUS_LAUNCHER, "cannot make a pipe: %s", strerror(errno));
        return false;
    }
    daemon->prompts.fire = on_prompts;
    return tasks_start_world(daemon, 0);
}

void tasks_signal(struct daemon *daemon, int number) {
    for (int i = 0; i < daemon->task_count; i++) {
        pid_t pid = daemon->tasks[i]->pid;
        if (pid && kill(-pid, number) != 0) kill(pid, number);
    }
}

void tasks_call_roll(struct daemon *daemon, int number) {
    for (int i = 0; i < daemon->task_count; i++) {
        const struct task *task = daemon->tasks[i];
        if (task->pid && !process_look_up(task->pid).is_exiting)
            daemon_send(daemon, &(struct frame){UP_ALIVE, task->rank, .number = number});
    }
}

static void report_exec_error(struct daemon *daemon) {
    struct exec_error error;
    if (read(daemon->exec_errors[0], &error, sizeof error) != sizeof error) return;
    const struct app *app = app_of(daemon, error.rank);
    if (error.in_chdir)
        daemon_fail(daemon, error.rank, STATUS_LAUNCHER, "cannot enter %s: %s", app->directory,
                    strerror(error.number));
    else
        daemon_fail(daemon, error.rank,
                    error.number == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN,
                    "cannot run %s: %s", app->command.items[0], strerror(error.number));
}

/* All that a task did is reported before its end. */
static void report_end(struct daemon *daemon, pid_t pid, int status) {
    for (int i = 0; i < daemon->task_count; i++) {
        struct task *task = daemon->tasks[i];
        if (task->pid != pid) continue;
        task->pid = 0;
        daemon->running--;
        drain(&task->streams[0]);
        drain(&task->streams[1]);
        if (status != 0) report_exec_error(daemon);
        bootstrap_task_ended(daemon, task->rank);
        daemon_send(daemon, &(struct frame){UP_EXITED, task->rank, .number = status});
    }
}

void tasks_reap(struct daemon *daemon, pid_t first) {
    int status;
    if (first > 0 && waitpid(first, &status, WNOHANG) == first) report_end(daemon, first, status);
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) report_end(daemon, pid, status);
}
