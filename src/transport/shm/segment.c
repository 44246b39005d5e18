#include "transport/shm/segment.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

enum { SEALS = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL };

static int give_up(int fd, convene_error *error, const char *action) {
    int status = error_set_errno(error, CONVENE_ESYSTEM, errno, "cannot %s shared memory", action);
    if (fd >= 0) close(fd);
    return status;
}

/* Most of a segment may never get pages. A host's mlockall and a core dump would give it all of
 * them, so the mapping is kept out of both before it becomes accessible. */
static int map(struct segment *segment, int fd, size_t size, convene_error *error) {
    void *base = mmap(NULL, size, PROT_NONE, MAP_SHARED, fd, 0);
    if (base == MAP_FAILED) return give_up(fd, error, "map");
    *segment = (struct segment){base, size, fd};
    munlock(base, size);
    madvise(base, size, MADV_DONTDUMP);
    if (mprotect(base, size, PROT_READ | PROT_WRITE) == 0) return CONVENE_OK;
    int status = give_up(-1, error, "map");
    segment_free(segment);
    return status;
}

int segment_create(struct segment *segment, size_t size, convene_error *error) {
    struct rlimit limit;
    /* The kernel would answer with SIGXFSZ. */
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < size)
        return error_set(error, CONVENE_ELIMIT, "shared memory of %zu bytes is above ulimit -f",
                         size);
    int fd = memfd_create("convene", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0 || ftruncate(fd, (off_t)size) != 0 || fcntl(fd, F_ADD_SEALS, SEALS) != 0)
        return give_up(fd, error, "create");
    return map(segment, fd, size, error);
}

int segment_adopt(struct segment *segment, int fd, convene_error *error) {
    struct stat facts;
    int seals = fcntl(fd, F_GET_SEALS);
    if (seals >= 0 && (seals & SEALS) == SEALS && fstat(fd, &facts) == 0 &&
        (uint64_t)facts.st_size <= SIZE_MAX)
        return map(segment, fd, (size_t)facts.st_size, error);
    close(fd);
    return error_set(error, CONVENE_EPROTOCOL, "the peer's shared memory is not sealed");
}

int segment_back(const struct segment *segment, size_t offset, size_t size, convene_error *error) {
    while (fallocate(segment->fd, 0, (off_t)offset, (off_t)size) != 0)
        if (errno != EINTR) return give_up(-1, error, "get pages for");
    return CONVENE_OK;
}

void segment_close_fd(struct segment *segment) {
    if (segment->base && segment->fd >= 0) close(segment->fd);
    segment->fd = -1;
}

void segment_free(struct segment *segment) {
    segment_close_fd(segment);
    if (segment->base) munmap(segment->base, segment->size);
    segment->base = NULL;
}
