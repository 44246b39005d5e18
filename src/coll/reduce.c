#include "coll/reduce.h"

#include <math.h>
#include <string.h>

#include "base/util.h"
#include "coll/coll.h"

enum { VECTOR_SIZE = 32 };

/* `value` is written in terms of the two elements a and b. Compilers turn a loop of a fixed length
 * over local arrays into vector instructions, and the operands need no alignment. */
#define STRIDE(type, value, count)                                        \
    for (; size - at >= sizeof(type[count]); at += sizeof(type[count])) { \
        type results[count];                                              \
        for (size_t i = 0; i < (count); i++) {                            \
            type a, b;                                                    \
            memcpy(&a, left + at + i * sizeof a, sizeof a);               \
            memcpy(&b, right + at + i * sizeof b, sizeof b);              \
            results[i] = (type)(value);                                   \
        }                                                                 \
        memcpy(out + at, results, sizeof results);                        \
    }

/* This is the body of a case. */
#define EACH(type, value)                           \
    STRIDE(type, value, VECTOR_SIZE / sizeof(type)) \
    STRIDE(type, value, 1)                          \
    break

/* Only the minimum and the maximum depend on the sign. The rest is done unsigned, where overflow is
 * defined. `1U *` keeps narrow operands from being promoted to int. */
#define INTEGER_CASES(ordered, bits)                           \
    case CONVENE_SUM: EACH(bits, a + b);                       \
    case CONVENE_PRODUCT: EACH(bits, 1U * a * b);              \
    case CONVENE_MIN: EACH(ordered, MIN(a, b));                \
    case CONVENE_MAX: EACH(ordered, MAX(a, b));                \
    case CONVENE_BIT_AND: EACH(bits, (a & b));                 \
    case CONVENE_BIT_OR: EACH(bits, a | b);                    \
    case CONVENE_BIT_XOR: EACH(bits, a ^ b);                   \
    case CONVENE_LOGICAL_AND: EACH(bits, (a != 0) & (b != 0)); \
    case CONVENE_LOGICAL_OR: EACH(bits, (a | b) != 0)

/* Which NaN a sum or a product gives depends on the instruction, so all become the same one. */
#define ONE_NAN(value) (isnan(value) ? NAN : (value))
#define FLOAT_CASES(type)                                       \
    case CONVENE_SUM: EACH(type, ONE_NAN(a + b));               \
    case CONVENE_PRODUCT: EACH(type, ONE_NAN((a * b)));         \
    case CONVENE_MIN: EACH(type, ((b < a) | (b != b)) ? b : a); \
    case CONVENE_MAX: EACH(type, ((b > a) | (b != b)) ? b : a); \
    default: break

typedef void reducer(convene_reduction reduction, unsigned char *out, const unsigned char *left,
                     const unsigned char *right, size_t size);

#define REDUCER(attributes, name, ...)                                                 \
    attributes static void name(convene_reduction reduction, unsigned char *out,       \
                                const unsigned char *left, const unsigned char *right, \
                                size_t size) {                                         \
        size_t at = 0;                                                                 \
        switch (reduction) { __VA_ARGS__; }                                            \
    }

/* Each type has a reducer for any CPU of the target, and one for the wider vectors of some. */
#ifdef __x86_64__
#define HAS_WIDE_VECTORS __builtin_cpu_supports("avx2")
#define REDUCERS(name, cases) \
    REDUCER(, name, cases) REDUCER(__attribute__((target("avx2"))), name##_wide, cases)
#define BOTH(name) name, name##_wide
#else
#define HAS_WIDE_VECTORS false
#define REDUCERS(name, cases) REDUCER(, name, cases)
#define BOTH(name) name, name
#endif

REDUCERS(reduce_int8, INTEGER_CASES(int8_t, uint8_t))
REDUCERS(reduce_uint8, INTEGER_CASES(uint8_t, uint8_t))
REDUCERS(reduce_int16, INTEGER_CASES(int16_t, uint16_t))
REDUCERS(reduce_uint16, INTEGER_CASES(uint16_t, uint16_t))
REDUCERS(reduce_int32, INTEGER_CASES(int32_t, uint32_t))
REDUCERS(reduce_uint32, INTEGER_CASES(uint32_t, uint32_t))
REDUCERS(reduce_int64, INTEGER_CASES(int64_t, uint64_t))
REDUCERS(reduce_uint64, INTEGER_CASES(uint64_t, uint64_t))
REDUCERS(reduce_float, FLOAT_CASES(float))
REDUCERS(reduce_double, FLOAT_CASES(double))

static const struct {
    reducer *portable, *wide;
    size_t size;
    convene_reduction last; /* is the highest reduction that the type has */
} types[] = {
    [CONVENE_INT8] = {BOTH(reduce_int8), 1, CONVENE_LOGICAL_OR},
    [CONVENE_UINT8] = {BOTH(reduce_uint8), 1, CONVENE_LOGICAL_OR},
    [CONVENE_INT16] = {BOTH(reduce_int16), 2, CONVENE_LOGICAL_OR},
    [CONVENE_UINT16] = {BOTH(reduce_uint16), 2, CONVENE_LOGICAL_OR},
    [CONVENE_INT32] = {BOTH(reduce_int32), 4, CONVENE_LOGICAL_OR},
    [CONVENE_UINT32] = {BOTH(reduce_uint32), 4, CONVENE_LOGICAL_OR},
    [CONVENE_INT64] = {BOTH(reduce_int64), 8, CONVENE_LOGICAL_OR},
    [CONVENE_UINT64] = {BOTH(reduce_uint64), 8, CONVENE_LOGICAL_OR},
    [CONVENE_FLOAT] = {BOTH(reduce_float), sizeof(float), CONVENE_MAX},
    [CONVENE_DOUBLE] = {BOTH(reduce_double), sizeof(double), CONVENE_MAX},
};

size_t coll_element_size(convene_type type, convene_reduction reduction) {
    if ((unsigned)type >= LENGTH_OF(types)) return 0;
    return (unsigned)reduction <= (unsigned)types[type].last ? types[type].size : 0;
}

void reduce(convene_type type, convene_reduction reduction, void *out, const void *left,
            const void *right, size_t size) {
    bool is_wide = size >= 2 * VECTOR_SIZE && HAS_WIDE_VECTORS;
    (is_wide ? types[type].wide : types[type].portable)(reduction, out, left, right, size);
}
