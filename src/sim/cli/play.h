/* One run of a plan, and the record of all that happened in it. */
#ifndef SIM_CLI_PLAY_H
#define SIM_CLI_PLAY_H

#include <convene/sim.h>
#include <stdio.h>

#include "sim/cli/kinds.h"

#define ABORT_REASON "the plan says so"
enum { ABORT_CODE = 42 };

/* The promises of convene-failures(7), in the order of promise_name. */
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

/* A group as all its members know it. */
struct team {
    struct team *next;
    const struct team *parent; /* of one that a shrink made */
    int call;                  /* that shrink, or else the group's slot */
    uint64_t hash;
    struct rankset ranks; /* of the world */
    int size;
    bool reverse;
};

/* What a failed call reported. Members that report the same share one. */
struct failure {
    struct failure *next;
    int call, status;
    bool partial;                              /* only the ranks that faults name were looked up */
    struct rankset fates[CONVENE_UNKNOWN + 1]; /* of the world; none for CONVENE_PRESENT */
    struct rankset reporters;
    const struct outcome *first;
    char *message; /* of the first */
};

/* One member's part in one call. A time is NEVER until the thing has happened. */
struct outcome {
    struct actor *actor;
    const struct team *team;
    convene_op *op; /* while it is pending */
    unsigned char *lent;
    int64_t called, ended;
    int status;
    bool detached;
    bool served; /* a handler ran for this member's submission, or on it for the root's call */
    const struct fault *mismatch;
    const struct failure *failure; /* if it failed */
    const struct team *made;       /* by a shrink */
};

/* A fault as it befalls one member. A fault of links is one injection, on its first rank. */
struct injection {
    struct injection *next; /* of the same member */
    const struct fault *fault;
    struct actor *actor;
    bool armed;
    int64_t began, ended;
};

struct actor {
    struct play *play;
    int rank, starts;
    int next_call, pending;
    bool held;     /* late */
    bool finished; /* it will start nothing more in this round, and nothing is pending */
    bool gave_up;
    int64_t started, joined, closing, stopped; /* of its first process */
    int64_t broke;   /* a context of it failed, or a later process closed */
    int64_t quit;    /* it came out of a shrink without a group, and makes no more calls */
    int64_t freed;   /* it first freed a group in this round */
    bool lost_data;  /* the shutdown of its first process failed */
    bool lost_reply; /* it had no memory for one */
    struct handle {
        bool serves;
        convene_group *group;
        const struct team *team;
    } * handles; /* by slot */
    struct injection *injections;
    uint64_t sent, received, handled_before; /* messages; the last when the phase began */
};

/* What one phase cost. */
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
    bool in_earnest;       /* the last round: it has the faults, and is measured */
    int unfinished;        /* actors */
    int64_t began, latest; /* the round's beginning; the latest thing that the plan did or will */
    int64_t first_failure; /* in any round; NEVER until then */
    uint64_t events;
    int64_t show_at; /* real time at which progress is next shown */

    struct cost *measuring, wireup, cost;
    uint64_t idle_memory, root_memory; /* after wire-up: the most of any but rank 0, and its own */
    uint64_t peak_memory, digest;
    int violations;
    enum promise broken; /* by the first */
    char violation[1400];
};

/* `play` starts zeroed, but for the plan and the files. An error is one of the plan or of this
 * machine; what the library did wrong counts in `violations`. Free it either way. */
int play_run(struct play *play, convene_error *error);
void play_free(struct play *play);
const char *promise_name(enum promise promise);
void play_violation(struct play *play, enum promise promise, const char *format, ...)
    PRINTF_LIKE(3);
/* The same about one member's call, with the message that it got. */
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
/* Arms a member's faults of those kinds that count from the beginning (-1), or from before or after
 * a call. */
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
