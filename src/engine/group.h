/* Groups: who is in them, what they are known by, and what waits for their operations. */
#ifndef ENGINE_GROUP_H
#define ENGINE_GROUP_H

#include "engine/context.h"

/* The same on every member. The world's is all zeros. */
struct group_id {
    uint64_t base; /* a hash of the parent's identity and the members */
    uint32_t tag;
    uint32_t generation; /* how many such groups this member made before */
};

enum { GROUP_ID_SIZE = 16, CALL_HISTORY = 8 };

/* Consecutive ranks of a group that are consecutive in the world too. */
struct rank_run {
    int rank, world, count;
};

/* A group that only others have made yet is a ghost: it has an identity and what waits for it. */
struct convene_group {
    struct group_id id;
    UT_hash_handle hh;
    convene_context *context;
    int references; /* the host's or the ghost's own, and one for each operation */
    bool is_made, is_freed;

    int rank, size;
    struct rank_run *runs, *runs_by_world;
    int run_count;
    struct rankset members;   /* world ranks */
    struct rankset restarted; /* since its first collective, so that they count them differently */
    struct group_settings settings;

    uint64_t started, shrinks; /* how many collectives, which are numbered from 0 */
    uint64_t cut_short;        /* the first that a shutdown ended, or UINT64_MAX */
    /* Pending collectives. The newest stays out of the table, which one at a time never needs. */
    struct collective *newest, *pending;
    struct round *rounds; /* what came for operations that have not started */
    struct offer *offers;
    unsigned char calls[CALL_HISTORY][CALL_SIZE]; /* of the latest collectives */
    struct verdict *abort;
    struct group_services *services; /* theirs */
};

static inline void store_group_id(unsigned char *at, const struct group_id *id) {
    store64(at, id->base);
    store32(at + 8, id->tag);
    store32(at + 12, id->generation);
}

static inline struct group_id load_group_id(const unsigned char *at) {
    return (struct group_id){load64(at), load32(at + 8), load32(at + 12)};
}

void write_group_id(struct writer *writer, const struct group_id *id);
struct group_id read_group_id(struct reader *reader);

static inline uint64_t group_id_hash(const struct group_id *id) {
    return hash_mix(id->base, (uint64_t)id->generation << 32 | id->tag);
}

static inline bool group_id_equal(const struct group_id *one, const struct group_id *other) {
    return memcmp(one, other, sizeof *one) == 0;
}

int group_make_world(convene_context *context);
/* A group of those of the parent's members that are in `members`, known by `salt` too. */
int group_make_part(convene_group *parent, const struct rankset *members, uint64_t salt,
                    convene_group **group);
/* Made or a ghost; NULL if there is none. */
convene_group *group_find(const convene_context *context, const struct group_id *id);
/* Makes a ghost if need be. With CONVENE_OK, `group` is NULL if it was made here and is no more. */
int group_expect(convene_context *context, const struct group_id *id, convene_group **group);
void group_unref(convene_group *group);
void groups_on_rejoined(convene_context *context, const struct rankset *ranks);
/* Takes them all out of the context, which is closing. */
void groups_close(convene_context *context);

/* ranks.c */
const struct rank_run *group_run_of(const convene_group *group, int rank);
/* Between a group's ranks and the world's. The second gives -1 for a rank that is no member. */
int group_to_world(const convene_group *group, int rank);
int group_from_world(const convene_group *group, int world);
/* Both add to `to`. */
void group_set_to_world(const convene_group *group, const struct rankset *from, struct rankset *to);
void group_set_from_world(const convene_group *group, const struct rankset *from,
                          struct rankset *to);
/* "world", or such as "the group of ranks 0-3 (tag 7)". */
void group_describe(const convene_group *group, struct text *text);
/* Keeps how far this member got, for its farewell. */
void group_note_progress(const convene_group *group);

/* generations.c: how often each identity has been made, kept for ever in runs of tags. */
uint32_t generation_next(const convene_context *context, uint64_t base, uint32_t tag);
int generation_advance(convene_context *context, uint64_t base, uint32_t tag);

#endif
