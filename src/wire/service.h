/* The messages of the services: convene-services(7). */
#ifndef WIRE_SERVICE_H
#define WIRE_SERVICE_H

#include "wire/diagnosis.h"

/* Every message's head is its type and its group. */
enum { SERVICE_GROUP = 8, SERVICE_HEAD_SIZE = 24 };

/* MESSAGE_GET, MESSAGE_FORGET and MESSAGE_NO_STORE carry this. */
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

/* MESSAGE_VALUE carries this. */
struct key_value {
    uint64_t fences;
    uint32_t restarts; /* is the owner's restart count */
    struct stored stored;
};
wire_layout wire_key_value;

/* Each member's block in a collecting fence holds this. */
struct fence_block {
    uint64_t since; /* the mark of the sender's last such fence that succeeded */
    uint32_t restarts;
    convene_slice entries; /* a list of struct stored */
};
wire_layout wire_fence_block;

/* This is a block of a neighbour exchange. On the way up, it gives the number of tasks in a stretch
 * of the ring, and the values of the first and the last. On the way down, it gives the stretch's
 * position, and the values beside it. An absent value has no buffer. */
struct stretch {
    uint64_t number;
    convene_slice left, right;
};
wire_layout wire_stretch;

/* An outcome says what became of a request. */
enum outcome {
    OUTCOME_REPLIED,
    OUTCOME_NO_HANDLER, /* no handler was set in time */
    OUTCOME_NO_GROUP,   /* the group was freed */
    OUTCOME_NO_MEMORY,
    OUTCOME_BUSY,  /* the handler has it, and has not replied */
    OUTCOME_STALE, /* its sender has moved on, or was restarted */
    OUTCOME_DEAD,  /* the process that it was meant for has ended */
    OUTCOME_LEFT,
    OUTCOME_FULL,       /* the queue of waiting requests is full */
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

/* MULTICAST_CALL carries this. Large data travels apart from it, as the multicast's bulk. */
struct call_request {
    struct group_id group;
    uint64_t incarnation, serial;
    uint32_t restarts; /* is the caller's restart count */
    bool wants_reply, is_last;
    const char *topic;
    convene_slice data;
    struct tally *restarted; /* has the restarted targets, by their 32-bit restart count */
    struct tally *after;     /* the targets, by the serial of the call that comes before this one */
};
wire_layout wire_call_request;

/* MULTICAST_CALLS_ENDED carries this. */
struct calls_ended {
    uint64_t incarnation;
    convene_slice gaps; /* ascending pairs of serials, between which all calls have ended */
};
enum { GAP_AFTER = 0, GAP_BEFORE = 8, GAP_SIZE = 16 };
wire_layout wire_calls_ended;

/* A call's answer is a tally's key: KEY_OUTCOME, the outcome, the code, and the data. */
enum { ANSWER_OUTCOME = 1, ANSWER_CODE = 4, ANSWER_DATA = 8 };

/* These are the offsets in the head of a submission. */
enum {
    RECORD_ORIGIN = 0,
    RECORD_SLOT = 4,
    RECORD_INCARNATION = 8,
    RECORD_SERIAL = 16,
    RECORD_RESTARTS = 24, /* the sender's restart count */
    RECORD_ROOT_RESTARTS = 28,
    RECORD_PATIENCE = 32,
    RECORD_NUMBER = 40, /* stays the same when the ticket changes */
    RECORD_SIZE = 48
};

struct ticket {
    uint32_t origin, slot;
    uint64_t incarnation;
    uint64_t serial; /* counts the uses of the slot that the three fields above name */
};

/* MESSAGE_BATCH and MESSAGE_LAST_BATCH carry this. */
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
