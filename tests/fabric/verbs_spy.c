/* Preloaded into the members on verbs. It reports regions that a peer could reach, and holds up
 * the end of each connection so that messages arrive meanwhile. */
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))

enum { REMOTE_WRITE = 2, REMOTE_READ = 4, REMOTE_ATOMIC = 8 }; /* IBV_ACCESS_ */

EXPORTED void *ibv_reg_mr_iova2(void *domain, void *start, size_t size, uint64_t address,
                                unsigned access);
EXPORTED void rdma_destroy_ep(void *id);

static void *real(const char *library, const char *name) {
    return dlsym(dlopen(library, RTLD_LAZY | RTLD_NOLOAD), name);
}

void *ibv_reg_mr_iova2(void *domain, void *start, size_t size, uint64_t address, unsigned access) {
    __typeof__(ibv_reg_mr_iova2) *next;
    *(void **)&next = real("libibverbs.so.1", __func__);
    fprintf(stderr, "spy: %s\n",
            access & (REMOTE_WRITE | REMOTE_ATOMIC) ? "writable"
            : access & REMOTE_READ                  ? "readable"
                                                    : "private");
    return next(domain, start, size, address, access);
}

void rdma_destroy_ep(void *id) {
    __typeof__(rdma_destroy_ep) *next;
    *(void **)&next = real("librdmacm.so.1", __func__);
    if (getenv("SPY_CLOSES_SLOWLY")) sleep(1);
    next(id);
}
