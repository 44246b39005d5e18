/* A daemon with an epoll loop of its own. On each tick of its timer it adds up the members' load,
 * and it never blocks, not even to leave.
 *     convene-run -n 4 own_loop */
#include <convene.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

enum { TICKS = 3 };

static convene_context *context;
static int started, ended, failures;
static bool is_running = true;

static void on_shutdown(convene_op *op, void *arg) {
    (void)arg;
    convene_op_free(op);
    is_running = false;
}

static void on_load(convene_op *op, void *arg) {
    (void)arg;
    if (convene_op_status(op) != CONVENE_OK) {
        fprintf(stderr, "%s\n", convene_op_message(op));
        failures++;
    } else if (convene_rank(convene_world(context)) == 0) {
        printf("total load %d\n", *(const int32_t *)convene_result(op, 0, NULL));
    }
    convene_op_free(op);
    if (++ended < TICKS) return;
    is_running = convene_shutdown(context, &op) == CONVENE_OK;
    convene_then(op, on_shutdown, NULL);
}

static void on_tick(int timer) {
    uint64_t ticks;
    if (read(timer, &ticks, sizeof ticks) < 0 || started == TICKS) return;
    int32_t load = ++started;
    convene_op *op;
    is_running = convene_allreduce(convene_world(context), &load, 1, CONVENE_INT32, CONVENE_SUM,
                                   &op) == CONVENE_OK;
    convene_then(op, on_load, NULL);
}

int main(void) {
    convene_error error;
    if (convene_open(NULL, &context, &error) != CONVENE_OK) {
        fprintf(stderr, "%s\n", error.text);
        return 1;
    }
    int loop = epoll_create1(EPOLL_CLOEXEC);
    int timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    timerfd_settime(timer, 0, &(struct itimerspec){{0, 20000000}, {0, 20000000}}, NULL);
    epoll_ctl(loop, EPOLL_CTL_ADD, timer, &(struct epoll_event){EPOLLIN, {.fd = timer}});
    epoll_ctl(loop, EPOLL_CTL_ADD, convene_fd(context), &(struct epoll_event){EPOLLIN, {.fd = -1}});

    while (is_running) {
        struct epoll_event event;
        if (epoll_wait(loop, &event, 1, convene_poll_timeout(context)) == 1 &&
            event.data.fd == timer)
            on_tick(timer);
        convene_progress(context);
    }
    convene_close(context);
    return failures > 0 || ended < TICKS;
}
