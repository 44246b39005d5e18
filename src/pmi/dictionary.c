#include "pmi/dictionary.h"

#include <string.h>

#include "base/table.h"

struct dictionary {
    UT_hash_handle hh;
    size_t room; /* is the room for the value */
    char text[]; /* the key, and right after it the value and a NUL */
};

int dictionary_set(struct dictionary **dictionary, struct pool *pool, const char *key,
                   size_t key_size, const char *value, size_t value_size) {
    struct dictionary *entry;
    unsigned hash;
    HASH_VALUE(key, (unsigned)key_size, hash);
    HASH_FIND_BYHASHVALUE(hh, *dictionary, key, key_size, hash, entry);
    if (!entry || entry->room < value_size) {
        struct dictionary *old = entry;
        entry = pool_alloc(pool, sizeof *entry + key_size + value_size + 1);
        if (!entry) return CONVENE_ENOMEM;
        entry->room = value_size;
        memcpy(entry->text, key, key_size);
        HASH_ADD_KEYPTR_BYHASHVALUE(hh, *dictionary, entry->text, key_size, hash, entry);
        if (TABLE_ADD_FAILED(entry)) {
            pool_free(entry);
            return CONVENE_ENOMEM;
        }
        if (old) HASH_DEL(*dictionary, old);
        pool_free(old);
    }
    memcpy(entry->text + key_size, value, value_size);
    entry->text[key_size + value_size] = '\0';
    return CONVENE_OK;
}

const char *dictionary_get(const struct dictionary *dictionary, const char *key) {
    struct dictionary *entry;
    size_t size = strlen(key);
    HASH_FIND(hh, dictionary, key, (unsigned)size, entry);
    return entry ? entry->text + size : NULL;
}

void dictionary_clear(struct dictionary **dictionary) {
    struct dictionary *entry = *dictionary;
    HASH_CLEAR(hh, *dictionary);
    while (entry) {
        struct dictionary *next = entry->hh.next;
        pool_free(entry);
        entry = next;
    }
}
