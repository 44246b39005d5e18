/* A group has its members, its identity, and whatever waits for its operations. */
#ifndef ENGINE_GROUP_H
#define ENGINE_GROUP_H

#include "diagnose/consensus.h"
#include "engine/lock.h"

enum { WAITS_KEPT = 64, GROUP_NAME_MAX = 255 };

/* A daemon remembers a group that is freed or was never made for this long. It is not a round
 * number, so that periodic work does not come back just as the members forget. */
#define GROUP_MEMORY (2833 * SECOND)

/* A group that only other members have made so far is a placeholder. It has only an identity, and
 * what waits for it. */
struct convene_group {
    struct group_id id;
    UT_hash_handle hh;
    convene_context *context;
    int references; /* has one for the host or the placeholder, and one for each operation */
    bool is_made, is_freed;
    uint64_t expected_at; /* when a message for the placeholder last came */
    bool has_epoch;       /* its identity is final */
    uint64_t origin;      /* the base of its identity, without the epoch */
    char *name;           /* may be NULL */

    int rank, size;
    struct rank_run *runs, *runs_by_world;
    int run_count;
    struct rankset members; /* world ranks */
    /* These were restarted since its first collective, and so number its collectives differently.
     */
    struct rankset restarted;
    struct group_settings settings;
    struct layout *layout; /* is made when first needed, unless it is the bootstrap's */
    bool is_after_joining; /* no member has the group until all of the world has joined */
    bool is_past_census;   /* no member began any of its further collectives without the layout */

    /* These count its collectives and its shrinks, which are numbered from 0. */
    uint64_t started, shrinks;
    /* This is the first collective that the context's end cut short, or UINT64_MAX. */
    uint64_t cut_short;
    uint64_t cut_short_end;  /* is the number after the last such collective */
    uint64_t cut_short_bits; /* has a bit for each, by its number modulo 64 */
    uint64_t succeeded;      /* is the number after the last collective that succeeded */
    /* These are the pending collectives. The newest stays out of the table, so one collective at a
     * time needs no table. */
    struct collective *newest, *pending;
    struct shrink *pending_shrinks;
    struct timer watch;
    convene_slice history; /* runs of calls, in memory from pool_grow */
    /* This says how long its latest collectives took here, by their numbers, in units of 1,024 ns.
     * One that failed or does not synchronize has 0. */
    uint32_t waits[WAITS_KEPT];

    struct unexpected *unexpected;
    struct offer *offers;
    struct report_list *reports; /* are on operations that have not started */
    struct report *abort;
    struct report *decision;  /* is the decision of its latest shrink */
    struct promise *promises; /* its acceptors, for the shrinks that have not ended here */
    struct report *accepted;  /* is the latest value that it accepted or learned, in any shrink */
    struct report *refusal;   /* is why the latest of its shrinks that had no quorum failed here */
    bool has_gone_on;         /* its latest shrink that has ended here gave it a group */
    uint64_t first_open;      /* earlier shrinks have ended here, since it has voted in this one */

    struct share *share;      /* this and the next three belong to sharing.h */
    uint64_t next_invitation; /* rank 0 invites the others again from this collective on */
    uint64_t held; /* is 1 + the number of the collective that rank 0 holds back meanwhile, or 0 */
    void (*end_share)(convene_group *group);

    struct group_services *services; /* is the services' own state */
    /* Tells the services, if there are any, that the host has freed the group or the context is
     * closing. */
    void (*on_freed)(convene_group *group);
};

/* Returns the number that has that index and is nearest to the group's next collective. */
static inline uint64_t group_number(const convene_group *group, int index) {
    return group->started + (uint64_t)(int64_t)index_distance(index_of(group->started), index);
}

static inline uint64_t group_id_hash(const struct group_id *id) {
    return hash_mix(id->base, (uint64_t)id->generation << 32 | id->tag);
}

int group_make_world(convene_context *context);
/* Makes a group of those of the parent's members that are in `members`. `salt` is part of its
 * identity. */
int group_make_part(convene_group *parent, const struct rankset *members, uint64_t salt,
                    convene_group **group);
/* Does the same for those ranks of the parent, in that order. */
int group_make_listed(convene_group *parent, const int *ranks, int count, uint32_t tag,
                      uint64_t salt, convene_group **group);
/* Returns the group or its placeholder, or NULL if there is neither. */
convene_group *group_find(const convene_context *context, const struct group_id *id);
/* Makes a placeholder if the group is missing. With CONVENE_OK, `group` is NULL if it was made here
 * and has been freed. */
int group_expect(convene_context *context, const struct group_id *id, convene_group **group);
void group_unref(convene_group *group);
/* Tells whether this member has made the group, even if it has freed it since. */
bool group_was_made(const convene_context *context, const struct group_id *id);
/* Returns NULL if that shrink has ended here. Otherwise it does so only without memory or without
 * `make`. */
struct acceptor *group_acceptor(convene_group *group, int index, bool make);
/* Tells whether this member has called that shrink, or has voted in a later one. */
bool group_is_past_shrink(const convene_group *group, int index);
void group_forget_acceptor(convene_group *group, int index);
/* Takes all groups out of the context, which is closing. */
void groups_close(convene_context *context);

/* These are in rejoin.c. The first tells whether this member has heard of all earlier restarts. It
 * gets its uplink's table before it is told that all have joined. While some member is missing, it
 * just waits for a time. */
bool knows_restarts(const convene_context *context);
/* Returns the identity of the next group that is made of those members. */
struct group_id group_id_now(const convene_context *context, uint64_t origin, uint32_t tag,
                             const struct rankset *members);
void group_fix_epoch(convene_group *group);
/* Works like group_find for a service's message, which may name any epoch. */
convene_group *group_in_any_epoch(const convene_context *context, const struct group_id *id);
void groups_on_restarted(convene_context *context, const struct rankset *ranks);

/* ranks.c */
const struct rank_run *group_run_of(const convene_group *group, int rank);
/* These convert between a group's ranks and the world's. The second returns -1 for a rank that is
 * not a member. */
int group_to_world(const convene_group *group, int rank);
int group_from_world(const convene_group *group, int world);
/* Both add to `to`. */
void group_set_to_world(const convene_group *group, const struct rankset *from, struct rankset *to);
void group_set_from_world(const convene_group *group, const struct rankset *from,
                          struct rankset *to);
/* Writes "world", or a text such as "the group of ranks 0-3 (tag 7)". */
void group_describe(const convene_group *group, struct text *text);

/* These are in history.c. The first notes a call that a member can finish by itself, and returns
 * false without memory. */
bool history_add(convene_group *group, uint64_t number, const unsigned char *call);
/* Returns the signature of that collective, or NULL. */
const unsigned char *history_find(convene_slice runs, int index);
/* The result points into the group. */
struct progress group_progress(const convene_group *group);
/* Keeps the progress of a group that is going away, in place of the oldest that is kept. */
void history_keep(const convene_group *group);
/* Finds the progress of a group that exists here or was freed lately. */
bool progress_find(const convene_context *context, const struct group_id *id,
                   struct progress *progress);

/* These are in generations.c, which counts how often each identity has been made. */
uint32_t generation_next(const convene_context *context, uint64_t base, uint32_t tag);
int generation_advance(convene_context *context, uint64_t base, uint32_t tag);
/* Notes that the group has been in use until now. */
void generation_touch(convene_context *context, const struct group_id *id);
void generations_forget(convene_context *context);
void generations_free(convene_context *context);

#endif
