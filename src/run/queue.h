/* A queue holds bytes on their way from one descriptor to another. */
#ifndef RUN_QUEUE_H
#define RUN_QUEUE_H

#include <sys/types.h>

/* It starts zeroed. */
struct queue {
    char *memory;
    size_t capacity;
    char *data; /* the first byte */
    size_t size;
};

/* Makes room for `size` more bytes at the end. The caller adds what it used to the queue's size. */
char *queue_room(struct queue *queue, size_t size);
void queue_add(struct queue *queue, const void *data, size_t size);
/* The bytes taken stay readable until more are added. */
void queue_take(struct queue *queue, size_t size);
void queue_clear(struct queue *queue);

/* Each makes one system call, and returns how many bytes moved, or 0 if none can now. It returns -1
 * after an error, and also at the end of the file, with errno 0. */
ssize_t queue_read(struct queue *queue, int fd);
ssize_t queue_write(struct queue *queue, int fd, size_t most);

#endif
