/* The heads of the link protocol's frames: convene-protocol(7). */
#ifndef LINK_WIRE_H
#define LINK_WIRE_H

enum { PROTOCOL_LOWEST = 1, PROTOCOL_HIGHEST = 1 };

/* The first byte of every head. */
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
    FRAME_PARTING /* a HELLO of a member that is saying goodbye */
};

/* HELLO and CHALLENGE. The layout of these and of REFUSE is the same in every version. */
enum {
    GREETING_MAGIC = 1, /* "convene" */
    GREETING_LOWEST = 8,
    GREETING_HIGHEST = 12,
    GREETING_FROM = 16,
    GREETING_TO = 20,
    GREETING_JOB = 24,
    GREETING_INCARNATION = 32,
    GREETING_NONCE = 40,
    GREETING_MAC = 64,
    GREETING_SIZE = 80
};

/* REFUSE: the reason, and a number that goes with it. */
enum { REFUSE_REASON = 1, REFUSE_DETAIL = 4, REFUSE_SIZE = 8 };

/* SEALED: its body is the inner head and body, encrypted. */
enum { SEALED_INNER_SIZE = 1, SEALED_TAG = 8, SEALED_SIZE = 24 };

/* READY has a bare head, and a body of at most this size. */
enum { READY_SIZE = 8, READY_BODY_MAX = 1024 };

/* ACK, PING and PARK end after the acknowledgements; DATA goes on with the message's head. */
enum {
    DATA_LANE = 1,
    DATA_ACKS = 8,
    SIGNAL_SIZE = 24,
    DATA_START = 24,
    DATA_TOTAL = 32,
    DATA_OFFSET = 40,
    DATA_SIZE = 48
};

/* The link's own message on the control lane: a request flag and the direct address. */
enum { MESSAGE_DIRECT_ADDRESS = 0 };

#endif
