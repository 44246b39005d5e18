#include "run/hosts.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/hostlist.h"
#include "base/textfile.h"
#include "base/util.h"

enum { MOST_HOSTS = 1 << 20 };

/* What a line of a hostfile says after its hosts. */
struct attributes {
    int slots, most;
    const char *user;
};

const char *host_name_of(const char *login) {
    const char *at = strrchr(login, '@');
    return at ? at + 1 : login;
}

void hosts_add(struct hosts *hosts, const char *login, int slots, int most) {
    size_t count = (size_t)hosts->count++;
    if ((count & (count - 1)) == 0)
        hosts->items = must(reallocarray(hosts->items, 2 * count + 1, sizeof *hosts->items));
    hosts->items[count] = (struct host){must(strdup(login)), slots, most};
}

void hosts_clear(struct hosts *hosts) {
    for (int i = 0; i < hosts->count; i++) free(hosts->items[i].login);
    free(hosts->items);
    *hosts = (struct hosts){0};
}

static int slots_of(const char *source, const char *text) {
    int slots;
    if (!parse_number(text, 1, CONVENE_MEMBERS_MAX, &slots))
        die(STATUS_USAGE, "%s: '%s' is no number of slots from 1 to %d", source, text,
            CONVENE_MEMBERS_MAX);
    return slots;
}

/* Nothing that ssh could take for an option, or its shell for code. */
static bool is_name(const char *text) {
    if (!isalnum((unsigned char)*text) && *text != '_' && *text != ':') return false;
    while (isalnum((unsigned char)*text) || (*text && strchr("._-:%", *text))) text++;
    return !*text;
}

/* Cuts ":SLOTS" off, and the brackets of an IPv6 address. Returns the name. */
static char *split_entry(const char *source, char *name, int *slots) {
    char *close = *name == '[' ? strchr(name, ']') : NULL;
    char *colon = strchr(close ? close : name, ':');
    if (!close && inet_pton(AF_INET6, name, &(struct in6_addr){0}) == 1) return name;
    if (colon) {
        *colon = '\0';
        *slots = slots_of(source, colon + 1);
    }
    if (!close || close[1]) return name;
    *close = '\0';
    return name + 1;
}

static void add_entry(struct hosts *hosts, const char *source, char *entry,
                      struct attributes attributes) {
    char *at = strrchr(entry, '@');
    if (at) {
        *at = '\0';
        attributes.user = entry;
    }
    int slots = 0;
    const char *name = split_entry(source, at ? at + 1 : entry, &slots);
    if (!is_name(name)) die(STATUS_USAGE, "%s: '%s' is no host name", source, name);
    const char *user = attributes.user;
    if (user && !is_name(user)) die(STATUS_USAGE, "%s: '%s' is no user name", source, user);
    if (slots && attributes.slots)
        die(STATUS_USAGE, "%s: the slots of %s are given twice", source, name);
    if (!slots) slots = attributes.slots ? attributes.slots : attributes.most;
    if (attributes.most && slots > attributes.most)
        die(STATUS_USAGE, "%s: %s has more slots than max_slots", source, name);
    char *login = format_text("%s%s%s", user ? user : "", user ? "@" : "", name);
    hosts_add(hosts, login, slots, attributes.most);
    free(login);
}

static void add_list(struct hosts *hosts, const char *source, const char *list,
                     struct attributes attributes) {
    struct pool *pool = open_pool();
    struct hostlist *entries;
    convene_error error;
    if (hostlist_parse(pool, list, MOST_HOSTS - hosts->count, &entries, &error) != CONVENE_OK)
        die(STATUS_USAGE, "%s: %s", source, error.text);
    for (int i = 0; i < hostlist_count(entries); i++) {
        char entry[CONVENE_ADDRESS_MAX];
        struct text text = text_in(entry, sizeof entry);
        hostlist_nth(entries, i, &text);
        add_entry(hosts, source, entry, attributes);
    }
    hostlist_free(entries);
    pool_close(pool);
}

void hosts_add_list(struct hosts *hosts, const char *source, const char *list) {
    add_list(hosts, source, list, (struct attributes){0});
    if (!hosts->count) die(STATUS_USAGE, "%s names no host", source);
}

static bool is_one_of(const char *word, const char *const *words) {
    while (*words && strcasecmp(word, *words) != 0) words++;
    return *words;
}

static void take_attribute(const char *source, char *word, struct attributes *attributes) {
    char *value = strchr(word, '=');
    if (!value)
        die(STATUS_USAGE, "%s: '%s' is unexpected; a line is HOST, HOST:N or HOST slots=N", source,
            word);
    *value++ = '\0';
    if (is_one_of(word, (const char *[]){"slots", "cpu", "count", NULL}))
        attributes->slots = slots_of(source, value);
    else if (is_one_of(word, (const char *[]){"max_slots", "max-slots", NULL}))
        attributes->most = slots_of(source, value);
    else if (is_one_of(word, (const char *[]){"user", "username", NULL}))
        attributes->user = value;
    else if (!is_one_of(word, (const char *[]){"binding", "ifhn", NULL}))
        die(STATUS_USAGE, "%s: '%s' is unknown; a host may have slots, max_slots and user", source,
            word);
}

/* So that "slots = 4", "a : 4" and "a, b" are one word each. */
static void close_gaps(char *line) {
    char *to = line;
    for (const char *from = line; *from && *from != '#'; from++) {
        char next = from[strspn(from, " \t")];
        bool is_gap = to > line && isblank((unsigned char)*from) &&
                      (strchr("=:,", to[-1]) || (next && strchr("=:,", next)));
        if (!is_gap) *to++ = *from;
    }
    *to = '\0';
}

static void add_line(struct hosts *hosts, const char *source, char *line) {
    close_gaps(line);
    char *rest;
    const char *list = strtok_r(line, " \t", &rest);
    struct attributes attributes = {0};
    for (char *word; (word = strtok_r(NULL, " \t", &rest));)
        take_attribute(source, word, &attributes);
    if (list) add_list(hosts, source, list, attributes);
}

void hosts_add_file(struct hosts *hosts, const char *path) {
    struct pool *pool = open_pool();
    struct textfile file;
    convene_error error;
    if (textfile_open(&file, pool, path, 64 * MIB, &error) != CONVENE_OK)
        die(STATUS_USAGE, "--hostfile: %s", error.text);
    for (char *line; (line = textfile_next(&file));) {
        char *source = format_text("%s:%d", file.name, file.line);
        add_line(hosts, source, line);
        free(source);
    }
    if (!hosts->count) die(STATUS_USAGE, "%s names no host", file.name);
    textfile_close(&file);
    pool_close(pool);
}

/* Slurm writes one count for each node, as in "2(x3),1". */
static bool take_slurm_counts(struct hosts *hosts, const char *text) {
    for (int node = 0; text && *text;) {
        char *end;
        long slots = strtol(text, &end, 10), times = 1;
        if (!strncmp(end, "(x", 2)) times = strtol(end + 2, &end, 10);
        if (slots < 1 || slots > CONVENE_MEMBERS_MAX || times > hosts->count - node) return false;
        while (times-- > 0) hosts->items[node++].slots = (int)slots;
        text = end + strspn(end, "),");
        if (!*text) return node == hosts->count;
    }
    return false;
}

bool hosts_add_allocation(struct hosts *hosts) {
    const char *list = getenv("SLURM_JOB_NODELIST");
    if (!getenv("SLURM_JOB_ID") || !list || !*list) return false;
    hosts_add_list(hosts, "SLURM_JOB_NODELIST", list);
    if (!take_slurm_counts(hosts, getenv("SLURM_TASKS_PER_NODE")))
        for (int i = 0; i < hosts->count; i++) hosts->items[i].slots = 0;
    return true;
}
