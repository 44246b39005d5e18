/* The operations that a step can name: how a member starts each, and what it must get. */
#ifndef SIM_CLI_KINDS_H
#define SIM_CLI_KINDS_H

#include "sim/cli/plan.h"

#define BLOCK_MAX (INT64_C(1) << 36)

/* Blocks are windows into one array of noise, which is this much longer than the longest. */
enum { NOISE_SLACK = 1 << 16 };

/* The data of a call or a submission. */
struct request {
    int number; /* among the calls of the round */
    int sender; /* of the world */
};

/* One member's call. Ranks are the group's. */
struct call {
    const struct step *step;
    convene_group *group;
    int rank, members, root;
    struct request request;
    uint64_t salt; /* the same on all members, and another for each call */
    const unsigned char *noise;
    unsigned char *
        *lent; /* what it lends to the operation, for free() when that ends or is freed */
};

/* Of whom an operation needs something. All but the first are services. */
enum target { TARGET_NONE, TARGET_ROOT, TARGET_FIRST, TARGET_ALL };

struct kind {
    const char *name;
    int (*start)(const struct call *call, convene_op **op);
    /* After success. The group may have been freed. */
    bool (*is_right)(const struct call *call, const convene_op *op);
    bool synchronizes; /* nobody can succeed before all have called */
    bool shrinks;
    enum target target; /* only the root makes a call whose target is all */
};

static inline bool kind_is_compared(const struct kind *kind) {
    return !kind->shrinks && !kind->target;
}

/* Every member serves this topic and puts this key, whose value is its rank in the group. A
 * reply holds the request's number, and its code is that rank modulo 3. */
#define SERVICE_NAME "sim"

int kind_find(const char *name, const struct kind **kind, convene_error *error);
/* What that rank contributes to the call, or is handed by a scatter. */
const void *call_block(const struct call *call, int rank, size_t *size);
bool call_has_block(const struct call *call, const convene_op *op, int rank);

#endif
