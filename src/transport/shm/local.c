#include "transport/shm/local.h"

#include <errno.h>
#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { FLAGS = SOCK_NONBLOCK | SOCK_CLOEXEC };

union one_descriptor {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
};

uint64_t local_random(void) {
    uint64_t number = 0;
    while (getrandom(&number, sizeof number, 0) < 0 && errno == EINTR) continue;
    return number;
}

static socklen_t address_of(uint64_t name, struct sockaddr_un *address) {
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    int length =
        snprintf(address->sun_path + 1, sizeof address->sun_path - 1, "convene-%016" PRIx64, name);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}

static int give_up(int fd, int number) {
    if (fd >= 0) close(fd);
    errno = number;
    return -1;
}

static int open_named(int type, uint64_t name) {
    struct sockaddr_un address;
    socklen_t size = address_of(name, &address);
    int fd = socket(AF_UNIX, type | FLAGS, 0);
    return fd >= 0 && bind(fd, (struct sockaddr *)&address, size) == 0 ? fd : give_up(fd, errno);
}

int local_listen(uint64_t *name) { return local_listen_as(*name = local_random()); }

int local_listen_as(uint64_t name) {
    int fd = open_named(SOCK_SEQPACKET, name);
    return fd >= 0 && listen(fd, SOMAXCONN) == 0 ? fd : give_up(fd, errno);
}

static int only_same_user(struct user_cache *users, int fd) {
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) return give_up(fd, errno);
    return user_is_own(users, peer.uid) ? fd : give_up(fd, EACCES);
}

int local_connect(struct user_cache *users, uint64_t name) {
    struct sockaddr_un address;
    socklen_t size = address_of(name, &address);
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | FLAGS, 0);
    if (fd < 0 || connect(fd, (struct sockaddr *)&address, size) != 0) return give_up(fd, errno);
    return only_same_user(users, fd);
}

int local_accept(struct user_cache *users, int listener) {
    int fd = accept4(listener, NULL, NULL, FLAGS);
    return fd < 0 ? -1 : only_same_user(users, fd);
}

bool local_send(int fd, const void *data, size_t size, int passed) {
    union one_descriptor control = {0};
    struct iovec part = {(void *)data, size};
    struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1};
    if (passed >= 0) {
        message.msg_control = control.bytes;
        message.msg_controllen = sizeof control.bytes;
        control.header = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(sizeof passed), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(CMSG_DATA(&control.header), &passed, sizeof passed);
    }
    return sendmsg(fd, &message, MSG_NOSIGNAL) >= 0;
}

ssize_t local_receive(int fd, void *data, size_t capacity, int *passed) {
    union one_descriptor control = {0};
    struct iovec part = {data, capacity};
    /* The kernel closes the descriptors for which there is no room. */
    struct msghdr message = {.msg_iov = &part,
                             .msg_iovlen = 1,
                             .msg_control = passed ? control.bytes : NULL,
                             .msg_controllen = passed ? CMSG_LEN(sizeof *passed) : 0};
    ssize_t size = recvmsg(fd, &message, MSG_CMSG_CLOEXEC);
    if (!passed) return size;
    *passed = -1;
    if (size >= 0 && control.header.cmsg_len == CMSG_LEN(sizeof *passed) &&
        control.header.cmsg_type == SCM_RIGHTS)
        memcpy(passed, CMSG_DATA(&control.header), sizeof *passed);
    return size;
}

void local_break(int fd) { shutdown(fd, SHUT_RDWR); }

void local_hang_up(int fd) {
    local_break(fd);
    close(fd);
}

int doorbell_open(uint64_t *name) { return open_named(SOCK_DGRAM, *name = local_random()); }

bool doorbell_ring(int own, uint64_t name) {
    struct sockaddr_un address;
    socklen_t size = address_of(name, &address);
    return sendto(own, "", 1, MSG_NOSIGNAL, (struct sockaddr *)&address, size) >= 0 ||
           errno == ECONNREFUSED;
}

void doorbell_drain(int own) {
    struct mmsghdr rings[16] = {0};
    recvmmsg(own, rings, sizeof rings / sizeof *rings, 0, NULL);
}
