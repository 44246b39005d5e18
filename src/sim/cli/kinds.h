/* Lists the operations that a step can name, with how a member starts each and what it must get. */
#ifndef SIM_CLI_KINDS_H
#define SIM_CLI_KINDS_H

#include "sim/cli/plan.h"

#define BLOCK_MAX (INT64_C(1) << 36)

/* Blocks are windows into one array of noise, which is this much longer than the longest. */
enum { NOISE_SLACK = 1 << 16 };

/* This is the data of a call or a submission. */
struct request {
    int number; /* numbers it among the calls of the round */
    int sender; /* is a world rank */
};

/* This is one member's call. Ranks are the group's. */
struct call {
    const struct step *step;
    convene_group *group;
    int rank, members, root;
    struct request request;
    uint64_t salt; /* is the same on all members, and differs for each call */
    const unsigned char *noise;
    unsigned char **lent; /* is lent to the operation, and freed when that ends or is freed */
};

/* The target says whom an operation needs. All but the first are for services. */
enum target { TARGET_NONE, TARGET_ROOT, TARGET_FIRST, TARGET_ALL };

struct kind {
    const char *name;
    int (*start)(const struct call *call, convene_op **op);
    /* Checks the result after a success. The group may have been freed. */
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
/* Returns what that rank contributes to the call, or is handed by a scatter. */
const void *call_block(const struct call *call, int rank, size_t *size);
bool call_has_block(const struct call *call, const convene_op *op, int rank);

#endif
