#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>

struct text text_in(char *data, size_t capacity) {
    if (capacity) data[0] = '\0';
    return (struct text){data, capacity, 0};
}

void text_add(struct text *text, const char *format, ...) {
    size_t room = text->length < text->capacity ? text->capacity - text->length : 0;
    va_list args;
    va_start(args, format);
    int length = vsnprintf(room ? text->data + text->length : NULL, room, format, args);
    va_end(args);
    if (length > 0) text->length += (size_t)length;
}
