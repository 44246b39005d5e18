/* The node daemon of a miniature resource manager, with convene in its libuv loop. It runs the
 * commands that the controller launches, and submits their exit statuses. */
#include <convene.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <uv.h>

#include "protocol.h"

static convene_context *context;
static uv_poll_t readable;
static uv_timer_t due;
static uv_prepare_t before_sleep;
static int exit_status;

struct task {
    uv_process_t process;
    uint32_t job;
};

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

static void on_reported(convene_op *op, void *arg) {
    (void)arg;
    if (convene_op_status(op) != CONVENE_OK)
        fprintf(stderr, "daemon: %s\n", convene_op_message(op));
    convene_op_free(op);
}

static void free_task(uv_handle_t *process) { free(process); }

static void on_task_exit(uv_process_t *process, int64_t status, int signal) {
    struct completion completion = {((struct task *)process)->job,
                                    signal ? 128 + signal : (int32_t)status};
    convene_op *op;
    if (convene_submit(convene_world(context), TOPIC_COMPLETION, &completion, sizeof completion,
                       &op) == CONVENE_OK)
        convene_then(op, on_reported, NULL);
    else
        fprintf(stderr, "daemon: %s\n", convene_last_error(context));
    uv_close((uv_handle_t *)process, free_task);
}

static int spawn(const struct launch *launch) {
    struct task *task = malloc(sizeof *task);
    if (!task) return UV_ENOMEM;
    task->job = launch->job;
    uv_stdio_container_t stdio[] = {{.flags = UV_IGNORE},
                                    {.flags = UV_INHERIT_FD, .data.fd = 1},
                                    {.flags = UV_INHERIT_FD, .data.fd = 2}};
    uv_process_options_t options = {.exit_cb = on_task_exit,
                                    .file = "/bin/sh",
                                    .args = (char *[]){"sh", "-c", (char *)launch->command, NULL},
                                    .stdio_count = 3,
                                    .stdio = stdio};
    int status = uv_spawn(uv_default_loop(), &task->process, &options);
    if (status != 0) uv_close((uv_handle_t *)&task->process, free_task);
    return status;
}

static void on_launch(convene_request *request, void *arg) {
    (void)arg;
    size_t size;
    const char *data = convene_request_data(request, &size);
    bool is_sound = convene_request_rank(request) == 0 && size > offsetof(struct launch, command) &&
                    data[size - 1] == '\0';
    int status = is_sound ? spawn((const void *)data) : UV_EINVAL;
    const char *reason = status ? uv_strerror(status) : "";
    convene_reply(request, status, reason, strlen(reason));
}

static void on_quit(convene_request *request, void *arg) {
    (void)arg;
    convene_reply(request, 0, NULL, 0);
    uv_stop(uv_default_loop());
}

static void on_event(convene_event event, int rank, void *arg) {
    (void)rank, (void)arg;
    if (event != CONVENE_EVENT_FAILED) return;
    fprintf(stderr, "daemon: %s\n", convene_last_error(context));
    exit_status = 1;
    uv_stop(uv_default_loop());
}

int main(void) {
    convene_error error;
    if (convene_open(NULL, &context, &error) != CONVENE_OK) {
        fprintf(stderr, "daemon: %s\n", error.text);
        return 1;
    }
    uv_loop_t *loop = uv_default_loop();
    if (convene_serve(convene_world(context), TOPIC_LAUNCH, on_launch, NULL) ||
        convene_serve(convene_world(context), TOPIC_QUIT, on_quit, NULL) ||
        convene_on_event(context, on_event, NULL) || !loop ||
        uv_poll_init(loop, &readable, convene_fd(context))) {
        fprintf(stderr, "daemon: cannot set up its loop\n");
        return 1;
    }
    uv_poll_start(&readable, UV_READABLE, on_readable);
    uv_timer_init(loop, &due);
    uv_prepare_init(loop, &before_sleep);
    uv_prepare_start(&before_sleep, set_timer);
    uv_run(loop, UV_RUN_DEFAULT);
    uv_poll_stop(&readable);
    convene_close(context);
    return exit_status;
}
