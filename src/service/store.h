/* A group's key-value store on one member: its own entries, and copies of the others'. */
#ifndef SERVICE_STORE_H
#define SERVICE_STORE_H

#include "service/services.h"

/* An entry without a value exists only while somebody waits for one. */
struct entry {
    convene_slice value;
    uint64_t version;  /* how many puts its owner had made */
    uint32_t restarts; /* of its owner then */
    uint64_t fresh;    /* a copy is as new as this many fences of this member need */
    uint64_t asked;    /* `fences` when its owner was last asked; valid while there are gets */
    struct get *gets;
    struct waiter *waiters;    /* other members' gets of an own entry */
    struct entry *prev, *next; /* own entries with a value, oldest put first */
    UT_hash_handle hh, by_key;
    int rank;  /* its owner's in the group; set once it is in `lowest` or competes for it */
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
    struct entry *lowest; /* by key alone: the entry of the lowest rank that is known to have it */
    uint64_t version, shared; /* of the latest put, and of the latest that a fence has carried */
    uint64_t fences;          /* how many have succeeded */
    uint64_t latest;          /* the mark of the last of them */
    uint64_t collected;       /* the same among the collecting ones */
    uint64_t whole; /* nothing that was put before the fence with this mark is missing here */
    uint64_t gap, beyond_gap; /* `whole` becomes the second once it reaches the first */
    size_t waiter_count;
    uint64_t digest;    /* of the membership table that the copies were last held against */
    struct timer retry; /* for the waiters that there was no memory to answer */
};

/* store.c. Those that make something give NULL without memory. */
struct store *store_of(struct group_services *home);
struct entry *store_find(const struct store *store, int owner, const char *key);
struct entry *store_entry(struct store *store, int owner, const char *key);
/* Frees it if it has no value, and nobody waits for one. */
void store_tidy(struct store *store, struct entry *entry);
/* Copies the value in, unless that version is there already. The group must be made. */
int store_set(struct store *store, struct entry *entry, uint32_t restarts,
              const struct stored *stored);
/* Drops the copies of values whose owners have been restarted since. A fence may know a restart
 * count before the membership table does; else `owner` is -1. */
void store_drop_stale(struct store *store, int owner, uint32_t restarts);
/* The last fence was a collecting one, and brought all that there was. */
static inline bool store_is_whole(const struct store *store) {
    return store->latest && store->whole == store->latest;
}
static inline struct stored stored_of(const struct entry *entry) {
    return (struct stored){entry->version, entry->key, entry->value};
}

/* get.c. Gives an own entry's value to all who wait for it. */
void store_on_put(struct store *store, struct entry *entry);
/* Tells those who wait for an entry that it will never come. */
void store_dismiss_waiters(struct store *store, struct entry *entry);

#endif
