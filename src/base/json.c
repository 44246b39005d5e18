#include "base/json.h"

#include <inttypes.h>
#include <stdio.h>

enum { REPLACEMENT = 0xfffd };

static void add(struct json *json, const char *text) { write_raw(&json->out, text, strlen(text)); }

static void add_key(struct json *json, const char *key) {
    if (json->needs_comma) add(json, ",");
    json->needs_comma = true;
    if (!key) return;
    add(json, "\"");
    add(json, key);
    add(json, "\":");
}

void json_begin(struct json *json, const char *key, char bracket) {
    add_key(json, key);
    write_u8(&json->out, (uint8_t)bracket);
    json->needs_comma = false;
}

void json_end(struct json *json, char bracket) {
    add(json, bracket == '{' ? "}" : "]");
    json->needs_comma = true;
}

void json_number(struct json *json, const char *key, uint64_t number) {
    char digits[24];
    snprintf(digits, sizeof digits, "%" PRIu64, number);
    add_key(json, key);
    add(json, digits);
}

static uint32_t take_character(const unsigned char **text) {
    static const uint32_t least[] = {0, 0x80, 0x800, 0x10000};
    const unsigned char *at = (*text)++;
    if (*at < 0x80) return *at;
    if (*at < 0xc0 || *at > 0xf4) return REPLACEMENT;
    int more = 1 + (*at >= 0xe0) + (*at >= 0xf0);
    uint32_t code = *at & 0x3fU >> more;
    for (int i = 1; i <= more; i++) {
        if ((at[i] & 0xc0) != 0x80) return REPLACEMENT;
        code = code << 6 | (at[i] & 0x3fU);
    }
    if (code < least[more] || code > 0x10ffff || code >> 11 == 0xd800 >> 11) return REPLACEMENT;
    *text += more;
    return code;
}

static void add_escape(struct json *json, uint32_t unit) {
    char escape[8];
    snprintf(escape, sizeof escape, "\\u%04x", (unsigned)(unit & 0xffff));
    add(json, escape);
}

void json_text(struct json *json, const char *key, const char *text) {
    add_key(json, key);
    add(json, text ? "\"" : "null");
    if (!text) return;
    for (const unsigned char *at = (const unsigned char *)text; *at;) {
        uint32_t code = take_character(&at);
        if (code > 0xffff) {
            add_escape(json, 0xd800 + ((code - 0x10000) >> 10));
            add_escape(json, 0xdc00 + (code & 0x3ff));
        } else if (code < ' ' || code > '~' || code == '"' || code == '\\') {
            add_escape(json, code);
        } else {
            write_u8(&json->out, (uint8_t)code);
        }
    }
    add(json, "\"");
}
