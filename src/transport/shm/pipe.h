/* A pipe is one connection of the shared-memory transport: a segment with a ring of bytes each way,
 * and a Unix socket. The socket passes the segment, wakes a peer that sleeps, and ends with the
 * peer. Each side trusts only its private counters, and copies a head before it checks it. */
#ifndef TRANSPORT_SHM_PIPE_H
#define TRANSPORT_SHM_PIPE_H

#include <stdatomic.h>

#include "transport/frames.h"
#include "transport/shm/segment.h"

enum { RING_SIZE = 128 * 1024 };

/* Only one side writes all of this. A frame is its two sizes, its head, and its padded body. */
struct pipe_side {
    _Alignas(2 * LINE) _Atomic uint64_t written; /* counts the bytes of this ring */
    _Alignas(2 * LINE) _Atomic uint64_t read;    /* counts the bytes of the other ring */
    /* This is 0 while the side is awake. Otherwise it is twice a count of its sleeps, plus 1 if it
     * waits for room. */
    _Alignas(2 * LINE) _Atomic uint64_t sleep;
    _Alignas(2 * LINE) unsigned char ring[RING_SIZE];
};

struct pipe {
    const convene_transport_host *host;
    convene_channel *channel; /* is NULL once it is disconnected */
    struct pipe *prev, *next;
    int fd;
    struct segment segment;
    struct pipe_side *own, *peer; /* are NULL until the segment is there */
    bool owes_connected, is_flushing, is_asleep, has_hung_up;
    const char *fault; /* what the peer has done wrong */
    uint64_t naps, rung;

    struct frame_queue queue;
    uint64_t written, room_until;
    size_t body_written;
    bool is_in_frame; /* the head of the queue's first frame is written */

    uint64_t read, told; /* `told` is the value of `read` that the peer sees */
    struct arrival arrival;
};

/* Writes as much of the queue as there is room for. */
void pipe_flush(struct pipe *pipe);
/* Delivers what has come, at most a ring's worth. */
void pipe_receive(struct pipe *pipe);
/* Tells whether nothing can move. If so, the socket becomes readable when that changes. */
bool pipe_may_sleep(struct pipe *pipe);
void pipe_wake_up(struct pipe *pipe);

#endif
