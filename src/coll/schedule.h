/* A schedule says what one member does in one pass over the group. It lists the messages that the
 * member receives, in the order in which it takes them, and those that it sends, each after a
 * number of receives. An algorithm writes these steps in the order of a blocking program, and knows
 * nothing of bytes or events.
 *
 * Every pass has the same outline. Each team fans in to its leader, the leaders run an algorithm,
 * and each team fans out. */
#ifndef COLL_SCHEDULE_H
#define COLL_SCHEDULE_H

#include "coll/places.h"

/* The pattern says what a pass has to achieve. The notes say what the `data` of its steps means. */
enum pattern {
    PATTERN_BARRIER,
    PATTERN_ALLGATHER, /* the members whose blocks move; the receives follow in that order */
    PATTERN_GATHER,    /* the same as for an allgather */
    PATTERN_SCATTER,   /* the members whom the blocks are for */
    PATTERN_ALLTOALL,  /* the same as for a scatter */
    PATTERN_BCAST,     /* parts of the value, of which there are `parts` */
    PATTERN_ALLREDUCE  /* the same as for a bcast */
};

/* A stage's receives are consecutive, and a send names one by its index. These numbers are part of
 * the wire protocol. */
enum stage {
    STAGE_TEAM_IN,
    STAGE_LEADERS_IN,
    STAGE_LEADERS,
    STAGE_LEADERS_OUT,
    STAGE_TEAM_OUT,
    STAGES
};

/* This says what becomes of a value that has arrived. */
enum use {
    USE_AS_RESULT,
    USE_AS_RIGHT,  /* is the right operand, with this member's value on the left */
    USE_AS_LEFT,   /* is the left operand, after the values that were set aside */
    USE_SET_ASIDE, /* is combined with the others of its kind, until the next USE_AS_LEFT */
};

#define WHOLE_VALUE ((struct run){0, 0})

struct receive {
    int from; /* a rank */
    struct run data;
    struct run proves; /* have made the call if this message arrives, beside its sender */
    uint8_t use;
    bool reads_input; /* this member's operand is still its input */
    bool has_arrived;
    convene_slice body; /* holds a reference */
};

struct send {
    int to; /* a rank */
    int index;
    struct run data;
    bool is_expected; /* the receiver is known to have started */
    bool reads_input;
    bool is_volatile; /* the value changes before the receiver is known to have it */
    uint8_t stage;
    int after;
};

enum { STEPS_INLINE = 4 };

struct schedule {
    struct pool *pool;
    const struct places *places;
    enum pattern pattern;
    int parts;
    enum stage stage;
    bool failed; /* memory ran out */
    int receive_count, receive_room, send_count, send_room;
    int stage_ends[STAGES]; /* are counted in receives */
    struct receive *receives;
    struct send *sends;
    struct receive first_receives[STEPS_INLINE];
    struct send first_sends[STEPS_INLINE];
};

/* An algorithm is what the leaders of two or more teams do among themselves. */
struct algorithm {
    const char *activity; /* describes a member that waits in STAGE_LEADERS */
    /* `width` is a tree's width, or a radix. */
    void (*write)(struct schedule *schedule, int width);
};

void schedule_init(struct schedule *schedule, struct pool *pool, const struct places *places,
                   enum pattern pattern);
/* Drops the bodies too. */
void schedule_clear(struct schedule *schedule);
bool schedule_grow_receives(struct schedule *schedule);
bool schedule_grow_sends(struct schedule *schedule);

/* Stages only go forward. */
static inline void schedule_enter(struct schedule *schedule, enum stage stage) {
    while (schedule->stage < stage)
        schedule->stage_ends[schedule->stage++] = schedule->receive_count;
}

/* Tells whether this member's value is still its input. */
static inline bool schedule_is_fresh(const struct schedule *schedule) {
    return schedule->receive_count == 0;
}

static inline void schedule_receive(struct schedule *schedule, struct receive receive) {
    if (schedule->receive_count < schedule->receive_room || schedule_grow_receives(schedule))
        schedule->receives[schedule->receive_count++] = receive;
}

/* The message is for the receiver's stage of the same name. */
static inline void schedule_send(struct schedule *schedule, struct send send) {
    send.stage = (uint8_t)schedule->stage;
    send.after = schedule->receive_count;
    if (schedule->send_count < schedule->send_room || schedule_grow_sends(schedule))
        schedule->sends[schedule->send_count++] = send;
}

#endif
