/* The operations that a step can name: how a member starts each, and what it must get. */
#ifndef SIM_CLI_KINDS_H
#define SIM_CLI_KINDS_H

#include "sim/cli/plan.h"

#define BLOCK_MAX (INT64_C(1) << 36)

/* Blocks are windows into one array of noise, which is this much longer than the longest. */
enum { NOISE_SLACK = 1 << 16 };

/* One member's call. Ranks are the group's. */
struct call {
    const struct step *step;
    convene_group *group;
    int rank, members, root;
    uint64_t salt; /* the same on all members, and another for each call */
    const unsigned char *noise;
};

struct kind {
    const char *name;
    int (*start)(const struct call *call, convene_op **op);
    /* After success. The group may have been freed. */
    bool (*is_right)(const struct call *call, const convene_op *op);
    bool synchronizes; /* nobody can succeed before all have called */
    bool shrinks;
};

int kind_find(const char *name, const struct kind **kind, convene_error *error);
/* What that rank contributes to the call, or is handed by a scatter. */
const void *call_block(const struct call *call, int rank, size_t *size);
bool call_has_block(const struct call *call, const convene_op *op, int rank);

#endif
