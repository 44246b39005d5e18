#include "coll/coll.h"
#include "coll/reduce.h"
#include "support/test.h"

#include <math.h>

/* Tries runs too short and long enough for vectors, with one more element so that a wrong length
 * shows. */
#define CHECK(c_type, type, reduction, a, b, wanted)                                  \
    for (size_t count = 2; count < 100; count = 2 * count + 1) {                      \
        c_type left[100], right[100], all[100];                                       \
        for (size_t i = 0; i <= count; i++) {                                         \
            left[i] = a;                                                              \
            right[i] = b;                                                             \
            all[i] = wanted;                                                          \
        }                                                                             \
        all[count] = a;                                                               \
        assert_int_equal(coll_element_size(type, CONVENE_##reduction), sizeof *left); \
        reduce(type, CONVENE_##reduction, left, left, right, count * sizeof *left);   \
        assert_memory_equal(left, all, (count + 1) * sizeof *all);                    \
    }

#define CHECK_INTEGERS(c_type, type, least, most)    \
    CHECK(c_type, type, SUM, most, 1, least);        \
    CHECK(c_type, type, PRODUCT, most, most, 1);     \
    CHECK(c_type, type, PRODUCT, 6, 7, 42);          \
    CHECK(c_type, type, MIN, most, least, least);    \
    CHECK(c_type, type, MAX, least, most, most);     \
    CHECK(c_type, type, BIT_AND, 12, 10, 8);         \
    CHECK(c_type, type, BIT_OR, 12, 10, 14);         \
    CHECK(c_type, type, BIT_XOR, 12, 10, 6);         \
    CHECK(c_type, type, LOGICAL_AND, 4, 2, 1);       \
    CHECK(c_type, type, LOGICAL_AND, 4, 0, 0);       \
    CHECK(c_type, type, LOGICAL_OR, 0, most - 1, 1); \
    CHECK(c_type, type, LOGICAL_OR, 0, 0, 0)

#define CHECK_FLOATS(c_type, type)                  \
    CHECK(c_type, type, SUM, 1.5, 0.25, 1.75);      \
    CHECK(c_type, type, PRODUCT, 1.5, -2, -3);      \
    CHECK(c_type, type, SUM, -NAN, 1, NAN);         \
    CHECK(c_type, type, PRODUCT, INFINITY, 0, NAN); \
    CHECK(c_type, type, MIN, 1, -2, -2);            \
    CHECK(c_type, type, MAX, -2, 1, 1);             \
    CHECK(c_type, type, MIN, NAN, 1, NAN);          \
    CHECK(c_type, type, MIN, 1, NAN, NAN);          \
    CHECK(c_type, type, MAX, NAN, 1, NAN);          \
    CHECK(c_type, type, MAX, 1, NAN, NAN)

TEST(integers_wrap) {
    CHECK_INTEGERS(int8_t, CONVENE_INT8, INT8_MIN, INT8_MAX);
    CHECK_INTEGERS(uint8_t, CONVENE_UINT8, 0, UINT8_MAX);
    CHECK_INTEGERS(int16_t, CONVENE_INT16, INT16_MIN, INT16_MAX);
    CHECK_INTEGERS(uint16_t, CONVENE_UINT16, 0, UINT16_MAX);
    CHECK_INTEGERS(int32_t, CONVENE_INT32, INT32_MIN, INT32_MAX);
    CHECK_INTEGERS(uint32_t, CONVENE_UINT32, 0, UINT32_MAX);
    CHECK_INTEGERS(int64_t, CONVENE_INT64, INT64_MIN, INT64_MAX);
    CHECK_INTEGERS(uint64_t, CONVENE_UINT64, 0, UINT64_MAX);
}

TEST(floats_keep_a_nan) {
    CHECK_FLOATS(float, CONVENE_FLOAT);
    CHECK_FLOATS(double, CONVENE_DOUBLE);
}

TEST(other_pairs_have_no_size) {
    assert_int_equal(coll_element_size(CONVENE_FLOAT, CONVENE_BIT_AND), 0);
    assert_int_equal(coll_element_size(CONVENE_DOUBLE, CONVENE_LOGICAL_OR), 0);
    assert_int_equal(coll_element_size(CONVENE_INT8, (convene_reduction)9), 0);
    assert_int_equal(coll_element_size((convene_type)10, CONVENE_SUM), 0);
    assert_int_equal(coll_element_size((convene_type)-1, (convene_reduction)-1), 0);
}

TEST(a_lone_member_gets_a_truth_value) {
    struct pool *pool = pool_new(NULL, 0);
    int32_t value = 7;
    struct coll_call call = {COLL_ALLREDUCE, .type = CONVENE_INT32, .reduction = CONVENE_LOGICAL_OR,
                             .size = sizeof value};
    struct coll *coll =
        coll_new(pool, &call, &(struct coll_input){.members = 1, .data = &value, .size = 4});
    assert_ok(coll_on_start(coll, NULL, NULL));
    assert_int_equal(*(const int32_t *)coll_result(coll, 0, NULL), 1);
    coll_free(coll);
    pool_close(pool);
}

TEST_MAIN(CASE(integers_wrap), CASE(floats_keep_a_nan), CASE(other_pairs_have_no_size),
          CASE(a_lone_member_gets_a_truth_value))
