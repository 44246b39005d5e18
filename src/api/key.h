/* Turns the job's secret into a key. Errors never quote the secret. */
#ifndef API_KEY_H
#define API_KEY_H

#include "base/loop.h"
#include "link/keyring.h"

/* A secret of only hexadecimal digits gives the same key in either letter case. */
int key_from_text(const char *text, size_t size, unsigned char key[KEY_SIZE], convene_error *error);
/* Makes a key from each line of a text file, or one key from all bytes of a binary file. A file
 * that is open to every user is refused. */
int keys_from_file(struct pool *pool, const char *path, struct keyring *keys, convene_error *error);

#endif
