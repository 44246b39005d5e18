/* A verdict says why an operation failed and who is to blame, in world ranks. It never changes
 * once it is sealed, and is shared by reference. */
#ifndef ENGINE_VERDICT_H
#define ENGINE_VERDICT_H

#include "engine/group.h"

enum { FATES = CONVENE_UNKNOWN + 1, VERDICT_TEXT_MAX = 880 };

/* Shrinks are numbered apart from collectives, and an abort is the last of all operations. */
#define NUMBER_OF_SHRINK (UINT64_C(1) << 63)
#define NUMBER_OF_ABORT UINT64_MAX

/* Which operation it is about. */
struct docket {
    struct group_id group;
    uint64_t number;
};

static inline bool docket_is_shrink(const struct docket *docket) {
    return docket->number >= NUMBER_OF_SHRINK && docket->number != NUMBER_OF_ABORT;
}
void write_docket(struct writer *writer, const struct docket *docket);
struct docket read_docket(struct reader *reader);

struct verdict {
    int references;
    struct docket docket;
    int status;
    int rank, code;              /* of an abort */
    struct rankset fates[FATES]; /* those PRESENT are not listed */
    uint64_t ballot;             /* under which it was spread */
    bool is_spread;              /* a sweep has set out to tell every member */
    char text[];
};

/* Blames nobody yet. NULL without memory. */
struct verdict *verdict_new(struct pool *pool, const struct docket *docket, int status,
                            const char *text);
static inline struct verdict *verdict_hold(struct verdict *verdict) {
    verdict->references++;
    return verdict;
}
/* Takes NULL. */
void verdict_unref(struct verdict *verdict);
convene_fate verdict_fate(const struct verdict *verdict, int world);
void write_verdict(struct writer *writer, const struct verdict *verdict);
int read_verdict(struct reader *reader, const convene_context *context, struct verdict **verdict);

/* A verdict that blames `fates`, and whose text is such as "rank 5 (node12) dead; ranks 8-9
 * (node[15-16]) late", followed by `note`. Hosts come from a sweep's `tally`, which may be NULL,
 * and from what this member knows. */
struct verdict *verdict_blaming(convene_context *context, const struct docket *docket, int status,
                                const struct rankset fates[FATES], const struct tally *tally,
                                const char *note);
/* Such as "ranks 8-9". */
void describe_ranks(const struct rankset *ranks, struct text *text);

#endif
