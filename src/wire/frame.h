/* The frames of a link: convene-protocol(7). */
#ifndef WIRE_FRAME_H
#define WIRE_FRAME_H

#include "wire/codec.h"
#include "wire/types.h"

enum { PROTOCOL_LOWEST = 2, PROTOCOL_HIGHEST = 2 };
enum { WIRE_HOST_MAX = 256, WIRE_LANES = 2 };

/* The first byte of every head. An open channel skips a frame of another type. */
enum frame_type {
    FRAME_HELLO = 1,
    FRAME_CHALLENGE,
    FRAME_REFUSE,
    FRAME_SEALED,
    FRAME_READY,
    FRAME_DATA,
    FRAME_ACK,
    FRAME_PING,
    FRAME_PARK,
    FRAME_LIFELINE = 11,
    FRAME_OBSERVE = 16,
    FRAME_QUESTION,
    FRAME_DOCUMENT
};

/* These are the offsets in HELLO and CHALLENGE. Their first 24 bytes, and REFUSE, are the same in
 * every version. Zeros pad the head, since version 1 reports a differing version only for a head of
 * this size. */
enum {
    GREETING_MAGIC = 1, /* "convene" */
    GREETING_LOWEST = 8,
    GREETING_HIGHEST = 12,
    GREETING_FROM = 16,
    GREETING_TO = 20,
    GREETING_JOB = 24,
    GREETING_INCARNATION = 32,
    GREETING_FIELDS = 40,
    GREETING_SIZE = 80
};

/* Stores the type, the magic and the versions, and zeros the rest. OBSERVE and its CHALLENGE have
 * nothing else. */
void store_greeting(unsigned char head[GREETING_SIZE], enum frame_type type);
/* Tells whether the head is a greeting of that type, of any version. */
bool is_greeting(const unsigned char *head, size_t head_size, enum frame_type type);

/* QUESTION names the member whose links are wanted, or with all bits set the one that is asked.
 * DOCUMENT has a negated status. Its body is JSON, or else the text of the error. */
enum { QUESTION_RANK = 4, QUESTION_SIZE = 8, DOCUMENT_STATUS = 1, DOCUMENT_SIZE = 8 };

/* REFUSE has the reason, and a number that goes with it. */
enum { REFUSE_REASON = 1, REFUSE_DETAIL = 4, REFUSE_SIZE = 8 };

enum refusal {
    REFUSAL_NONE = 0,
    REFUSAL_RETRY = 1,
    REFUSAL_CROSSED = 2, /* both dialed at once, and the other channel won */
    REFUSAL_VERSION = 3,
    REFUSAL_JOB = 4,
    REFUSAL_KEY = 5,
    REFUSAL_USER = 6,
    REFUSAL_MEMBER = 7, /* another rank listens there */
    REFUSAL_SIZE = 8,
    REFUSAL_ENCRYPT = 9,
    REFUSAL_TRANSPORT = 10,
    REFUSAL_DUPLICATE = 11,
    REFUSAL_RESTARTED = 12,
    /* After the following reasons, the dialer tries again. */
    REFUSAL_STALE = 13, /* the restart count in the detail belongs to an earlier process */
    /* The process that refuses was started after the job had formed. If it cannot tell, the detail
     * is its age in milliseconds. */
    REFUSAL_NEWCOMER = 14,
    REFUSAL_UNIDENTIFIED = 15, /* the kernel did not tell the user, as for a closed socket */
    REFUSALS
};

/* Tells whether the two ends have different settings, or belong to different jobs. */
static inline bool refusal_is_misfit(enum refusal refusal) {
    return refusal >= REFUSAL_VERSION && refusal <= REFUSAL_TRANSPORT;
}

/* The body of SEALED is the inner head and body, encrypted. */
enum { SEALED_INNER_SIZE = 1, SEALED_BY_OCB = 2, SEALED_TAG = 8, SEALED_SIZE = 24 };

enum encryption { ENCRYPT_OFF, ENCRYPT_ON, ENCRYPT_AUTO };

/* READY has a bare head, and a body of at most this size. */
enum { READY_SIZE = 8, READY_BODY_MAX = 1024 };

/* A process says this about itself in READY. */
struct standing {
    uint32_t restarts;
    uint64_t digest;  /* is the digest of its membership table */
    uint64_t age;     /* counts the nanoseconds since it opened */
    bool is_new;      /* it is young, and has never had a channel open */
    bool is_complete; /* it knows that all members have joined */
    uint64_t clock;   /* is its loop_stamp when it sent this */
    uint64_t founder; /* the incarnation of its job's rank 0; 0 if unknown, or with rejoin */
    uint64_t host;    /* equal for the members that count as sharing a host */
};

struct ready {
    uint32_t members, epoch;
    uint8_t encrypt; /* an enum encryption */
    bool direct_only;
    uint32_t mark; /* identifies a connection that stays within a host, or is 0 */
    struct standing standing;
    uint64_t session;      /* rises whenever the sender starts its end of the link afresh */
    uint64_t peer_session; /* is the receiver's session that the positions refer to, or 0 */
    uint64_t positions[WIRE_LANES];
    char host[WIRE_HOST_MAX], address[CONVENE_ADDRESS_MAX];
    char shared[32]; /* the address for shared memory, or "" */
    bool favours_ocb;
};
wire_layout wire_ready;

/* ACK, PING and PARK end after the acknowledgements. DATA goes on with the message's head. */
enum {
    DATA_LANE = 1,
    DATA_WANTS_ACK = 2, /* the sender waits for the acknowledgement */
    DATA_ACKS = 8,
    SIGNAL_SIZE = 24,
    DATA_START = 24,
    DATA_TOTAL = 32,
    DATA_OFFSET = 40,
    DATA_SIZE = 48
};

/* LIFELINE opens a connection that carries nothing. A PARK of this size ends it on purpose. */
enum { LIFELINE_FROM = 4, LIFELINE_SESSION = 8, LIFELINE_SIZE = 16 };

/* MESSAGE_DIRECT_ADDRESS carries this. */
struct direct_address {
    bool asks;         /* the sender wants the receiver's address in return */
    uint32_t given_up; /* the epoch of a direct channel that the receiver is to drop too, or 0 */
    char address[CONVENE_ADDRESS_MAX];
};
wire_layout wire_direct_address;

#endif
