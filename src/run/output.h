/* Writes the launcher's standard output and error. A line holds text of one source only. Writing
 * never blocks, so that signals and deadlines are served while a pager holds the output up. */
#ifndef RUN_OUTPUT_H
#define RUN_OUTPUT_H

#include "run/files.h"
#include "run/queue.h"

enum { FROM_LAUNCHER = -1 };

enum label { LABEL_NONE, LABEL_RANK, LABEL_MPICH, LABEL_OPEN_MPI };

struct output_style {
    enum label label;
    struct file_names files;
};

struct sink {
    struct loop *loop;
    int fd;
    bool is_file; /* a file never keeps a writer waiting */
    int error;    /* once it is set, all output is dropped */
    struct queue queue;
    bool in_line; /* the last byte was not a newline; the next fields say whose it was */
    int rank, number;
};

struct output {
    struct sink sinks[2];
    bool is_merged; /* both streams lead to the same place, so the first sink serves both */
    struct output_style style;
    int label_width;
    struct sink *files[2]; /* are by rank, or NULL if that stream goes to no files */
    int file_count;        /* spawned tasks have none */
    int file_error;
};

void output_open(struct output *output, struct loop *loop, const struct output_style *style,
                 const struct job *job);
/* `number` is 1 or 2. */
void output_add(struct output *output, int rank, int number, const char *bytes, size_t size);
/* Prints a line of the launcher's own. */
void output_say(struct output *output, const char *text);
void output_flush(struct output *output);
size_t output_backlog(const struct output *output);

#endif
