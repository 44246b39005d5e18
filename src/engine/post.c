/* Takes work from other threads, through a lock-free stack and an eventfd that wakes the owner. */
#include <errno.h>
#include <sched.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "engine/lock.h"

/* A post comes from the allocator, since the pool belongs to the owning thread. */
struct post {
    struct post *next;
    void (*work)(void *arg);
    void *arg;
};

static struct allocator allocator_of(const convene_context *context) {
    return allocator_or_default(&context->loop.platform.allocator);
}

static struct post take_first(convene_context *context) {
    struct allocator allocator = allocator_of(context);
    struct post post = *context->posts.taken;
    allocator.release(context->posts.taken, sizeof post, allocator.arg);
    context->posts.taken = post.next;
    return post;
}

static void run_first(struct deferred *deferred) {
    convene_context *context = CONTAINER_OF(deferred, convene_context, posts.deferred);
    struct post post = take_first(context);
    if (context->posts.taken) context_defer(context, deferred);
    int depth = lock_suspend(context->lock);
    post.work(post.arg);
    lock_resume(context->lock, depth);
}

void posts_collect(convene_context *context) {
    if (context->posts.taken || !atomic_load_explicit(&context->posts.stack, memory_order_relaxed))
        return;
    for (struct post *post = atomic_exchange(&context->posts.stack, NULL), *next; post;
         post = next) {
        next = post->next;
        LL_PREPEND(context->posts.taken, post);
    }
    context_defer(context, &context->posts.deferred);
}

static void on_wake(void *owner, void *token, unsigned events) {
    (void)token;
    (void)events;
    eventfd_t count;
    eventfd_read(((convene_context *)owner)->posts.wake_fd, &count);
}

int posts_open(convene_context *context, convene_error *error) {
    context->posts.deferred.run = run_first;
    if (context->loop.epoll < 0) return CONVENE_OK;
    context->posts.wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (context->posts.wake_fd < 0)
        return error_set_errno(error, CONVENE_ESYSTEM, errno, "cannot create an event descriptor");
    int status = loop_watch(&context->loop, context->posts.wake_fd, CONVENE_READABLE, on_wake,
                            context, NULL);
    if (status == CONVENE_OK) return status;
    return error_set(error, status, "cannot watch a descriptor: %s", convene_strerror(status));
}

void posts_close(convene_context *context) {
    /* A thread whose work has run, and led to this close, may not have returned yet. */
    while (atomic_load(&context->posts.posters) > 0) sched_yield();
    do {
        while (context->posts.taken) take_first(context);
        posts_collect(context);
    } while (context->posts.taken);
    if (context->posts.wake_fd < 0) return;
    loop_watch(&context->loop, context->posts.wake_fd, 0, NULL, NULL, NULL);
    close(context->posts.wake_fd);
}

int convene_post(convene_context *context, void (*work)(void *arg), void *arg) {
    if (!context || !work) return CONVENE_EINVAL;
    struct allocator allocator = allocator_of(context);
    struct post *post = allocator.allocate(sizeof *post, allocator.arg);
    if (!post) return CONVENE_ENOMEM;
    struct post *top = atomic_load(&context->posts.stack);
    atomic_fetch_add(&context->posts.posters, 1);
    do *post = (struct post){top, work, arg};
    while (!atomic_compare_exchange_weak(&context->posts.stack, &top, post));
    const struct platform *platform = &context->loop.platform;
    if (!top && context->posts.wake_fd >= 0) eventfd_write(context->posts.wake_fd, 1);
    if (!top && platform->poller.wake) platform->poller.wake(platform->poller_arg);
    atomic_fetch_sub(&context->posts.posters, 1);
    return CONVENE_OK;
}
