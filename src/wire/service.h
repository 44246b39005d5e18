/* The messages of the services: convene-protocol(7). */
#ifndef WIRE_SERVICE_H
#define WIRE_SERVICE_H

#include "wire/diagnosis.h"

/* Every message's head is its type and its group. */
enum { SERVICE_GROUP = 8, SERVICE_HEAD_SIZE = 24 };

/* MESSAGE_GET, MESSAGE_FORGET and MESSAGE_NO_STORE */
struct key_request {
    uint64_t fences; /* how many the sender of the GET had seen */
    const char *key;
};
wire_layout wire_key_request;

struct stored {
    uint64_t version; /* how many puts its owner had made */
    const char *key;
    convene_slice value;
};
wire_layout wire_stored;

/* MESSAGE_VALUE */
struct key_value {
    uint64_t fences;
    uint32_t restarts; /* of the owner */
    struct stored stored;
};
wire_layout wire_key_value;

/* A collecting fence's block. */
struct fence_block {
    uint64_t since; /* the mark of the sender's last such fence that succeeded */
    uint32_t restarts;
    convene_slice entries; /* a list of struct stored */
};
wire_layout wire_fence_block;

/* A neighbour exchange's block. On the way up it says how many tasks a stretch of the ring has, and
 * the values of its first and last. On the way down it gives its position, and the values beside
 * it. Absent values have no buffer. */
struct stretch {
    uint64_t number;
    convene_slice left, right;
};
wire_layout wire_stretch;

/* What became of a request. */
enum outcome {
    OUTCOME_REPLIED,
    OUTCOME_NO_HANDLER, /* none came in time */
    OUTCOME_NO_GROUP,   /* it was freed */
    OUTCOME_NO_MEMORY,
    OUTCOME_BUSY,  /* the handler has it, and has not replied */
    OUTCOME_STALE, /* its sender has moved on, or was restarted */
    OUTCOME_DEAD,  /* the process that it was meant for is no more */
    OUTCOME_LEFT,
    OUTCOMES
};

/* A request starts with a head of a fixed size, which its sender updates in place. */
struct request_body {
    size_t head_size; /* the caller sets this also for decoding */
    const unsigned char *head;
    const char *topic;
    convene_slice data;
};
wire_layout wire_request_body;

/* The head of a call. Each call states that its caller's calls below the floor have ended, but for
 * the excepted. So a member can forget those, and still never runs one twice. */
enum { CALLS_EXCEPTED = 8 };
enum {
    ASKING_GROUP = 0,
    ASKING_INCARNATION = 16,
    ASKING_SERIAL = 24,
    ASKING_RESTARTS = 32,
    ASKING_WANTS_REPLY = 36,
    ASKING_IS_LAST = 37,
    ASKING_PATIENCE = 40,
    ASKING_STATEMENT = 48, /* counts them; the newest says the most */
    ASKING_FLOOR = 56,
    ASKING_EXCEPTED = 64,
    ASKING_SIZE = ASKING_EXCEPTED + 8 * CALLS_EXCEPTED
};

/* MULTICAST_CALL */
struct call_request {
    struct request_body body;
    struct tally *restarted; /* the ranks that were, by their restart count in 32 bits */
};
wire_layout wire_call_request;

/* A call's answer is a tally's key: KEY_OUTCOME, the outcome, the code, and the data. */
enum { ANSWER_OUTCOME = 1, ANSWER_CODE = 4, ANSWER_DATA = 8 };

/* The head of a submission. */
enum {
    RECORD_ORIGIN = 0,
    RECORD_SLOT = 4,
    RECORD_INCARNATION = 8,
    RECORD_SERIAL = 16,
    RECORD_RESTARTS = 24, /* its sender's */
    RECORD_ROOT_RESTARTS = 28,
    RECORD_PATIENCE = 32,
    RECORD_SIZE = 40
};

struct ticket {
    uint32_t origin, slot;
    uint64_t incarnation;
    uint64_t serial; /* the three above name a slot */
};

/* MESSAGE_BATCH and MESSAGE_LAST_BATCH */
struct batch {
    int64_t slack;         /* how much of the window is left */
    convene_slice records; /* a list of request bodies */
};
wire_layout wire_batch;

/* MESSAGE_REPLIES is a list of these. MESSAGE_BOUNCE is empty. */
struct submission_reply {
    struct ticket ticket;
    uint32_t outcome;
    int code;
    convene_slice data;
};
wire_layout wire_submission_reply;

static inline int64_t load_duration(const void *at) {
    return (int64_t)(load64(at) & UINT64_MAX >> 4);
}

#endif
