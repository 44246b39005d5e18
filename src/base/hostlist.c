/* A list is a row of patterns. A pattern is a row of parts, each some literal text followed by a
 * bracket of spans; its last part has no bracket. The rightmost bracket counts fastest. In a name
 * the others follow from the left, as in Slurm, and in an address from the right. */
#include "base/hostlist.h"

#include <inttypes.h>
#include <string.h>

#include "base/textfile.h"
#include "base/util.h"

#define FILE_MAX (256 * MIB)
#define DIGITS "0123456789"
/* Lists that are pasted from a spreadsheet have semicolons and quotes. */
#define SEPARATORS ",; \t\r\n\"'"
enum { NUMBER_DIGITS_MAX = 18, PORT_MAX = 65535 };

struct span {
    int before; /* how many numbers the bracket has before this span */
    int width;
    uint64_t first;
};

struct part {
    int text, length; /* these locate its text in the list's `letters` */
    int first_span, spans;
    int count; /* counts the numbers in the bracket */
};

struct pattern {
    int before; /* how many entries the list has before this pattern */
    int first_part;
};

struct array {
    void *items;
    int length;
};

struct hostlist {
    struct array patterns, parts, spans, letters;
    int count;
    bool of_addresses;
};

struct parser {
    struct pool *pool;
    struct hostlist *list;
    int most;
    bool addresses;
    convene_error *error;

    /* The rest describes the pattern that is being parsed. */
    const char *start, *at;
    int64_t count;
    size_t longest;
    uint64_t lowest, highest; /* these bound the numbers of its latest bracket */
    int widest;               /* is the most digits of a number there */
};

static int append(struct parser *parser, struct array *array, const void *items, size_t count,
                  size_t size) {
    size_t used = (size_t)array->length * size;
    char *grown = pool_grow(parser->pool, array->items, used + count * size);
    if (!grown) return error_no_memory(parser->error);
    memcpy(grown + used, items, count * size);
    *array = (struct array){grown, array->length + (int)count};
    return CONVENE_OK;
}

static int refuse(const struct parser *parser, int status, const char *why) {
    char shown[100];
    size_t size = (size_t)(parser->at - parser->start) + strcspn(parser->at, SEPARATORS);
    error_printable(shown, sizeof shown, parser->start, size);
    return error_set(parser->error, status, "\"%s\" %s", shown, why);
}

static int refuse_count(const struct parser *parser) {
    char why[64];
    struct text text = text_in(why, sizeof why);
    text_add(&text, "makes the list longer than %d entries", parser->most);
    return refuse(parser, CONVENE_ELIMIT, why);
}

/* Returns how many digits it has; 0 if there is no number. */
static int parse_number(const char **at, uint64_t *number) {
    *at += strspn(*at, " \t");
    size_t digits = strspn(*at, DIGITS);
    if (digits > NUMBER_DIGITS_MAX) return 0;
    *number = 0;
    for (size_t i = 0; i < digits; i++) *number = *number * 10 + (uint64_t)(*(*at)++ - '0');
    *at += strspn(*at, " \t");
    return (int)digits;
}

static int parse_bracket(struct parser *parser, struct part *part) {
    parser->widest = 0;
    parser->lowest = UINT64_MAX;
    parser->highest = 0;
    do {
        parser->at++;
        struct span span = {.before = part->count};
        int digits = span.width = parse_number(&parser->at, &span.first);
        uint64_t last = span.first;
        if (digits && *parser->at == '-') {
            parser->at++;
            digits = parse_number(&parser->at, &last);
        }
        if (!digits || (*parser->at != ',' && *parser->at != ']'))
            return refuse(parser, CONVENE_EINVAL, "has a bracket that is not like [01-16,20]");
        if (last < span.first) return refuse(parser, CONVENE_EINVAL, "has a range that descends");
        if (last - span.first >= (uint64_t)(parser->most - part->count))
            return refuse_count(parser);
        part->count += (int)(last - span.first) + 1;
        part->spans++;
        parser->widest = MAX(parser->widest, MAX(digits, span.width));
        parser->lowest = MIN(parser->lowest, span.first);
        parser->highest = MAX(parser->highest, last);
        int status = append(parser, &parser->list->spans, &span, 1, sizeof span);
        if (status != CONVENE_OK) return status;
    } while (*parser->at == ',');
    parser->at++;
    parser->longest += (size_t)parser->widest;
    parser->count *= part->count;
    return parser->count > parser->most ? refuse_count(parser) : CONVENE_OK;
}

static size_t name_length(const char *text) {
    return strspn(text, DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-_:%@/+|");
}

/* Brackets around a colon hold an IPv6 address, and are literal. */
static size_t literal_length(const char *text) {
    for (size_t length = 0;;) {
        length += name_length(text + length);
        if (text[length] != '[') return length;
        const char *inner = text + length + 1;
        size_t size = name_length(inner);
        if (inner[size] != ']' || !memchr(inner, ':', size)) return length;
        length += size + 2;
    }
}

/* The text after '%' names an interface, so it keeps its case. */
static void lower_case(char *text, size_t size) {
    for (size_t i = 0; i < size && text[i] != '%'; i++)
        if (text[i] >= 'A' && text[i] <= 'Z') text[i] += 'a' - 'A';
}

static int parse_part(struct parser *parser, struct part *part) {
    struct hostlist *list = parser->list;
    size_t length = literal_length(parser->at);
    const char *literal = parser->at;
    parser->at += length;
    parser->longest += length;
    if (parser->longest >= CONVENE_ADDRESS_MAX)
        return refuse(parser, CONVENE_ELIMIT, "is too long");
    *part = (struct part){list->letters.length, (int)length, list->spans.length, 0, 0};
    int status = append(parser, &list->letters, literal, length, 1);
    if (status != CONVENE_OK) return status;
    if (parser->addresses) lower_case((char *)list->letters.items + part->text, length);
    if (*parser->at == '[') status = parse_bracket(parser, part);
    return status == CONVENE_OK ? append(parser, &list->parts, part, 1, sizeof *part) : status;
}

/* The port is digits with at most one bracket among them. Its lowest and highest values are
 * checked. */
static bool ends_in_port(const struct parser *parser) {
    const char *colon = memrchr(parser->start, ':', (size_t)(parser->at - parser->start));
    if (!colon || colon == parser->start) return false;
    bool is_bracketed = *parser->start == '[' && strchr(parser->start, ']') == colon - 1;
    if (strchr(parser->start, ':') != colon && !is_bracketed) return false;
    uint64_t low = 0, high = 0;
    bool bracket = false;
    for (const char *at = colon + 1; at < parser->at && high <= PORT_MAX; at++) {
        if (*at >= '0' && *at <= '9') {
            low = low * 10 + (uint64_t)(*at - '0');
            high = high * 10 + (uint64_t)(*at - '0');
            continue;
        }
        if (*at != '[' || bracket || parser->highest > PORT_MAX) return false;
        bracket = true;
        for (int i = 1; i < parser->widest && high <= PORT_MAX; i++) high *= 10;
        low = low * 10 + parser->lowest;
        high = high * 10 + parser->highest;
        at = strchr(at, ']');
    }
    return low > 0 && high <= PORT_MAX;
}

static int parse_pattern(struct parser *parser) {
    struct hostlist *list = parser->list;
    struct pattern pattern = {list->count, list->parts.length};
    parser->start = parser->at;
    parser->count = 1;
    parser->longest = 0;
    struct part part = {0};
    do {
        int status = parse_part(parser, &part);
        if (status != CONVENE_OK) return status;
    } while (part.spans);
    if (!strchr(SEPARATORS, *parser->at) || *parser->start == '-')
        return refuse(parser, CONVENE_EINVAL, "is no host name or pattern such as node[01-16]");
    if (parser->addresses && !ends_in_port(parser))
        return refuse(parser, CONVENE_EINVAL, "is no host:port with a port of 1 to 65535");
    if (parser->count > parser->most - list->count) return refuse_count(parser);
    list->count += (int)parser->count;
    return append(parser, &list->patterns, &pattern, 1, sizeof pattern);
}

static int parse_line(struct parser *parser, const char *line) {
    int status = CONVENE_OK;
    parser->at = line;
    while (status == CONVENE_OK && *(parser->at += strspn(parser->at, SEPARATORS)))
        status = parse_pattern(parser);
    return status;
}

static int parse_file(struct parser *parser, const char *path) {
    struct textfile file;
    int status = textfile_open(&file, parser->pool, path, FILE_MAX, parser->error);
    for (char *line; status == CONVENE_OK && (line = textfile_next(&file));) {
        /* No name has a '#', so a comment needs no blank before it. */
        line[strcspn(line, "#")] = '\0';
        status = parse_line(parser, line);
        if (status != CONVENE_OK) textfile_blame(&file, status, parser->error);
    }
    if (status == CONVENE_OK && !parser->list->count)
        status = error_set(parser->error, CONVENE_EINVAL, "%s names no host", file.name);
    textfile_close(&file);
    return status;
}

static int parse(struct parser parser, const char *text, struct hostlist **list) {
    *list = NULL;
    if (strlen(text) > FILE_MAX)
        return error_set(parser.error, CONVENE_ELIMIT, "the list is over %zu bytes", FILE_MAX);
    parser.list = pool_zalloc(parser.pool, sizeof *parser.list);
    if (!parser.list) return error_no_memory(parser.error);
    parser.list->of_addresses = parser.addresses;
    int status = *text == '@' ? parse_file(&parser, text + 1) : parse_line(&parser, text);
    if (status == CONVENE_OK && !parser.list->count)
        status = error_set(parser.error, CONVENE_EINVAL, "the list names no host");
    if (status == CONVENE_OK)
        *list = parser.list;
    else
        hostlist_free(parser.list);
    return status;
}

int hostlist_parse(struct pool *pool, const char *text, int most, struct hostlist **list,
                   convene_error *error) {
    return parse((struct parser){.pool = pool, .most = most, .error = error}, text, list);
}

int hostlist_parse_addresses(struct pool *pool, const char *text, int most, struct hostlist **list,
                             convene_error *error) {
    struct parser parser = {.pool = pool, .most = most, .addresses = true, .error = error};
    return parse(parser, text, list);
}

void hostlist_free(struct hostlist *list) {
    if (!list) return;
    pool_free(list->patterns.items);
    pool_free(list->parts.items);
    pool_free(list->spans.items);
    pool_free(list->letters.items);
    pool_free(list);
}

int hostlist_count(const struct hostlist *list) { return list->count; }

static const struct pattern *pattern_of(const struct hostlist *list, int index) {
    const struct pattern *patterns = list->patterns.items;
    int at;
    BINARY_SEARCH(at, list->patterns.length - 1, patterns[at + 1].before > index);
    return &patterns[at];
}

static const struct span *span_of(const struct hostlist *list, const struct part *part, int place) {
    const struct span *spans = (const struct span *)list->spans.items + part->first_span;
    int at;
    BINARY_SEARCH(at, part->spans - 1, spans[at + 1].before > place);
    return &spans[at];
}

void hostlist_nth(const struct hostlist *list, int index, struct text *text) {
    const struct pattern *pattern = pattern_of(list, index);
    const struct part *part = (const struct part *)list->parts.items + pattern->first_part;
    int after = 1, before = 1, last = 1; /* how many entries the other brackets make */
    for (const struct part *each = part; each->spans; each++) after *= last = each->count;
    for (index -= pattern->before;; part++) {
        text_add(text, "%.*s", part->length, (const char *)list->letters.items + part->text);
        if (!part->spans) return;
        after /= part->count;
        int stride = list->of_addresses || !part[1].spans ? after : before * last;
        int place = index / stride % part->count;
        const struct span *span = span_of(list, part, place);
        text_add(text, "%0*" PRIu64, span->width, span->first + (uint64_t)(place - span->before));
        before *= part->count;
    }
}
