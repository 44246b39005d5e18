/* Whether a user that the kernel names is really that user. A user namespace shows everybody whom
 * it does not map as one user, normally 65534, and there that number proves nothing. */
#ifndef BASE_USER_H
#define BASE_USER_H

#include <stdbool.h>
#include <sys/types.h>

#define USER_AMBIGUOUS "user %u stands for everybody whom this user namespace does not map"

/* Whether that number may stand for several users here. */
bool user_is_ambiguous(uid_t user);
/* `seen` is the owner of a socket or a file. */
bool user_is(uid_t seen, uid_t wanted);

/* This spares a transport a read of /proc for each connection. It starts zeroed. */
struct user_cache {
    bool is_filled;
    uid_t overflow;
};
/* Tells whether `seen` is certainly this process's effective user. */
bool user_is_own(struct user_cache *cache, uid_t seen);

#endif
