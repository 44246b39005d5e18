/* Bytes as hexadecimal text. */
#ifndef BASE_HEX_H
#define BASE_HEX_H

#include <stdbool.h>
#include <stddef.h>

/* Writes two digits for each byte, and a NUL. */
void hex_write(char *text, const void *bytes, size_t size);
/* Returns false unless the text begins with two digits for each byte, in either letter case. */
bool hex_read(void *bytes, const char *text, size_t size);

#endif
