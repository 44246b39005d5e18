/* Shows the document of an inspection to a person. The document is a peer's, so any part of it may
 * be missing, and only printable ASCII is written. */
#ifndef STATUS_SCREEN_H
#define STATUS_SCREEN_H

#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>

struct screen {
    FILE *out;
    int rows, columns; /* bound the output, and are at least 20 and 60 */
    bool shows_member; /* the chosen member is shown, with its links */
};

/* `program` may be "". */
void screen_show(const struct screen *screen, const json_t *document, const char *program);
/* Writes the text with a question mark for each character that is not printable ASCII. */
void print_safely(FILE *out, const char *text, size_t size);

#endif
