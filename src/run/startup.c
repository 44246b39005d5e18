#include "run/startup.h"

#include <stdlib.h>

#include "base/hostlist.h"
#include "base/util.h"

#define FIRST_DRAW SECOND
#define REDRAW (200 * MILLISECOND)

enum { MOST_NAMED = 1024 };

void name_nodes(const struct job *job, const struct rankset *nodes, char text[NODE_NAMES_SIZE]) {
    const char *names[MOST_NAMED];
    int count = 0;
    for (int node = -1; count < MOST_NAMED && (node = rankset_next(nodes, node)) >= 0;)
        names[count++] = job->hosts.items[node];
    struct text folded = text_in(text, NODE_NAMES_SIZE);
    hostlist_fold(names, count, &folded);
    if (count < rankset_count(nodes))
        text_add(&folded, " and %d more", rankset_count(nodes) - count);
}

static void on_limit(struct timer *timer) {
    struct startup *startup = CONTAINER_OF(timer, struct startup, limit);
    const struct job *job = startup->carriers->job;
    char names[NODE_NAMES_SIZE];
    name_nodes(job, &startup->awaited, names);
    outcome_fail(startup->outcome, STATUS_LAUNCHER,
                 "cannot start on %s: no answer within %g s; --start-timeout waits longer", names,
                 (double)job->start_timeout / SECOND);
}

static void on_redraw(struct timer *timer) {
    struct startup *startup = CONTAINER_OF(timer, struct startup, redraw);
    const struct job *job = startup->carriers->job;
    loop_after(startup->carriers->loop, timer, REDRAW);
    if (!progress_is_visible()) return;
    char names[NODE_NAMES_SIZE];
    name_nodes(job, &startup->awaited, names);
    char *text =
        format_text("%d of %d nodes are up; waiting for %s",
                    job->hosts.count - rankset_count(&startup->awaited), job->hosts.count, names);
    progress_show(&startup->progress, text);
    free(text);
}

void startup_begin(struct startup *startup, struct job *job, struct carriers *carriers,
                   struct outcome *outcome) {
    struct loop *loop = carriers->loop;
    *startup = (struct startup){carriers, outcome, .awaited = {.pool = loop->pool},
                                .limit = {.fire = on_limit}, .redraw = {.fire = on_redraw}};
    if (!job->one_machine) exchange_begin(&startup->exchange);
    memcpy(job->public_key, startup->exchange.public_key, KEY_SIZE);
    struct writer writer = {.pool = loop->pool};
    job_encode(job, &writer);
    rankset_add_range(&startup->awaited, 0, job->hosts.count - 1);
    must(writer.failed || startup->awaited.failed ? NULL : &writer);
    carriers_open(carriers, writer.bytes.data, writer.bytes.size);
    slice_drop(&writer.bytes);
    carriers_add(carriers, &startup->awaited);
    loop_after(loop, &startup->limit, job->start_timeout);
    loop_after(loop, &startup->redraw, FIRST_DRAW);
}

static void send_keys(struct startup *startup, int node, const struct frame *ready) {
    struct carriers *carriers = startup->carriers;
    struct writer keys = {.pool = carriers->loop->pool};
    job_encode_keys(carriers->job, &keys);
    must(keys.failed ? NULL : &keys);
    struct queue sealed = {0};
    if (ready->size == KEY_SIZE &&
        exchange_seal(&startup->exchange, ready->bytes, keys.bytes.data, keys.bytes.size, &sealed))
        carriers_send(carriers, &(struct frame){DOWN_KEYS, node, 0, sealed.data, sealed.size});
    else
        outcome_fail(startup->outcome, STATUS_LAUNCHER, "%s sent no usable public key",
                     carriers->job->hosts.items[node]);
    queue_clear(&sealed);
    slice_drop(&keys.bytes);
}

bool startup_on_frame(struct startup *startup, int node, const struct frame *frame) {
    if (startup->outcome->state != JOB_RUNNING || !rankset_has(&startup->awaited, node))
        return false;
    if (frame->type == UP_ROOTS && frame->size == sizeof startup->roots)
        memcpy(&startup->roots, frame->bytes, frame->size);
    if (frame->type != UP_READY) return false;
    if (startup->exchange.pair) send_keys(startup, node, frame);
    if (startup->outcome->state != JOB_RUNNING) return false;
    rankset_remove(&startup->awaited, node);
    must(startup->awaited.failed ? NULL : startup);
    if (!rankset_is_empty(&startup->awaited)) return false;
    startup_end(startup);
    carriers_send(startup->carriers,
                  &(struct frame){DOWN_START, .bytes = (const char *)&startup->roots,
                                  .size = sizeof startup->roots});
    return true;
}

void startup_end(struct startup *startup) {
    timer_stop(&startup->limit);
    timer_stop(&startup->redraw);
    progress_hide(&startup->progress);
    exchange_end(&startup->exchange);
}
