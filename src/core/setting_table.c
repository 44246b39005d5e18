#include "core/setting_table.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>

#include "base/text.h"
#include "base/util.h"
#include "coll/coll.h"

#define YEAR (SECOND * 3600 * 24 * 365)
#define TERA (INT64_C(1) << 40)

struct word {
    const char *text;
    int64_t number;
};

struct row;

/* One way to write values. */
struct kind {
    bool (*parse)(const struct row *row, struct value value, int64_t *number);
    const struct word *words; /* its choices, or its units */
    const char *expected;
};

struct row {
    const char *key;
    const struct kind *kind;
    int64_t least, most;  /* of the number, or of a text's length */
    const char *fallback; /* the default; where it is "auto", so may the value be */
    const char *help;
};

struct value value_of(const char *text) {
    static const char blanks[] = " \t\r\n";
    text += strspn(text, blanks);
    size_t size = strlen(text);
    while (size && strchr(blanks, text[size - 1])) size--;
    return (struct value){text, size};
}

/* Not strncasecmp, which follows the host's locale. */
bool value_is(struct value value, const char *word) {
    for (size_t i = 0; i < value.size; i++) {
        char c = value.text[i];
        if ((c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c) != word[i]) return false;
    }
    return !word[value.size];
}

static bool parse_word(const struct row *row, struct value value, int64_t *number) {
    const struct word *word = row->kind->words;
    while (word->text && !value_is(value, word->text)) word++;
    *number = word->number;
    return word->text;
}

/* A decimal number and a unit. Only what has a unit to divide may have a fraction. */
static bool parse_amount(const struct row *row, struct value value, int64_t *number) {
    int64_t whole = 0, unit;
    double fraction = 0, scale = 1;
    size_t at = 0, digits = 0;
    for (; at < value.size && value.text[at] >= '0' && value.text[at] <= '9'; at++, digits++) {
        if (whole > (INT64_MAX - 9) / 10) return false;
        whole = whole * 10 + (value.text[at] - '0');
    }
    bool has_point = at < value.size && value.text[at] == '.';
    for (at += has_point; at < value.size && value.text[at] >= '0' && value.text[at] <= '9'; at++) {
        fraction += (value.text[at] - '0') * (scale /= 10);
        digits++;
    }
    while (at < value.size && value.text[at] == ' ') at++;
    if (!digits || !parse_word(row, (struct value){value.text + at, value.size - at}, &unit))
        return false;
    if ((has_point && unit == 1) || whole > row->most / unit) return false;
    *number = whole * unit + (int64_t)(fraction * (double)unit + 0.5);
    return *number >= row->least && *number <= row->most;
}

static bool parse_text(const struct row *row, struct value value, int64_t *number) {
    for (size_t i = 0; i < value.size; i++)
        if ((unsigned char)value.text[i] < ' ' || value.text[i] == 0x7f) return false;
    *number = (int64_t)value.size;
    return *number >= row->least && *number <= row->most;
}

/* The host list's own parser has better words for what is wrong with one. */
static bool parse_list(const struct row *row, struct value value, int64_t *number) {
    *number = (int64_t)value.size;
    return *number >= row->least;
}

static const struct word no_units[] = {{"", 1}, {0}};
static const struct word time_units[] = {
    {"", SECOND},       {"s", SECOND},        {"ms", MILLISECOND},  {"us", MICROSECOND}, {"ns", 1},
    {"m", 60 * SECOND}, {"min", 60 * SECOND}, {"h", 3600 * SECOND}, {"sec", SECOND},     {0}};
static const struct word byte_units[] = {
    {"", 1},          {"b", 1},        {"k", 1 << 10},   {"kb", 1 << 10}, {"kib", 1 << 10},
    {"m", 1 << 20},   {"mb", 1 << 20}, {"mib", 1 << 20}, {"g", 1 << 30},  {"gb", 1 << 30},
    {"gib", 1 << 30}, {"t", TERA},     {"tb", TERA},     {"tib", TERA},   {0}};
static const struct word switches[] = {{"off", 0},  {"on", 1}, {"no", 0}, {"yes", 1}, {"false", 0},
                                       {"true", 1}, {"0", 0},  {"1", 1},  {0}};
static const struct word transports[] = {{"tcp", TRANSPORT_TCP}, {"ofi", TRANSPORT_OFI}, {0}};
static const struct word algorithms[] = {
    {"tree", COLL_TREE}, {"ring", COLL_RING}, {"doubling", COLL_DOUBLING}, {0}};

static const struct kind count = {parse_amount, no_units, "a whole number"};
static const struct kind duration = {parse_amount, time_units,
                                     "a time such as 30, 1.5s, 200ms or 5m"};
static const struct kind bytes = {parse_amount, byte_units, "a size such as 4096, 64k or 1.5G"};
static const struct kind toggle = {parse_word, switches, "on or off"};
static const struct kind transport = {parse_word, transports, "tcp or ofi"};
static const struct kind algorithm = {parse_word, algorithms, "tree, ring, doubling"};
static const struct kind line = {parse_text, NULL, "one line of text"};
static const struct kind list = {parse_list, NULL, "a list of addresses, or @ and a file's name"};

#define BYTES_MAX ((int64_t)MIN(SIZE_MAX / 2, (uint64_t)(64 * TERA)))
#define DEFAULT(fallback, help) fallback, help " (default " fallback ")"

static const struct row rows[SETTING_COUNT] = {
    [SETTING_RANK] = {"rank", &count, 0, CONVENE_MEMBERS_MAX - 1, NULL,
                      "this member's place, from 0; launchers tell it"},
    [SETTING_SIZE] = {"size", &count, 1, CONVENE_MEMBERS_MAX, NULL,
                      "the number of members; launchers and peers tell it"},
    [SETTING_ROOT] = {"root", &line, 1, CONVENE_ADDRESS_MAX - 1, NULL,
                      "host:port where rank 0 listens and the others check in"},
    [SETTING_PEERS] = {"peers", &list, 1, 0, NULL,
                       "instead of root, every member's address: node[01-64]:7000 or @file"},
    [SETTING_LISTEN] = {"listen", &line, 1, CONVENE_ADDRESS_MAX - 1, NULL, "the address to bind"},
    [SETTING_ADVERTISE] = {"advertise", &line, 1, CONVENE_ADDRESS_MAX - 1, NULL,
                           "the address to tell peers, if it is not the one bound"},
    [SETTING_INTERFACE] = {"interface", &line, 1, 1023, NULL,
                           "the interfaces or subnets to use, or to avoid"},
    [SETTING_HOST] = {"host", &line, 1, 255, NULL,
                      "the name of this member's host (default: the short host name)"},
    [SETTING_JOB] = {"job", &line, 1, 255, NULL,
                     "a name; members of different jobs refuse each other"},
    [SETTING_KEY] = {"key", &line, 1, 65536, NULL,
                     "the job's secret; without one only loopback is bound, unless it is none"},
    [SETTING_KEY_FILE] = {"key_file", &line, 1, PATH_MAX - 1, NULL,
                          "a file that holds the job's secret; overrides key"},
    [SETTING_ENCRYPT] = {"encrypt", &toggle, 0, 0, DEFAULT("off", "seal every message")},
    [SETTING_TRANSPORT] = {"transport", &transport, 0, 0, NULL, "tcp or ofi (default tcp)"},
    [SETTING_PROVIDER] = {"provider", &line, 1, 255, NULL,
                          "the libfabric provider, for transport ofi"},
    [SETTING_PRECONNECT] = {"preconnect", &toggle, 0, 0,
                            DEFAULT("off", "connect during wire-up, not on first use")},
    [SETTING_ALGORITHM] = {"algorithm", &algorithm, 0, 0,
                           DEFAULT("auto", "tree, ring, doubling or auto")},
    [SETTING_FANOUT] = {"fanout", &count, 2, CONVENE_MEMBERS_MAX,
                        DEFAULT("auto", "the width of the tree")},
    [SETTING_TIMEOUT] = {"timeout", &duration, 1, YEAR, "auto",
                         "how long an operation may take (default 30s, more past 256 members)"},
    [SETTING_GRACE] = {"grace", &duration, 1, YEAR,
                       DEFAULT("1s", "how long a roll call waits for an answer")},
    [SETTING_LINGER] = {"linger", &duration, 0, YEAR,
                        DEFAULT("5s", "how long a close waits for acknowledgements")},
    [SETTING_SPIN] = {"spin", &duration, 0, YEAR,
                      DEFAULT("auto", "how long convene_wait polls before it sleeps")},
    [SETTING_MEMORY_LIMIT] = {"memory_limit", &bytes, 0, BYTES_MAX,
                              DEFAULT("256M", "what early messages and idle buffers may hold")},
    [SETTING_BACKLOG] = {"backlog", &count, 1, INT_MAX, NULL,
                         "the length of the TCP transport's accept queue"},
    [SETTING_CONNECTIONS] = {"connections", &count, 1, CONVENE_MEMBERS_MAX,
                             DEFAULT("auto", "how many connections stay open while idle")},
    [SETTING_REJOIN] = {"rejoin", &toggle, 0, 0,
                        DEFAULT("off", "let a restarted member back in under its old rank")},
    [SETTING_BATCH_WINDOW] = {"batch_window", &duration, 0, YEAR,
                              DEFAULT("2ms", "how long a collector holds submissions")},
    [SETTING_BATCH_COUNT] = {"batch_count", &count, 1, CONVENE_MEMBERS_MAX,
                             DEFAULT("256", "how many submissions fill a batch")},
    [SETTING_BATCH_SIZE] = {"batch_size", &bytes, 1, 1 << 30,
                            DEFAULT("64k", "how many bytes fill a batch")},
};

const char *convene_setting_name(int index) {
    return index >= 0 && index < SETTING_COUNT ? rows[index].key : NULL;
}

const char *convene_setting_help(int index) {
    return index >= 0 && index < SETTING_COUNT ? rows[index].help : NULL;
}

int setting_find(const char *key, convene_error *error) {
    if (!key) return error_set(error, CONVENE_EINVAL, "the key of a setting is NULL");
    struct value name = value_of(key);
    for (int i = 0; i < SETTING_COUNT; i++)
        if (value_is(name, rows[i].key)) return i;
    char shown[64];
    error_printable(shown, sizeof shown, key, strcspn(key, "=")); /* a secret may follow */
    return error_set(error, CONVENE_EINVAL, "unknown setting \"%s%s\"; see convene-settings(7)",
                     shown, strchr(key, '=') ? "=..." : "");
}

static bool takes_auto(const struct row *row) {
    return row->fallback && strcmp(row->fallback, "auto") == 0;
}

static void describe(const struct row *row, struct text *text) {
    text_add(text, "%s", row->kind->expected);
    if (row->kind == &count) text_add(text, " from %" PRId64 " to %" PRId64, row->least, row->most);
    if (row->kind == &line) text_add(text, " of 1 to %" PRId64 " bytes", row->most);
    if (row->kind == &duration)
        text_add(text, ", %sup to a year", row->least ? "above 0 and " : "");
    if (row->kind == &bytes)
        text_add(text, ", from %" PRId64 " to %" PRId64 "G", row->least, row->most >> 30);
    if (takes_auto(row)) text_add(text, ", or auto");
}

int setting_parse(enum setting setting, struct value value, int64_t *number, convene_error *error) {
    const struct row *row = &rows[setting];
    *number = SETTING_AUTO;
    if (takes_auto(row) && value_is(value, "auto")) return CONVENE_OK;
    if (row->kind->parse(row, value, number)) return CONVENE_OK;
    char expected[128], shown[80];
    struct text text = text_in(expected, sizeof expected);
    describe(row, &text);
    if (setting == SETTING_KEY)
        return error_set(error, CONVENE_EINVAL, "key: expected %s", expected);
    error_printable(shown, sizeof shown, value.text, value.size);
    return error_set(error, CONVENE_EINVAL, "%s: expected %s, not \"%s\"", row->key, expected,
                     shown);
}

int64_t setting_default(enum setting setting) {
    int64_t number = SETTING_UNSET;
    const char *fallback = rows[setting].fallback;
    if (fallback) setting_parse(setting, value_of(fallback), &number, NULL);
    return number;
}

int setting_blame(enum setting setting, int status, convene_error *error) {
    if (!error || status == CONVENE_OK) return status;
    convene_error cause = *error;
    return error_set(error, status, "%s: %s", rows[setting].key, cause.text);
}
