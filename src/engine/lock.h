/* With progress=thread, one lock guards a context and all its handles. Every public call takes it
 * with LOCK, and the host's callbacks run without it. Otherwise there is no lock.
 *
 * Invariant: whoever lets go of the lock first wakes those whom its work concerns. These are the
 * progress thread if a deadline has moved up, the threads inside convene_wait, and the host's loop.
 */
#ifndef ENGINE_LOCK_H
#define ENGINE_LOCK_H

#include <pthread.h>

#include "engine/context.h"

/* It outlives its context for as long as the context's handles do. */
struct lock {
    pthread_mutex_t mutex;
    _Atomic(pthread_t) owner;
    int depth;                /* public calls may call each other */
    convene_context *context; /* NULL once that is freed */
    struct allocator allocator;

    pthread_cond_t changed; /* for lock_wait */
    struct lock_seen {
        uint64_t ended; /* operations */
        const struct deferred *due;
        bool is_inside;
    } seen;

    int host_fd; /* what convene_fd gives */
    bool is_host_woken;
    uint64_t host_knows; /* of so many ends */

    pthread_t thread;
    bool has_thread;
    int thread_fd;
    int64_t wakes_at; /* the thread does, by itself; INT64_MIN while it is awake or woken */
};

/* Gives the context a lock, which nobody holds. */
int lock_open(convene_context *context, convene_error *error);
/* Closes its descriptors. */
void lock_close(struct lock *lock);
void lock_take(struct lock *lock);
void lock_release(struct lock *lock);
/* Lets go altogether, and takes it again as often as before. Both take NULL. */
int lock_suspend(struct lock *lock);
void lock_resume(struct lock *lock, int depth);
/* Lets go until an operation has ended or callbacks have come or gone, and perhaps for less. */
void lock_wait(struct lock *lock);

/* The host has made progress, and need not be woken for what has happened so far. */
void lock_note_host_progress(struct lock *lock);

static inline struct lock *lock_enter(const convene_context *context) {
    struct lock *lock = context ? context->lock : NULL;
    if (__builtin_expect(lock != NULL, 0)) lock_take(lock);
    return lock;
}

static inline void lock_leave(struct lock **lock) {
    if (__builtin_expect(*lock != NULL, 0)) lock_release(*lock);
}

/* Holds the context's lock, if it has one, until the end of the block. Both take NULL; the second
 * takes a group, an operation or a request. */
#define LOCK(context) \
    __attribute__((cleanup(lock_leave), unused)) struct lock *held_lock = lock_enter(context)
#define LOCK_OF(handle) LOCK((handle) ? (handle)->context : NULL)

#endif
