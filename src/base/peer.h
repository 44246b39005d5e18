/* Asks the kernel who has the other end of a TCP connection within this host. */
#ifndef BASE_PEER_H
#define BASE_PEER_H

#include <stdbool.h>
#include <sys/types.h>

/* Gives the user who made the other socket. Fails if no process of this network namespace holds
 * it. */
bool peer_user(int fd, uid_t *user);

#endif
