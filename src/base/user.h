/* Checks that a user whom the kernel names is really that user. A user namespace shows all users
 * that it does not map as one, normally 65534, so that number may prove nothing. */
#ifndef BASE_USER_H
#define BASE_USER_H

#include <stdbool.h>
#include <sys/types.h>

#define USER_AMBIGUOUS "user %u stands for everybody whom this user namespace does not map"

/* Tells whether that number may stand for several users here. */
bool user_is_ambiguous(uid_t user);
/* Tells whether `seen`, the owner of a socket or a file, is certainly `wanted`. */
bool user_is(uid_t seen, uid_t wanted);

/* This spares a transport a read of /proc for each connection. It starts zeroed. */
struct user_cache {
    bool is_filled;
    uid_t overflow;
};
/* Tells whether `seen` is certainly this process's effective user. */
bool user_is_own(struct user_cache *cache, uid_t seen);

#endif
