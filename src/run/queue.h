/* Bytes on their way from one descriptor to another. */
#ifndef RUN_QUEUE_H
#define RUN_QUEUE_H

#include <sys/types.h>

/* Starts zeroed. */
struct queue {
    char *memory;
    size_t capacity;
    char *data; /* the first byte */
    size_t size;
};

/* Room for `size` more bytes after the last; the caller adds what it used to the queue's size. */
char *queue_room(struct queue *queue, size_t size);
void queue_add(struct queue *queue, const void *data, size_t size);
/* The bytes taken stay readable until more are added. */
void queue_take(struct queue *queue, size_t size);
void queue_clear(struct queue *queue);

/* One system call each. They return how many bytes moved, 0 if none can now, or -1 at the end of
 * the file or after an error, which errno tells apart by being 0 or not. */
ssize_t queue_read(struct queue *queue, int fd);
ssize_t queue_write(struct queue *queue, int fd, size_t most);

#endif
