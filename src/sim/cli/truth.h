/* What really happened during a call, against which the judge holds the members' reports. */
#ifndef SIM_CLI_TRUTH_H
#define SIM_CLI_TRUTH_H

#include "sim/cli/play.h"

#define FAULTS_DEADLY (FAULT_BIT(CRASH) | FAULT_BIT(RESTART))
#define FAULTS_CUTTING (FAULT_BIT(PARTITION) | FAULT_BIT(CUT))
#define FAULTS_SILENCING \
    (FAULTS_CUTTING | FAULT_BIT(POWER_OFF) | FAULT_BIT(PAUSE) | FAULT_BIT(SLOW) | FAULT_BIT(ABSENT))

/* One call on one team. */
struct scene {
    struct play *play;
    int call;
    const struct step *step;
    const struct team *team;
    int64_t first_call, last_call; /* the latter is NEVER if some member made none */
    int64_t deadline;              /* the earliest */
    int64_t last_failure;          /* 0 if there is none */
    int mismatched, matching;      /* members without another fault that made the call */
    bool other_kind;               /* some member called another kind of operation */
    int64_t trouble;               /* from when a member could know of a failure */
    bool someone_left;             /* before the last failure */
    bool is_blindfold; /* rank 0 of a rendezvous failed before it had handed out the addresses */
    bool is_held;      /* some member was in an earlier call at the deadline */
    bool still;        /* no fault began or ended from then until the last failure */
};

static inline bool names_culprits(int status) {
    return status == CONVENE_ETIMEDOUT || status == CONVENE_EPEER || status == CONVENE_EMISMATCH;
}

struct scene scene_of(struct play *play, int call, const struct team *team);
/* That member's part; one that never called if it did not. */
const struct outcome *scene_outcome(const struct scene *scene, int rank);

/* When the first such fault befell the member, or anybody if `actor` is NULL; or NEVER. Only those
 * count that had not ended before `since`. */
int64_t fault_began(const struct play *play, const struct actor *actor, unsigned kinds,
                    int64_t since);
/* When the last such fault of the member's ended; 0 if there was none. */
int64_t fault_ended(const struct actor *actor, unsigned kinds);
/* Whether there was a cut, either way, between the two by then. */
bool were_cut(const struct play *play, int one, int other, int64_t by);
/* Whether the only cut is a partition in two that never heals. */
bool is_split_cleanly(const struct play *play);
/* Whether nothing was done to the member, and it did nothing amiss. */
bool is_innocent(const struct actor *actor);
/* Whether members closed after an earlier failure, and the verdict names that one's culprits. */
bool is_inherited(const struct scene *scene, const struct verdict *verdict);
/* The same for one rank of a verdict that names others in their own right. */
bool inherits(const struct scene *scene, const struct verdict *verdict, int rank,
              convene_fate fate);

/* Whether, at the deadline, the member was in an earlier call: on that team, or any if NULL. */
bool was_waiting(const struct scene *scene, int rank, const struct team *team);
/* Whether a report made at that time may give that member that fate. */
bool deserves(const struct scene *scene, int reporter, int64_t time, int rank, convene_fate fate);

#endif
