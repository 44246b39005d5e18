/* A play is one run of a plan, and the record of all that happened in it. */
#ifndef SIM_CLI_PLAY_H
#define SIM_CLI_PLAY_H

#include <convene/sim.h>
#include <stdio.h>

#include "sim/cli/kinds.h"

#define ABORT_REASON "the plan says so"
enum { ABORT_CODE = 42 };

/* These are the promises of convene-failures(7), in the order of promise_name. */
enum promise {
    PROMISE_ONCE,
    PROMISE_DATA,
    PROMISE_SUCCESS,
    PROMISE_DEADLINE,
    PROMISE_DEATH,
    PROMISE_INNOCENT,
    PROMISE_FATE,
    PROMISE_COMPLETE,
    PROMISE_AGREEMENT,
    PROMISE_MESSAGE,
    PROMISE_ONE_GROUP,
    PROMISE_SHRINK,
    PROMISE_DELIVERY,
    PROMISE_REST,
    PROMISE_RUNS,
    PROMISES
};

/* A team is a group as all its members know it. */
struct team {
    struct team *next;
    const struct team *parent; /* is set if a shrink made it */
    int call;                  /* is that shrink, or else the group's slot */
    uint64_t hash;
    struct rankset ranks; /* are world ranks */
    int size;
    bool reverse;
};

/* A failure is what a failed call reported. Members that report the same share one. */
struct failure {
    struct failure *next;
    int call, status;
    bool partial;                              /* only the ranks that faults name were looked up */
    struct rankset fates[CONVENE_UNKNOWN + 1]; /* are world ranks; CONVENE_PRESENT has none */
    struct rankset reporters;
    const struct outcome *first;
    char *message; /* is the first reporter's message */
};

/* An outcome is one member's part in one call. A time is NEVER until the thing has happened. */
struct outcome {
    struct actor *actor;
    const struct team *team;
    convene_op *op; /* is set while it is pending */
    unsigned char *lent;
    int64_t called, ended;
    int status;
    bool detached;
    bool served; /* a handler ran for this member's submission, or on it for the root's call */
    const struct fault *mismatch;
    const struct failure *failure; /* is set if it failed */
    const struct team *made;       /* is the team that a shrink made */
};

/* An injection is one fault on one member. A fault of links is one injection, on its first rank. */
struct injection {
    struct injection *next; /* is the same member's next */
    const struct fault *fault;
    struct actor *actor;
    bool armed;
    int64_t began, ended;
};

struct actor {
    struct play *play;
    int rank, starts;
    int next_call, pending;
    bool held;     /* it is late, and makes no call */
    bool finished; /* it will start nothing more in this round, and nothing is pending */
    bool gave_up;
    int64_t started, joined, closing, stopped; /* are the times of its first process */
    int64_t broke;  /* is when a context of it failed, or a later process closed */
    int64_t quit;   /* is when it came out of a shrink without a group, and so made no more calls */
    int64_t freed;  /* is when it first freed a group in this round */
    bool lost_data; /* the shutdown of its first process failed */
    bool lost_reply; /* it had no memory for a reply */
    struct handle {
        bool serves;
        convene_group *group;
        const struct team *team;
    } * handles; /* by slot */
    struct injection *injections;
    /* These count messages; the last is from when the phase began. */
    uint64_t sent, received, handled_before;
};

/* This says what one phase cost. */
struct cost {
    int64_t time;
    uint64_t messages, frames, bytes, remote_bytes;
    uint64_t busiest_messages, root_messages, root_frames, root_cpu;
    int busiest;
};

struct play {
    const struct plan *plan;
    FILE *progress, *log; /* either may be NULL */
    convene_sim *sim;
    struct actor *actors;
    struct handle *handles;
    struct outcome *outcomes;
    struct injection *injections;
    int injection_count;
    struct team *teams;
    struct failure *failures;
    unsigned char *noise;

    const char *phase;
    int round, calls;      /* of the current round */
    bool in_earnest;       /* this is the last round, which has the faults and is measured */
    int unfinished;        /* counts actors */
    int64_t began, latest; /* are the round's beginning, and the time of the plan's last event */
    int64_t first_failure; /* is the first in any round, or NEVER */
    uint64_t events;
    int64_t show_at; /* real time at which progress is next shown */

    struct cost *measuring, wireup, cost;
    /* After wire-up, are the most of any member but rank 0, and rank 0's own. */
    uint64_t idle_memory, root_memory;
    uint64_t peak_memory, digest;
    int violations;
    enum promise broken; /* is the promise of the first violation */
    char violation[1400];
};

/* `play` starts zeroed, except for the plan and the files. An error means a bad plan or a failure
 * of this machine. What the library did wrong counts in `violations`. Free the play either way. */
int play_run(struct play *play, convene_error *error);
void play_free(struct play *play);
const char *promise_name(enum promise promise);
void play_violation(struct play *play, enum promise promise, const char *format, ...)
    PRINTF_LIKE(3);
/* Does the same for one member's call, and shows the message that it got. */
void broke(const struct outcome *outcome, enum promise promise, const char *format, ...)
    PRINTF_LIKE(3);
/* Calls `work` later, and keeps the run going until then. */
void play_after(struct play *play, int rank, int64_t delay, void (*work)(void *), void *arg);

static inline struct outcome *outcome_of(const struct play *play, int call, int rank) {
    return &play->outcomes[(size_t)call * (size_t)play->plan->members + (size_t)rank];
}

static inline bool names_culprits(int status) {
    return status == CONVENE_ETIMEDOUT || status == CONVENE_EPEER || status == CONVENE_EMISMATCH ||
           status == CONVENE_EQUORUM;
}

static inline int call_of(const struct outcome *outcome) {
    const struct play *play = outcome->actor->play;
    return (int)((outcome - play->outcomes) / play->plan->members);
}

static inline const struct step *step_of(const struct play *play, int call) {
    return &play->plan->steps[call % play->plan->step_count];
}

static inline int64_t actor_now(const struct actor *actor) {
    return convene_sim_now(actor->play->sim, actor->rank);
}

/* actor.c */
extern const convene_sim_program actor_program;
void actor_start(void *arg); /* both take the actor */
void actor_advance(void *arg);
void actor_begin_round(struct actor *actor);
void actor_close(struct actor *actor);
/* Frees what its call has lent. */
void outcome_take_back(struct outcome *outcome);
void actor_detach(struct outcome *outcome);

/* inject.c */
bool injections_make(struct play *play);
/* Arms a member's faults of those kinds that count from before or after a call, or with -1 from the
 * beginning. */
void injections_arm(struct actor *actor, unsigned kinds, int call, bool called);
const struct fault *injected_mismatch(struct actor *actor, int call);

/* record.c */
const struct team *team_of_step(struct play *play, const struct step *step);
int team_world_rank(const struct team *team, int rank);
int team_rank(const struct team *team, int world_rank);
const struct team *record_team(const struct outcome *shrink, const convene_group *group);
void record_failure(struct outcome *outcome, const convene_op *op);
convene_fate failure_fate(const struct failure *failure, int world_rank);
bool failure_has_culprits(const struct failure *failure);
void record_clear(struct play *play);

/* cost.c */
void cost_begin(struct play *play, struct cost *cost);
void cost_end(struct play *play);
void cost_read(struct actor *actor, const convene_context *context);

/* oracle.c */
void oracle_check_round(struct play *play);
void oracle_check_close(struct play *play);

/* report.c */
void report(const struct play *play, FILE *out);

#endif
