#include "base/user.h"

#include <errno.h>
#include <fcntl.h>
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { USUAL_OVERFLOW_USER = 65534 };

static uid_t overflow_user(struct user_cache *cache) {
    if (cache->is_filled) return cache->overflow;
    char text[16] = {0};
    int fd = open("/proc/sys/kernel/overflowuid", O_RDONLY | O_CLOEXEC);
    if (fd < 0) return USUAL_OVERFLOW_USER;
    ssize_t size = read(fd, text, sizeof text - 1);
    close(fd);
    if (size <= 0) return USUAL_OVERFLOW_USER;
    *cache = (struct user_cache){true, (uid_t)strtoul(text, NULL, 10)};
    return cache->overflow;
}

/* Tests whether the highest user is mapped, which it is only if all are. The kernel rejects
 * credentials of an unmapped user before it finds that the socket has no peer, so nothing is sent.
 * Unlike reading uid_map, this works without /proc. */
static bool maps_all_users(void) {
    alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct ucred))] = {0};
    struct msghdr message = {.msg_control = control, .msg_controllen = sizeof control};
    struct ucred highest = {getpid(), (uid_t)-2, getegid()};
    struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    *header = (struct cmsghdr){.cmsg_len = CMSG_LEN(sizeof highest),
                               .cmsg_level = SOL_SOCKET,
                               .cmsg_type = SCM_CREDENTIALS};
    memcpy(CMSG_DATA(header), &highest, sizeof highest);
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0) return false;
    bool is_mapped = sendmsg(fd, &message, MSG_NOSIGNAL) >= 0 || errno != EINVAL;
    close(fd);
    return is_mapped;
}

static bool is_ambiguous(struct user_cache *cache, uid_t user) {
    return user == overflow_user(cache) && !maps_all_users();
}

bool user_is_ambiguous(uid_t user) { return is_ambiguous(&(struct user_cache){0}, user); }

bool user_is(uid_t seen, uid_t wanted) { return seen == wanted && !user_is_ambiguous(seen); }

bool user_is_own(struct user_cache *cache, uid_t seen) {
    return seen == geteuid() && !is_ambiguous(cache, seen);
}
