#include "engine/lock.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <unistd.h>

int lock_open(convene_context *context, convene_error *error) {
    struct allocator allocator = allocator_or_default(&context->loop.platform.allocator);
    struct lock *lock = context->lock = allocator.allocate(sizeof *lock, allocator.arg);
    if (!lock) return error_no_memory(error);
    *lock = (struct lock){.mutex = PTHREAD_MUTEX_INITIALIZER,
                          .context = context,
                          .allocator = allocator,
                          .changed = PTHREAD_COND_INITIALIZER,
                          .host_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                          .thread_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                          .wakes_at = INT64_MIN};
    if (lock->host_fd >= 0 && lock->thread_fd >= 0) return CONVENE_OK;
    return error_set_errno(error, CONVENE_ESYSTEM, errno, "cannot create an event descriptor");
}

void lock_close(struct lock *lock) {
    if (lock->host_fd >= 0) close(lock->host_fd);
    if (lock->thread_fd >= 0) close(lock->thread_fd);
    lock->host_fd = lock->thread_fd = -1;
}

static uint64_t ops_ended(const convene_context *context) {
    return context->loop.counters[CONVENE_COUNT_OPS_STARTED] - (uint64_t)context->ops.pending_count;
}

void lock_note_host_progress(struct lock *lock) {
    if (lock->is_host_woken) eventfd_read(lock->host_fd, &(eventfd_t){0});
    lock->is_host_woken = false;
    lock->host_knows = ops_ended(lock->context);
}

static void wake_others(struct lock *lock) {
    const convene_context *context = lock->context;
    struct lock_seen now = {.ended = ops_ended(context),
                            .due = context->callbacks.due,
                            .is_inside = context->callbacks.is_inside};
    if (now.ended != lock->seen.ended || now.due != lock->seen.due ||
        now.is_inside != lock->seen.is_inside)
        pthread_cond_broadcast(&lock->changed);
    lock->seen = now;
    if (!lock->has_thread) return;
    if (!lock->is_host_woken &&
        (now.ended != lock->host_knows || (!now.is_inside && context_has_callbacks(context)))) {
        lock->is_host_woken = true;
        eventfd_write(lock->host_fd, 1);
    }
    if (lock->wakes_at != INT64_MIN && !pthread_equal(lock->thread, pthread_self()) &&
        context_due(context) < lock->wakes_at) {
        lock->wakes_at = INT64_MIN;
        eventfd_write(lock->thread_fd, 1);
    }
}

/* Only this thread stores its own id, so no ordering is needed to compare with it. */
static void set_owner(struct lock *lock, pthread_t owner, int depth) {
    atomic_store_explicit(&lock->owner, owner, memory_order_relaxed);
    lock->depth = depth;
}

static int disown(struct lock *lock) {
    int depth = lock->depth;
    if (lock->context) wake_others(lock);
    set_owner(lock, 0, 0);
    return depth;
}

int lock_suspend(struct lock *lock) {
    if (!lock) return 0;
    int depth = disown(lock);
    pthread_mutex_unlock(&lock->mutex);
    return depth;
}

void lock_resume(struct lock *lock, int depth) {
    if (!lock) return;
    pthread_mutex_lock(&lock->mutex);
    set_owner(lock, pthread_self(), depth);
}

void lock_wait(struct lock *lock) {
    int depth = disown(lock);
    pthread_cond_wait(&lock->changed, &lock->mutex);
    set_owner(lock, pthread_self(), depth);
}

void lock_take(struct lock *lock) {
    if (pthread_equal(atomic_load_explicit(&lock->owner, memory_order_relaxed), pthread_self()))
        lock->depth++;
    else
        lock_resume(lock, 1);
}

/* Without its context no handle is left, so no other thread can come for the lock. */
void lock_release(struct lock *lock) {
    if (lock->depth > 1) {
        lock->depth--;
        return;
    }
    bool is_last = !lock->context;
    lock_suspend(lock);
    if (!is_last) return;
    pthread_cond_destroy(&lock->changed);
    pthread_mutex_destroy(&lock->mutex);
    lock->allocator.release(lock, sizeof *lock, lock->allocator.arg);
}
