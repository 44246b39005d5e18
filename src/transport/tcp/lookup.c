/* Looks names up without blocking. Each lookup has a detached thread that shares only a socket pair
 * with the context, so that a close need not wait for it. A lookup outlives the connection that
 * asked, so a slow one serves the next attempt. */
#include <errno.h>
#include <netdb.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#include <utlist.h>

#include "transport/tcp/tcp.h"

enum { THREADS_MAX = 8 };
#define KEEP_ANSWER (5 * SECOND)
#define KEEP_FAILURE (200 * MILLISECOND)

struct lookup {
    struct watcher watcher;
    struct timer expiry;
    struct tcp *tcp;
    int fd; /* is -1 once the result is in */
    char name[HOST_NAME_SIZE];
    struct lookup_result result;
    struct lookup *prev, *next;
};

static void set_failure(struct lookup_result *result, int number) {
    char text[sizeof result->failure];
    snprintf(result->failure, sizeof result->failure, "%s%s",
             lacks_descriptors(number) ? "out of file descriptors: " : "",
             strerror_r(number, text, sizeof text));
}

static void resolve(const char *name, struct lookup_result *result) {
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM}, *found;
    int status = getaddrinfo(name, NULL, &hints, &found);
    if (status == EAI_SYSTEM) {
        set_failure(result, errno);
    } else if (status != 0) {
        snprintf(result->failure, sizeof result->failure, "%s", gai_strerror(status));
    } else {
        for (struct addrinfo *at = found; at && result->count < LOOKUP_ADDRESSES; at = at->ai_next)
            result->count += address_from(&result->addresses[result->count], at->ai_addr);
        freeaddrinfo(found);
    }
}

static void *serve(void *arg) {
    int fd = (int)(intptr_t)arg;
    char name[HOST_NAME_SIZE];
    struct lookup_result result = {0};
    if (recv(fd, name, sizeof name, 0) > 0) resolve(name, &result);
    send(fd, &result, sizeof result, MSG_NOSIGNAL);
    close(fd);
    return NULL;
}

/* Returns an errno. The thread inherits the mask, and so never takes a signal of the host's. */
static int start_thread(int fd) {
    sigset_t all, before;
    pthread_t thread;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    void *arg = (void *)(intptr_t)fd; /* NOLINT(performance-no-int-to-ptr): never followed */
    int number = pthread_create(&thread, NULL, serve, arg);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (number == 0) pthread_detach(thread);
    return number;
}

/* Returns an errno. */
static int start(struct lookup *entry) {
    const convene_transport_host *host = entry->tcp->host;
    int pair[2], number;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) != 0)
        return errno;
    entry->fd = pair[0];
    if (send(entry->fd, entry->name, strlen(entry->name) + 1, MSG_NOSIGNAL) < 0)
        number = errno;
    else if (host->watch(host, entry->fd, CONVENE_READABLE, &entry->watcher) != CONVENE_OK)
        number = ENOMEM;
    else
        number = start_thread(pair[1]);
    if (number) close(pair[1]);
    return number;
}

static void finish(struct lookup *entry) {
    struct tcp *tcp = entry->tcp;
    socket_close(tcp, &entry->fd);
    tcp->lookups_running--;
    tcp_after(tcp, &entry->expiry, entry->result.count ? KEEP_ANSWER : KEEP_FAILURE);
    struct lookup_waiter *waiter;
    DL_FOREACH (tcp->waiters, waiter) {
        tcp_after(tcp, &waiter->timer, 0);
    }
}

static void on_answer(struct watcher *watcher, unsigned events) {
    (void)events;
    struct lookup *entry = CONTAINER_OF(watcher, struct lookup, watcher);
    ssize_t size = recv(entry->fd, &entry->result, sizeof entry->result, 0);
    if (size < 0 && (errno == EAGAIN || errno == EINTR)) return;
    if (size <= 0) set_failure(&entry->result, size ? errno : EPIPE);
    finish(entry);
}

static void forget(struct lookup *entry) {
    struct tcp *tcp = entry->tcp;
    socket_close(tcp, &entry->fd);
    timer_stop(&entry->expiry);
    DL_DELETE(tcp->lookups, entry);
    tcp->host->release(entry);
}

static void on_expiry(struct timer *timer) { forget(CONTAINER_OF(timer, struct lookup, expiry)); }

static struct lookup *begin(struct tcp *tcp, const char *name) {
    struct lookup *entry = tcp->host->allocate(tcp->host, sizeof *entry);
    if (!entry) return NULL;
    *entry = (struct lookup){{on_answer}, {.fire = on_expiry}, tcp, .fd = -1};
    snprintf(entry->name, sizeof entry->name, "%s", name);
    DL_PREPEND(tcp->lookups, entry);
    tcp->lookups_running++;
    int number = start(entry);
    if (number) {
        set_failure(&entry->result, number);
        finish(entry);
    }
    return entry;
}

const struct lookup_result *lookup(struct tcp *tcp, const char *name,
                                   struct lookup_waiter *waiter) {
    static const struct lookup_result no_memory = {.failure = "out of memory"};
    struct lookup *entry = tcp->lookups;
    while (entry && strcmp(entry->name, name) != 0) entry = entry->next;
    if (!entry && tcp->lookups_running < THREADS_MAX) {
        entry = begin(tcp, name);
        if (!entry) return &no_memory;
    }
    if (entry && entry->fd < 0) return &entry->result;
    if (!waiter->prev) DL_APPEND(tcp->waiters, waiter);
    return NULL;
}

void lookup_stop_waiting(struct tcp *tcp, struct lookup_waiter *waiter) {
    if (waiter->prev) DL_DELETE(tcp->waiters, waiter);
    waiter->prev = NULL;
    timer_stop(&waiter->timer);
}

void lookups_close(struct tcp *tcp) {
    while (tcp->lookups) forget(tcp->lookups);
}
