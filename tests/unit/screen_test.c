/* What convene-status shows fits its screen and is plain text, whatever the document. */
#include "status/screen.h"

#include <stdlib.h>

#include "support/test.h"

/* Returns the number of rows. */
static int show(const json_t *document, struct screen screen, char **text) {
    size_t size;
    screen.out = open_memstream(text, &size);
    screen_show(&screen, document, "a.out");
    assert_int_equal(fclose(screen.out), 0);
    int rows = 0, column = 0;
    for (const char *at = *text; *at; at++) {
        if (*at != '\n') assert_in_range(*at, ' ', '~');
        column = *at == '\n' ? 0 : column + 1;
        rows += *at == '\n';
        assert_in_range(column, 0, screen.columns);
    }
    assert_in_range(rows, 1, screen.rows);
    return rows;
}

static json_t *repeat(json_t *value, int count) {
    json_t *array = json_array();
    while (count-- > 0) json_array_append(array, value);
    json_decref(value);
    return array;
}

static json_t *largest_document(void) {
    char ranks[8000] = "", name[1000] = "\033[2J\a\r\n\xc2\x9b\xe2\x80\xae";
    for (int rank = 60000; rank < 62000; rank += 2) sprintf(ranks + strlen(ranks), "%d,", rank);
    memset(name + strlen(name), 'x', 900);
    json_t *set = json_pack("{ss ss si ss ss}", "state", "unreachable", "ranks", ranks, "count",
                            65536, "hosts", name, "in", name);
    json_t *operation =
        json_pack("{ss si sO so s{ss}}", "name", name, "age_ms", 86400000, "waiting", set,
                  "waits_for", repeat(json_incref(set), 17), "diagnosis", "text", name);
    json_t *peer = json_pack("{si ss ss sI}", "rank", 65535, "host", name, "state", name,
                             "bytes_sent", (json_int_t)INT64_MAX);
    json_t *laggards = repeat(json_incref(peer), 8);
    return json_pack("{ss si so so so s{s[s] so}}", "job", name, "size", 65536, "members",
                     repeat(set, 10), "operations", repeat(operation, 256), "last", laggards,
                     "member", "pending", name, "links", repeat(peer, 512));
}

TEST(the_largest_document_fits_every_screen) {
    json_t *document = largest_document();
    for (int rows = 20; rows <= 60; rows++) {
        for (int shows_member = 0; shows_member < 2; shows_member++) {
            char *text;
            show(document, (struct screen){NULL, rows, 60 + 3 * (rows - 20), shows_member}, &text);
            assert_contains(text, "more pending; see --json");
            assert_contains(text, shows_member ? "more links" : "most often last");
            if (!shows_member && rows >= 23) assert_contains(text, "diagnosis: ?[2J?????x");
            free(text);
        }
    }
    json_decref(document);
}

TEST(a_document_of_another_shape_is_no_harm) {
    static const char *const shapes[] = {
        "[]", "{}", "{\"members\":3,\"operations\":[1,{\"waits_for\":[null]}],\"last\":[[]]}",
        "{\"member\":{\"links\":[0,{\"bytes_sent\":-1}],\"pending\":[7]},\"size\":\"x\"}"};
    for (size_t i = 0; i < 2 * LENGTH_OF(shapes); i++) {
        char *text;
        json_t *document = json_loads(shapes[i / 2], 0, NULL);
        assert_non_null(document);
        show(document, (struct screen){NULL, 24, 80, i % 2}, &text);
        free(text);
        json_decref(document);
    }
}

TEST(a_name_beyond_ascii_keeps_the_columns) {
    char *text;
    json_t *document = json_pack("{s{s[{ss ss}]}}", "member", "links", "host",
                                 "n\xc5\x93ud\xe2\x82\xac", "state", "open");
    show(document, (struct screen){NULL, 24, 80, true}, &text);
    assert_contains(text, " n?ud?        open");
    free(text);
    json_decref(document);
}

TEST_MAIN(CASE(the_largest_document_fits_every_screen),
          CASE(a_document_of_another_shape_is_no_harm), CASE(a_name_beyond_ascii_keeps_the_columns))
