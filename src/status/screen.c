#include "status/screen.h"

#include <string.h>

#include "base/text.h"
#include "base/util.h"

enum { ROWS_LEAST = 20, COLUMNS_LEAST = 60, LINE_MAX_BYTES = 2048 };
enum { LIST_MOST = 36, STATES_MOST = 10, AWAITED_MOST = 3, DIAGNOSIS_ROWS = 3, LAGGARDS_SHOWN = 3 };

/* With `out` NULL it only counts the rows. */
struct page {
    FILE *out;
    int columns, rows;
    char data[LINE_MAX_BYTES];
    struct text line;
};

/* Tells whether that byte belongs to the same character as the one before it. */
static bool continues(const char *text, size_t at) {
    return at > 0 && (text[at] & 0xc0) == 0x80 && text[at - 1] & 0x80;
}

void print_safely(FILE *out, const char *text, size_t size) {
    for (size_t i = 0; i < size; i++) {
        unsigned char c = (unsigned char)text[i];
        if (!continues(text, i)) fputc(c < ' ' || c > '~' ? '?' : c, out);
    }
}

static const char *text_at(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

static long long number_at(const json_t *object, const char *key) {
    return json_integer_value(json_object_get(object, key));
}

static void put_row(struct page *page, const char *before, const char *text, size_t size,
                    const char *after) {
    page->rows++;
    if (!page->out) return;
    fputs(before, page->out);
    print_safely(page->out, text, size);
    fprintf(page->out, "%s\n", after);
}

/* Writes the line in that many rows at most, broken at blanks, and starts the next. */
static void end_line(struct page *page, int rows) {
    const char *rest = page->data;
    for (const char *indent = "";; indent = "    ") {
        size_t room = (size_t)page->columns - strlen(indent);
        bool fits = strlen(rest) <= room;
        if (fits || --rows == 0) {
            put_row(page, indent, rest, fits ? strlen(rest) : room - 3, fits ? "" : "...");
            break;
        }
        const char *blank = memrchr(rest + room / 2, ' ', room - room / 2 + 1);
        put_row(page, indent, rest, blank ? (size_t)(blank - rest) : room, "");
        rest = blank ? blank + 1 : rest + room;
    }
    page->line = text_in(page->data, sizeof page->data);
}

static void add_list(struct page *page, const char *list) {
    size_t most = (size_t)MIN(page->columns / 3, LIST_MOST + page->columns / 10);
    const char *comma = strlen(list) > most ? memrchr(list, ',', most - 3) : NULL;
    if (strlen(list) <= most)
        text_add(&page->line, "%s", list);
    else
        text_add(&page->line, "%.*s...", (int)(comma ? (size_t)(comma - list) + 1 : most - 3),
                 list);
}

/* Writes a text such as "ranks 8-9 (node[15-16])". */
static void add_set(struct page *page, const json_t *set) {
    text_add(&page->line, number_at(set, "count") == 1 ? "rank " : "ranks ");
    add_list(page, text_at(set, "ranks"));
    if (!*text_at(set, "hosts")) return;
    text_add(&page->line, " (");
    add_list(page, text_at(set, "hosts"));
    text_add(&page->line, ")");
}

static void show_members(struct page *page, const json_t *document, const char *program) {
    const json_t *members = json_object_get(document, "members");
    const char *job = text_at(document, "job");
    long long size = number_at(document, "size");
    text_add(&page->line, "%.24s%s%s%.32s%s%lld member%s, seen from rank %lld", program,
             *program && *job ? ", " : "", *job ? "job " : "", job, *program || *job ? ": " : "",
             size, size == 1 ? "" : "s", number_at(document, "seen_from"));
    end_line(page, 1);
    for (size_t i = 0; i < MIN(json_array_size(members), STATES_MOST); i++) {
        const json_t *set = json_array_get(members, i);
        text_add(&page->line, "%7lld %-11.11s ", number_at(set, "count"), text_at(set, "state"));
        add_set(page, set);
        end_line(page, 1);
    }
}

static void add_age(struct page *page, long long milliseconds) {
    long long seconds = milliseconds / 1000;
    if (seconds < 100)
        text_add(&page->line, "%lld.%lld s", seconds, milliseconds % 1000 / 100);
    else if (seconds < 6000)
        text_add(&page->line, "%lld min %lld s", seconds / 60, seconds % 60);
    else
        text_add(&page->line, "%lld h %lld min", seconds / 3600, seconds / 60 % 60);
}

/* The brief form leaves out whom the operation waits for, which the diagnosis tells too. */
static void show_operation(struct page *page, const json_t *operation, bool is_brief) {
    const json_t *awaited = json_object_get(operation, "waits_for");
    const char *diagnosis = text_at(json_object_get(operation, "diagnosis"), "text");
    text_add(&page->line, "%s: pending for ", text_at(operation, "name"));
    add_age(page, number_at(operation, "age_ms"));
    text_add(&page->line, " on ");
    add_set(page, json_object_get(operation, "waiting"));
    end_line(page, 2);
    for (size_t i = 0; !is_brief && i < MIN(json_array_size(awaited), AWAITED_MOST); i++) {
        const json_t *set = json_array_get(awaited, i);
        text_add(&page->line, "  waits for ");
        add_set(page, set);
        text_add(&page->line, ", %s%s%s", text_at(set, "state"), *text_at(set, "in") ? " in " : "",
                 text_at(set, "in"));
        if (i + 1 == AWAITED_MOST && json_array_size(awaited) > AWAITED_MOST)
            text_add(&page->line, ", and for others");
        end_line(page, *text_at(set, "in") ? 2 : 1);
    }
    if (!*diagnosis) return;
    text_add(&page->line, "  diagnosis: %s", diagnosis);
    end_line(page, DIAGNOSIS_ROWS);
}

static int rows_of(const struct page *page, const json_t *operation, bool is_brief) {
    struct page trial = {.columns = page->columns};
    trial.line = text_in(trial.data, sizeof trial.data);
    show_operation(&trial, operation, is_brief);
    return trial.rows;
}

/* Shows as many operations as fit before that row. */
static void show_operations(struct page *page, const json_t *document, int end) {
    const json_t *operations = json_object_get(document, "operations");
    size_t count = json_array_size(operations), shown = 0;
    end_line(page, 1);
    for (; shown < count; shown++) {
        const json_t *operation = json_array_get(operations, shown);
        bool is_brief = page->rows + rows_of(page, operation, false) >= end;
        if (is_brief && page->rows + rows_of(page, operation, true) >= end) break;
        show_operation(page, operation, is_brief);
    }
    size_t rest = count - shown + (size_t)number_at(document, "operations_omitted");
    if (count && !rest) return;
    if (count)
        text_add(&page->line, "%zu more pending; see --json", rest);
    else
        text_add(&page->line, "no operation is pending on those who answered");
    end_line(page, 1);
}

static void show_laggards(struct page *page, const json_t *laggards) {
    if (!json_array_size(laggards)) return;
    end_line(page, 1);
    text_add(&page->line, "most often last:");
    for (size_t i = 0; i < MIN(json_array_size(laggards), LAGGARDS_SHOWN); i++) {
        const json_t *laggard = json_array_get(laggards, i);
        text_add(&page->line, "%s rank %lld (%.32s) in %lld of %lld%s", i ? "," : "",
                 number_at(laggard, "rank"), text_at(laggard, "host"), number_at(laggard, "times"),
                 number_at(laggard, "of"), i ? "" : " collectives");
    }
    end_line(page, 2);
}

static void add_bytes(struct page *page, long long bytes) {
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB"};
    size_t unit = 0;
    for (; bytes >= 10000 && unit + 1 < LENGTH_OF(units); unit++) bytes /= 1024;
    text_add(&page->line, " %4lld %-3s", bytes, units[unit]);
}

static void show_link(struct page *page, const json_t *link) {
    const json_t *round_trip = json_object_get(link, "round_trip_us");
    const char *host = text_at(link, "host");
    int width = 12;
    for (int i = 0; i < width && host[i]; i++) width += continues(host, (size_t)i);
    text_add(&page->line, "%7lld %-*.*s %-10.10s", number_at(link, "rank"), width, width, host,
             text_at(link, "state"));
    add_bytes(page, number_at(link, "bytes_sent"));
    add_bytes(page, number_at(link, "bytes_received"));
    text_add(&page->line, " %6lld", number_at(link, "frames_resent"));
    if (json_is_integer(round_trip))
        text_add(&page->line, " %7.2f ms", (double)json_integer_value(round_trip) / 1000);
    else
        text_add(&page->line, " %10s", "-");
    add_bytes(page, number_at(link, "queued_bytes"));
    while (page->data[page->line.length - 1] == ' ') page->data[--page->line.length] = '\0';
    end_line(page, 1);
}

static void show_member(struct page *page, const json_t *member, int end) {
    const json_t *links = json_object_get(member, "links");
    const char *pending = json_string_value(json_array_get(json_object_get(member, "pending"), 0));
    size_t count = json_array_size(links), shown = 0;
    end_line(page, 1);
    if (!json_is_object(member)) {
        text_add(&page->line, "the chosen member gave no answer; choose a neighbour of it");
        end_line(page, 1);
        return;
    }
    text_add(&page->line, "rank %lld (%.32s): %s", number_at(member, "rank"),
             text_at(member, "host"), pending ? pending : "no operation is pending");
    end_line(page, 2);
    text_add(&page->line, "%7s %-12s %-10s %8s %8s %6s %10s %8s", "link to", "host", "state",
             "sent", "received", "resent", "round trip", "queue");
    end_line(page, 1);
    while (shown < count && page->rows + (shown + 1 < count) < end)
        show_link(page, json_array_get(links, shown++));
    if (shown == count) return;
    text_add(&page->line, "%zu more links; see --json", count - shown);
    end_line(page, 1);
}

void screen_show(const struct screen *screen, const json_t *document, const char *program) {
    struct page page = {screen->out, .columns = MAX(screen->columns, COLUMNS_LEAST)};
    const json_t *laggards = json_object_get(document, "last");
    int rows = MAX(screen->rows, ROWS_LEAST);
    page.line = text_in(page.data, sizeof page.data);
    show_members(&page, document, program);
    if (screen->shows_member) {
        show_operations(&page, document, MIN(page.rows + (rows - page.rows) / 2, rows - 5));
        show_member(&page, json_object_get(document, "member"), rows);
    } else {
        show_operations(&page, document, rows - (json_array_size(laggards) ? 3 : 0));
        show_laggards(&page, laggards);
    }
}
