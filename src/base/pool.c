#include "base/pool.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"

/* Under AddressSanitizer an idle buffer counts as freed. */
#ifndef __has_feature
#define __has_feature(feature) 0
#endif
#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(memory, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(memory, size) ((void)0)
#endif

/* Each doubling from 64 bytes to 64 TiB has four size classes, so at most a fifth is wasted. */
enum { SMALLEST_LOG = 6, LARGEST_LOG = 46, CLASSES = 4 * (LARGEST_LOG - SMALLEST_LOG) + 1 };

/* From 32 KiB on, a class has SLACK extra bytes, so that a block whose size is a power of two
 * still fits with its header. Such buffers are allocated in finer steps, so that at most 3% is
 * wasted. An idle one that proves too small is replaced. */
enum { STEPS_IN_CLASS = 8 };
enum { ROOMY_LOG = 15, ROOMY_CLASS = 4 * (ROOMY_LOG - SMALLEST_LOG), SLACK = 2048 };

/* This header lies just before the buffer's bytes. */
struct convene_buffer {
    union {
        struct pool *pool;
        convene_buffer *next_idle;
    };
    size_t footprint; /* includes this header */
    void *word;
    uint32_t references;
    uint16_t size_class;
    bool is_loan;
};

struct pool {
    struct allocator allocator;
    struct pool_stats stats;
    size_t limit;
    bool closed;
    void (*forget)(void *arg, void *word);
    void *forget_arg;
    convene_buffer *idle[CLASSES];
};

static void *default_allocate(size_t size, void *arg) {
    (void)arg;
    return malloc(size);
}

static void default_release(void *memory, size_t size, void *arg) {
    (void)size;
    (void)arg;
    free(memory);
}

struct allocator allocator_or_default(const struct allocator *allocator) {
    if (allocator && allocator->allocate) return *allocator;
    return (struct allocator){default_allocate, default_release, NULL};
}

static uint32_t class_of(size_t size) {
    if (size <= (size_t)1 << SMALLEST_LOG) return 0;
    if (size > (size_t)1 << ROOMY_LOG) size = MAX(size - SLACK, (size_t)1 << ROOMY_LOG);
    uint32_t log = 63 - (uint32_t)__builtin_clzll(size - 1);
    return 4 * (log - SMALLEST_LOG) + (uint32_t)((size - 1) >> (log - 2)) - 3;
}

static size_t capacity_for(size_t size, uint32_t size_class) {
    size_t quarter = (size_t)1 << (SMALLEST_LOG - 2 + size_class / 4);
    size_t most = (4 + size_class % 4) * quarter;
    if (size_class < ROOMY_CLASS) return most;
    return round_up(size - SLACK, quarter / STEPS_IN_CLASS) + SLACK;
}

static size_t capacity_of(const convene_buffer *buffer) {
    return buffer->footprint - sizeof *buffer;
}

static unsigned char *bytes_of(convene_buffer *buffer) { return (unsigned char *)(buffer + 1); }

static convene_buffer *buffer_of(void *memory) { return (convene_buffer *)memory - 1; }

static void give_back(struct pool *pool, convene_buffer *buffer) {
    if (buffer->word && pool->forget) pool->forget(pool->forget_arg, buffer->word);
    ASAN_UNPOISON_MEMORY_REGION(bytes_of(buffer), capacity_of(buffer));
    pool->allocator.release(buffer, buffer->footprint, pool->allocator.arg);
}

static convene_buffer *take_idle(struct pool *pool, uint32_t size_class) {
    convene_buffer *buffer = pool->idle[size_class];
    pool->idle[size_class] = buffer->next_idle;
    pool->stats.idle -= buffer->footprint;
    return buffer;
}

/* Frees the largest buffers first, since each makes the most room. */
static void trim(struct pool *pool, size_t keep) {
    for (uint32_t c = CLASSES; c-- > 0 && pool->stats.idle > keep;)
        while (pool->idle[c] && pool->stats.idle > keep) give_back(pool, take_idle(pool, c));
}

static size_t idle_limit(const struct pool *pool) {
    return pool->limit - MIN(pool->limit, pool->stats.unexpected);
}

static void end_if_unused(struct pool *pool) {
    if (pool->closed && pool->stats.used == 0)
        pool->allocator.release(pool, sizeof *pool, pool->allocator.arg);
}

struct pool *pool_new(const struct allocator *allocator, size_t limit) {
    struct allocator chosen = allocator_or_default(allocator);
    struct pool *pool = chosen.allocate(sizeof *pool, chosen.arg);
    if (pool) *pool = (struct pool){.allocator = chosen, .limit = limit, .stats.allocations = 1};
    return pool;
}

void pool_close(struct pool *pool) {
    pool->limit = 0;
    trim(pool, 0);
    pool->closed = true;
    end_if_unused(pool);
}

const struct pool_stats *pool_stats(const struct pool *pool) { return &pool->stats; }

void pool_trim(struct pool *pool) { trim(pool, 0); }

void pool_charge(struct pool *pool, size_t size) {
    pool->stats.unexpected += size;
    trim(pool, idle_limit(pool));
}

void pool_refund(struct pool *pool, size_t size) { pool->stats.unexpected -= size; }

void pool_on_forget(struct pool *pool, void (*forget)(void *arg, void *word), void *arg) {
    pool->forget = forget;
    pool->forget_arg = arg;
}

static __attribute__((noinline)) void copy_in_pieces(char *into, const char *from, size_t size,
                                                     volatile size_t piece) {
    /* `piece` is volatile, or the compiler would emit the string instruction itself. */
    for (size_t at = 0; at < size; at += piece) memcpy(into + at, from + at, MIN(piece, size - at));
}

/* Above 2 KiB, memcpy uses the string instruction. On AMD processors that is ten times slower if
 * the target's offset in its page is 1 to 31 bytes past the source's. That happens in a copy from a
 * mapping to memory from malloc, so such a copy goes in pieces. */
void pool_copy(struct pool *pool, void *into, const void *from, size_t size) {
    enum { PAGE = 4096, SLOW_DISTANCE = 32, PIECE = 2048 };
    pool->stats.copied += size;
    if (size > PIECE && ((uintptr_t)into - (uintptr_t)from - 1) % PAGE < SLOW_DISTANCE - 1)
        copy_in_pieces(into, from, size, PIECE);
    else if (size)
        memcpy(into, from, size);
}

/* The rare paths are not inlined, so that the common ones need not save registers. */
static __attribute__((noinline)) void *allocate(struct pool *pool, size_t capacity,
                                                uint32_t size_class) {
    if (pool->idle[size_class]) give_back(pool, take_idle(pool, size_class));
    size_t footprint = sizeof(convene_buffer) + capacity;
    pool->stats.allocations++;
    convene_buffer *buffer = pool->allocator.allocate(footprint, pool->allocator.arg);
    if (!buffer) {
        trim(pool, 0); /* so that a second try may succeed */
        return NULL;
    }
    *buffer = (convene_buffer){
        .pool = pool, .footprint = footprint, .references = 1, .size_class = (uint16_t)size_class};
    pool->stats.used += footprint;
    return bytes_of(buffer);
}

void *pool_alloc(struct pool *pool, size_t size) {
    if (size > (size_t)1 << LARGEST_LOG) return NULL;
    uint32_t size_class = class_of(size);
    if (!pool->idle[size_class] || capacity_of(pool->idle[size_class]) < size)
        return allocate(pool, capacity_for(size, size_class), size_class);
    convene_buffer *buffer = take_idle(pool, size_class);
    pool->stats.used += buffer->footprint;
    buffer->pool = pool;
    buffer->references = 1;
    buffer->is_loan = false;
    ASAN_UNPOISON_MEMORY_REGION(bytes_of(buffer), capacity_of(buffer));
    return bytes_of(buffer);
}

void *pool_zalloc_exact(struct pool *pool, size_t size) {
    void *memory = allocate(pool, size, class_of(size));
    return memory ? memset(memory, 0, size) : NULL;
}

void *pool_zalloc(struct pool *pool, size_t size) {
    void *memory = pool_alloc(pool, size);
    return memory ? memset(memory, 0, size) : NULL;
}

char *pool_strdup(struct pool *pool, const char *text) {
    size_t size = strlen(text) + 1;
    char *copy = pool_alloc(pool, size);
    return copy ? memcpy(copy, text, size) : NULL;
}

void *pool_grow(struct pool *pool, void *memory, size_t size) {
    if (!memory) return pool_alloc(pool, size);
    size_t capacity = capacity_of(buffer_of(memory));
    if (size <= capacity) return memory;
    void *larger = pool_alloc(pool, MAX(size, 2 * capacity));
    if (!larger) return NULL;
    memcpy(larger, memory, capacity);
    pool_free(memory);
    return larger;
}

void pool_free(void *memory) {
    if (memory) buffer_drop(buffer_of(memory));
}

void buffer_hold(convene_buffer *buffer) {
    if (buffer) buffer->references++;
}

static void make_idle(struct pool *pool, convene_buffer *buffer) {
    ASAN_POISON_MEMORY_REGION(bytes_of(buffer), capacity_of(buffer));
    buffer->next_idle = pool->idle[buffer->size_class];
    pool->idle[buffer->size_class] = buffer;
    pool->stats.idle += buffer->footprint;
}

static __attribute__((noinline)) void return_to_full_pool(struct pool *pool,
                                                          convene_buffer *buffer) {
    size_t footprint = buffer->footprint;
    if (footprint > idle_limit(pool)) {
        give_back(pool, buffer);
        end_if_unused(pool);
        return;
    }
    trim(pool, idle_limit(pool) - footprint);
    make_idle(pool, buffer);
}

static __attribute__((noinline)) void return_to_pool(convene_buffer *buffer) {
    struct pool *pool = buffer->pool;
    size_t footprint = buffer->footprint;
    pool->stats.used -= footprint;
    if (pool->stats.idle + footprint + pool->stats.unexpected > pool->limit)
        return_to_full_pool(pool, buffer);
    else
        make_idle(pool, buffer);
}

void buffer_drop(convene_buffer *buffer) {
    if (!buffer) return;
    assert(buffer->references > 0);
    if (--buffer->references == 0) return_to_pool(buffer);
}

bool buffer_is_shared(const convene_buffer *buffer) { return buffer->references > 1; }

convene_buffer *buffer_new_loan(struct pool *pool) {
    void *memory = pool_alloc(pool, 0);
    if (!memory) return NULL;
    buffer_of(memory)->is_loan = true;
    return buffer_of(memory);
}

bool buffer_is_loan(const convene_buffer *buffer) { return buffer && buffer->is_loan; }

void **buffer_region(convene_buffer *buffer, convene_slice *whole) {
    *whole = (convene_slice){buffer, bytes_of(buffer), capacity_of(buffer)};
    return &buffer->word;
}

int slice_new(struct pool *pool, size_t size, convene_slice *slice) {
    unsigned char *data = pool_alloc(pool, size);
    *slice = data ? (convene_slice){buffer_of(data), data, size} : (convene_slice){0};
    return data ? CONVENE_OK : CONVENE_ENOMEM;
}

int slice_copy(struct pool *pool, const void *data, size_t size, convene_slice *slice) {
    int status = slice_new(pool, size, slice);
    if (status == CONVENE_OK) pool_copy(pool, slice->data, data, size);
    return status;
}

int slices_join(struct pool *pool, const convene_slice *slices, size_t count, size_t skip,
                convene_slice *slice) {
    size_t size = 0;
    for (size_t i = 0; i < count; i++) size += slices[i].size;
    int status = slice_new(pool, size - skip, slice);
    for (size_t i = 0, at = 0; status == CONVENE_OK && i < count; i++) {
        size_t left_out = MIN(skip, slices[i].size);
        pool_copy(pool, slice->data + at, slices[i].data + left_out, slices[i].size - left_out);
        at += slices[i].size - left_out;
        skip -= left_out;
    }
    return status;
}

int slice_keep(struct pool *pool, const convene_slice *from, convene_slice *slice) {
    if (from->size == 0) {
        *slice = (convene_slice){0};
        return CONVENE_OK;
    }
    if (from->buffer->size_class > class_of(from->size) + 1)
        return slice_copy(pool, from->data, from->size, slice);
    *slice = slice_hold(*from);
    return CONVENE_OK;
}
