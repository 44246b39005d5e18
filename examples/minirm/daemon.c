/* The node daemon of a miniature resource manager, with convene in its libuv loop. As root it runs
 * jobs of any user. See convene-daemon(7).
 *
 * usage: daemon FOLDER      (where files are put, and tasks start) */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tasks.h"

static convene_context *context;
static struct job *jobs;
static uv_timer_t due;
static int exit_status;

static void on_readable(uv_poll_t *handle, int status, int events) {
    (void)handle, (void)status, (void)events;
    convene_progress(context);
}

static void on_due(uv_timer_t *handle) {
    (void)handle;
    convene_progress(context);
}

/* Any call may change the timeout, so it is read just before the loop sleeps. */
static void set_timer(uv_prepare_t *handle) {
    (void)handle;
    int timeout = convene_poll_timeout(context);
    if (timeout < 0)
        uv_timer_stop(&due);
    else
        uv_timer_start(&due, on_due, (uint64_t)timeout, 0);
}

/* Each of these serves a topic, and returns NULL or the reason why it failed. */
static const char *launch(const void *data, size_t size) {
    static convene_error error;
    const struct launch *launch = data;
    if (size < offsetof(struct launch, nodes) || launch->node_count > NODES_MAX ||
        size != offsetof(struct launch, nodes) + (size_t)launch->node_count * sizeof(int) ||
        launch->tasks < 1 || launch->tasks > TASKS_MAX || launch->command[TEXT_MAX - 1])
        return "the launch is malformed";
    struct job *job = job_start(context, launch, &error);
    if (!job) return error.text;
    job->next = jobs;
    jobs = job;
    return NULL;
}

static struct job **find_job(const int *number, size_t size) {
    struct job **slot = &jobs;
    while (*slot && (size != sizeof *number || (*slot)->number != *number)) slot = &(*slot)->next;
    return slot;
}

static const char *kill_job(const void *data, size_t size) {
    struct job *job = *find_job(data, size);
    if (job) job_kill(job);
    return NULL;
}

static const char *release(const void *data, size_t size) {
    struct job **slot = find_job(data, size);
    struct job *job = *slot;
    if (!job) return NULL;
    *slot = job->next;
    job_free(job);
    return NULL;
}

/* The rename ensures that a task never sees half of a file. */
static const char *store_file(const void *data, size_t size) {
    size_t start = strnlen(data, size) + 1;
    if (start > size || strchr(data, '/')) return "the file's name is malformed";
    char draft[] = ".draft-XXXXXX";
    int fd = mkstemp(draft);
    FILE *file = fd < 0 ? NULL : fdopen(fd, "w");
    bool is_whole = file && fchmod(fd, 0755) == 0 &&
                    fwrite((const char *)data + start, 1, size - start, file) == size - start;
    if (file && fclose(file) == 0 && is_whole && rename(draft, data) == 0) return NULL;
    const char *reason = strerror(errno);
    if (fd >= 0) unlink(draft);
    return reason;
}

static const char *quit(const void *data, size_t size) {
    (void)data, (void)size;
    uv_stop(uv_default_loop());
    return NULL;
}

static struct order {
    const char *topic;
    const char *(*obey)(const void *data, size_t size);
} orders[] = {{TOPIC_LAUNCH, launch},
              {TOPIC_KILL, kill_job},
              {TOPIC_RELEASE, release},
              {TOPIC_FILE, store_file},
              {TOPIC_QUIT, quit}};

static void on_order(convene_request *request, void *arg) {
    size_t size;
    const void *data = convene_request_data(request, &size);
    const char *reason = convene_request_rank(request) == 0
                             ? ((const struct order *)arg)->obey(data, size)
                             : "only the controller may ask that";
    convene_reply(request, reason != NULL, reason, reason ? strlen(reason) : 0);
}

static void on_jobs(convene_request *request, void *arg) {
    (void)arg;
    size_t count = 0;
    for (const struct job *job = jobs; job; job = job->next) count++;
    int *numbers = must(calloc(count + 1, sizeof *numbers));
    count = 0;
    for (const struct job *job = jobs; job; job = job->next) numbers[count++] = job->number;
    convene_reply(request, 0, numbers, count * sizeof *numbers);
    free(numbers);
}

static void on_event(convene_event event, int rank, void *arg) {
    (void)rank, (void)arg;
    if (event != CONVENE_EVENT_FAILED) return;
    warnx("%s", convene_last_error(context));
    exit_status = 1;
    uv_stop(uv_default_loop());
}

static void on_signal(uv_signal_t *handle, int signal) {
    (void)signal;
    uv_stop(handle->loop);
}

static bool serve_all(void) {
    convene_group *world = convene_world(context);
    for (size_t i = 0; i < sizeof orders / sizeof *orders; i++)
        if (convene_serve(world, orders[i].topic, on_order, &orders[i])) return false;
    return !convene_serve(world, TOPIC_JOBS, on_jobs, NULL) &&
           !convene_on_event(context, on_event, NULL);
}

int main(int argc, char **argv) {
    static uv_poll_t readable;
    static uv_prepare_t before_sleep;
    static uv_signal_t terminated;
    if (argc != 2) errx(2, "usage: daemon FOLDER");
    context = open_cluster();
    if ((mkdir(argv[1], 0755) && errno != EEXIST) || chdir(argv[1])) err(1, "%s", argv[1]);
    uv_loop_t *loop = uv_default_loop();
    if (!serve_all() || !loop || uv_poll_init(loop, &readable, convene_fd(context)) ||
        uv_signal_init(loop, &terminated))
        errx(1, "cannot set up the loop");
    uv_poll_start(&readable, UV_READABLE, on_readable);
    uv_signal_start(&terminated, on_signal, SIGTERM);
    uv_timer_init(loop, &due);
    uv_prepare_init(loop, &before_sleep);
    uv_prepare_start(&before_sleep, set_timer);
    uv_run(loop, UV_RUN_DEFAULT);
    uv_poll_stop(&readable);
    while (jobs) release(&jobs->number, sizeof jobs->number);
    convene_close(context);
    return exit_status;
}
