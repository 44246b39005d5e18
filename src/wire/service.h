/* The messages of the services: convene-services(7). */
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
    OUTCOME_FULL,       /* the queue of waiting requests is */
    OUTCOME_INCOMPLETE, /* its data or an earlier call is still on the way */
    OUTCOME_VANISHED,   /* the process that it was meant for is down, and nothing shows why */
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

/* MULTICAST_CALL. The data is here, or else it is the multicast's bulk. */
struct call_request {
    struct group_id group;
    uint64_t incarnation, serial;
    uint32_t restarts; /* the caller's */
    bool wants_reply, is_last;
    const char *topic;
    convene_slice data;
    struct tally *restarted; /* the targets that were, by their restart count in 32 bits */
    struct tally *after;     /* the targets, by the serial of the call that comes before this one */
};
wire_layout wire_call_request;

/* MULTICAST_CALLS_ENDED */
struct calls_ended {
    uint64_t incarnation;
    convene_slice gaps; /* ascending pairs of serials, between which all calls have ended */
};
enum { GAP_AFTER = 0, GAP_BEFORE = 8, GAP_SIZE = 16 };
wire_layout wire_calls_ended;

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
    RECORD_NUMBER = 40, /* stays the same when the ticket changes */
    RECORD_SIZE = 48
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
