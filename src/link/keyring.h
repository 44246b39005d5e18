/* A keyring has the keys that a member accepts. It has two while a job changes over to a new
 * one. */
#ifndef LINK_KEYRING_H
#define LINK_KEYRING_H

#include "base/crypto.h"

enum { KEYS_MAX = 2 };

struct keyring {
    size_t count;
    unsigned char keys[KEYS_MAX][KEY_SIZE];
};

#endif
