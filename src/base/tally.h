/* A tally records which ranks said what, as a rank set for each byte string. Equal statements
 * merge, so its size depends on the number of different statements and not of members. Entries keep
 * their order. */
#ifndef BASE_TALLY_H
#define BASE_TALLY_H

#include "base/rankset.h"
#include "base/table.h"

struct tally_entry {
    struct rankset ranks;
    size_t size;
    UT_hash_handle hh;
    _Alignas(8) unsigned char key[];
};

/* A tally starts as {.pool = pool}. When memory runs out, `failed` is set and stays set. */
struct tally {
    struct pool *pool;
    struct tally_entry *entries;
    bool failed;
};

#define TALLY_EACH(entry, tally) \
    for (struct tally_entry *entry = (tally)->entries; (entry); (entry) = (entry)->hh.next)

/* Frees the tally's memory, and leaves it empty and usable. */
void tally_clear(struct tally *tally);
/* A key is 1 byte to 1 GiB. */
void tally_add(struct tally *tally, const void *key, size_t size, int rank);
void tally_add_all(struct tally *tally, const void *key, size_t size, const struct rankset *ranks);
void tally_merge(struct tally *tally, const struct tally *other);
/* Takes the ranks out of the entry, and frees it if that leaves it empty. */
void tally_take(struct tally *tally, struct tally_entry *entry, const struct rankset *ranks);
void tally_remove(struct tally *tally, const void *key, size_t size);
/* Returns the ranks that said this. The set may be empty, but is never NULL. */
const struct rankset *tally_get(const struct tally *tally, const void *key, size_t size);

/* These two take a key of one byte. */
static inline void tally_say(struct tally *tally, uint8_t key, const struct rankset *ranks) {
    tally_add_all(tally, &key, 1, ranks);
}
static inline const struct rankset *tally_said(const struct tally *tally, uint8_t key) {
    return tally_get(tally, &key, 1);
}

static inline bool tally_has_kind(const struct tally *tally, uint8_t first_byte) {
    TALLY_EACH (entry, tally)
        if (entry->key[0] == first_byte) return true;
    return false;
}

void write_tally(struct writer *writer, const struct tally *tally);
/* Merges into `tally`. Gives CONVENE_EPROTOCOL or CONVENE_ENOMEM. */
int read_tally(struct reader *reader, struct tally *tally, int limit);

#endif
