#include "base/loop.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

#include "base/table.h"
#include "base/util.h"

enum { BATCH = 128 };

struct watch {
    int fd;
    unsigned events;
    unsigned noted; /* is nonzero exactly while the watch is in the loop's `noted` */
    loop_ready_fn *ready;
    void *owner, *token;
    struct watch *prev, *next;
    UT_hash_handle hh;
};

static bool system_random(void *bytes, size_t size) {
    for (unsigned char *at = bytes; size > 0;) {
        ssize_t got = getrandom(at, size, 0);
        if (got < 0 && errno != EINTR) return false;
        at += MAX(got, 0);
        size -= (size_t)MAX(got, 0);
    }
    return true;
}

int loop_open(struct loop *loop, const struct platform *platform, struct pool *pool,
              convene_error *error) {
    *loop = (struct loop){.platform = *platform, .pool = pool, .epoll = -1};
    loop->resumed_at = loop_tick(loop);
    if (platform->random)
        loop_random(loop, &loop->jitter, sizeof loop->jitter);
    else if (!system_random(&loop->jitter, sizeof loop->jitter))
        return error_set_errno(error, CONVENE_ESYSTEM, errno, "cannot get random bytes");
    if (platform->poller.size) return CONVENE_OK;
    loop->epoll = epoll_create1(EPOLL_CLOEXEC);
    if (loop->epoll >= 0) return CONVENE_OK;
    return error_set_errno(error, CONVENE_ESYSTEM, errno, "cannot create an epoll descriptor");
}

void loop_close(struct loop *loop) {
    while (loop->watches) loop_watch(loop, loop->watches->fd, 0, NULL, NULL, NULL);
    if (loop->epoll >= 0) close(loop->epoll);
    loop->epoll = -1;
}

int64_t loop_clock(const struct loop *loop) {
    if (loop->platform.clock) return loop->platform.clock(loop->platform.clock_arg) - loop->stalled;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * SECOND + now.tv_nsec - loop->stalled;
}

int64_t loop_tick(struct loop *loop) {
    int64_t now = loop_clock(loop);
    int64_t stall = loop->timing.stall;
    if (now - loop->now <= stall || !stall) return loop->now = now;
    int64_t due = MAX(timers_next(&loop->timers), loop->now);
    if (due >= now - stall) return loop->now = now;
    int64_t excess = now - stall - due;
    loop->stalled += excess;
    return loop->now = loop->resumed_at = now - excess;
}

void loop_random(struct loop *loop, void *bytes, size_t size) {
    if (loop->platform.random)
        loop->platform.random(bytes, size, loop->platform.random_arg);
    else
        system_random(bytes, size); /* this cannot fail, since it worked in loop_open */
}

int64_t loop_backoff(struct loop *loop, int64_t first, int attempt, int64_t cap) {
    int64_t delay = first;
    while (attempt-- > 0 && delay < cap) delay *= 2;
    delay = MIN(delay, cap);
    loop->jitter = hash_mix(loop->jitter, 0);
    return delay - (int64_t)(loop->jitter % (uint64_t)(delay / 2 + 1));
}

static struct watch *find(const struct loop *loop, int fd) {
    struct watch *watch;
    HASH_FIND_BYHASHVALUE(hh, loop->watches, &fd, sizeof fd, (unsigned)fd, watch);
    return watch;
}

static int tell_poller(struct loop *loop, const struct watch *watch, unsigned events) {
    const struct platform *platform = &loop->platform;
    if (events == watch->events) return CONVENE_OK;
    if (loop->epoll < 0) {
        if (!platform->poller.watch) return CONVENE_EUNSUPPORTED;
        return platform->poller.watch(watch->fd, events, platform->poller_arg) ? CONVENE_ESYSTEM
                                                                               : CONVENE_OK;
    }
    struct epoll_event event = {.data.fd = watch->fd};
    if (events & CONVENE_READABLE) event.events |= EPOLLIN;
    if (events & CONVENE_WRITABLE) event.events |= EPOLLOUT;
    int change = !events ? EPOLL_CTL_DEL : watch->events ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;
    return epoll_ctl(loop->epoll, change, watch->fd, &event) ? CONVENE_ESYSTEM : CONVENE_OK;
}

int loop_watch(struct loop *loop, int fd, unsigned events, loop_ready_fn *ready, void *owner,
               void *token) {
    struct pool *pool = loop->pool;
    struct watch *watch = find(loop, fd);
    if (!watch) {
        if (!events) return CONVENE_OK;
        watch = pool_zalloc(pool, sizeof *watch);
        if (!watch) return CONVENE_ENOMEM;
        watch->fd = fd;
        HASH_ADD_BYHASHVALUE(hh, loop->watches, fd, sizeof fd, (unsigned)fd, watch);
        if (TABLE_ADD_FAILED(watch)) {
            pool_free(watch);
            return CONVENE_ENOMEM;
        }
    }
    int status = tell_poller(loop, watch, events);
    if (status == CONVENE_OK || !events) watch->events = events;
    watch->ready = ready;
    watch->owner = owner;
    watch->token = token;
    if (!watch->events) {
        if (watch->noted) DL_DELETE(loop->noted, watch);
        HASH_DEL(loop->watches, watch);
        pool_free(watch);
    }
    return status;
}

int loop_note_ready(struct loop *loop, int fd, unsigned events) {
    struct watch *watch = find(loop, fd);
    if (!watch) return CONVENE_ENOTFOUND;
    if (!watch->noted && events) DL_APPEND(loop->noted, watch);
    watch->noted |= events;
    return CONVENE_OK;
}

static int serve_noted(struct loop *loop) {
    int count = 0;
    loop_tick(loop);
    for (; loop->noted && count < BATCH; count++) {
        struct watch *watch = loop->noted;
        unsigned events = watch->noted;
        DL_DELETE(loop->noted, watch);
        watch->noted = 0;
        watch->ready(watch->owner, watch->token, events);
    }
    return count;
}

int loop_poll(struct loop *loop, int milliseconds) {
    if (loop->epoll < 0) return serve_noted(loop);
    struct epoll_event batch[BATCH];
    int count = epoll_wait(loop->epoll, batch, BATCH, milliseconds);
    loop_tick(loop);
    for (int i = 0; i < count; i++) {
        /* The watch is looked up only now, since serving one descriptor may close another. */
        struct watch *watch = find(loop, batch[i].data.fd);
        if (!watch) continue;
        unsigned events = batch[i].events & (EPOLLERR | EPOLLHUP) ? watch->events : 0;
        if (batch[i].events & EPOLLIN) events |= CONVENE_READABLE;
        if (batch[i].events & EPOLLOUT) events |= CONVENE_WRITABLE;
        watch->ready(watch->owner, watch->token, events);
    }
    return MAX(count, 0);
}

void loop_log(const struct loop *loop, convene_log_level level, const char *format, ...) {
    if (!loop->platform.log || level > loop->platform.log_most) return;
    char line[1200];
    va_list args;
    va_start(args, format);
    vsnprintf(line, sizeof line, format, args);
    va_end(args);
    loop->platform.log(level, line, loop->platform.log_arg);
}
