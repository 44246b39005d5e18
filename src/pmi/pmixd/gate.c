/* libpmix listens on a loopback port, believes the user that a client names, and has no hook for a
 * check. So this program defines accept and accept4 itself, and closes another user's connection
 * before libpmix has read from it. */
#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/peer.h"
#include "pmi/pmixd/pmixd.h"

enum { PAUSE_MICROSECONDS = 200, PAUSES_MAX = 2500 };

static atomic_int latest = -1;

/* These have other names in C, since C libraries declare the real ones with different types. */
int admit(int listener, void *address, socklen_t *size, int flags) __asm__("accept4");
int admit_plainly(int listener, void *address, socklen_t *size) __asm__("accept");

/* libpmix tries again after EAGAIN. This must not block, since in some releases the thread that
 * accepts is also the one that registers jobs. */
int admit(int listener, void *address, socklen_t *size, int flags) {
    struct pollfd gate = {PMIXD_GATE, POLLIN, 0};
    if (poll(&gate, 1, 0) != 0) {
        usleep(PAUSE_MICROSECONDS);
        errno = EAGAIN;
        return -1;
    }
    int fd = (int)syscall(SYS_accept4, listener, address, size, flags | SOCK_CLOEXEC);
    uid_t user;
    if (fd < 0) return fd;
    /* The server does not start if the job's user may stand for several. */
    if (peer_user(fd, &user) && user == setup.uid) {
        latest = fd;
        return fd;
    }
    close(fd);
    errno = EAGAIN;
    return -1;
}

int admit_plainly(int listener, void *address, socklen_t *size) {
    return admit(listener, address, size, 0);
}

void gate_await_close(void) {
    int fd = latest;
    struct stat first, again;
    if (fstat(fd, &first) != 0 || !S_ISSOCK(first.st_mode)) return;
    for (int i = 0; i < PAUSES_MAX && fstat(fd, &again) == 0 && again.st_ino == first.st_ino; i++)
        usleep(PAUSE_MICROSECONDS);
}
