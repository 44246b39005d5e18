/* What the launcher and its daemons say to each other, over the daemons' standard input and output.
 *
 * Down, frames travel as they are, and the end of the file ends the job on that node.
 * Up, they are cut into short lines that name their node: srun merges its tasks' output by lines,
 * and a login script may print anything before a daemon starts. */
#ifndef RUN_PROTOCOL_H
#define RUN_PROTOCOL_H

#include "base/codec.h"
#include "run/queue.h"

enum frame_type {
    DOWN_JOB,    /* bytes: see job_encode */
    DOWN_START,  /* once all are ready; bytes: those of node 0's UP_READY */
    DOWN_SIGNAL, /* number: for every task */
    DOWN_INPUT,  /* bytes: for rank 0, none at the end; the next wait for UP_INPUT */

    UP_READY,     /* on node 0, bytes: a struct roots */
    UP_INPUT,     /* rank 0 took its input */
    UP_OUTPUT,    /* rank; number: 1 or 2; bytes */
    UP_JOINED,    /* rank: began to use PMI or PMIx */
    UP_FENCE,     /* rank: is the first of its node in a PMI fence or ring */
    UP_FINALIZED, /* rank */
    UP_EXITED,    /* rank; number: its wait status */
    UP_FAILED     /* rank, or -1 for the node; number: the job's status; bytes: what it did */
};

struct frame {
    enum frame_type type;
    int rank;
    int number;
    const char *bytes;
    size_t size;
};

void frame_put(struct queue *queue, const struct frame *frame);
/* Takes the first frame, if it is whole. Its bytes last until more are added to the queue. */
bool frame_take(struct queue *queue, struct frame *frame);

/* Moves all of `frames` into lines. */
void lines_put(struct queue *lines, int node, struct queue *frames);
/* Says that a node's daemon is gone, even if it went in the middle of a line. */
void lines_put_end(struct queue *lines, int node);

struct line {
    enum { LINE_FRAMES, LINE_END, LINE_FOREIGN } kind;
    int node;
    const char *bytes;
    size_t size;
};

/* Takes the first line, if it is whole. Its bytes last until more are added to the queue. */
bool line_take(struct queue *lines, int nodes, struct line *line);

#endif
