#include "run/output.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

void output_open(struct output *output, struct loop *loop, int label_width) {
    struct stat files[2] = {0};
    for (int i = 0; i < 2; i++) {
        fstat(i + 1, &files[i]);
        output->sinks[i] = (struct sink){loop, i + 1, .is_file = S_ISREG(files[i].st_mode)};
    }
    output->is_merged = files[0].st_dev == files[1].st_dev && files[0].st_ino == files[1].st_ino;
    output->label_width = label_width;
}

void output_add(struct output *output, int rank, int number, const char *bytes, size_t size) {
    struct sink *sink = &output->sinks[number == 2 && !output->is_merged];
    if (sink->error || !size) return;
    if (sink->in_line && (sink->rank != rank || sink->number != number)) {
        queue_add(&sink->queue, "\n", 1);
        sink->in_line = false;
    }
    sink->rank = rank;
    sink->number = number;
    bool labelled = output->label_width && rank != FROM_LAUNCHER;
    while (size) {
        const char *newline = labelled ? memchr(bytes, '\n', size) : NULL;
        size_t length = newline ? (size_t)(newline + 1 - bytes) : size;
        if (labelled && !sink->in_line) {
            char label[16];
            snprintf(label, sizeof label, "%*d: ", output->label_width, rank);
            queue_add(&sink->queue, label, strlen(label));
        }
        queue_add(&sink->queue, bytes, length);
        sink->in_line = bytes[length - 1] != '\n';
        bytes += length;
        size -= length;
    }
}

void output_say(struct output *output, const char *text) {
    char *line = format_text("convene-run: %s\n", text);
    output_add(output, FROM_LAUNCHER, 2, line, strlen(line));
    free(line);
}

/* The descriptor is shared with other programs, so it stays blocking; but what is ready takes
 * PIPE_BUF bytes at once. Ending at a newline keeps lines whole among those programs' too. */
static size_t next_piece(const struct sink *sink) {
    const struct queue *queue = &sink->queue;
    if (!queue->size || sink->is_file) return queue->size;
    if (poll(&(struct pollfd){.fd = sink->fd, .events = POLLOUT}, 1, 0) != 1) return 0;
    if (queue->size <= PIPE_BUF) return queue->size;
    const char *newline = memrchr(queue->data, '\n', PIPE_BUF);
    return newline ? (size_t)(newline + 1 - queue->data) : PIPE_BUF;
}

static void flush_sink(void *owner, void *token, unsigned events) {
    (void)token, (void)events;
    struct sink *sink = owner;
    ssize_t put = 1;
    for (size_t size; put > 0 && (size = next_piece(sink));)
        put = queue_write(&sink->queue, sink->fd, size);
    if (put < 0) {
        sink->error = errno;
        queue_clear(&sink->queue);
    }
    watch(sink->loop, sink->fd, sink->queue.size ? CONVENE_WRITABLE : 0, flush_sink, sink);
}

void output_flush(struct output *output) {
    for (int i = 0; i < 2; i++) flush_sink(&output->sinks[i], NULL, 0);
}

size_t output_backlog(const struct output *output) {
    return output->sinks[0].queue.size + output->sinks[1].queue.size;
}
