#include "coll/blocks.h"

#include "base/codec.h"
#include "base/util.h"

#define ANNOUNCED (UINT64_C(1) << 63)
enum { WORD = 8 };

int blocks_pack(struct pool *pool, const void *const *data, const size_t *sizes, int first,
                int count, convene_slice *records) {
    size_t total = 0;
    for (int i = 0; i < count; i++) {
        if (sizes[i] > SIZE_MAX / 4 || total > SIZE_MAX / 2) return CONVENE_ENOMEM;
        total += WORD + align8(sizes[i]);
    }
    int status = slice_new(pool, total, records);
    if (status != CONVENE_OK) return status;
    unsigned char *at = records->data;
    for (int done = 0, i = first; done < count; done++, i = i + 1 < count ? i + 1 : 0) {
        store64(at + align8(sizes[i]), 0); /* the last word, for its padding */
        store64(at, sizes[i]);
        pool_copy(pool, at + WORD, data[i], sizes[i]);
        at += WORD + align8(sizes[i]);
    }
    return CONVENE_OK;
}

convene_slice blocks_to_carry(const struct blocks *blocks, convene_slice own) {
    uint64_t word = load64(own.data);
    if (blocks->second) return word & ANNOUNCED ? own : (convene_slice){0};
    if (word <= blocks->small) return own;
    store64(own.data, word | ANNOUNCED);
    return slice_part(own, 0, WORD);
}

static bool is_announced(const struct blocks *blocks, int offset) {
    return load64(blocks->records[offset]) & ANNOUNCED;
}

static void count_announced(struct announced *announced, uint64_t size) {
    announced->count++;
    announced->total += size;
    announced->largest = MAX(announced->largest, size);
}

int blocks_index(struct blocks *blocks, const convene_slice *records, int first, int count) {
    const unsigned char *at = records->data;
    size_t left = records->size;
    if (left % WORD) return CONVENE_EPROTOCOL;
    for (int offset = first; offset < first + count; offset++) {
        if (blocks->second && !is_announced(blocks, offset)) continue;
        if (left == 0) return CONVENE_EPROTOCOL;
        uint64_t word = load64(at), size = word & ~ANNOUNCED;
        if (blocks->second) {
            if (word != load64(blocks->records[offset])) return CONVENE_EPROTOCOL;
        } else if (word & ANNOUNCED) {
            if (size <= blocks->small) return CONVENE_EPROTOCOL;
            count_announced(&blocks->announced, size);
            size = 0;
        }
        if (size > left - WORD) return CONVENE_EPROTOCOL;
        blocks->records[offset] = at;
        at += WORD + align8((size_t)size);
        left -= WORD + align8((size_t)size);
    }
    return left == 0 ? CONVENE_OK : CONVENE_EPROTOCOL;
}

size_t blocks_locate(const struct blocks *blocks, const convene_slice *records, int offset,
                     int end) {
    while (blocks->second && offset < end && !is_announced(blocks, offset)) offset++;
    return offset < end ? (size_t)(blocks->records[offset] - records->data) : records->size;
}

const void *blocks_get(const struct blocks *blocks, int offset, size_t *size) {
    *size = (size_t)(load64(blocks->records[offset]) & ~ANNOUNCED);
    return blocks->records[offset] + WORD;
}
