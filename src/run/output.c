#include "run/output.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static struct sink *open_file_sinks(const struct file_names *names, int number,
                                    const struct job *job) {
    int *fds = files_open(names, number, job);
    struct sink *sinks = fds ? must(calloc((size_t)job->tasks, sizeof *sinks)) : NULL;
    for (int rank = 0; fds && rank < job->tasks; rank++) sinks[rank].fd = fds[rank];
    free(fds);
    return sinks;
}

void output_open(struct output *output, struct loop *loop, const struct output_style *style,
                 const struct job *job) {
    struct stat files[2] = {0};
    for (int i = 0; i < 2; i++) {
        fstat(i + 1, &files[i]);
        output->sinks[i] = (struct sink){loop, i + 1, .is_file = S_ISREG(files[i].st_mode)};
        output->files[i] = open_file_sinks(&style->files, i + 1, job);
    }
    output->is_merged = files[0].st_dev == files[1].st_dev && files[0].st_ino == files[1].st_ino;
    output->style = *style;
    output->file_count = job->tasks;
    output->label_width = snprintf(NULL, 0, "%d", job->tasks - 1);
}

static void add_label(const struct output *output, struct sink *sink) {
    char label[40];
    if (output->style.label == LABEL_RANK)
        snprintf(label, sizeof label, "%*d: ", output->label_width, sink->rank);
    else if (output->style.label == LABEL_MPICH)
        snprintf(label, sizeof label, "[%d] ", sink->rank);
    else
        snprintf(label, sizeof label, "[1,%d]<std%s>:", sink->rank,
                 sink->number == 1 ? "out" : "err");
    queue_add(&sink->queue, label, strlen(label));
}

static void add_text(const struct output *output, struct sink *sink, int rank, int number,
                     const char *bytes, size_t size) {
    if (sink->error || !size) return;
    if (sink->in_line && (sink->rank != rank || sink->number != number)) {
        queue_add(&sink->queue, "\n", 1);
        sink->in_line = false;
    }
    sink->rank = rank;
    sink->number = number;
    bool labelled = output->style.label && rank != FROM_LAUNCHER;
    while (size) {
        const char *newline = labelled ? memchr(bytes, '\n', size) : NULL;
        size_t length = newline ? (size_t)(newline + 1 - bytes) : size;
        if (labelled && !sink->in_line) add_label(output, sink);
        queue_add(&sink->queue, bytes, length);
        sink->in_line = bytes[length - 1] != '\n';
        bytes += length;
        size -= length;
    }
}

void output_add(struct output *output, int rank, int number, const char *bytes, size_t size) {
    struct sink *files =
        rank == FROM_LAUNCHER || rank >= output->file_count ? NULL : output->files[number == 2];
    if (!files || output->style.files.copies)
        add_text(output, &output->sinks[number == 2 && !output->is_merged], rank, number, bytes,
                 size);
    if (!files) return;
    struct sink *file = &files[rank];
    add_text(output, file, rank, number, bytes, size);
    while (file->queue.size && !file->error)
        if (queue_write(&file->queue, file->fd, SIZE_MAX) < 0)
            output->file_error = file->error = errno;
    queue_clear(&file->queue);
}

void output_say(struct output *output, const char *text) {
    char *line = format_text("convene-run: %s\n", text);
    output_add(output, FROM_LAUNCHER, 2, line, strlen(line));
    free(line);
}

/* The descriptor is shared with other programs, so it must stay blocking. A ready one takes
 * PIPE_BUF bytes without blocking. Ending at a newline keeps the lines whole if those programs
 * write too. */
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
