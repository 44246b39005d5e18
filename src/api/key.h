/* Turns the job's secret into SETTINGS_KEY_SIZE bytes. No error shows any of it. */
#ifndef API_KEY_H
#define API_KEY_H

#include "base/loop.h"

/* Hexadecimal digits mean the same in either case. */
void key_from_text(const char *text, size_t size, unsigned char *key);
/* The file's one line, as by key_from_text; of a binary file, all its bytes. A file that is open to
 * every user is refused. */
int key_from_file(struct pool *pool, const char *path, unsigned char *key, convene_error *error);

#endif
