/* The messages of an inspection. Ranks are the world's. */
#ifndef WIRE_INSPECT_H
#define WIRE_INSPECT_H

#include "base/crypto.h"
#include "wire/diagnosis.h"
#include "wire/frame.h"

/* MULTICAST_INSPECT carries this. A survey asks for all the statements below. */
struct inspect_request {
    bool is_survey;
    int chosen;      /* in a survey, this member is to describe its links */
    struct op_id id; /* otherwise, status reports on this operation are wanted */
};
wire_layout wire_inspect_request;

/* This follows KEY_AGE. */
struct op_age {
    struct op_id id;
    int64_t age;
};
wire_layout wire_op_age;

/* This follows KEY_WAITS, and says how long members spent in each of a group's latest
 * collectives. */
enum { WAITS_MOST = 64 };
struct waits {
    struct group_id group;
    uint64_t first; /* the number of the first of them */
    uint32_t count;
    struct wait_extremes {
        uint32_t shortest, longest; /* are in units of 1,024 ns, or 0 if unknown */
        int rank;                   /* is the member that had the shortest */
    } each[WAITS_MOST];
};
wire_layout wire_waits;

/* This follows KEY_LINK. */
struct link_report {
    int rank;
    char state[16], host[WIRE_HOST_MAX];
    uint64_t sent, received, resent;
    int64_t round_trip; /* is 0 if the ping got no answer */
    uint64_t queued_messages, queued_bytes;
};
wire_layout wire_link_report;

/* A member's file in `status_dir` holds a listing. */
#define LISTING_PREFIX "member."
struct listing {
    int rank, size;
    char job[288], program[64], address[CONVENE_ADDRESS_MAX];
    uint8_t key_count;
    unsigned char keys[2][KEY_SIZE]; /* are the keys that an observer needs */
};
wire_layout wire_listing;

#endif
