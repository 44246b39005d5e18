/* What the files of a sweep share: sweep.c, branch.c and absence.c. */
#ifndef ENGINE_BRANCH_H
#define ENGINE_BRANCH_H

#include "engine/sweep.h"

/* An ASK's head. Its body is the payload, and then the targets below its receiver. */
enum {
    ASK_KIND = 1,
    ASK_ORIGIN = 4,
    ASK_ID = 8,
    ASK_BUDGET = 16,
    ASK_LEAST_WAIT = 24,
    ASK_PAYLOAD = 32,
    ASK_LIFE = 40,
    ASK_SIZE = 48
};

/* A forwarder ends this much before its asker, so that its last word arrives in time. */
#define SWEEP_MARGIN (40 * MILLISECOND)

/* One member that was asked, and the others that it is to answer for. */
struct branch {
    struct branch *next;
    int head;
    struct rankset rest;
    int64_t expect_by; /* its next word */
};

static inline int64_t sweep_now(const struct sweep *sweep) { return sweep->context->loop.now; }

/* A service's large message must not hold up a roll call. */
static inline enum lane sweep_lane(const struct sweep *sweep, size_t size) {
    return sweep->request.kind >= SWEEP_SERVICE && size > 16 * KIB ? LANE_DATA : LANE_CONTROL;
}

/* branch.c. Asks for those of `ranks` that are pending, and empties it. */
void branches_fan_out(struct sweep *sweep, struct rankset *ranks);
/* Probes the heads that have not answered, and routes around those that are overdue. */
void branches_tend(struct sweep *sweep);
void branches_on_answer(struct sweep *sweep, int head, int64_t next_within);
void branches_free(struct sweep *sweep);

/* absence.c. Each takes members out of `pending`, and adds the reason to the tally. */
void absences_mark_gone(struct sweep *sweep, int rank);
void absences_skip_the_gone(struct sweep *sweep);
/* All who are left when the sweep ends. */
void absences_close(struct sweep *sweep);

#endif
