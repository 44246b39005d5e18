#include "pmi/pmix/waker.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/error.h"

enum { RETRY_MS = 10 };

/* The owner holds a waker, and so does any posted work that has not run. */
struct waker {
    convene_context *context;
    int fd, stop;
    void (*work)(void *arg); /* is NULL once the waker is stopped */
    void *arg;
    pthread_t thread;
    sem_t served;
    atomic_int holders;
};

static void release(struct waker *waker) {
    if (--waker->holders) return;
    sem_destroy(&waker->served);
    free(waker);
}

static void on_posted(void *arg) {
    struct waker *waker = arg;
    if (waker->work) waker->work(waker->arg);
    sem_post(&waker->served);
    release(waker);
}

static void *watch(void *arg) {
    struct waker *waker = arg;
    struct pollfd fds[] = {{waker->stop, POLLIN, 0}, {waker->fd, POLLIN, 0}};
    while (poll(fds, 2, -1) < 0 || !fds[0].revents) {
        waker->holders++;
        if (convene_post(waker->context, on_posted, waker) == CONVENE_OK) {
            sem_wait(&waker->served);
        } else {
            waker->holders--;
            poll(fds, 1, RETRY_MS);
        }
    }
    return NULL;
}

/* The thread takes none of the host's signals. Returns 0 or an errno value. */
static int start_thread(struct waker *waker) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int number = pthread_create(&waker->thread, NULL, watch, waker);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return number;
}

int waker_start(convene_context *context, int fd, void (*work)(void *arg), void *arg,
                struct waker **waker, convene_error *error) {
    struct waker *made = malloc(sizeof *made);
    if (!made) return error_no_memory(error);
    *made = (struct waker){context, fd, eventfd(0, EFD_CLOEXEC), work, arg, .holders = 1};
    sem_init(&made->served, 0, 0);
    int number = made->stop < 0 ? errno : start_thread(made);
    if (!number) {
        *waker = made;
        return CONVENE_OK;
    }
    if (made->stop >= 0) close(made->stop);
    release(made);
    return error_set_errno(error, CONVENE_ESYSTEM, number, "cannot start a thread");
}

void waker_stop(struct waker *waker) {
    if (!waker) return;
    waker->work = NULL;
    eventfd_write(waker->stop, 1);
    sem_post(&waker->served);
    pthread_join(waker->thread, NULL);
    close(waker->stop);
    release(waker);
}
