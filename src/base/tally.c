#include "base/tally.h"

#include "base/util.h"

#define KEY_MAX (1024 * MIB)

static struct tally_entry *find(const struct tally *tally, const void *key, size_t size) {
    struct tally_entry *entry;
    HASH_FIND(hh, tally->entries, key, (unsigned)size, entry);
    return entry;
}

static void drop(struct tally *tally, struct tally_entry *entry) {
    HASH_DEL(tally->entries, entry);
    rankset_clear(&entry->ranks);
    pool_free(entry);
}

void tally_clear(struct tally *tally) {
    while (tally->entries) drop(tally, tally->entries);
    tally->failed = false;
}

static struct tally_entry *find_or_make(struct tally *tally, const void *key, size_t size) {
    struct pool *pool = tally->pool;
    if (size > KEY_MAX) return NULL;
    struct tally_entry *entry = find(tally, key, size);
    if (entry) return entry;
    entry = pool_alloc(pool, sizeof *entry + size);
    if (!entry) return NULL;
    entry->ranks = (struct rankset){.pool = pool};
    entry->size = size;
    memcpy(entry->key, key, size);
    HASH_ADD_KEYPTR(hh, tally->entries, entry->key, (unsigned)size, entry);
    if (!TABLE_ADD_FAILED(entry)) return entry;
    pool_free(entry);
    return NULL;
}

void tally_add_all(struct tally *tally, const void *key, size_t size, const struct rankset *ranks) {
    tally->failed |= ranks->failed;
    if (rankset_is_empty(ranks)) return;
    struct tally_entry *entry = find_or_make(tally, key, size);
    if (entry) rankset_add_all(&entry->ranks, ranks);
    tally->failed |= !entry || entry->ranks.failed;
    if (entry) entry->ranks.failed = false;
}

void tally_add(struct tally *tally, const void *key, size_t size, int rank) {
    tally_add_all(tally, key, size, RANKSET_OF(rank));
}

void tally_merge(struct tally *tally, const struct tally *other) {
    tally->failed |= other->failed;
    TALLY_EACH (entry, other) tally_add_all(tally, entry->key, entry->size, &entry->ranks);
}

void tally_take(struct tally *tally, struct tally_entry *entry, const struct rankset *ranks) {
    rankset_remove_all(&entry->ranks, ranks);
    tally->failed |= entry->ranks.failed;
    if (rankset_is_empty(&entry->ranks)) drop(tally, entry);
}

void tally_remove(struct tally *tally, const void *key, size_t size) {
    struct tally_entry *entry = find(tally, key, size);
    if (entry) drop(tally, entry);
}

const struct rankset *tally_get(const struct tally *tally, const void *key, size_t size) {
    static const struct rankset nobody = {0};
    const struct tally_entry *entry = find(tally, key, size);
    return entry ? &entry->ranks : &nobody;
}

void write_tally(struct writer *writer, const struct tally *tally) {
    writer->failed |= tally->failed;
    write_u32(writer, HASH_COUNT(tally->entries));
    TALLY_EACH (entry, tally) {
        write_blob(writer, entry->key, entry->size);
        write_rankset(writer, &entry->ranks);
    }
}

int read_tally(struct reader *reader, struct tally *tally, int limit) {
    struct rankset ranks = {.pool = tally->pool};
    for (uint32_t count = read_u32(reader); count > 0 && !reader->failed; count--) {
        size_t size;
        const void *key = read_blob(reader, &size);
        reader->failed |= size == 0 || size > KEY_MAX;
        read_rankset(reader, &ranks, limit);
        tally->failed |= ranks.failed;
        if (!reader->failed) tally_add_all(tally, key, size, &ranks);
        rankset_clear(&ranks);
    }
    return tally->failed ? CONVENE_ENOMEM : reader->failed ? CONVENE_EPROTOCOL : CONVENE_OK;
}
