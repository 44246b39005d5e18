#include "run/hostfile.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

#include "base/textfile.h"
#include "base/util.h"

static bool is_one_of(const char *word, const char *const *words) {
    while (*words && strcasecmp(word, *words) != 0) words++;
    return *words;
}

static void take_attribute(const char *source, char *word, struct attributes *attributes) {
    static const char *const slots[] = {"slots", "cpu", "count", NULL};
    static const char *const most[] = {"max_slots", "slots_max", "max_cpu", "cpu_max",
                                       "max_count", "count_max", NULL};
    char *value = strchr(word, '=');
    if (!value)
        die(STATUS_USAGE, "%s: '%s' is unexpected; a line is HOST, HOST:N or HOST slots=N", source,
            word);
    *value++ = '\0';
    char *name = must(strdup(word));
    for (char *dash = name; (dash = strchr(dash, '-'));) *dash = '_';
    if (is_one_of(name, slots)) {
        if (attributes->slots) die(STATUS_USAGE, "%s: the slots are given twice", source);
        attributes->slots = host_slots_of(source, value);
    } else if (is_one_of(name, most)) {
        attributes->most = host_slots_of(source, value);
    } else if (is_one_of(name, (const char *[]){"user", "username", "user_name", NULL})) {
        attributes->user = value;
    } else if (!strcasecmp(name, "port")) {
        if (!parse_number(value, 1, UINT16_MAX, &attributes->port))
            die(STATUS_USAGE, "%s: '%s' is no port from 1 to 65535", source, value);
    } else if (!is_one_of(name, (const char *[]){"binding", "ifhn", NULL})) {
        die(STATUS_USAGE, "%s: '%s' is unknown; a host may have slots, max_slots, user and port",
            source, word);
    }
    free(name);
}

/* Removes comments, which for Open MPI include those of C. Returns whether one goes on past this
 * line. */
static bool cut_comments(char *line, bool inside) {
    char *to = line;
    for (const char *from = line;
         *from && (inside || (*from != '#' && strncmp(from, "//", 2) != 0));) {
        if (!strncmp(from, inside ? "*/" : "/*", 2)) {
            inside = !inside;
            from += 2;
            *to++ = ' ';
        } else if (inside) {
            from++;
        } else {
            *to++ = *from++;
        }
    }
    *to = '\0';
    return inside;
}

/* Removes blanks, so that "slots = 4", "a : 4" and "a, b" are one word each. */
static void close_gaps(char *line) {
    char *to = line;
    for (const char *from = line; *from; from++) {
        char next = from[strspn(from, " \t")];
        bool is_gap = to > line && isblank((unsigned char)*from) &&
                      (strchr("=:,", to[-1]) || (next && strchr("=:,", next)));
        if (!is_gap) *to++ = *from;
    }
    *to = '\0';
}

/* Grid Engine writes the host, its slots, a queue as NAME@HOST, and which processors it has. */
static bool is_grid_engines(const struct strings *words) {
    return (words->count == 3 || words->count == 4) && isdigit((unsigned char)*words->items[1]) &&
           strchr(words->items[2], '@') && !strchr(words->items[2], '=');
}

static void add_line(struct hosts *hosts, const char *source, char *line) {
    close_gaps(line);
    struct strings words = {0};
    strings_split(&words, line, " \t");
    struct attributes attributes = {0};
    if (words.count > 1 && !strcmp(words.items[0], "rank") &&
        isdigit((unsigned char)*words.items[1]))
        die(STATUS_USAGE, "%s: this is a rankfile, which is not supported; see --map-by", source);
    if (is_grid_engines(&words))
        attributes.slots = host_slots_of(source, words.items[1]);
    else
        for (int i = 1; i < words.count; i++) take_attribute(source, words.items[i], &attributes);
    if (words.count) hosts_add_list(hosts, source, words.items[0], attributes);
    strings_clear(&words);
}

void hostfile_read(struct hosts *hosts, const char *origin, const char *path) {
    struct pool *pool = open_pool();
    struct textfile file;
    convene_error error;
    if (textfile_open(&file, pool, path, 64 * MIB, &error) != CONVENE_OK)
        die(STATUS_USAGE, "%s: %s", origin, error.text);
    int comment = 0; /* is the line on which an unfinished comment began */
    for (char *line; (line = textfile_next(&file));) {
        comment = cut_comments(line, comment) ? (comment ? comment : file.line) : 0;
        char *source = format_text("%s:%d", file.name, file.line);
        add_line(hosts, source, line);
        free(source);
    }
    if (comment) die(STATUS_USAGE, "%s:%d: this comment has no end", file.name, comment);
    hosts_settle(hosts, file.name);
    textfile_close(&file);
    pool_close(pool);
}
