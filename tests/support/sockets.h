/* Plain blocking sockets, for tests that play an outsider, a launcher or a proxy. */
#ifndef SUPPORT_SOCKETS_H
#define SUPPORT_SOCKETS_H

#include "transport/tcp/address.h"

/* Holds a free port of 127.0.0.1 as a launcher would: bound, reusable and not listening. */
int plain_reserve(char address[ADDRESS_TEXT_SIZE]);
/* Connects to the first of a list of numeric addresses. Returns -1 if it refuses. */
int plain_connect(const char *address);
/* Does the same, and tries again until it succeeds. */
int plain_connect_patiently(const char *address);
/* Returns false if the peer has gone. */
bool plain_send(int fd, const void *data, size_t size);
/* Reads one frame of the TCP transport, with its prefix. Returns its size, or 0 if the peer has
 * gone. */
size_t plain_read_frame(int fd, unsigned char *frame, size_t capacity);
/* Discards what has come. Returns whether the peer has closed or reset the connection. */
bool plain_is_closed(int fd);
int port_in(const char *address);
/* These count this process's open descriptors, and those that would survive an exec. */
int descriptors_open(void);
int descriptors_inheritable(void);
/* Lets the process open about that many more, or as many as it may if that is negative. */
void descriptors_allow(int more);

#endif
