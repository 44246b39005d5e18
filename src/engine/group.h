/* Groups: who is in them, what they are known by, and what waits for their operations. */
#ifndef ENGINE_GROUP_H
#define ENGINE_GROUP_H

#include "diagnose/consensus.h"
#include "engine/lock.h"

enum { WAITS_KEPT = 64, GROUP_NAME_MAX = 255 };

/* How long a daemon remembers a group that is freed or was never made. It is no round number, so
 * that periodic work does not come back just as the members forget. */
#define GROUP_MEMORY (2833 * SECOND)

/* A group that only others have made yet is a placeholder: it has an identity and what waits for
 * it. */
struct convene_group {
    struct group_id id;
    UT_hash_handle hh;
    convene_context *context;
    int references; /* the host's or the placeholder's own, and one for each operation */
    bool is_made, is_freed;
    uint64_t expected_at; /* when a message for the placeholder last came */
    bool has_epoch;       /* its identity is final */
    uint64_t origin;      /* the base of its identity, without the epoch */
    char *name;           /* or NULL */

    int rank, size;
    struct rank_run *runs, *runs_by_world;
    int run_count;
    struct rankset members;   /* world ranks */
    struct rankset restarted; /* since its first collective, so that they count them differently */
    struct group_settings settings;
    struct layout *layout; /* once it has been needed, unless it is the bootstrap's */
    bool is_after_joining; /* every member has it only once all of the world has joined */
    bool is_past_census;   /* no member began any of its further collectives without the layout */

    uint64_t started, shrinks; /* how many collectives, which are numbered from 0 */
    uint64_t cut_short;        /* the first that the context's end cut short, or UINT64_MAX, ... */
    uint64_t cut_short_end;    /* ... and the number after the last */
    /* Pending collectives. The newest stays out of the table, which one at a time never needs. */
    struct collective *newest, *pending;
    struct shrink *pending_shrinks;
    struct timer watch;
    convene_slice history; /* runs of calls, in memory from pool_grow */
    /* How long its latest collectives took here, by their numbers, in units of 1,024 ns. One that
     * failed or does not synchronize has 0. */
    uint32_t waits[WAITS_KEPT];

    struct unexpected *unexpected;
    struct offer *offers;
    struct report_list *reports; /* on operations that have not started */
    struct report *abort;
    struct report *decision;  /* of its latest shrink */
    struct promise *promises; /* its acceptors, for the shrinks that have not ended here */

    struct share *share;      /* sharing.h's, as are the next three */
    uint64_t next_invitation; /* rank 0 tries no sooner than with this number */
    uint64_t held;            /* 1 + the number that it holds back meanwhile, or 0 */
    void (*end_share)(convene_group *group);

    struct group_services *services; /* theirs */
    /* If there are services: the host has freed it, or the context is closing. */
    void (*on_freed)(convene_group *group);
};

/* The number of the collective with that index that is nearest to the next. */
static inline uint64_t group_number(const convene_group *group, int index) {
    return group->started + (uint64_t)(int64_t)index_distance(index_of(group->started), index);
}

static inline uint64_t group_id_hash(const struct group_id *id) {
    return hash_mix(id->base, (uint64_t)id->generation << 32 | id->tag);
}

int group_make_world(convene_context *context);
/* A group of those of the parent's members that are in `members`, known by `salt` too. */
int group_make_part(convene_group *parent, const struct rankset *members, uint64_t salt,
                    convene_group **group);
/* Likewise of those ranks of the parent, in that order. */
int group_make_listed(convene_group *parent, const int *ranks, int count, uint32_t tag,
                      uint64_t salt, convene_group **group);
/* Made or a placeholder; NULL if there is none. */
convene_group *group_find(const convene_context *context, const struct group_id *id);
/* Makes a placeholder if need be. With CONVENE_OK, `group` is NULL if it was made here and is no
 * more. */
int group_expect(convene_context *context, const struct group_id *id, convene_group **group);
void group_unref(convene_group *group);
/* Whether this member has made it, be it freed by now. */
bool group_was_made(const convene_context *context, const struct group_id *id);
/* NULL if that shrink has ended here, and else only without memory or without `make`. */
struct acceptor *group_acceptor(convene_group *group, int index, bool make);
void group_forget_acceptor(convene_group *group, int index);
/* Takes them all out of the context, which is closing. */
void groups_close(convene_context *context);

/* rejoin.c. A member gets its uplink's table before it is told that all have joined. While some
 * member is missing, only time tells it that the table is rightly empty. */
bool knows_restarts(const convene_context *context);
/* The identity of the next group that is made of those members. */
struct group_id group_id_now(const convene_context *context, uint64_t origin, uint32_t tag,
                             const struct rankset *members);
void group_fix_epoch(convene_group *group);
/* As group_find, for a service's message. */
convene_group *group_in_any_epoch(const convene_context *context, const struct group_id *id);
void groups_on_restarted(convene_context *context, const struct rankset *ranks);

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

/* history.c. Notes a call that a member can finish by itself. */
void history_add(convene_group *group, uint64_t number, const unsigned char *call);
/* The signature of that collective, or NULL. */
const unsigned char *history_find(convene_slice runs, int index);
/* It points into the group. */
struct progress group_progress(const convene_group *group);
/* Keeps the progress of a group that is going away, in place of the oldest that is kept. */
void history_keep(const convene_group *group);
/* Of a group that is here or was freed lately. */
bool progress_find(const convene_context *context, const struct group_id *id,
                   struct progress *progress);

/* generations.c: how often each identity has been made, kept in runs of tags. */
uint32_t generation_next(const convene_context *context, uint64_t base, uint32_t tag);
int generation_advance(convene_context *context, uint64_t base, uint32_t tag);
/* That group has been in use until now. */
void generation_touch(convene_context *context, const struct group_id *id);
void generations_forget(convene_context *context);
void generations_free(convene_context *context);

#endif
