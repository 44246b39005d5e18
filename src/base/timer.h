/* Timers in an intrusive pairing heap: arming one never allocates, so it cannot fail. */
#ifndef BASE_TIMER_H
#define BASE_TIMER_H

#include <stdbool.h>
#include <stdint.h>

/* Starts as {.fire = function}. */
struct timer {
    void (*fire)(struct timer *timer);
    int64_t due;
    struct timer *child, *sibling;
    struct timer **slot; /* the pointer to this timer; NULL unless it is armed */
};

/* Starts zeroed, and stays at its address. */
struct timers {
    struct timer *first;
};

static inline bool timer_is_armed(const struct timer *timer) { return timer->slot; }

void timer_set(struct timers *timers, struct timer *timer, int64_t due);
/* Arms it, unless it is armed for an earlier time. */
void timer_set_by(struct timers *timers, struct timer *timer, int64_t due);
void timer_stop(struct timer *timer);
/* When the first is due, or INT64_MAX. */
int64_t timers_next(const struct timers *timers);
/* Disarms and fires at most `most` of those that are due. */
void timers_fire(struct timers *timers, int64_t now, int most);

#endif
