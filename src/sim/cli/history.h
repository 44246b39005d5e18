/* What really happened in a run. It is told by the injected faults and by the members' calls, and
 * never by the library. */
#ifndef SIM_CLI_HISTORY_H
#define SIM_CLI_HISTORY_H

#include "sim/cli/play.h"

#define FAULTS_KILLING (FAULT_BIT(CRASH) | FAULT_BIT(RESTART))
#define FAULTS_STALLING (FAULT_BIT(PAUSE) | FAULT_BIT(SLOW))
/* Those that can keep a member from being heard. */
#define FAULTS_SILENCING                                                         \
    (FAULTS_KILLING | FAULTS_STALLING | FAULTS_OF_LINKS | FAULT_BIT(POWER_OFF) | \
     FAULT_BIT(ABSENT) | FAULT_BIT(NO_MEMORY))
/* Those for which a member can be blamed. */
#define FAULTS_GUILTY (FAULTS_SILENCING | FAULT_BIT(LEAVE) | FAULT_BIT(LATE))

struct span {
    int64_t from, until;
};

static inline struct span up_to(int64_t time) { return (struct span){0, time}; }

/* One call on one team. */
struct scene {
    struct play *play;
    int call;
    const struct step *step;
    const struct team *team;
    int64_t first_call, last_end;
    int64_t last_call; /* NEVER if some member made none */
    int64_t deadline;  /* the earliest */
    int64_t trouble;   /* the deadline, or an earlier death, close or mismatch in the team */
    bool failed;       /* on some member */
    bool has_group;    /* it is a shrink that gave some member one */
    /* Operations hold each other up. An episode is an unbroken time in which some are in trouble,
     * and a report may rest on anything that was true in its episode. */
    int64_t episode, episode_deadline;
    /* Who made each of the calls that a mismatch can give; the last is the planned one. */
    struct votes {
        int possible, certain; /* the latter called in time, and can be heard */
        int lowest_possible, lowest_certain;
    } votes[OTHERS + 1];
    const struct scene *next_mismatch;
};

struct history {
    struct play *play;
    struct scene *scenes;
    size_t count;
    const struct scene *mismatches;
    int64_t first_trouble, first_deadline; /* of the scenes that failed */
    int64_t first_retreat;                 /* the first close of a member that had a failure */
    int64_t last_join;                     /* of those that outlived the first trouble */
    int64_t first_overlap; /* the first time that two groups of a shrink shared a member */
};

/* False if memory ran out. Free `scenes` either way. */
bool history_read(struct history *history, struct play *play);
/* That member's part; one that never called if it did not. */
const struct outcome *scene_outcome(const struct scene *scene, int rank);
/* Whether the operation needs that member. */
bool scene_needs(const struct scene *scene, int rank);
/* The index in `votes` of a member's call. */
int vote_of(const struct outcome *outcome);

/* Whether the injection is of those kinds and held at some time in the span. A pause of the whole
 * job and a slight delay are no faults. */
bool is_active(const struct injection *injection, unsigned kinds, struct span span);
bool any_fault(const struct play *play, unsigned kinds, struct span span);
/* Leaves out the faults of links. */
bool has_fault(const struct actor *actor, unsigned kinds, struct span span);
/* Whether no fault began or ended after the span's start and within it. */
bool holds_still(const struct play *play, struct span span);
/* Whether a cut, a partition or a firewall was lifted within the span. */
bool has_healed(const struct play *play, struct span span);
/* The span, begun early enough to include any fault from which links may not have recovered. */
struct span with_recovery(const struct play *play, struct span span);
/* How long the member was paused in the span, in all and at most at a stretch. */
int64_t time_paused(const struct actor *actor, struct span span, int64_t *longest);

/* The injection of the next fault of links that held in the span; the first after NULL. */
const struct injection *next_cut(const struct play *play, const struct injection *after,
                                 struct span span);
bool cut_touches(const struct fault *cut, int rank);
bool cut_separates(const struct fault *cut, int one, int other);
/* Whether it splits the whole job in two, both ways. */
bool cut_is_clean(const struct play *play, const struct fault *cut);

/* Whether the failure names members that can stand in for one that closes after it. A service
 * can fail on a member that has merely finished. */
bool leaves_culprits(const struct failure *failure);
/* Whether an operation had failed on the member by then; with `blaming`, one that left culprits. */
bool had_failure(const struct actor *actor, int64_t time, bool blaming);
/* Whether the member was in an operation at some time in the span. */
bool was_waiting(const struct actor *actor, struct span span);
/* Whether a survivor must have seen an orderly end from each member that was killed by then. */
bool deaths_are_certain(const struct play *play, int64_t time);

#endif
