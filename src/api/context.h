/* The files that implement a context's public calls share these declarations. */
#ifndef API_CONTEXT_H
#define API_CONTEXT_H

#include "engine/lock.h"

/* Frees everything except the handles that the host still holds. */
void context_destroy(convene_context *context);
/* Serves descriptors, transports and timers, and runs no callback of the host's. */
void context_turn(convene_context *context, int milliseconds);

/* These are in thread.c. thread_stop releases the lock while the thread ends. */
int thread_start(convene_context *context, convene_error *error);
void thread_stop(struct lock *lock);

#endif
