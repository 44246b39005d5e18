/* This is the thread of progress=thread. It sleeps on the context's descriptor without the lock,
 * and turns the loop as a host would, but runs no callback. Other threads turn it too while they
 * spin. */
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>

#include "api/context.h"
#include "engine/lock.h"

static void *run(void *arg) {
    convene_context *context = arg;
    struct lock *lock = context->lock;
    LOCK(context);
    while (lock->has_thread) {
        struct pollfd fds[] = {{context->loop.epoll, POLLIN, 0}, {lock->thread_fd, POLLIN, 0}};
        lock->wakes_at = context_due(context);
        int milliseconds = context_milliseconds_until(context, lock->wakes_at);
        int depth = lock_suspend(lock);
        poll(fds, LENGTH_OF(fds), milliseconds);
        if (fds[1].revents) eventfd_read(fds[1].fd, &(eventfd_t){0});
        lock_resume(lock, depth);
        lock->wakes_at = INT64_MIN;
        context_turn(context, 0);
    }
    return NULL;
}

int thread_start(convene_context *context, convene_error *error) {
    int status = lock_open(context, error);
    if (status != CONVENE_OK) return status;
    LOCK(context);
    struct lock *lock = context->lock;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int cause = pthread_create(&lock->thread, NULL, run, context);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (cause) return error_set_errno(error, CONVENE_ESYSTEM, cause, "cannot start a thread");
    lock->has_thread = true;
    pthread_setname_np(lock->thread, "convene");
    return CONVENE_OK;
}

void thread_stop(struct lock *lock) {
    if (!lock->has_thread) return;
    lock->has_thread = false;
    eventfd_write(lock->thread_fd, 1);
    pthread_t thread = lock->thread;
    int depth = lock_suspend(lock);
    pthread_join(thread, NULL);
    lock_resume(lock, depth);
}
