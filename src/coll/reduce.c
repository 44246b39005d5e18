#include "coll/reduce.h"

#include <math.h>

#include "base/util.h"
#include "coll/coll.h"

/* The body of a case: `value` is written in terms of the two elements a and b. */
#define EACH(type, value)                              \
    for (size_t i = 0; i < size / sizeof(type); i++) { \
        type a = ((type *)left)[i];                    \
        type b = ((const type *)right)[i];             \
        ((type *)left)[i] = (type)(value);             \
    }                                                  \
    break

/* Only an order depends on the sign. The rest is done unsigned, where overflow is defined; `1U *`
 * keeps narrow operands from being promoted to int. */
#define INTEGER_REDUCER(name, ordered, bits)                                                    \
    static void name(convene_reduction reduction, void *left, const void *right, size_t size) { \
        switch (reduction) {                                                                    \
        case CONVENE_SUM: EACH(bits, a + b);                                                    \
        case CONVENE_PRODUCT: EACH(bits, 1U * a * b);                                           \
        case CONVENE_MIN: EACH(ordered, MIN(a, b));                                             \
        case CONVENE_MAX: EACH(ordered, MAX(a, b));                                             \
        case CONVENE_BIT_AND: EACH(bits, (a & b));                                              \
        case CONVENE_BIT_OR: EACH(bits, a | b);                                                 \
        case CONVENE_BIT_XOR: EACH(bits, a ^ b);                                                \
        case CONVENE_LOGICAL_AND: EACH(bits, (a && b));                                         \
        case CONVENE_LOGICAL_OR: EACH(bits, a || b);                                            \
        }                                                                                       \
    }

#define FLOAT_REDUCER(name, type)                                                               \
    static void name(convene_reduction reduction, void *left, const void *right, size_t size) { \
        switch (reduction) {                                                                    \
        case CONVENE_SUM: EACH(type, a + b);                                                    \
        case CONVENE_PRODUCT: EACH(type, (a * b));                                              \
        case CONVENE_MIN: EACH(type, b < a || isnan(b) ? b : a);                                \
        case CONVENE_MAX: EACH(type, b > a || isnan(b) ? b : a);                                \
        default: break;                                                                         \
        }                                                                                       \
    }

INTEGER_REDUCER(reduce_int8, int8_t, uint8_t)
INTEGER_REDUCER(reduce_uint8, uint8_t, uint8_t)
INTEGER_REDUCER(reduce_int16, int16_t, uint16_t)
INTEGER_REDUCER(reduce_uint16, uint16_t, uint16_t)
INTEGER_REDUCER(reduce_int32, int32_t, uint32_t)
INTEGER_REDUCER(reduce_uint32, uint32_t, uint32_t)
INTEGER_REDUCER(reduce_int64, int64_t, uint64_t)
INTEGER_REDUCER(reduce_uint64, uint64_t, uint64_t)
FLOAT_REDUCER(reduce_float, float)
FLOAT_REDUCER(reduce_double, double)

static const struct {
    void (*reduce)(convene_reduction reduction, void *left, const void *right, size_t size);
    size_t size;
    convene_reduction last; /* of those that it has */
} types[] = {
    [CONVENE_INT8] = {reduce_int8, 1, CONVENE_LOGICAL_OR},
    [CONVENE_UINT8] = {reduce_uint8, 1, CONVENE_LOGICAL_OR},
    [CONVENE_INT16] = {reduce_int16, 2, CONVENE_LOGICAL_OR},
    [CONVENE_UINT16] = {reduce_uint16, 2, CONVENE_LOGICAL_OR},
    [CONVENE_INT32] = {reduce_int32, 4, CONVENE_LOGICAL_OR},
    [CONVENE_UINT32] = {reduce_uint32, 4, CONVENE_LOGICAL_OR},
    [CONVENE_INT64] = {reduce_int64, 8, CONVENE_LOGICAL_OR},
    [CONVENE_UINT64] = {reduce_uint64, 8, CONVENE_LOGICAL_OR},
    [CONVENE_FLOAT] = {reduce_float, sizeof(float), CONVENE_MAX},
    [CONVENE_DOUBLE] = {reduce_double, sizeof(double), CONVENE_MAX},
};

size_t coll_element_size(convene_type type, convene_reduction reduction) {
    if ((unsigned)type >= LENGTH_OF(types)) return 0;
    return (unsigned)reduction <= (unsigned)types[type].last ? types[type].size : 0;
}

void reduce(convene_type type, convene_reduction reduction, void *left, const void *right,
            size_t size) {
    types[type].reduce(reduction, left, right, size);
}
