#include "base/port_range.h"

#include <errno.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

/* Returns 0 if there is no valid port. */
static int read_port(const char **at) {
    int port = 0;
    while (**at >= '0' && **at <= '9' && port <= UINT16_MAX) port = 10 * port + *(*at)++ - '0';
    return port <= UINT16_MAX ? port : 0;
}

bool port_range_parse(const char *text, struct port_range *range) {
    range->first = range->last = read_port(&text);
    if (*text == '-') {
        text++;
        range->last = read_port(&text);
    }
    return !*text && range->first && range->first <= range->last;
}

/* Returns an errno. */
static int claim(int fd, int port) {
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    int length = snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "convene.port.%d", port);
    size_t size = offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length;
    return bind(fd, (const struct sockaddr *)&name, (socklen_t)size) == 0 ? 0 : errno;
}

int port_range_take(struct port_range range, int offset, port_bind_fn *bind_port, void *arg) {
    int count = range.last - range.first + 1, number = EADDRINUSE;
    for (int i = 0; i < count && number == EADDRINUSE; i++) {
        int port = range.first + (offset % count + i) % count;
        int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
        if (fd < 0) return -1;
        number = claim(fd, port);
        if (!number) number = bind_port(arg, port);
        if (!number) return fd;
        close(fd);
    }
    errno = number;
    return -1;
}
