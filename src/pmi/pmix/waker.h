/* A waker serves a host that polls only its context. It is a thread that has `work` run inside
 * convene_progress whenever a descriptor is readable. */
#ifndef PMI_PMIX_WAKER_H
#define PMI_PMIX_WAKER_H

#include <convene.h>

struct waker;

int waker_start(convene_context *context, int fd, void (*work)(void *arg), void *arg,
                struct waker **waker, convene_error *error);
/* This accepts NULL, and may be called inside `work`, which never runs again. */
void waker_stop(struct waker *waker);

#endif
