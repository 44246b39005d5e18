/* This has the outgoing message, and the record through which a sender learns that its messages
 * have left. */
#ifndef LINK_MESSAGE_H
#define LINK_MESSAGE_H

#include "base/pool.h"

enum { MESSAGE_HEAD_MAX = 80 };
/* Copying up to this many lent bytes costs less than waiting for an acknowledgement. */
enum { LENT_COPIED_MOST = 192 * 1024 };

/* The owner and each message hold a reference, so a late completion finds valid memory. */
struct send_record {
    int references;
    int unsent;                   /* counts the messages that have neither left nor been dropped */
    bool dropped;                 /* one of them never left, as its receiver was gone */
    bool abandoned;               /* nobody needs them any more */
    uint64_t lent;                /* counts the bytes of those that still point into lent memory */
    int64_t needed_until;         /* a close waits until then to deliver them */
    void (*on_sent)(void *owner); /* runs when `unsent` or `lent` falls and `unsent` is then 0 */
    void *owner;                  /* is NULL once the owner has released the record */
};

struct send_record *send_record_new(struct pool *pool, void (*on_sent)(void *owner), void *owner);
/* The owner gives the record up. This accepts NULL. */
void send_record_release(struct send_record *record, bool abandon);

struct message {
    struct message *next; /* links it into whichever queue has it */
    struct send_record *record;
    uint64_t size;
    uint64_t skipped; /* counts its first bytes, which the peer has and its slices no longer hold */
    uint64_t start;   /* its place in the stream; 0 until its first frame is made */
    int64_t needed_until; /* is like a record's, for a message that has none */
    int references;
    int frames_out;   /* counts the frames that a transport has */
    bool is_cut;      /* its last frame has been made since the stream was last rewound */
    bool is_spoiled;  /* one of those frames did not leave */
    bool is_settled;  /* its record has been told */
    bool is_optional; /* it may be withdrawn if its record is abandoned before it starts */
    bool is_lent;     /* its slices point into lent memory, and it has a record */
    bool is_followed; /* more messages follow, so its acknowledgement is not urgent */
    uint8_t head_size;
    size_t slice_count;
    unsigned char head[MESSAGE_HEAD_MAX];
    convene_slice slices[];
};

/* Copies the head, which is a multiple of 8 bytes and does not begin with 0. Takes references to
 * the slices and to the record, which may be NULL. */
struct message *message_new(struct pool *pool, const void *head, size_t head_size,
                            const convene_slice *slices, size_t count, struct send_record *record);
/* Tells the record whether the message has left, unless it has been told. */
void message_settle(struct message *message, bool left);
void message_unref(struct message *message);
/* Drops a message that will never be sent. */
void message_discard(struct message *message);

/* Replaces the message's slices by this one, which holds its whole body or the end of it. The
 * message takes the slice over. */
void message_set_body(struct message *message, convene_slice body);
/* Copies the body, from that byte on, into one slice of the library's own. Returns false if memory
 * ran out. */
bool message_copy_body(struct message *message, struct pool *pool, uint64_t from);

static inline const convene_buffer *message_loan(const struct message *message) {
    return message->is_lent ? message->slices[0].buffer : NULL;
}

static inline bool message_is_abandoned(const struct message *message) {
    return message->record && message->record->abandoned;
}

#endif
