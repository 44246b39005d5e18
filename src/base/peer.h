/* Who is at the other end of a TCP connection within this host, by the kernel's word. */
#ifndef BASE_PEER_H
#define BASE_PEER_H

#include <stdbool.h>
#include <sys/types.h>

/* The user who made the other socket. False if no process of this network namespace holds it. */
bool peer_user(int fd, uid_t *user);

#endif
