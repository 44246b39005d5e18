#include "support/sockets.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/codec.h"
#include "support/test.h"

enum { DESCRIPTORS_SEEN = 1024 };

static int plain_socket(int family) {
    int fd = socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0), on = 1;
    assert_true(fd >= 0);
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    return fd;
}

int plain_reserve(char address[ADDRESS_TEXT_SIZE]) {
    int fd = plain_socket(AF_INET);
    union address bound = address_loopback(AF_INET);
    assert_int_equal(bind(fd, &bound.any, address_size(&bound)), 0);
    bound = address_of_socket(fd);
    address_text(&bound, address);
    return fd;
}

static struct endpoint first_of(const char *address) {
    struct endpoint endpoint;
    assert_int_equal(endpoint_next(&address, "", &endpoint, NULL), 1);
    return endpoint;
}

int port_in(const char *address) { return first_of(address).port; }

int plain_connect(const char *address) {
    struct endpoint endpoint = first_of(address);
    assert_int_equal(endpoint.kind, ENDPOINT_NUMERIC);
    union address peer = address_with_port(endpoint.address, endpoint.port);
    int fd = plain_socket(peer.any.sa_family);
    if (connect(fd, &peer.any, address_size(&peer)) == 0) return fd;
    close(fd);
    return -1;
}

int plain_connect_patiently(const char *address) {
    int fd;
    while ((fd = plain_connect(address)) < 0) usleep(2000);
    return fd;
}

size_t plain_read_frame(int fd, unsigned char *frame, size_t capacity) {
    if (recv(fd, frame, 8, MSG_WAITALL) != 8) return 0;
    size_t rest = load32(frame) + align8(load32(frame + 4));
    assert_true(8 + rest <= capacity);
    return recv(fd, frame + 8, rest, MSG_WAITALL) == (ssize_t)rest ? 8 + rest : 0;
}

bool plain_send(int fd, const void *data, size_t size) {
    return send(fd, data, size, MSG_NOSIGNAL) == (ssize_t)size;
}

bool plain_is_closed(int fd) {
    char unused[4096];
    ssize_t size;
    do size = recv(fd, unused, sizeof unused, MSG_DONTWAIT);
    while (size > 0);
    return size == 0 || (errno != EAGAIN && errno != EINTR);
}

static int count_descriptors(int without_flag) {
    int count = 0;
    for (int fd = 0; fd < DESCRIPTORS_SEEN; fd++) {
        int flags = fcntl(fd, F_GETFD);
        count += flags >= 0 && !(flags & without_flag);
    }
    return count;
}

int descriptors_open(void) { return count_descriptors(0); }
int descriptors_inheritable(void) { return count_descriptors(FD_CLOEXEC); }

void descriptors_allow(int more) {
    struct rlimit limit;
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &limit), 0);
    int fd = 0;
    for (int left = more; left > 0; fd++) left -= fcntl(fd, F_GETFD) < 0;
    while (fcntl(fd, F_GETFD) >= 0) fd++;
    limit.rlim_cur = more < 0 ? limit.rlim_max : (rlim_t)fd;
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &limit), 0);
}
