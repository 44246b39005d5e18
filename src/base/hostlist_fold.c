/* Folds host names for a message, without allocating. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/hostlist.h"

enum { FOLDED_DIGITS_MAX = 18 };

/* This is a name, split at its last number. */
struct name {
    const char *text, *suffix;
    int prefix, digits;
    uint64_t number;
};

static bool is_digit(char c) { return c >= '0' && c <= '9'; }

static struct name split(const char *text) {
    int end = (int)strlen(text);
    while (end > 0 && !is_digit(text[end - 1])) end--;
    int start = end;
    while (start > 0 && is_digit(text[start - 1]) && end - start < FOLDED_DIGITS_MAX) start--;
    if (strchr(text, '[')) start = end;
    return (struct name){text, text + end, start, end - start, strtoull(text + start, NULL, 10)};
}

static bool are_alike(const struct name *a, const struct name *b) {
    return a->digits && b->digits && a->prefix == b->prefix &&
           strncmp(a->text, b->text, (size_t)a->prefix) == 0 && strcmp(a->suffix, b->suffix) == 0;
}

/* Tells whether `next` continues the range from `first` to `last`, with the same zero padding. */
static bool continues(const struct name *first, uint64_t last, const struct name *next) {
    bool padded = next->text[next->prefix] == '0';
    return next->number == last + 1 &&
           (padded ? next->digits == first->digits : next->digits >= first->digits);
}

static bool is_repeat(const char *const *names, int index) {
    for (int i = index; i-- > 0;)
        if (strcmp(names[i], names[index]) == 0) return true;
    return false;
}

static int next_new(const char *const *names, int count, int index, bool may_repeat) {
    do index++;
    while (may_repeat && index < count && is_repeat(names, index));
    return index;
}

/* Writes the names from `index` on that share a bracket, and returns where they end. */
static int fold_run(const char *const *names, int count, int index, bool may_repeat,
                    struct text *text) {
    struct name first = split(names[index]);
    index = next_new(names, count, index, may_repeat);
    struct name next = split(index < count ? names[index] : "");
    if (!are_alike(&first, &next)) {
        text_add(text, "%s", first.text);
        return index;
    }
    text_add(text, "%.*s[", first.prefix, first.text);
    for (;;) {
        uint64_t last = first.number;
        while (are_alike(&first, &next) && continues(&first, last, &next)) {
            last++;
            index = next_new(names, count, index, may_repeat);
            next = split(index < count ? names[index] : "");
        }
        text_add(text, "%0*" PRIu64, first.digits, first.number);
        if (last > first.number) text_add(text, "-%0*" PRIu64, first.digits, last);
        if (!are_alike(&first, &next)) break;
        text_add(text, ",");
        first = next;
        index = next_new(names, count, index, may_repeat);
        next = split(index < count ? names[index] : "");
    }
    text_add(text, "]%s", first.suffix);
    return index;
}

static void fold(const char *const *names, int count, bool may_repeat, struct text *text) {
    for (int index = 0; index < count;) {
        if (index) text_add(text, ",");
        index = fold_run(names, count, index, may_repeat, text);
    }
}

void hostlist_fold(const char *const *names, int count, struct text *text) {
    fold(names, count, true, text);
}

void hostlist_fold_distinct(const char *const *names, int count, struct text *text) {
    fold(names, count, false, text);
}
