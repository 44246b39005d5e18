/* The secret that all jobs of a user share, for launchers that cannot carry one. */
#ifndef API_USER_SECRET_H
#define API_USER_SECRET_H

#include "base/crypto.h"
#include "base/error.h"
#include "base/pool.h"

#define USER_SECRET ".convene/secret"

/* Reads it from the home folder, and first makes it if it is not there. A job on one host can also
 * do with a folder in /tmp. */
int user_secret_load(struct pool *pool, bool is_local, unsigned char secret[KEY_SIZE],
                     convene_error *error);

#endif
