#include "sim/units.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "base/util.h"

#define YEAR (SECOND * 3600 * 24 * 366)

static const struct {
    enum unit unit;
    const char *suffix;
    int64_t factor;
} suffixes[] = {{UNIT_COUNT, "", 1},          {UNIT_BYTES, "", 1},
                {UNIT_BYTES, "k", 1 << 10},   {UNIT_BYTES, "m", 1 << 20},
                {UNIT_BYTES, "g", 1 << 30},   {UNIT_TIME, "", SECOND},
                {UNIT_TIME, "ns", 1},         {UNIT_TIME, "us", MICROSECOND},
                {UNIT_TIME, "s", SECOND},     {UNIT_TIME, "ms", MILLISECOND},
                {UNIT_TIME, "m", 60 * SECOND}};

static int64_t factor_of(enum unit unit, const char *suffix) {
    for (size_t i = 0; i < LENGTH_OF(suffixes); i++)
        if (suffixes[i].unit == unit && strcasecmp(suffixes[i].suffix, suffix) == 0)
            return suffixes[i].factor;
    return 0;
}

/* -1 if it is malformed, INT64_MAX if it is huge. */
static int64_t amount_of(enum unit unit, const char *text) {
    static const char digits[] = "0123456789";
    size_t whole = strspn(text, digits);
    size_t decimals = text[whole] == '.' ? strspn(text + whole + 1, digits) : 0;
    int64_t factor = factor_of(unit, text + whole + (decimals ? decimals + 1 : 0));
    if (!whole || !factor || (decimals && factor == 1)) return -1;
    int64_t amount = 0, fraction = 0;
    for (size_t i = 0; i < whole; i++) {
        if (amount > (INT64_MAX / factor - 10) / 10) return INT64_MAX;
        amount = amount * 10 + (text[i] - '0');
    }
    for (size_t i = decimals; i > 0; i--)
        fraction = (fraction + factor * (text[whole + i] - '0')) / 10;
    return amount * factor + fraction;
}

int unit_parse(enum unit unit, const char *name, const char *text, int64_t least, int64_t most,
               int64_t *value, convene_error *error) {
    static const char *const wanted[] = {"a whole number", "a size such as 512, 64k or 1.5m",
                                         "a time such as 40us, 200ms or 1.5s"};
    static const char *const in[] = {"", " bytes", " ns"};
    char shown[80];
    error_printable(shown, sizeof shown, text, strlen(text));
    int64_t amount = amount_of(unit, text);
    most = MIN(most, unit == UNIT_TIME ? YEAR : INT64_MAX - 1);
    if (amount < 0)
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
        if (strlen(text) == length && strncasecmp(word, text, length) == 0) {
            *value = index;
            return CONVENE_OK;
        }
        word += length + (word[length] == '|');
    }
    char shown[80];
    error_printable(shown, sizeof shown, text, strlen(text));
    return error_set(error, CONVENE_EINVAL, "%s: \"%s\" is not one of %s", name, shown, words);
}
