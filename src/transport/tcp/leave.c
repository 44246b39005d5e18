/* Closes a connection. A closed socket answers input with a reset and then forgets its output. So
 * one with unacknowledged output stays open for a while, and discards what it reads. */
#include <errno.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <utlist.h>

#include "transport/tcp/tcp.h"

enum { LEAVERS_MAX = 16, DISCARD_SIZE = 16 * 1024, DISCARDS_AT_ONCE = 512 };
#define LEAVE_WITHIN (10 * SECOND)

struct leaver {
    struct watcher watcher;
    struct timer timer;
    struct tcp *tcp;
    int fd;
    struct leaver *prev, *next;
};

/* Returns whether more may come. */
static bool discard_input(int fd) {
    char unused[DISCARD_SIZE];
    for (int i = 0; i < DISCARDS_AT_ONCE; i++) {
        ssize_t size = recv(fd, unused, sizeof unused, MSG_TRUNC);
        if (size == 0) return false;
        if (size < 0 && errno != EINTR) return errno == EAGAIN;
    }
    return true;
}

/* The FIN counts as one byte. */
static bool has_output(int fd) {
    int size;
    return ioctl(fd, SIOCOUTQ, &size) == 0 && size > 1;
}

static void finish(struct leaver *leaver) {
    struct tcp *tcp = leaver->tcp;
    discard_input(leaver->fd);
    socket_close(tcp, &leaver->fd);
    timer_stop(&leaver->timer);
    DL_DELETE(tcp->leavers, leaver);
    tcp->leaver_count--;
    tcp->host->release(leaver);
}

static void on_ready(struct watcher *watcher, unsigned events) {
    (void)events;
    struct leaver *leaver = CONTAINER_OF(watcher, struct leaver, watcher);
    if (!discard_input(leaver->fd) || !has_output(leaver->fd)) finish(leaver);
}

static void on_timer(struct timer *timer) { finish(CONTAINER_OF(timer, struct leaver, timer)); }

static struct leaver *least_needed(const struct tcp *tcp) {
    struct leaver *leaver;
    DL_FOREACH (tcp->leavers, leaver) {
        if (!has_output(leaver->fd)) return leaver;
    }
    return tcp->leavers;
}

void leave(struct tcp *tcp, int fd) {
    const convene_transport_host *host = tcp->host;
    shutdown(fd, SHUT_WR); /* a close alone says nothing while a forked child holds a copy */
    struct leaver *leaver =
        discard_input(fd) && has_output(fd) ? host->allocate(host, sizeof *leaver) : NULL;
    if (!leaver) {
        socket_close(tcp, &fd);
        return;
    }
    if (tcp->leaver_count == LEAVERS_MAX) finish(least_needed(tcp));
    *leaver = (struct leaver){{on_ready}, {.fire = on_timer}, tcp, fd, NULL, NULL};
    DL_APPEND(tcp->leavers, leaver);
    tcp->leaver_count++;
    tcp_after(tcp, &leaver->timer, LEAVE_WITHIN);
    if (host->watch(host, fd, CONVENE_READABLE, &leaver->watcher) != CONVENE_OK) finish(leaver);
}

bool leave_now(struct tcp *tcp) {
    bool any = tcp->leavers;
    while (tcp->leavers) finish(tcp->leavers);
    return any;
}
