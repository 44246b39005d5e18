#include "base/timer.h"

#include <stddef.h>

static void put(struct timer **slot, struct timer *timer) {
    *slot = timer;
    if (timer) timer->slot = slot;
}

/* Merges two heaps that have no siblings. On a tie the first stays on top. */
static struct timer *meld(struct timer *one, struct timer *other) {
    if (!one || !other) return one ? one : other;
    struct timer *top = other->due < one->due ? other : one;
    struct timer *below = top == one ? other : one;
    put(&below->sibling, top->child);
    put(&top->child, below);
    return top;
}

static struct timer *take(struct timer **list) {
    struct timer *timer = *list;
    if (!timer) return NULL;
    *list = timer->sibling;
    timer->sibling = NULL;
    return timer;
}

/* Merges pairs from the left, and then the results from the right. That keeps removal
 * logarithmic. */
static struct timer *meld_siblings(struct timer *list) {
    struct timer *pairs = NULL;
    while (list) {
        struct timer *one = take(&list);
        struct timer *pair = meld(one, take(&list));
        pair->sibling = pairs;
        pairs = pair;
    }
    struct timer *heap = NULL;
    while (pairs) heap = meld(heap, take(&pairs));
    return heap;
}

void timer_stop(struct timer *timer) {
    if (!timer->slot) return;
    struct timer *merged = meld_siblings(timer->child);
    if (merged) put(&merged->sibling, timer->sibling);
    put(timer->slot, merged ? merged : timer->sibling);
    timer->child = timer->sibling = NULL;
    timer->slot = NULL;
}

void timer_set(struct timers *timers, struct timer *timer, int64_t due) {
    timer_stop(timer);
    timer->due = due;
    put(&timers->first, meld(timers->first, timer));
}

void timer_set_by(struct timers *timers, struct timer *timer, int64_t due) {
    if (!timer->slot || due < timer->due) timer_set(timers, timer, due);
}

int64_t timers_next(const struct timers *timers) {
    return timers->first ? timers->first->due : INT64_MAX;
}

void timers_fire(struct timers *timers, int64_t now, int most) {
    for (; most > 0 && timers->first && timers->first->due <= now; most--) {
        struct timer *timer = timers->first;
        timer_stop(timer);
        timer->fire(timer);
    }
}
