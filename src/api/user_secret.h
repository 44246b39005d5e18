/* All jobs of a user share this secret, under launchers that cannot pass a key on. */
#ifndef API_USER_SECRET_H
#define API_USER_SECRET_H

#include "base/crypto.h"
#include "base/error.h"
#include "base/pool.h"

#define USER_SECRET ".convene/secret"

/* Reads the secret from the home folder, and first makes it if it is missing. A job on one host
 * falls back to a folder in /tmp. */
int user_secret_load(struct pool *pool, bool is_local, unsigned char secret[KEY_SIZE],
                     convene_error *error);

#endif
