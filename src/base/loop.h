/* The loop gives a context its memory, time, random numbers, descriptors, log and counters. */
#ifndef BASE_LOOP_H
#define BASE_LOOP_H

#include "base/error.h"
#include "base/pool.h"
#include "base/timer.h"
#include "base/timing.h"

/* The host may replace these. A NULL function means the default. */
struct platform {
    struct allocator allocator;
    convene_clock_fn clock;
    void *clock_arg;
    convene_random_fn random;
    void *random_arg;
    convene_poller poller;
    void *poller_arg;
    convene_log_fn log;
    void *log_arg;
    convene_log_level log_most;
};

enum { COUNTERS = CONVENE_COUNT_SHARED_OPS + 1 };

struct loop {
    struct platform platform;
    struct pool *pool;
    struct timers timers;
    struct timing timing;
    int64_t now;        /* is the time of the latest loop_tick */
    int64_t stalled;    /* is how far `now` is behind the host's clock */
    int64_t resumed_at; /* is when the latest stall ended, or the loop was opened */
    uint64_t jitter;
    int epoll; /* is -1 under the host's poller */
    struct watch *watches;
    struct watch *noted; /* lists the watches that the host's poller reported */
    uint64_t counters[COUNTERS];
};

typedef void loop_ready_fn(void *owner, void *token, unsigned events);

/* The loop must not move in memory. It does not own the pool. */
int loop_open(struct loop *loop, const struct platform *platform, struct pool *pool,
              convene_error *error);
void loop_close(struct loop *loop);

/* The loop's time leaves out stalls, during which the process was stopped or its host made no
 * progress. So a stall uses up no deadline, and makes no peer look silent. A timer that is long
 * overdue reveals a stall, and only loop_tick records it. */
int64_t loop_clock(const struct loop *loop);
int64_t loop_tick(struct loop *loop);
/* Returns the host's clock at the latest tick, stalls included. Stamps wrap around. */
static inline uint64_t loop_stamp(const struct loop *loop) {
    return (uint64_t)(loop->now + loop->stalled);
}
static inline void loop_after(struct loop *loop, struct timer *timer, int64_t delay) {
    timer_set(&loop->timers, timer, loop->now + delay);
}
/* Arms the timer, unless it is armed to fire sooner. */
static inline void loop_within(struct loop *loop, struct timer *timer, int64_t delay) {
    timer_set_by(&loop->timers, timer, loop->now + delay);
}

void loop_random(struct loop *loop, void *bytes, size_t size);
/* Doubles `first` for each attempt, up to `cap`, and returns a random time from half to all of
 * that. */
int64_t loop_backoff(struct loop *loop, int64_t first, int attempt, int64_t cap);

/* Watches `fd`, level-triggered, or forgets it if `events` is 0. `ready` may be called
 * needlessly. */
int loop_watch(struct loop *loop, int fd, unsigned events, loop_ready_fn *ready, void *owner,
               void *token);
int loop_note_ready(struct loop *loop, int fd, unsigned events);
/* Waits at most that many ms (not at all under the host's poller), ticks, and serves a bounded
 * number of descriptors. Returns how many it served. */
int loop_poll(struct loop *loop, int milliseconds);

void loop_log(const struct loop *loop, convene_log_level level, const char *format, ...)
    PRINTF_LIKE(3);

#endif
