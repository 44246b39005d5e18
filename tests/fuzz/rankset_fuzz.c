/* Rank sets as text and as bytes: what is accepted survives being written and read again. */
#include "base/rankset.h"
#include "fuzz/fuzz.h"

static void check_round_trip(struct rankset *set) {
    static char line[64 * 1024];
    struct text text = text_in(line, sizeof line);
    rankset_format(set, set->length, &text);
    struct rankset again = {.pool = set->pool};
    if (set->length && text.length < sizeof line) {
        REQUIRE(rankset_parse(&again, line, CONVENE_MEMBERS_MAX, NULL) == CONVENE_OK);
        REQUIRE(again.length == set->length);
        REQUIRE(memcmp(again.ranges, set->ranges, (size_t)set->length * sizeof *set->ranges) == 0);
    }
    rankset_clear(&again);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct pool *pool = pool_new(NULL, 0);
    struct rankset set = {.pool = pool};
    char *text = fuzz_text(data, size);
    convene_error error;
    if (rankset_parse(&set, text, CONVENE_MEMBERS_MAX, &error)) fuzz_require_printable(error.text);
    check_round_trip(&set);
    struct reader reader = reader_of(data, size);
    read_rankset(&reader, &set, CONVENE_MEMBERS_MAX);
    check_round_trip(&set);
    rankset_clear(&set);
    free(text);
    fuzz_close_pool(pool);
    return 0;
}
