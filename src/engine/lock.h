/* With progress=thread, one lock guards a context and all its handles. Every public call takes it
 * with LOCK, and the host's callbacks run without it. Otherwise there is no lock.
 *
 * Invariant: before a thread releases the lock, it wakes those whom its work concerns. These are
 * the progress thread if a deadline has moved up, the threads inside convene_wait, and the host's
 * loop. */
#ifndef ENGINE_LOCK_H
#define ENGINE_LOCK_H

#include <pthread.h>

#include "engine/context.h"

/* The lock outlives its context for as long as the context's handles do. */
struct lock {
    pthread_mutex_t mutex;
    _Atomic(pthread_t) owner;
    int depth;                /* public calls may call each other */
    convene_context *context; /* is NULL once the context is freed */
    struct allocator allocator;

    pthread_cond_t changed; /* wakes lock_wait */
    struct lock_seen {
        uint64_t ended; /* counts the operations that have ended */
        const struct deferred *due;
        bool is_inside;
    } seen;

    int host_fd; /* what convene_fd gives */
    bool is_host_woken;
    uint64_t host_knows; /* is how many of those ends the host knows of */

    pthread_t thread;
    bool has_thread;
    int thread_fd;
    /* This is when the thread wakes by itself, or INT64_MIN while it is awake or woken. */
    int64_t wakes_at;
};

/* Gives the context a lock, which nobody holds. */
int lock_open(convene_context *context, convene_error *error);
/* Closes its descriptors. */
void lock_close(struct lock *lock);
void lock_take(struct lock *lock);
void lock_release(struct lock *lock);
/* The first releases the lock at any depth, and the second takes it back to that depth. Both accept
 * NULL. */
int lock_suspend(struct lock *lock);
void lock_resume(struct lock *lock, int depth);
/* Releases the lock until an operation has ended or callbacks have come or gone. It may return
 * sooner. */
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
