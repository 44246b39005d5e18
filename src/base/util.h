/* Small things that every room uses. */
#ifndef BASE_UTIL_H
#define BASE_UTIL_H

#include <stddef.h>
#include <stdint.h>
#include <sys/param.h> /* MIN and MAX */

#define LENGTH_OF(array) (sizeof(array) / sizeof *(array))
#define CONTAINER_OF(pointer, type, member) \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

/* Sets `index` to the first of 0 to count - 1 for which `condition` holds, or to `count`. The
 * condition is an expression of `index`, and must also hold for every higher one. */
#define BINARY_SEARCH(index, count, condition)       \
    do {                                             \
        __typeof__(index) low_ = 0, high_ = (count); \
        while (low_ < high_) {                       \
            (index) = low_ + (high_ - low_) / 2;     \
            if (condition)                           \
                high_ = (index);                     \
            else                                     \
                low_ = (index) + 1;                  \
        }                                            \
        (index) = low_;                              \
    } while (0)

/* Times and durations are int64_t nanoseconds. */
#define MICROSECOND INT64_C(1000)
#define MILLISECOND INT64_C(1000000)
#define SECOND INT64_C(1000000000)

#define KIB ((size_t)1024)
#define MIB (KIB * KIB)

static inline size_t align8(size_t size) { return (size + 7) & ~(size_t)7; }
static inline size_t round_up(size_t size, size_t unit) { return (size + unit - 1) / unit * unit; }

/* Folds a word into a running hash. It suits names and identities, but never secrets. */
static inline uint64_t hash_mix(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) + UINT64_C(0x9e3779b97f4a7c15);
    hash = (hash ^ (hash >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    hash = (hash ^ (hash >> 27)) * UINT64_C(0x94d049bb133111eb);
    return hash ^ (hash >> 31);
}

static inline uint64_t hash_text(const char *text) {
    uint64_t hash = 0;
    while (*text) hash = hash_mix(hash, (unsigned char)*text++);
    return hash;
}

#endif
