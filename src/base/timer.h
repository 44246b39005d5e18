/* Timers form an intrusive pairing heap, so arming one never allocates and cannot fail. */
#ifndef BASE_TIMER_H
#define BASE_TIMER_H

#include <stdbool.h>
#include <stdint.h>

/* A timer starts as {.fire = function}. */
struct timer {
    void (*fire)(struct timer *timer);
    int64_t due;
    struct timer *child, *sibling;
    struct timer **slot; /* is the pointer to this timer, or NULL if it is not armed */
};

/* This starts zeroed, and must not move in memory. */
struct timers {
    struct timer *first;
};

static inline bool timer_is_armed(const struct timer *timer) { return timer->slot; }

void timer_set(struct timers *timers, struct timer *timer, int64_t due);
/* Arms it, unless it is armed for an earlier time. */
void timer_set_by(struct timers *timers, struct timer *timer, int64_t due);
void timer_stop(struct timer *timer);
/* Returns when the first timer is due, or INT64_MAX. */
int64_t timers_next(const struct timers *timers);
/* Disarms and fires at most `most` of those that are due. */
void timers_fire(struct timers *timers, int64_t now, int most);

#endif
