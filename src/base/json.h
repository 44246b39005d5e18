/* Writes JSON, all of it printable ASCII. */
#ifndef BASE_JSON_H
#define BASE_JSON_H

#include "base/codec.h"

/* It starts as {.out.pool = pool}. */
struct json {
    struct writer out;
    bool needs_comma;
};

/* Each adds a value. `key` is NULL inside an array and at the top. A bracket is '{' or '['. */
void json_begin(struct json *json, const char *key, char bracket);
void json_end(struct json *json, char bracket);
void json_number(struct json *json, const char *key, uint64_t number);
/* NULL gives null. A byte that is not part of well-formed UTF-8 becomes U+FFFD. */
void json_text(struct json *json, const char *key, const char *text);

#endif
