/* In this search each member is a whole context. Its timers never fire and its links never open.
 * Instead the search decides when it runs a round, and carries its multicasts to their targets. */
#ifndef SEARCH_ENGINE_H
#define SEARCH_ENGINE_H

#include "search/search.h"
#include "wire/diagnosis.h"

enum { ASKS_MOST = 4 };

/* The kinds of inputs. */
enum {
    IN_CALL,     /* the detail is a call */
    IN_GIVE_UP,  /* its operation fails */
    IN_MARK,     /* the detail is the peer's member_state, as the detector has found it */
    IN_ROUND,    /* the detail is the call to diagnose, with the flags below */
    IN_REQUEST,  /* a multicast's message, whose first byte is its kind */
    IN_ANSWER,   /* the peer's, to the multicast whose place in `asks` is the detail */
    IN_TIME_OUT, /* of that multicast; the peer is the absence of all that have not answered */
};

/* The kinds of outputs. */
enum {
    OUT_REQUEST, /* the detail is the set of its targets */
    OUT_ANSWER,
    OUT_REPORT /* a round has ended; the message is a struct finding */
};

/* A call is the set of its group's members, and one of the first three. */
enum {
    CALL_MEMBERS = 0xf,
    CALL_BARRIER = 0x10,
    CALL_ALLGATHER = 0x20,
    CALL_SHRINK = 0x40,
    CALL_BITS = 0xff,
    ROUND_OVERDUE = 0x100,
    ROUND_LAST = 0x200
};

struct finding {
    int status; /* CONVENE_EPENDING if there is no report */
    uint8_t fates[FATES];
    bool is_deadlock;
};

struct engine_facts {
    struct ask {
        uint32_t request; /* 0 if there is none */
        uint32_t pending;
    } asks[ASKS_MOST];
    int status; /* of its operation */
    uint8_t call;
    uint8_t group; /* is the group that its shrink has made */
    uint8_t down, certain;
    bool is_busy; /* it is running a round or a ballot */
};

extern const struct member_class engine_class;

static inline struct engine_facts engine_facts(uint32_t local) {
    return *(const struct engine_facts *)local_facts(local);
}

static inline struct finding finding_of(struct event output) {
    struct finding finding;
    memcpy(&finding, message_bytes(output.message).data, sizeof finding);
    return finding;
}

static inline uint8_t request_kind(uint32_t request) { return message_bytes(request).data[0]; }

#endif
