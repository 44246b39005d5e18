/* Makes uthash and utlist take their memory from a pool, and never exit. HASH_ADD needs a variable
 * named `pool` in scope. Check TABLE_ADD_FAILED after it. */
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
