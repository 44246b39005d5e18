/* The text of the setting `id` holds check digits, a secret and rank 0's addresses. The job's name
 * and key are derived from the secret. */
#ifndef API_ID_H
#define API_ID_H

#include "base/error.h"
#include "engine/settings.h"

/* Errors never quote the text, which is secret. `root` may be NULL. */
int id_parse(const char *text, unsigned char secret[ID_SECRET_SIZE], char root[CONVENE_ID_SIZE],
             convene_error *error);
/* Sets the source and the key, and writes the job's name. `text` is "new" or an id. */
int id_apply(struct settings *settings, const char *text, char *job, size_t capacity,
             convene_error *error);

#endif
