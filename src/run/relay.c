#include "run/relay.h"

#include <sys/signalfd.h>
#include <unistd.h>

#include "base/util.h"
#include "run/carrier.h"

#define BACKLOG MIB
/* Once the job is over, a relay waits this long for silent carriers. */
#define EXIT_WAIT (10 * SECOND)

struct relay {
    struct loop loop;
    struct job job;
    struct carriers carriers;
    struct queue inbox, lines;
    int signals;
    struct timer exit_limit;
    bool gave_up;
};

static void hang_up(struct relay *relay) {
    if (relay->carriers.has_hung_up) return;
    watch(&relay->loop, STDIN_FILENO, 0, NULL, NULL);
    carriers_hang_up(&relay->carriers);
    loop_after(&relay->loop, &relay->exit_limit, EXIT_WAIT);
}

static void on_exit_limit(struct timer *timer) {
    CONTAINER_OF(timer, struct relay, exit_limit)->gave_up = true;
}

static void on_line(struct carriers *carriers, const struct line *line) {
    struct relay *relay = CONTAINER_OF(carriers, struct relay, carriers);
    line_put(&relay->lines, line);
    if (carriers->has_hung_up) loop_after(&relay->loop, &relay->exit_limit, EXIT_WAIT);
}

static void on_end(struct carriers *carriers, const struct rankset *nodes, const char *how,
                   bool unreached) {
    RANKSET_EACH (node, nodes)
        on_line(carriers,
                &(struct line){unreached ? LINE_UNREACHED : LINE_END, node, how, strlen(how)});
}

static void pass_down(struct relay *relay) {
    for (struct frame frame; frame_take(&relay->inbox, &frame);)
        carriers_send(&relay->carriers, &frame);
}

static void on_down(void *owner, void *token, unsigned events) {
    (void)token, (void)events;
    struct relay *relay = owner;
    if (queue_read(&relay->inbox, STDIN_FILENO) < 0) hang_up(relay);
    pass_down(relay);
}

static void on_signal(void *owner, void *token, unsigned events) {
    (void)token, (void)events;
    struct relay *relay = owner;
    struct signalfd_siginfo info;
    if (read(relay->signals, &info, sizeof info) == sizeof info) carriers_reap(&relay->carriers);
}

static void flush(void *owner, void *token, unsigned events) {
    (void)token, (void)events;
    struct relay *relay = owner;
    if (queue_write(&relay->lines, STDOUT_FILENO, SIZE_MAX) < 0) {
        queue_clear(&relay->lines);
        hang_up(relay);
    }
    watch(&relay->loop, STDOUT_FILENO, relay->lines.size ? CONVENE_WRITABLE : 0, flush, relay);
    carriers_pause(&relay->carriers, relay->lines.size > BACKLOG);
}

void relay_run(const char *text) {
    static struct relay relay = {.exit_limit = {.fire = on_exit_limit}};
    struct frame description = job_receive(&relay.job, &relay.inbox, STDIN_FILENO);
    open_loop(&relay.loop);
    struct rankset nodes = {.pool = relay.loop.pool};
    convene_error error;
    if (rankset_parse(&nodes, text, relay.job.hosts.count, &error) != CONVENE_OK)
        die(STATUS_LAUNCHER, "--relay: %s", error.text);
    signal(SIGPIPE, SIG_IGN);
    relay.signals = catch_signals((const int[]){SIGCHLD, 0});
    relay.carriers = (struct carriers){&relay.loop,        &relay.job, rankset_next(&nodes, -1), -1,
                                       raise_file_limit(), on_line,    .on_end = on_end};
    carriers_open(&relay.carriers, description.bytes, description.size);
    carriers_add(&relay.carriers, &nodes);
    set_nonblocking(STDIN_FILENO);
    set_nonblocking(STDOUT_FILENO);
    watch(&relay.loop, relay.signals, CONVENE_READABLE, on_signal, &relay);
    watch(&relay.loop, STDIN_FILENO, CONVENE_READABLE, on_down, &relay);
    pass_down(&relay);
    while ((relay.carriers.left || relay.lines.size) && !relay.gave_up) {
        turn_loop(&relay.loop, -1);
        flush(&relay, NULL, 0);
    }
    carriers_abandon(&relay.carriers);
    _exit(0);
}
