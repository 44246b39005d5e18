/* The laws of the membership table's merge, for every pair out of a set of records. */
#include "membership/table.h"
#include "support/test.h"

/* Each field has two values, so every rule of the order meets a tie and a difference. */
enum { RECORDS = 32 * MEMBER_STATES };

static struct pool *pool;

static void merge(struct table *table, int number, int first, int last) {
    uint8_t state = (uint8_t)(number / 32);
    struct member_record record = {.restarts = number & 1,
                                   .incarnation = number & 2,
                                   .version = number & 4,
                                   .state = state,
                                   .fate = state == MEMBER_ALIVE ? CONVENE_PRESENT
                                           : number & 8          ? CONVENE_DEAD
                                                                 : CONVENE_UNKNOWN,
                                   .detail = wire_bytes(number & 16 ? "a" : "b", 1)};
    struct writer bytes = {.pool = pool};
    struct rankset ranks = {.pool = pool}, restarted = ranks;
    wire_encode(&bytes, wire_member_record, &record);
    rankset_add_range(&ranks, first, last);
    table_merge(table, bytes.bytes, &ranks, &restarted);
    rankset_clear(&ranks);
    rankset_clear(&restarted);
    slice_drop(&bytes.bytes);
}

/* The nth record is for the ranks n to n + 2, so that each pair shares some and not others. */
static uint64_t digest_after(const int *numbers, const char *order) {
    struct table table;
    table_init(&table, pool);
    for (; *order; order++) merge(&table, numbers[*order - '0'], *order - '0', *order - '0' + 2);
    uint64_t digest = table_digest(&table);
    table_free(&table);
    return digest;
}

TEST(neither_order_nor_repetition_changes_the_table) {
    uint64_t seed = 1;
    pool = pool_new(NULL, MIB);
    for (int one = 0; one < RECORDS; one++) {
        for (int other = 0; other <= one; other++) {
            int numbers[] = {one, other, test_random(&seed, RECORDS)};
            assert_int_equal(digest_after(numbers, "01"), digest_after(numbers, "101"));
            assert_int_equal(digest_after(numbers, "012"), digest_after(numbers, "210"));
        }
    }
    pool_close(pool);
}

TEST_MAIN(CASE(neither_order_nor_repetition_changes_the_table))
