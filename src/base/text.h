/* Builds a line in a fixed array, as repeated snprintf would. */
#ifndef BASE_TEXT_H
#define BASE_TEXT_H

#include "base/error.h"

struct text {
    char *data;
    size_t capacity;
    size_t length; /* counts all that was added, also what did not fit */
};

struct text text_in(char *data, size_t capacity);
void text_add(struct text *text, const char *format, ...) PRINTF_LIKE(2);

#endif
