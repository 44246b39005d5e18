/* Makes Unix sockets between processes of one user. Their names are numbers in the abstract
 * namespace, so they leave no file behind, and a name from another host or container leads nowhere.
 * All are non-blocking. A result of -1 comes with errno. */
#ifndef TRANSPORT_SHM_LOCAL_H
#define TRANSPORT_SHM_LOCAL_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/user.h"

/* This asks the kernel, since a host's own generator may give two processes the same numbers. */
uint64_t local_random(void);

int local_listen(uint64_t *name);
int local_listen_as(uint64_t name);
/* Both fail with EACCES if the kernel says that the other end is another user's. */
int local_connect(struct user_cache *users, uint64_t name);
int local_accept(struct user_cache *users, int listener);
/* Sends one whole packet. `passed` is a descriptor that goes with it, or -1. */
bool local_send(int fd, const void *data, size_t size, int passed);
/* Works like recv. Unless `passed` is NULL it gets the descriptor that came along, or -1. */
ssize_t local_receive(int fd, void *data, size_t capacity, int *passed);
/* The peer sees the end even if a forked child has a copy of the descriptor. */
void local_hang_up(int fd);
/* Shuts the connection down, so that both sides read its end. The descriptor stays open. */
void local_break(int fd);

/* A doorbell is a datagram socket that any process can make readable, knowing only its name. */
int doorbell_open(uint64_t *name);
/* Returns false if it must be tried again. */
bool doorbell_ring(int own, uint64_t name);
void doorbell_drain(int own);

#endif
