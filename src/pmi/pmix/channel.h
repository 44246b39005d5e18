/* This is the library's end of the socket to convene-pmixd. Nothing here blocks, since the job's
 * user can stop that process. */
#ifndef PMI_PMIX_CHANNEL_H
#define PMI_PMIX_CHANNEL_H

#include "pmi/pmix/message.h"

struct channel {
    int socket, gate, epoll;
    bool is_broken; /* is final; the descriptor then stays ready until channel_hang_up */
    struct writer output;
    size_t written;
    bool is_backlogged;
    char *input;
    size_t taken, filled;
};

/* `far_ends` gets the child's socket and gate, or -1. Call channel_close even after a failure. */
int channel_open(struct channel *channel, struct pool *pool, int far_ends[2], convene_error *error);
void channel_hang_up(struct channel *channel);
void channel_close(struct channel *channel);

/* To send a message, call channel_begin, write its data to `output`, and pass the first call's
 * result to channel_end. */
size_t channel_begin(struct channel *channel, struct message message);
void channel_end(struct channel *channel, size_t start);
void channel_send(struct channel *channel, struct message message, const void *data, size_t size);
void channel_flush(struct channel *channel);

/* Reads once. Returns whether more may be there. */
bool channel_read(struct channel *channel);
/* Takes a whole message, whose data last until the next read. */
bool channel_take(struct channel *channel, struct message *message, struct reader *data);

#endif
