/* A host can replace a context's clock, random numbers, allocator, poller and resolver. A NULL
 * function restores the default. See convene_config_set_clock(3). */
#ifndef CONVENE_PLATFORM_H
#define CONVENE_PLATFORM_H

#include <convene.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Returns nanoseconds that never go back and are never negative. */
typedef int64_t (*convene_clock_fn)(void *arg);
int convene_config_set_clock(convene_config *config, convene_clock_fn now, void *arg);

/* Outside a simulation the bytes must be unpredictable, since handshakes make their keys from
 * them. */
typedef void (*convene_random_fn)(void *bytes, size_t size, void *arg);
int convene_config_set_random(convene_config *config, convene_random_fn fill, void *arg);

/* Returns memory aligned as by malloc, or NULL. It must work until the context's last handle is
 * freed, and from every thread that calls convene_post. */
typedef void *(*convene_allocate_fn)(size_t size, void *arg);
typedef void (*convene_release_fn)(void *memory, size_t size, void *arg);
int convene_config_set_allocator(convene_config *config, convene_allocate_fn allocate,
                                 convene_release_fn release, void *arg);

enum { CONVENE_READABLE = 1, CONVENE_WRITABLE = 2 };

/* With a poller of the host's, a context opens no descriptor of its own and convene_fd is -1. */
typedef struct {
    size_t size; /* sizeof (convene_poller) */
    /* Watches `fd`, level-triggered, or forgets it if `events` is 0. The host reports events with
     * convene_fd_ready. */
    int (*watch)(int fd, unsigned events, void *arg);
    /* convene_wait and convene_close block here until something happens, or for that many ms (-1 is
     * no limit). A result other than 0 ends their wait. If this is NULL, they do not wait. */
    int (*wait)(int milliseconds, void *arg);
    /* Any thread may call this after convene_post. It must make the host call convene_progress. It
     * may be NULL. */
    void (*wake)(void *arg);
} convene_poller;
int convene_config_set_poller(convene_config *config, const convene_poller *poller, void *arg);
/* Notes the events for the next convene_progress. */
int convene_fd_ready(convene_context *context, int fd, unsigned events);

/* Tells whether no timer is running other than the heartbeat. */
bool convene_is_idle(const convene_context *context);

#define CONVENE_ADDRESS_MAX 512

/* A resolver replaces `root` and `peers`. It writes where a world rank listens, as convene_address
 * gives it there, and returns CONVENE_OK. After any other result it is asked again, with backoff.
 * It must not block or call convene. */
typedef int (*convene_resolve_fn)(int rank, char *address, size_t capacity, void *arg);
int convene_config_set_resolver(convene_config *config, convene_resolve_fn resolve, void *arg);

#ifdef __cplusplus
}
#endif

#endif
