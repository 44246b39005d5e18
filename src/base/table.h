/* uthash and utlist, with memory from a pool and without exit. HASH_ADD needs a variable named
 * `pool` in scope, and is followed by TABLE_ADD_FAILED. */
#ifndef BASE_TABLE_H
#define BASE_TABLE_H

#include "base/pool.h"

#define HASH_NONFATAL_OOM 1
#define uthash_malloc(size) pool_alloc(pool, size)
#define uthash_free(memory, size) pool_free(memory)
#include <uthash.h>
#include <utlist.h>

#define TABLE_ADD_FAILED(item) ((item)->hh.tbl == NULL)

#endif
