/* Preloaded into MPICH, which never gives up its core while it waits. */
#include <sched.h>
#include <stddef.h>
#include <sys/epoll.h>

int epoll_wait(int epfd, struct epoll_event *events, int maxevents, int timeout) {
    int count = epoll_pwait(epfd, events, maxevents, timeout, NULL);
    if (count == 0) sched_yield();
    return count;
}
