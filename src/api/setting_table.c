#include "api/setting_table.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>

#include "base/amount.h"
#include "base/port_range.h"
#include "base/text.h"
#include "base/util.h"
#include "coll/coll.h"

#define YEAR (SECOND * 3600 * 24 * 365)
enum { SHORT = 64 };

struct word {
    const char *text;
    int64_t number;
};

struct row;

/* A kind is one syntax for values. */
struct kind {
    const char *expected;
    bool (*parse)(const struct row *row, struct value value, int64_t *number);
    const struct word *words;
    bool (*amount)(const char *text, int64_t *number);
};

struct row {
    const char *key;
    const struct kind *kind;
    int64_t least, most;  /* these bound the number, or the length of a text */
    const char *fallback; /* is the default; "auto" is a valid value only where it is the default */
    const char *help;
};

struct value value_of(const char *text) {
    static const char blanks[] = " \t\r\n";
    text += strspn(text, blanks);
    size_t size = strlen(text);
    while (size && strchr(blanks, text[size - 1])) size--;
    return (struct value){text, size};
}

/* Words and amounts are short, so a text that does not fit is neither. */
static bool copy_short(struct value value, char text[SHORT]) {
    error_printable(text, SHORT, value.text, value.size);
    return value.size < SHORT;
}

bool value_is(struct value value, const char *word) {
    char text[SHORT];
    return value.size == strlen(word) && copy_short(value, text) && is_word(text, word);
}

static bool parse_word(const struct row *row, struct value value, int64_t *number) {
    const struct word *word = row->kind->words;
    while (word->text && !value_is(value, word->text)) word++;
    *number = word->number;
    return word->text;
}

static bool parse_amount(const struct row *row, struct value value, int64_t *number) {
    char text[SHORT];
    return copy_short(value, text) && row->kind->amount(text, number) && *number >= row->least &&
           *number <= row->most;
}

static bool parse_text(const struct row *row, struct value value, int64_t *number) {
    for (size_t i = 0; i < value.size; i++)
        if ((unsigned char)value.text[i] < ' ' || value.text[i] == 0x7f) return false;
    *number = (int64_t)value.size;
    return *number >= row->least && *number <= row->most;
}

static bool parse_ports(const struct row *row, struct value value, int64_t *number) {
    (void)row;
    char text[SHORT];
    *number = (int64_t)value.size;
    return copy_short(value, text) && port_range_parse(text, &(struct port_range){0});
}

/* Only the length is checked here, since the host list's parser gives better messages. */
static bool parse_list(const struct row *row, struct value value, int64_t *number) {
    *number = (int64_t)value.size;
    return *number >= row->least;
}

static const struct word switches[] = {{"off", 0},  {"on", 1}, {"no", 0}, {"yes", 1}, {"false", 0},
                                       {"true", 1}, {"0", 0},  {"1", 1},  {0}};
static const struct word transports[] = {{"tcp", TRANSPORT_TCP}, {"ofi", TRANSPORT_OFI}, {0}};
static const struct word progresses[] = {{"host", 0}, {"thread", 1}, {0}};
static const struct word algorithms[] = {
    {"tree", COLL_TREE}, {"ring", COLL_RING}, {"doubling", COLL_DOUBLING}, {0}};

static const struct kind count = {"a whole number", parse_amount, .amount = parse_count};
static const struct kind duration = {"a time such as 30, 1.5s, 200ms or 5m", parse_amount,
                                     .amount = parse_duration};
static const struct kind bytes = {"a size such as 4096, 64k or 1.5G", parse_amount,
                                  .amount = parse_bytes};
static const struct kind toggle = {"on or off", parse_word, .words = switches};
static const struct kind transport = {"tcp or ofi", parse_word, .words = transports};
static const struct kind progress = {"host or thread", parse_word, .words = progresses};
static const struct kind algorithm = {"tree, ring, doubling", parse_word, .words = algorithms};
static const struct kind line = {"one line of text", parse_text, NULL, NULL};
static const struct kind ports = {"a range of ports such as 20000-20099", parse_ports, NULL, NULL};
static const struct kind list = {"a list of addresses, or @ and a file's name", parse_list, NULL,
                                 NULL};

#define BYTES_MAX ((int64_t)MIN(SIZE_MAX / 2, UINT64_C(1) << 46))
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
    [SETTING_ID] = {"id", &line, 1, CONVENE_ID_SIZE - 1, NULL,
                    "instead of root, job and key: new on rank 0, and its convene_id elsewhere"},
    [SETTING_LISTEN] = {"listen", &line, 1, CONVENE_ADDRESS_MAX - 1, NULL, "the address to bind"},
    [SETTING_ADVERTISE] = {"advertise", &line, 1, CONVENE_ADDRESS_MAX - 1, NULL,
                           "the address to tell peers, if it is not the one bound"},
    [SETTING_INTERFACE] = {"interface", &line, 1, 1023, NULL,
                           "the interfaces or subnets to use, or to avoid"},
    [SETTING_PORTS] = {"ports", &ports, 0, 0, NULL,
                       "the range of TCP ports to listen on, for firewalls"},
    [SETTING_HOST] = {"host", &line, 1, 255, NULL,
                      "the name of this member's host (default: the short host name)"},
    [SETTING_JOB] = {"job", &line, 1, 255, NULL,
                     "a name; members of different jobs refuse each other"},
    [SETTING_KEY] = {"key", &line, 1, 65536, NULL,
                     "the job's secret; without one, only this user on this host can join"},
    [SETTING_KEY_FILE] = {"key_file", &line, 1, PATH_MAX - 1, NULL,
                          "a file that holds the job's secret; overrides key"},
    [SETTING_ENCRYPT] = {"encrypt", &toggle, 0, 0,
                         DEFAULT(
                             "auto",
                             "seal all messages, none, or with a key those that leave the host")},
    [SETTING_TRANSPORT] = {"transport", &transport, 0, 0, NULL, "tcp or ofi (default tcp)"},
    [SETTING_PROVIDER] = {"provider", &line, 1, 255, NULL,
                          "the libfabric provider, for transport ofi"},
    [SETTING_SHARED_MEMORY] = {"shared_memory", &toggle, 0, 0, "auto",
                               "share memory within a host (default: on, unless transport is set)"},
    [SETTING_PRECONNECT] = {"preconnect", &toggle, 0, 0,
                            DEFAULT("off", "connect during wire-up, not on first use")},
    [SETTING_ALGORITHM] = {"algorithm", &algorithm, 0, 0,
                           DEFAULT("auto", "tree, ring, doubling or auto")},
    [SETTING_FANOUT] = {"fanout", &count, 2, CONVENE_MEMBERS_MAX,
                        DEFAULT("auto", "the width of the tree")},
    [SETTING_TIMEOUT] = {"timeout", &duration, 1, YEAR, "auto",
                         "how long an operation may take (default 30s, more past 256 members)"},
    [SETTING_GRACE] = {"grace", &duration, 1, YEAR,
                       DEFAULT("1s", "how long a member may take to answer a diagnosis")},
    [SETTING_DEAD_AFTER] = {"dead_after", &duration, 1, YEAR,
                            DEFAULT("5s", "how long refusals alone must last to count as a death")},
    [SETTING_QUORUM] = {"quorum", &toggle, 0, 0,
                        DEFAULT("on", "let at most one side of a partition shrink")},
    [SETTING_LINGER] = {"linger", &duration, 0, YEAR, "auto",
                        "the longest that a close waits (default: until the data's deadline)"},
    [SETTING_SPIN] = {"spin", &duration, 0, YEAR,
                      DEFAULT("auto", "how long convene_wait polls before it sleeps")},
    [SETTING_PROGRESS] = {"progress", &progress, 0, 0,
                          DEFAULT("host", "host, or thread for a host that computes for long")},
    [SETTING_MEMORY_LIMIT] = {"memory_limit", &bytes, 0, BYTES_MAX,
                              DEFAULT("256M",
                                      "what unexpected messages and idle buffers may hold")},
    [SETTING_STATUS_DIR] = {"status_dir", &line, 1, PATH_MAX - 1, NULL,
                            "a folder in which members list themselves for convene-status"},
    [SETTING_BACKLOG] = {"backlog", &count, 1, INT_MAX, NULL,
                         "the length of the TCP transport's accept queue"},
    [SETTING_CONNECTIONS] = {"connections", &count, 1, CONVENE_MEMBERS_MAX,
                             DEFAULT("auto", "how many connections stay open while idle")},
    [SETTING_REJOIN] = {"rejoin", &toggle, 0, 0,
                        DEFAULT("off", "let a restarted member back in under its old rank")},
    [SETTING_ELASTIC] = {"elastic", &toggle, 0, 0,
                         DEFAULT("off", "let ranks join, leave and return at any time")},
    [SETTING_HEARTBEAT] = {"heartbeat", &duration, 0, YEAR, "auto",
                           "how often idle members probe each other (default 0, 5s with rejoin)"},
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
    if (setting == SETTING_KEY || setting == SETTING_ID)
        return error_set(error, CONVENE_EINVAL, "%s: expected %s", row->key, expected);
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
