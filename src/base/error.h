/* Error texts. */
#ifndef BASE_ERROR_H
#define BASE_ERROR_H

#include <convene.h>

#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

/* Fills `error` unless it is NULL, and returns `status`. */
int error_set(convene_error *error, int status, const char *format, ...) PRINTF_LIKE(3);
/* Also appends ": " and the text of the errno value `number`. */
int error_set_errno(convene_error *error, int status, int number, const char *format, ...)
    PRINTF_LIKE(4);
int error_no_memory(convene_error *error);

/* Copies text from a user or a peer. It cuts it to fit, adds a NUL, and turns control characters
 * into '?'. */
void error_printable(char *into, size_t capacity, const void *text, size_t size);

#endif
