/* Host lists: entries keep their bound, an entry is a list of itself, and folding keeps them. */
#include "base/hostlist.h"
#include "fuzz/fuzz.h"

enum { SAMPLES = 8 };

typedef int parse_fn(struct pool *pool, const char *text, int most, struct hostlist **list,
                     convene_error *error);

static void nth(const struct hostlist *list, int index, char *name) {
    struct text text = text_in(name, CONVENE_ADDRESS_MAX);
    hostlist_nth(list, index, &text);
    REQUIRE(text.length > 0 && text.length < CONVENE_ADDRESS_MAX);
}

static void check_folding(struct pool *pool, const char *const *names, int count) {
    char folded[SAMPLES * (CONVENE_ADDRESS_MAX + 4)], name[CONVENE_ADDRESS_MAX];
    struct text text = text_in(folded, sizeof folded);
    hostlist_fold(names, count, &text);
    struct hostlist *list;
    REQUIRE(hostlist_parse(pool, folded, count, &list, NULL) == CONVENE_OK);
    int seen = 0; /* names come in order of first mention */
    for (int i = 0; i < count; i++) {
        bool is_new = true;
        for (int j = 0; j < i; j++) is_new &= strcmp(names[i], names[j]) != 0;
        if (!is_new) continue;
        REQUIRE(seen < hostlist_count(list));
        nth(list, seen++, name);
        REQUIRE(strcmp(name, names[i]) == 0);
    }
    hostlist_free(list);
}

static void check(struct pool *pool, parse_fn *parse, const char *text) {
    struct hostlist *list, *one;
    convene_error error;
    if (parse(pool, text, CONVENE_MEMBERS_MAX, &list, &error)) {
        fuzz_require_printable(error.text);
        return;
    }
    char entries[SAMPLES][CONVENE_ADDRESS_MAX];
    const char *names[SAMPLES];
    int count = hostlist_count(list), samples = MIN(count, SAMPLES);
    for (int i = 0; i < samples; i++) {
        nth(list, i < samples / 2 ? i : count - samples + i, entries[i]);
        names[i] = entries[i];
        REQUIRE(parse(pool, names[i], 1, &one, NULL) == CONVENE_OK);
        hostlist_free(one);
    }
    check_folding(pool, names, samples);
    hostlist_free(list);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (memchr(data, '@', size)) return 0; /* the input must not choose files to open */
    struct pool *pool = pool_new(NULL, 0);
    char *text = fuzz_text(data, size);
    check(pool, hostlist_parse, text);
    check(pool, hostlist_parse_addresses, text);
    free(text);
    fuzz_close_pool(pool);
    return 0;
}
