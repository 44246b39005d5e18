/* With the setting shared_memory, the members of a simulated host share real segments, and wake
 * each other through real sockets. All of that happens within this thread, so the order of events
 * is still the simulation's. This file watches the sockets, and charges for the work. */
#include <sys/epoll.h>
#include <unistd.h>

#include "sim/world.h"

enum { EVENTS_AT_ONCE = 64 };

static int arm(struct member *member, int change) {
    struct epoll_event event = {EPOLLIN | EPOLLONESHOT, {.ptr = member}};
    member->shared.is_armed = true;
    return epoll_ctl(member->sim->epoll, change, member->shared.epoll, &event);
}

/* Each member's descriptors are in an epoll of its own, and those are in the simulation's. */
static bool open_epoll(struct member *member) {
    convene_sim *sim = member->sim;
    if (sim->epoll < 0) sim->epoll = epoll_create1(EPOLL_CLOEXEC);
    member->shared.epoll = sim->epoll < 0 ? -1 : epoll_create1(EPOLL_CLOEXEC);
    if (member->shared.epoll >= 0 && arm(member, EPOLL_CTL_ADD) != 0) shared_close(member);
    return member->shared.epoll >= 0;
}

int shared_watch(int fd, unsigned events, void *arg) {
    struct member *member = arg;
    if (member->shared.epoll < 0 && !open_epoll(member)) return CONVENE_ESYSTEM;
    struct epoll_event event = {.data.fd = fd};
    if (events & CONVENE_READABLE) event.events |= EPOLLIN;
    if (events & CONVENE_WRITABLE) event.events |= EPOLLOUT;
    epoll_ctl(member->shared.epoll, EPOLL_CTL_DEL, fd, NULL);
    return events && epoll_ctl(member->shared.epoll, EPOLL_CTL_ADD, fd, &event) != 0
               ? CONVENE_ESYSTEM
               : CONVENE_OK;
}

void shared_close(struct member *member) {
    if (member->shared.epoll >= 0) close(member->shared.epoll);
    member->shared = (struct shared){.epoll = -1};
}

struct member *shared_next_woken(convene_sim *sim) {
    struct epoll_event event;
    if (sim->epoll < 0 || epoll_wait(sim->epoll, &event, 1, 0) != 1) return NULL;
    struct member *member = event.data.ptr;
    member->shared.is_armed = false;
    return member;
}

void shared_rearm(struct member *member) {
    if (member->shared.epoll >= 0 && !member->shared.is_armed) arm(member, EPOLL_CTL_MOD);
}

void shared_deliver(struct member *member) {
    struct epoll_event events[EVENTS_AT_ONCE];
    if (member->shared.epoll < 0 || member->state != MEMBER_UP) return;
    int count = epoll_wait(member->shared.epoll, events, EVENTS_AT_ONCE, 0);
    for (int i = 0; i < count; i++)
        convene_fd_ready(member->context, events[i].data.fd,
                         (events[i].events & ~(uint32_t)EPOLLOUT ? CONVENE_READABLE : 0U) |
                             (events[i].events & EPOLLOUT ? CONVENE_WRITABLE : 0U));
}

static uint64_t growth(struct member *member, convene_counter counter, uint64_t *seen) {
    uint64_t before = *seen;
    return (*seen = convene_count(member->context, counter)) - before;
}

/* A write is visible at once, though the writer's clock may be ahead. So a member that reads
 * something advances its clock to the latest time at which another member of its host wrote. */
void shared_charge(struct member *member) {
    if (member->shared.epoll < 0 || !member->context || member->state != MEMBER_UP) return;
    const struct model *model = &member->sim->model;
    struct shared *shared = &member->shared;
    uint64_t started = growth(member, CONVENE_COUNT_OPS_STARTED, &shared->started);
    uint64_t received = growth(member, CONVENE_COUNT_MESSAGES_RECEIVED, &shared->received);
    uint64_t ops = growth(member, CONVENE_COUNT_SHARED_OPS, &shared->ops);
    uint64_t frames = growth(member, CONVENE_COUNT_SHARED_FRAMES, &shared->frames);
    uint64_t copied = growth(member, CONVENE_COUNT_BYTES_COPIED, &shared->copied);
    int64_t news_at = MAX(member->machine->news_at, member_now(member));
    if (started || received) member->machine->news_at = news_at;
    int64_t time = (int64_t)(ops + frames) * model->shared_cpu +
                   (int64_t)((double)copied * SECOND / (double)model->shared_copy);
    if (time) member_charge(member, time);
    if (ops || received) member->clock = MAX(member->clock, news_at);
}
