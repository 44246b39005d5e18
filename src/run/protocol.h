/* The launcher and its daemons exchange these frames, over the daemons' standard input and output.
 * Each type lists the fields that it uses.
 *
 * Down to a daemon, frames travel unchanged, and the end of the file ends the job on that node. On
 * the way up they are cut into short lines that name their node. That is because srun merges its
 * tasks' output by lines, and a login script may print anything before a daemon starts. */
#ifndef RUN_PROTOCOL_H
#define RUN_PROTOCOL_H

#include "base/codec.h"
#include "run/queue.h"

enum frame_type {
    DOWN_JOB,       /* bytes: see job_encode */
    DOWN_KEYS,      /* rank: the node that they are for; bytes: job_encode_keys, sealed */
    DOWN_START,     /* once all are ready; bytes: those of UP_ROOTS */
    DOWN_SIGNAL,    /* number: the signal, for every task */
    DOWN_ROLL_CALL, /* number: that of the roll call */
    DOWN_INPUT,     /* bytes: for rank 0, or none at the end; more follow only after UP_INPUT */
    DOWN_PAUSE,     /* number: 1 while the tasks' output must wait, then 0 */
    DOWN_SPAWN,     /* number: of tasks; bytes: the node of each, and then the request */
    DOWN_SPAWNED,   /* number: the first task, or -1 if none starts; bytes: the request */

    UP_ROOTS,     /* from node 0; bytes: a struct roots */
    UP_READY,     /* bytes: the daemon's public key, unless the job is on one machine */
    UP_NOTE,      /* bytes: a line for the user */
    UP_INPUT,     /* rank 0 took its input */
    UP_OUTPUT,    /* rank; number: 1 or 2; bytes */
    UP_JOINED,    /* rank: began to use PMI or PMIx */
    UP_FENCE,     /* rank: is the first of its node in a PMI fence or ring */
    UP_FINALIZED, /* rank */
    UP_ALIVE,     /* rank: has not begun to exit; number: that of the roll call */
    UP_EXITED,    /* rank; number: its wait status */
    UP_SPAWN,     /* rank: the parent; bytes: its request */
    UP_ADDED,     /* rank: the first task of a DOWN_SPAWN; bytes: why it cannot start, or none */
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

enum line_kind {
    LINE_FRAMES,    /* some bytes of the node's frames */
    LINE_END,       /* its daemon is gone, perhaps in the middle of a line; bytes: how, or none */
    LINE_UNREACHED, /* a relay cannot log in to it, and leaves it to the launcher */
    LINE_FOREIGN    /* anybody else's text */
};

struct line {
    enum line_kind kind;
    int node;
    const char *bytes;
    size_t size;
};

/* Writes the bytes as one line or more. */
void line_put(struct queue *lines, const struct line *line);
/* Takes the first line, if it is whole. Its bytes last until more are added to the queue. */
bool line_take(struct queue *lines, int nodes, struct line *line);

#endif
