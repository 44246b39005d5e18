/* A segment is shared memory without a name: a memfd whose size is sealed. It needs no room in
 * /dev/shm, no peer can shrink it, and it goes away with the last process that maps it. */
#ifndef TRANSPORT_SHM_SEGMENT_H
#define TRANSPORT_SHM_SEGMENT_H

#include "base/error.h"

/* Words with different writers stay on different cache lines. */
enum { LINE = 64 };

/* This starts zeroed. */
struct segment {
    unsigned char *base;
    size_t size;
    int fd; /* is -1 once it is closed */
};

/* This bounds what a context's boards may take together. */
struct board_budget {
    size_t arena_size; /* is the size for each member of a new board */
    size_t left;       /* is what this member's arenas may still take */
};

/* Both map the segment for reading and writing. The second takes ownership of the descriptor, also
 * if it fails. */
int segment_create(struct segment *segment, size_t size, convene_error *error);
int segment_adopt(struct segment *segment, int fd, convene_error *error);
/* Gives a range its pages, so that a lack of memory is an error here and never a SIGBUS later. */
int segment_back(const struct segment *segment, size_t offset, size_t size, convene_error *error);
/* Closes the descriptor, and keeps the mapping. */
void segment_close_fd(struct segment *segment);
void segment_free(struct segment *segment);

#endif
