/* In an all-to-all in shared memory, each member posts a table of its blocks. It has a 64-bit
 * offset for each rank, and at each offset the record of the block for that rank. */
#ifndef WIRE_BLOCK_TABLE_H
#define WIRE_BLOCK_TABLE_H

#include "wire/block_body.h"

static inline int block_table_write(struct pool *pool, const void *const *blocks,
                                    const size_t *sizes, int count, convene_slice *table) {
    size_t size = 8 * (size_t)count;
    for (int rank = 0; rank < count; rank++) size += record_length(sizes[rank]);
    if (slice_new(pool, size, table) != CONVENE_OK) return CONVENE_ENOMEM;
    unsigned char *at = table->data + 8 * (size_t)count;
    for (int rank = 0; rank < count; rank++) {
        store64(table->data + 8 * (size_t)rank, (uint64_t)(at - table->data));
        at = record_write(pool, at, blocks[rank], sizes[rank]);
    }
    return CONVENE_OK;
}

/* Returns NULL if the table is malformed. It reads each word once, since the writer could change
 * it. */
static inline const void *block_table_find(const unsigned char *table, size_t table_size, int rank,
                                           size_t *size) {
    if (table_size / 8 <= (size_t)rank) return NULL;
    uint64_t offset = load64(table + 8 * (size_t)rank);
    if (offset % 8 || offset > table_size - RECORD_HEAD) return NULL;
    uint64_t length = load64(table + offset);
    if (length > table_size - RECORD_HEAD - offset) return NULL;
    *size = (size_t)length;
    return table + offset + RECORD_HEAD;
}

#endif
