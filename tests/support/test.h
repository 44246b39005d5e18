/* cmocka, and what most tests need beside it. */
#ifndef SUPPORT_TEST_H
#define SUPPORT_TEST_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/pool.h"
#include "base/util.h"

#define TEST(name) static void name(void **state __attribute__((unused)))

/* Runs the cases, or those that match the pattern in the variable CASE. */
#define TEST_MAIN(...)                                    \
    int main(void) {                                      \
        const struct CMUnitTest cases[] = {__VA_ARGS__};  \
        test_filter();                                    \
        return cmocka_run_group_tests(cases, NULL, NULL); \
    }
#define CASE(name) cmocka_unit_test(name)
void test_filter(void);

#define assert_ok(status) assert_status(status, CONVENE_OK)
#define assert_status(status, wanted) test_status(status, wanted, __FILE__, __LINE__)
#define assert_contains(text, part) test_contains(text, part, __FILE__, __LINE__)
void test_status(int status, int wanted, const char *file, int line);
void test_contains(const char *text, const char *part, const char *file, int line);

/* Advances `seed`, and returns a number below `limit`. */
static inline int test_random(uint64_t *seed, int limit) {
    *seed = hash_mix(*seed, 0);
    return (int)(*seed % (uint64_t)limit);
}

/* Takes the seeds from the variable SEEDS, which is FIRST,COUNT, if that is set. */
void test_seeds(unsigned long long *first, unsigned long long *count);

/* An allocator that counts, and fails its `fail_at`-th call (0: none). */
struct test_heap {
    long calls, fail_at;
    size_t live_bytes;
};
struct allocator test_allocator(struct test_heap *heap);

#endif
