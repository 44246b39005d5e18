/* Turns the job's secret into a key. No error shows any of it. */
#ifndef API_KEY_H
#define API_KEY_H

#include "base/loop.h"
#include "link/keyring.h"

/* Hexadecimal digits mean the same in either case. */
int key_from_text(const char *text, size_t size, unsigned char key[KEY_SIZE], convene_error *error);
/* A key for each line, as by key_from_text, or one for all the bytes of a binary file. A file that
 * is open to every user is refused. */
int keys_from_file(struct pool *pool, const char *path, struct keyring *keys, convene_error *error);

#endif
