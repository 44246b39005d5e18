/* The messages of diagnosis and of the shrink, and the leave record. Ranks are the world's. */
#ifndef WIRE_DIAGNOSIS_H
#define WIRE_DIAGNOSIS_H

#include "base/util.h"
#include "wire/block.h"

enum { FATES = CONVENE_UNKNOWN + 1, REPORT_TEXT_MAX = 880 };

/* A group numbers its collectives and its shrinks separately. */
enum series {
    SERIES_COLLECTIVE = 0,
    SERIES_SHRINK = 1,
    SERIES_ABORT = 2, /* covers every operation of the group */
    SERIES_GET = 3,   /* waits for a member's program to act */
    SERIES_REPLY = 4, /* waits for a member's handler */
    SERIES_CALL = 5   /* does so for a group call, which may not have reached the member */
};

/* An operation's index is the low bits of its number, so that a rank set can hold many. */
enum { INDEXES = 1 << 30 };
static inline int index_of(uint64_t number) { return (int)(number % INDEXES); }
/* Returns how many operations `index` comes after `from`, negated if it comes before. */
static inline int index_distance(int from, int index) {
    int distance = (index - from) & (INDEXES - 1);
    return distance < INDEXES / 2 ? distance : distance - INDEXES;
}

/* It has no padding, and serves as a hash key. */
struct op_id {
    struct group_id group;
    uint32_t series;
    int index;
};
wire_layout wire_op_id;
void wire_group_id(struct codec *codec, struct group_id *id);

static inline bool op_id_equal(const struct op_id *one, const struct op_id *other) {
    return memcmp(one, other, sizeof *one) == 0;
}

/* MULTICAST_QUERY asks for status reports. */
struct query {
    struct op_id id;
    bool is_target;  /* its origin coordinates the diagnosis of this operation */
    bool is_overdue; /* the origin knows that the deadline has passed */
};
wire_layout wire_query;

/* A failure report says why operations failed and who is to blame. For a shrink, one with the
 * status CONVENE_OK says who is left out. MESSAGE_REPORTS and MULTICAST_REPORTS carry a list of
 * them, and MULTICAST_ACCEPT carries one. */
struct report {
    struct group_id group;
    uint8_t series;
    struct rankset ops; /* holds the operations' indexes */
    int status;
    int rank, code;  /* these describe an abort; for a shrink, `rank` is its coordinator */
    uint64_t ballot; /* is used only for a shrink */
    struct rankset fates[FATES]; /* the ranks that are CONVENE_PRESENT are not listed */
    int references;              /* this and the next do not travel */
    bool is_published;           /* a multicast is taking it to every member */
    char text[];                 /* a decoder needs room for REPORT_TEXT_MAX bytes */
};
wire_layout wire_report;

/* MESSAGE_SUSPICION asks a member further up the group's tree to diagnose, or to publish
 * reports. */
enum { SUSPECTED, OVERDUE, URGENCIES };
struct suspicion {
    struct op_id series; /* its index is 0 */
    struct rankset *members;
    struct rankset *ops;   /* one set of indexes for each urgency */
    convene_slice reports; /* a list */
};
wire_layout wire_suspicion;

/* This follows KEY_BLOCKED, and names the operation in which a member waits. */
struct blocker {
    struct op_id id;
    struct rankset *members; /* are those who can tell why it is pending */
    char name[160];          /* such as "barrier 3 on world" */
};
wire_layout wire_blocker;

/* MULTICAST_PREPARE carries this. */
struct prepare {
    struct op_id id;
    uint64_t ballot;
};
wire_layout wire_prepare;
/* This follows KEY_OUTBID. The message is a uint64_t. */
wire_layout wire_ballot;

/* A run stands for consecutive collectives with one signature, of a kind that a member can finish
 * by itself. */
enum { RUN_FIRST = 0, RUN_COUNT = 4, RUN_CALL = 8, RUN_SIZE = RUN_CALL + CALL_SIZE };

/* This says how far a member got on one group. */
struct progress {
    struct group_id group;
    /* These are indexes of collectives. The member has finished those before `unfinished`, and
     * those from `finished_again` that come before `unstarted`. */
    int unfinished, finished_again, unstarted;
    int undecided;    /* is the index after that of the latest shrink whose decision it has had */
    int unsuccessful; /* none from this index on has succeeded */
    /* Between the first two, it has finished those whose bit is clear, by index modulo 64. */
    uint64_t cut_short;
    convene_slice runs; /* the latest of its calls, oldest first */
};
wire_layout wire_progress;

/* This is the detail of a member record whose state is MEMBER_LEFT. */
struct leave_record {
    convene_slice groups;  /* a list of struct progress */
    convene_slice reports; /* a list of its latest failure reports */
    convene_slice excuse;  /* a list of one report, if it closed after a failure */
    bool lacks_decisions;  /* it has had more decisions of shrinks than it lists */
};
wire_layout wire_leave_record;

#endif
