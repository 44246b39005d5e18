/* A pool hands out reference-counted buffers in size classes. A context takes all its memory from
 * one pool, so a repeated operation never calls the allocator. The pool lasts until its last buffer
 * is dropped. */
#ifndef BASE_POOL_H
#define BASE_POOL_H

#include <convene/transport.h>

struct pool;

struct allocator {
    convene_allocate_fn allocate;
    convene_release_fn release;
    void *arg;
};

struct pool_stats {
    uint64_t allocations; /* counts the calls to the allocator */
    uint64_t copied;      /* counts the bytes that pool_copy has copied */
    size_t used;
    size_t idle;
    size_t unexpected; /* see pool_charge */
};

/* Falls back to malloc and free if `allocator` or its functions are NULL. */
struct allocator allocator_or_default(const struct allocator *allocator);

/* Idle buffers and unexpected messages together stay within `limit`. */
struct pool *pool_new(const struct allocator *allocator, size_t limit);
void pool_close(struct pool *pool);
const struct pool_stats *pool_stats(const struct pool *pool);
/* Gives the idle buffers back to the allocator. */
void pool_trim(struct pool *pool);
/* Counts unexpected messages against the limit, and frees idle buffers to make room. */
void pool_charge(struct pool *pool, size_t size);
void pool_refund(struct pool *pool, size_t size);
/* Has `forget` called when a buffer whose region word is set goes back to the allocator. */
void pool_on_forget(struct pool *pool, void (*forget)(void *arg, void *word), void *arg);
/* Copies a payload and counts its bytes, so that tests can check the number of copies. */
void pool_copy(struct pool *pool, void *into, const void *from, size_t size);

/* These return memory aligned to 16 bytes, or NULL when memory runs out. pool_free accepts NULL. */
void *pool_alloc(struct pool *pool, size_t size);
void *pool_zalloc(struct pool *pool, size_t size);
/* Does not round the size up. It suits a small object that lasts as long as the pool. */
void *pool_zalloc_exact(struct pool *pool, size_t size);
char *pool_strdup(struct pool *pool, const char *text);
/* Works like realloc. On failure it returns NULL, and `memory` is untouched. */
void *pool_grow(struct pool *pool, void *memory, size_t size);
void pool_free(void *memory);

/* Both accept a NULL buffer. */
void buffer_hold(convene_buffer *buffer);
void buffer_drop(convene_buffer *buffer);
bool buffer_is_shared(const convene_buffer *buffer);
/* Makes a buffer without bytes, for slices that point into a caller's memory, or returns NULL. */
convene_buffer *buffer_new_loan(struct pool *pool);
bool buffer_is_loan(const convene_buffer *buffer); /* the buffer may be NULL */
void **buffer_region(convene_buffer *buffer, convene_slice *whole);

/* A slice does not own a reference unless its holder says so. These three make slices that do. */
int slice_new(struct pool *pool, size_t size, convene_slice *slice);
int slice_copy(struct pool *pool, const void *data, size_t size, convene_slice *slice);
/* Leaves out the first `skip` bytes. */
int slices_join(struct pool *pool, const convene_slice *slices, size_t count, size_t skip,
                convene_slice *slice);
/* Keeps a slice for long. It takes a reference, or copies if that would pin a much larger
 * buffer. */
int slice_keep(struct pool *pool, const convene_slice *from, convene_slice *slice);

static inline convene_slice slice_hold(convene_slice slice) {
    buffer_hold(slice.buffer);
    return slice;
}

static inline void slice_drop(convene_slice *slice) {
    buffer_drop(slice->buffer);
    *slice = (convene_slice){0};
}

/* The part holds no reference of its own. */
static inline convene_slice slice_part(convene_slice slice, size_t offset, size_t size) {
    return (convene_slice){slice.buffer, slice.data ? slice.data + offset : NULL, size};
}

#endif
