#include "run/queue.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/util.h"
#include "run/program.h"

char *queue_room(struct queue *queue, size_t size) {
    size_t taken = queue->memory ? (size_t)(queue->data - queue->memory) : 0;
    if (queue->memory && taken + queue->size + size <= queue->capacity)
        return queue->data + queue->size;
    if (queue->memory) memmove(queue->memory, queue->data, queue->size);
    size_t wanted = MAX(2 * queue->size + size, 256);
    if (wanted > queue->capacity) {
        queue->memory = must(realloc(queue->memory, wanted));
        queue->capacity = wanted;
    }
    queue->data = queue->memory;
    return queue->data + queue->size;
}

void queue_add(struct queue *queue, const void *data, size_t size) {
    if (size) memcpy(queue_room(queue, size), data, size);
    queue->size += size;
}

void queue_take(struct queue *queue, size_t size) {
    queue->size -= size;
    queue->data = queue->size ? queue->data + size : queue->memory;
}

void queue_clear(struct queue *queue) {
    free(queue->memory);
    *queue = (struct queue){0};
}

static ssize_t outcome(ssize_t moved) {
    return moved < 0 && (errno == EAGAIN || errno == EINTR) ? 0 : moved;
}

ssize_t queue_read(struct queue *queue, int fd) {
    char bytes[64 * KIB]; /* reading here first keeps a queue small if it holds little */
    ssize_t got = read(fd, bytes, sizeof bytes);
    if (got > 0) queue_add(queue, bytes, (size_t)got);
    if (got != 0) return outcome(got);
    errno = 0;
    return -1;
}

ssize_t queue_write(struct queue *queue, int fd, size_t most) {
    if (!queue->size) return 0;
    ssize_t put = write(fd, queue->data, MIN(queue->size, most));
    if (put > 0) queue_take(queue, (size_t)put);
    return outcome(put);
}
