/* A store holds a group's keys on one member: its own entries, and copies of the others'. */
#ifndef SERVICE_STORE_H
#define SERVICE_STORE_H

#include "service/services.h"

/* An entry without a value exists only while somebody waits for one. */
struct entry {
    convene_slice value;
    uint64_t version;  /* how many puts its owner had made */
    uint32_t restarts; /* is the owner's restart count then */
    uint64_t fresh;    /* the copy is new enough for a get after this many fences */
    /* This is `fences` when the owner was last asked; it is valid while there are gets. */
    uint64_t asked;
    struct get *gets;
    struct waiter *waiters;    /* are other members' gets of an own entry */
    struct entry *prev, *next; /* these list the own entries with a value, oldest put first */
    UT_hash_handle hh, by_key;
    int rank;  /* is the owner's rank in the group, once the entry has had a value */
    int owner; /* this and the key after it are what `hh` hashes */
    char key[];
};

struct waiter {
    struct entry *entry;
    int rank;
    uint64_t asked;
    struct waiter *prev, *next;
};

/* A mark is a collective's number plus one. */
struct store {
    struct group_services *home;
    struct entry *entries, *own;
    struct entry *lowest; /* finds by key the entry of the lowest rank that is known to have it */
    /* These are the versions of the latest put, and of the latest that a fence has carried. */
    uint64_t version, shared;
    uint64_t fences;    /* counts the fences that have succeeded */
    uint64_t latest;    /* is the mark of the last of them */
    uint64_t collected; /* is the mark of the last collecting one */
    uint64_t whole;     /* nothing that was put before the fence with this mark is missing here */
    uint64_t gap, beyond_gap; /* once `whole` reaches `gap`, it jumps to `beyond_gap` */
    size_t waiter_count;
    /* This is the membership table's digest when the copies were last checked for restarts. */
    uint64_t digest;
    struct timer retry; /* answers the waiters again after memory ran out */
};

/* These are in store.c. Those that make something return NULL without memory. */
struct store *store_of(struct group_services *home);
struct entry *store_find(const struct store *store, int owner, const char *key);
struct entry *store_entry(struct store *store, int owner, const char *key);
/* Frees the entry if it has no value, and nobody waits for one. */
void store_tidy(struct store *store, struct entry *entry);
/* Copies the value in, unless that version is there already. The group must be made. */
int store_set(struct store *store, struct entry *entry, uint32_t restarts,
              const struct stored *stored);
/* Drops the copies of values whose owners have since been restarted. `owner` is -1, unless a fence
 * has brought its restart count before the membership table has. */
void store_drop_stale(struct store *store, int owner, uint32_t restarts);
/* Tells whether the last fence was a collecting one, and this member lacks none of its data. */
static inline bool store_is_whole(const struct store *store) {
    return store->latest && store->whole == store->latest;
}
static inline struct stored stored_of(const struct entry *entry) {
    return (struct stored){entry->version, entry->key, entry->value};
}

/* These are in get.c. The first gives an own entry's value to all who wait for it. */
void store_on_put(struct store *store, struct entry *entry);
/* Tells those who wait for an entry that it will never come. */
void store_dismiss_waiters(struct store *store, struct entry *entry);

#endif
