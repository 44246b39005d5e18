/* The history is what really happened in a run. It comes from the injected faults and the members'
 * calls, and never from the library. */
#ifndef SIM_CLI_HISTORY_H
#define SIM_CLI_HISTORY_H

#include "sim/cli/play.h"

#define FAULTS_KILLING (FAULT_BIT(CRASH) | FAULT_BIT(RESTART))
#define FAULTS_STALLING (FAULT_BIT(PAUSE) | FAULT_BIT(SLOW))
/* These faults can keep a member from being heard. */
#define FAULTS_SILENCING                                                         \
    (FAULTS_KILLING | FAULTS_STALLING | FAULTS_OF_LINKS | FAULT_BIT(POWER_OFF) | \
     FAULT_BIT(ABSENT) | FAULT_BIT(NO_MEMORY))
/* A member can be blamed for these faults. */
#define FAULTS_GUILTY (FAULTS_SILENCING | FAULT_BIT(LEAVE) | FAULT_BIT(LATE))

struct span {
    int64_t from, until;
};

static inline struct span up_to(int64_t time) { return (struct span){0, time}; }

/* A scene is one call on one team. */
struct scene {
    struct play *play;
    int call;
    const struct step *step;
    const struct team *team;
    int64_t first_call, last_end;
    int64_t last_call; /* is NEVER if some member made none */
    int64_t deadline;  /* is the earliest of the members' deadlines */
    int64_t trouble;   /* the deadline, or an earlier death, close or mismatch in the team */
    bool failed;       /* it failed on some member */
    bool has_group;    /* it is a shrink that gave some member one */
    /* Operations hold each other up. An episode is an unbroken time in which some are in trouble,
     * and a report may rest on anything that was true in its episode. */
    int64_t episode, episode_deadline;
    /* This counts who made each of the calls that a mismatch can give. The last is the planned
     * call. */
    struct votes {
        int possible, certain; /* the certain ones called in time, and can be heard */
        int lowest_possible, lowest_certain;
    } votes[OTHERS + 1];
    const struct scene *next_mismatch;
};

struct history {
    struct play *play;
    struct scene *scenes;
    size_t count;
    const struct scene *mismatches;
    int64_t first_trouble, first_deadline; /* are the earliest among the scenes that failed */
    int64_t first_close;
    int64_t first_retreat; /* the first close of a member that had a failure */
    int64_t last_join;     /* is the last join among the members that outlived the first trouble */
    int64_t first_overlap; /* the first time that two groups of a shrink shared a member */
};

/* Returns false if memory ran out. Free `scenes` either way. */
bool history_read(struct history *history, struct play *play);
/* Returns that member's part. If it has none, this is an outcome that never called. */
const struct outcome *scene_outcome(const struct scene *scene, int rank);
/* Tells whether the operation needs that member. */
bool scene_needs(const struct scene *scene, int rank);
/* Tells whether a shrink had put the member in a group by then, and given it another or none. It
 * never calls in that group. */
bool is_in_two_groups(const struct history *history, int rank, int64_t time);
/* Returns the index in `votes` of a member's call. */
int vote_of(const struct outcome *outcome);

/* Tells whether the injection is of those kinds and held at some time in the span. A pause of the
 * whole job and a slight delay are not faults. */
bool is_active(const struct injection *injection, unsigned kinds, struct span span);
bool any_fault(const struct play *play, unsigned kinds, struct span span);
/* Leaves out the faults of links. */
bool has_fault(const struct actor *actor, unsigned kinds, struct span span);
/* Tells whether no fault began or ended after the span's start and within it. */
bool holds_still(const struct play *play, struct span span);
/* Tells whether a cut, a partition or a firewall was lifted within the span. */
bool has_healed(const struct play *play, struct span span);
/* A member that closes leaves its group's decision with another, which may be killed or cut off at
 * once. */
bool may_have_left_unheard(const struct actor *actor, struct span span);
/* Extends the span backward, to include any fault from which links may not have recovered. */
struct span with_recovery(const struct play *play, struct span span);
/* Returns how long the member was paused in the span, and gives the longest single pause. */
int64_t time_paused(const struct actor *actor, struct span span, int64_t *longest);

/* Returns the next fault of links that held in the span. `after` is NULL for the first. */
const struct injection *next_cut(const struct play *play, const struct injection *after,
                                 struct span span);
bool cut_touches(const struct fault *cut, int rank);
bool cut_separates(const struct fault *cut, int one, int other);
/* Tells whether the cut splits the whole job in two, both ways. */
bool cut_is_clean(const struct play *play, const struct fault *cut);

/* Tells whether the failure names members that can stand in for one that closes after it. A service
 * can fail on a member that has merely finished. */
bool leaves_culprits(const struct failure *failure);
/* Tells whether an operation had failed on the member by then. With `blaming`, it must have left
 * culprits. */
bool had_failure(const struct actor *actor, int64_t time, bool blaming);
/* Tells whether the member was in an operation at some time in the span. */
bool was_waiting(const struct actor *actor, struct span span);
/* Tells whether a survivor must have seen an orderly end from each member that was killed by
 * then. */
bool deaths_are_certain(const struct play *play, int64_t time);

#endif
