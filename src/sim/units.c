#include "sim/units.h"

#include <inttypes.h>
#include <string.h>

#include "base/amount.h"
#include "base/util.h"

#define YEAR (SECOND * 3600 * 24 * 366)

int unit_parse(enum unit unit, const char *name, const char *text, int64_t least, int64_t most,
               int64_t *value, convene_error *error) {
    static const char *const wanted[] = {"a whole number", "a size such as 512, 64k or 1.5m",
                                         "a time such as 40us, 200ms or 1.5s"};
    static bool (*const parsers[])(const char *, int64_t *) = {parse_count, parse_bytes,
                                                               parse_duration};
    static const char *const in[] = {"", " bytes", " ns"};
    char shown[80];
    error_printable(shown, sizeof shown, text, strlen(text));
    int64_t amount = 0;
    most = MIN(most, unit == UNIT_TIME ? YEAR : INT64_MAX - 1);
    if (!parsers[unit](text, &amount))
        return error_set(error, CONVENE_EINVAL, "%s: \"%s\" is not %s", name, shown, wanted[unit]);
    if (amount < least || amount > most)
        return error_set(error, CONVENE_EINVAL, "%s: %s is not from %" PRId64 " to %" PRId64 "%s",
                         name, shown, least, most, in[unit]);
    *value = amount;
    return CONVENE_OK;
}

int unit_parse_word(const char *words, const char *name, const char *text, int64_t *value,
                    convene_error *error) {
    int64_t index = 0;
    for (const char *word = words; *word; index++) {
        size_t length = strcspn(word, "|");
        char one[32];
        error_printable(one, sizeof one, word, length);
        if (is_word(text, one)) {
            *value = index;
            return CONVENE_OK;
        }
        word += length + (word[length] == '|');
    }
    char shown[80];
    error_printable(shown, sizeof shown, text, strlen(text));
    return error_set(error, CONVENE_EINVAL, "%s: \"%s\" is not one of %s", name, shown, words);
}
