#include <stdio.h>

#include "base/hostlist.h"
#include "support/scratch.h"
#include "support/test.h"

typedef int parse_fn(struct pool *pool, const char *text, int most, struct hostlist **list,
                     convene_error *error);

/* Returns the entries with blanks between them, or the error. Checks that nothing leaks. */
static const char *expand(parse_fn *parse, const char *text) {
    static char result[4096];
    struct test_heap heap = {0};
    struct allocator allocator = test_allocator(&heap);
    struct pool *pool = pool_new(&allocator, 0);
    struct text out = text_in(result, sizeof result);
    struct hostlist *list;
    convene_error error;
    if (parse(pool, text, CONVENE_MEMBERS_MAX, &list, &error) != CONVENE_OK)
        text_add(&out, "error: %s", error.text);
    for (int i = 0; list && i < hostlist_count(list); i++) {
        if (i) text_add(&out, " ");
        hostlist_nth(list, i, &out);
    }
    hostlist_free(list);
    pool_close(pool);
    assert_int_equal(heap.live_bytes, 0);
    return result;
}

static const char *expand_file(const char *path) {
    char text[64];
    snprintf(text, sizeof text, "@%s", path);
    return expand(hostlist_parse_addresses, text);
}

TEST(lists_follow_slurms_syntax) {
    static const char *const cases[][2] = {
        {"a", "a"},
        {"a, B ,,c;d e,", "a B c d e"},
        {"n[8-11]", "n8 n9 n10 n11"},
        {"n[008-010,3, 05],x", "n008 n009 n010 n3 n05 x"},
        {"n[098-100].lab:7", "n098.lab:7 n099.lab:7 n100.lab:7"},
        {"r[1-2]n[0,5]", "r1n0 r1n5 r2n0 r2n5"},
        {"a[1-2]b[3-4]c[5-6]", "a1b3c5 a1b3c6 a2b3c5 a2b3c6 a1b4c5 a1b4c6 a2b4c5 a2b4c6"},
        {"[1-2][3-4]", "13 14 23 24"},
        {"[::1]:[7000-7001],[fe80::1%eth0]:9", "[::1]:7000 [::1]:7001 [fe80::1%eth0]:9"},
        {"n[4294967296-4294967297]", "n4294967296 n4294967297"}};
    for (size_t i = 0; i < LENGTH_OF(cases); i++)
        assert_string_equal(expand(hostlist_parse, cases[i][0]), cases[i][1]);
}

TEST(mistakes_are_quoted) {
    static const char *const wrong[] = {
        "n[",     "n[]",     "n[1-", "n[1-]",   "n[3-1]",  "n[a]",  "n1]",
        "n[[1]]", "n[1,,2]", "n$x",  "slots=4", "-oProxy", "n[1-2", "n[1-9999999999999999999]"};
    for (size_t i = 0; i < LENGTH_OF(wrong); i++) {
        char text[64], wanted[64];
        snprintf(text, sizeof text, "good,%s", wrong[i]);
        snprintf(wanted, sizeof wanted, "error: \"%.4s", wrong[i]);
        assert_contains(expand(hostlist_parse, text), wanted);
    }
    assert_contains(expand(hostlist_parse, " , "), "names no host");
    char name[CONVENE_ADDRESS_MAX + 8] = {0};
    memset(name, 'n', CONVENE_ADDRESS_MAX - 2);
    memcpy(name + CONVENE_ADDRESS_MAX - 2, "[9-10]", sizeof "[9-10]");
    assert_contains(expand(hostlist_parse, name), "is too long");
}

TEST(addresses_need_a_port) {
    assert_string_equal(expand(hostlist_parse_addresses, "N1:1,[FE80::A%Eth0]:65535,a:70[01-02]"),
                        "n1:1 [fe80::a%Eth0]:65535 a:7001 a:7002");
    static const char *const wrong[] = {
        "a",      "a:",         ":1",       "a:0",     "a:65536",
        "a:x",    "::1",        "[::1]",    "a:[0-1]", "a:[65535-65536]",
        "a[1-2]", "a:70[0003]", "::[1-2]:3"};
    for (size_t i = 0; i < LENGTH_OF(wrong); i++)
        assert_contains(expand(hostlist_parse_addresses, wrong[i]), "is no host:port");
}

TEST(huge_lists_stay_folded_or_are_refused) {
    static const char *const huge[] = {"n[0-9999999999]", "a[0-99999]b[0-99999]c[0-99999]",
                                       "n[1-16777216,0]", "n[1-16777216],x"};
    for (size_t i = 0; i < LENGTH_OF(huge); i++)
        assert_contains(expand(hostlist_parse, huge[i]), "longer than 16777216 entries");
    struct pool *pool = pool_new(NULL, 0);
    struct hostlist *list;
    assert_ok(hostlist_parse(pool, "r[1-4096]n[0001-4096]", CONVENE_MEMBERS_MAX, &list, NULL));
    assert_in_range(pool_stats(pool)->used, 1, KIB);
    char name[32];
    struct text text = text_in(name, sizeof name);
    hostlist_nth(list, hostlist_count(list) - 4096, &text);
    assert_string_equal(name, "r4096n0001");
    hostlist_free(list);
    pool_close(pool);
}

TEST(files_mean_the_same_however_they_were_saved) {
#define SAME(literal) assert_string_equal(expand_file(SCRATCH_TEXT(literal)), "a:1 b:2")
    SAME("a:1\nb:2\n");
    SAME("a:1\r\nb:2");
    SAME("a:1\rb:2\r\x1a");
    SAME("\xef\xbb\xbf# hosts, caf\xe9\n\n  A:1, \t\nB:2#last\n\n");
    SAME("\"a:1\";\xc2\xa0\"b:2\" # c:3");
    SAME("\xff\xfe"
         "a\0:\0"
         "1\0\r\0\n\0b\0:\0"
         "2\0 \0#\0\xe9\0\xac\x20");
    SAME("\xfe\xff\0a\0:\0"
         "1\0\n\0b\0:\0"
         "2");
}

TEST(a_files_mistake_has_its_line) {
    assert_contains(expand_file(SCRATCH_TEXT("# x\r\n\r\na:1\r\nb 2\r\n")), ":4: \"b\" is no");
    assert_contains(expand_file(SCRATCH_TEXT("a:1\nb\0:2\n")), ":2: \"b?:2\"");
    assert_contains(expand_file(SCRATCH_TEXT("# none\n")), "names no host");
    assert_contains(expand_file("/no/such/file"), "/no/such/file: No such file");
    assert_contains(expand_file("/"), "cannot read /: Is a directory");
}

static const char *fold(const char *const *names, int count) {
    static char result[1024];
    struct text text = text_in(result, sizeof result);
    hostlist_fold(names, count, &text);
    return result;
}

TEST(names_fold) {
    const char *names[] = {"node15", "node16", "node15", "login", "n9",    "n10",
                           "n011",   "n20",    "a1-ib",  "a2-ib", "login", "b7"};
    assert_string_equal(fold(names, (int)LENGTH_OF(names)),
                        "node[15-16],login,n[9-10,011,20],a[1-2]-ib,b7");
    assert_string_equal(fold(names, 0), "");
}

TEST(what_was_folded_expands_to_the_same) {
    for (uint64_t round = 0, seed = 1; round < 500; round++) {
        char names[20][16], wanted[512];
        const char *pointers[20];
        struct text text = text_in(wanted, sizeof wanted);
        for (int i = 0, number = test_random(&seed, 100); i < 20; i++) {
            number += 1 + (test_random(&seed, 4) == 0);
            snprintf(names[i], sizeof names[i], "%c%0*d", test_random(&seed, 8) ? 'n' : 'm',
                     test_random(&seed, 4) ? 2 : 3, number);
            pointers[i] = names[i];
            text_add(&text, "%s%s", i ? " " : "", names[i]);
        }
        assert_string_equal(expand(hostlist_parse, fold(pointers, 20)), wanted);
    }
}

TEST_MAIN(CASE(lists_follow_slurms_syntax), CASE(mistakes_are_quoted), CASE(addresses_need_a_port),
          CASE(huge_lists_stay_folded_or_are_refused),
          CASE(files_mean_the_same_however_they_were_saved), CASE(a_files_mistake_has_its_line),
          CASE(names_fold), CASE(what_was_folded_expands_to_the_same))
