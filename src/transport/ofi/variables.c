/* Some of libfabric's choices can be made only through the environment. The variables are set while
 * this module opens something, unless the user has set them. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "transport/ofi/ofi.h"

enum { SHARED_QUEUE, QUEUE_LENGTH, CACHE };

static const struct {
    const char *name, *value;
    bool lasts; /* libfabric reads it once, for all of its users in the process */
} variables[] = {
    /* When either end closes a connection, rxm frees it, and then posts the buffers of unread
     * messages to it again. With a shared receive queue they go to that queue. */
    [SHARED_QUEUE] = {"FI_OFI_RXM_USE_SRX", "1", false},
    /* That queue would otherwise lock 64 MiB. */
    [QUEUE_LENGTH] = {"FI_OFI_RXM_MSG_RX_SIZE", "512", true},
    /* While verbs has a cache, peers may read and write every region, whatever its flags. */
    [CACHE] = {CACHE_VARIABLE, "0", true},
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* An MPI library would be slow for no visible reason if convene turned its registration cache
 * off. */
static bool host_may_use_libfabric(void) {
    void *program = dlopen(NULL, RTLD_LAZY);
    bool may = program && (dlsym(program, "fi_getinfo") || dlsym(program, "MPI_Init"));
    if (program) dlclose(program);
    return may;
}

unsigned variables_enter(void) {
    pthread_mutex_lock(&lock);
    if (access("/dev/infiniband", F_OK) != 0) return 0;
    bool has_chosen_queues = getenv(variables[SHARED_QUEUE].name);
    bool is_shared = host_may_use_libfabric();
    unsigned added = 0;
    for (size_t i = has_chosen_queues ? CACHE : 0; i < LENGTH_OF(variables); i++)
        if (!(variables[i].lasts && is_shared) && !getenv(variables[i].name) &&
            setenv(variables[i].name, variables[i].value, 0) == 0)
            added |= 1U << i;
    return added;
}

void variables_leave(unsigned added) {
    for (size_t i = 0; i < LENGTH_OF(variables); i++)
        if (added & 1U << i) unsetenv(variables[i].name);
    pthread_mutex_unlock(&lock);
}
