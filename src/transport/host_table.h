/* Makes uthash and utlist take the transport host's memory, and never exit. HASH_ADD and HASH_DEL
 * need a variable named `host` in scope. */
#ifndef TRANSPORT_HOST_TABLE_H
#define TRANSPORT_HOST_TABLE_H

#include <convene/transport.h>
#include <string.h>

#define HASH_NONFATAL_OOM 1
#define uthash_malloc(size) host->allocate(host, size)
#define uthash_free(memory, size) host->release(memory)
#include <uthash.h>
#include <utlist.h>

static inline void *host_zalloc(const convene_transport_host *host, size_t size) {
    void *memory = host->allocate(host, size);
    return memory ? memset(memory, 0, size) : NULL;
}

#endif
