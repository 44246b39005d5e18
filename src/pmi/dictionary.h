/* A dictionary maps keys to texts, and starts as NULL. */
#ifndef PMI_DICTIONARY_H
#define PMI_DICTIONARY_H

#include "base/pool.h"

struct dictionary;

/* On failure the key keeps its old value. */
int dictionary_set(struct dictionary **dictionary, struct pool *pool, const char *key,
                   size_t key_size, const char *value, size_t value_size);
/* Returns NULL if the key is absent. The text is valid until the key is set again. */
const char *dictionary_get(const struct dictionary *dictionary, const char *key);
void dictionary_clear(struct dictionary **dictionary);

#endif
