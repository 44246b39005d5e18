#include "pmi/wire.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/util.h"

enum { HEADER = PMI_FRAME_HEADER };

static const char too_long[] = "a request is longer than 64 KiB";

/* Slurm pads the length on the right, and MPICH on the left. */
static const char *measure_frame(const char *data, size_t size, size_t *length) {
    size_t at = 0, body = 0, end = MIN(size, HEADER);
    while (at < end && data[at] == ' ') at++;
    for (; at < end && data[at] >= '0' && data[at] <= '9'; at++)
        body = body * 10 + (size_t)(data[at] - '0');
    while (at < end && data[at] == ' ') at++;
    if (at < end || (end == HEADER && !body)) return "a frame does not begin with its length";
    if (body > PMI_MESSAGE_MAX) return too_long;
    if (size >= HEADER + body) *length = HEADER + body;
    return NULL;
}

const char *pmi_wire_measure(int version, const char *data, size_t size, size_t *length) {
    *length = 0;
    if (version == 2) return measure_frame(data, size, length);
    const char *end = memchr(data, '\n', MIN(size, PMI_MESSAGE_MAX));
    if (end) *length = (size_t)(end - data) + 1;
    return !end && size >= PMI_MESSAGE_MAX ? too_long : NULL;
}

const char *pmi_wire_field(const struct pmi_request *request, const char *key) {
    for (int i = 0; i < request->count; i++)
        if (strcmp(request->fields[i].key, key) == 0) return request->fields[i].value;
    return NULL;
}

static void add_field(struct pmi_request *request, const char *key, const char *value) {
    if (request->count == PMI_FIELDS_MAX) return;
    request->fields[request->count].key = key;
    request->fields[request->count++].value = value;
}

/* A put's value and an abort's message run to the end of the line, if all other fields came before
 * them. */
static bool takes_the_rest(const struct pmi_request *request, const char *key) {
    if (!pmi_wire_field(request, "cmd")) return false;
    if (strcmp(key, "value") == 0)
        return pmi_wire_field(request, "key") && pmi_wire_field(request, "kvsname");
    return (strcmp(key, "message") == 0 || strcmp(key, "error_msg") == 0) &&
           pmi_wire_field(request, "exitcode");
}

/* Clients do not quote blanks, so a value goes on until the next word that has a '='. */
static size_t value_length(const char *key, const char *value) {
    const char *end = value + strcspn(value, " ");
    while (strcmp(key, "cmd") != 0) {
        const char *word = end + strspn(end, " ");
        size_t size = strcspn(word, "= ");
        if (!size || word[size] == '=') break;
        end = word + size;
    }
    return (size_t)(end - value);
}

static const char *parse_line(char *at, struct pmi_request *request) {
    while (*(at += strspn(at, " "))) {
        char *key = at;
        at += strcspn(at, "= ");
        if (*at != '=') return "a word is not key=value";
        *at++ = '\0';
        char *value = at;
        at += takes_the_rest(request, key) ? strlen(at) : value_length(key, at);
        if (*at) *at++ = '\0';
        add_field(request, key, value);
    }
    return NULL;
}

/* Turns each ";;" into ';', and returns what follows the value, or NULL if it has no end. */
static char *cut_value(char *at, char *end) {
    for (char *into = at;;) {
        char *mark = memchr(at, ';', (size_t)(end - at));
        if (!mark) return NULL;
        if (into != at) memmove(into, at, (size_t)(mark - at));
        into += mark - at;
        if (mark + 1 == end || mark[1] != ';') {
            *into = '\0';
            return mark + 1;
        }
        *into++ = ';';
        at = mark + 2;
    }
}

const char *pmi_wire_cut_field(char **at, char *end, struct pmi_field *field) {
    char *mark = *at;
    while (mark < end && *mark != '=' && *mark != ';') mark++;
    if (mark == end || *mark != '=') return "a field is not key=value";
    *mark++ = '\0';
    *field = (struct pmi_field){*at, mark};
    *at = cut_value(mark, end);
    return *at ? NULL : "a field does not end with ';'";
}

static const char *parse_frame(char *at, char *end, struct pmi_request *request) {
    while (at < end) {
        struct pmi_field field;
        const char *wrong = pmi_wire_cut_field(&at, end, &field);
        if (wrong) return wrong;
        add_field(request, field.key, field.value);
    }
    return NULL;
}

const char *pmi_wire_parse(int version, char *data, size_t length, struct pmi_request *request) {
    request->count = 0;
    if (memchr(data, '\0', length)) return "a request holds a NUL byte";
    if (version == 2) return parse_frame(data + HEADER, data + length, request);
    data[length - 1] = '\0';
    return parse_line(data, request);
}

static void write_plain(struct writer *out, const char *text) {
    write_raw(out, text, strlen(text));
}

static void write_value(const struct pmi_reply *reply, const char *value) {
    for (const char *mark; reply->version == 2 && (mark = strchr(value, ';')); value = mark + 1) {
        write_raw(reply->out, value, (size_t)(mark - value));
        write_plain(reply->out, ";;");
    }
    write_plain(reply->out, value);
}

struct pmi_reply pmi_reply_begin(struct writer *out, int version, const char *command,
                                 bool failed) {
    struct pmi_reply reply = {out, version, out->bytes.size};
    write_plain(out, version == 2 ? "      cmd=" : "cmd=");
    write_value(&reply, command);
    if (version == 2) write_plain(out, "-response;");
    pmi_reply_text(&reply, "rc", failed ? "1" : "0");
    return reply;
}

void pmi_reply_text(struct pmi_reply *reply, const char *key, const char *value) {
    if (reply->version != 2) write_plain(reply->out, " ");
    write_plain(reply->out, key);
    write_plain(reply->out, "=");
    write_value(reply, value);
    if (reply->version == 2) write_plain(reply->out, ";");
}

void pmi_reply_number(struct pmi_reply *reply, const char *key, int64_t value) {
    char text[24];
    snprintf(text, sizeof text, "%" PRId64, value);
    pmi_reply_text(reply, key, text);
}

void pmi_reply_end(struct pmi_reply *reply) {
    struct writer *out = reply->out;
    if (reply->version != 2) write_plain(out, "\n");
    if (reply->version != 2 || out->failed) return;
    char header[24];
    snprintf(header, sizeof header, "%-6zu", out->bytes.size - reply->start - HEADER);
    memcpy(out->bytes.data + reply->start, header, HEADER);
}
