#include "base/amount.h"

#include <string.h>

#include "base/util.h"

#define DIGITS "0123456789"
#define TERA (INT64_C(1) << 40)

struct unit {
    const char *name;
    int64_t factor;
};

bool is_word(const char *text, const char *word) {
    for (; *text; text++, word++)
        if ((*text >= 'A' && *text <= 'Z' ? *text - 'A' + 'a' : *text) != *word) return false;
    return !*word;
}

/* Only an amount whose unit is larger than 1 may have a fraction. */
static bool parse_amount(const char *text, const struct unit *unit, int64_t *amount) {
    size_t whole = strspn(text, DIGITS);
    bool has_point = text[whole] == '.';
    size_t decimals = has_point ? strspn(text + whole + 1, DIGITS) : 0;
    const char *name = text + whole + has_point + decimals;
    name += strspn(name, " ");
    while (unit->name && !is_word(name, unit->name)) unit++;
    if (!unit->name || whole + decimals == 0 || (has_point && unit->factor == 1)) return false;
    int64_t units = 0, fraction = 0;
    for (size_t i = 0; i < whole; i++) {
        if (units > (INT64_MAX / unit->factor - 10) / 10) return false;
        units = units * 10 + (text[i] - '0');
    }
    for (size_t i = decimals; i > 0; i--)
        fraction = (fraction + unit->factor * (text[whole + i] - '0')) / 10;
    *amount = units * unit->factor + fraction;
    return true;
}

bool parse_count(const char *text, int64_t *count) {
    static const struct unit units[] = {{"", 1}, {0}};
    return parse_amount(text, units, count);
}

bool parse_bytes(const char *text, int64_t *bytes) {
    static const struct unit units[] = {
        {"", 1},          {"b", 1},        {"k", 1 << 10},   {"kb", 1 << 10}, {"kib", 1 << 10},
        {"m", 1 << 20},   {"mb", 1 << 20}, {"mib", 1 << 20}, {"g", 1 << 30},  {"gb", 1 << 30},
        {"gib", 1 << 30}, {"t", TERA},     {"tb", TERA},     {"tib", TERA},   {0}};
    return parse_amount(text, units, bytes);
}

bool parse_duration(const char *text, int64_t *nanoseconds) {
    static const struct unit units[] = {{"", SECOND},
                                        {"ns", 1},
                                        {"us", MICROSECOND},
                                        {"ms", MILLISECOND},
                                        {"s", SECOND},
                                        {"sec", SECOND},
                                        {"m", 60 * SECOND},
                                        {"min", 60 * SECOND},
                                        {"h", 3600 * SECOND},
                                        {"d", 86400 * SECOND},
                                        {0}};
    return parse_amount(text, units, nanoseconds);
}
