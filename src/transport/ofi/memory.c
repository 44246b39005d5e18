/* Registers memory, and keeps the operations with their packets. Each use of memory has a region of
 * its own, with just the extent and the access that it needs. So a peer can reach only the bytes
 * that are offered, and only until the offer ends. */
#include <stdlib.h>
#include <sys/random.h>

#include "transport/ofi/ofi.h"

enum { SPARE_OPERATIONS = 64, KEY_ATTEMPTS = 8 };

/* If the user has allowed verbs' cache, a cached region would stay open after fi_close. rxm uses
 * this flag to keep its own regions out of the cache. */
#define VERBS_NO_CACHE (UINT64_C(1) << 60)

/* Over a software provider only the key guards the memory, so it must be hard to guess. */
static int draw_key(const struct ofi *ofi, uint64_t *key) {
    size_t size = ofi->info->domain_attr->mr_key_size;
    *key = 0;
    if (ofi_needs(ofi, FI_MR_PROV_KEY)) return 0;
    if (getentropy(key, sizeof *key) != 0) return -FI_EIO;
    if (size > 0 && size < sizeof *key) *key >>= 64 - 8 * size;
    return 0;
}

static int register_slice(struct ofi *ofi, const convene_slice *slice, uint64_t access,
                          struct fid_mr **mr) {
    uint64_t key, flags = ofi->traits & PROVIDER_CACHES ? VERBS_NO_CACHE : 0;
    int result = -FI_ENOKEY;
    for (int attempt = 0; result == -FI_ENOKEY && attempt < KEY_ATTEMPTS; attempt++) {
        result = draw_key(ofi, &key);
        if (result == 0)
            result =
                fi_mr_reg(ofi->domain, slice->data, slice->size, access, 0, key, flags, mr, NULL);
    }
    if (result != 0 || !ofi_needs(ofi, FI_MR_ENDPOINT)) return result;
    result = fi_mr_bind(*mr, &ofi->endpoint->fid, 0);
    if (result == 0) result = fi_mr_enable(*mr);
    if (result != 0) fi_close(&(*mr)->fid);
    return result;
}

int region_open(struct ofi *ofi, struct region *region, const convene_slice *slice,
                uint64_t access) {
    *region = (struct region){0};
    if (access != FI_REMOTE_READ && !ofi_needs(ofi, FI_MR_LOCAL)) return 0;
    struct fid_mr *mr;
    int result = register_slice(ofi, slice, access, &mr);
    if (result != 0) {
        endpoint_fail(ofi, "fi_mr_reg", result);
        return result;
    }
    region->mr = mr;
    region->descriptor = fi_mr_desc(mr);
    DL_APPEND(ofi->regions, region);
    ofi->host->count(ofi->host, CONVENE_COUNT_REGISTRATIONS, 1);
    return 0;
}

void region_close(struct ofi *ofi, struct region *region) {
    if (!region->mr) return;
    fi_close(&region->mr->fid);
    DL_DELETE(ofi->regions, region);
    *region = (struct region){0};
}

void regions_close(struct ofi *ofi) {
    while (ofi->regions) region_close(ofi, ofi->regions);
}

/* Only a cache gives two open regions the same key. Without remote access a key may be 0. */
bool regions_are_cached(struct ofi *ofi) {
    struct fid_mr *regions[2];
    size_t count = 0;
    while (count < LENGTH_OF(regions) && fi_mr_reg(ofi->domain, ofi->name, sizeof ofi->name,
                                                   FI_WRITE, 0, 0, 0, &regions[count], NULL) == 0)
        count++;
    bool are_cached =
        count == 2 && fi_mr_key(regions[0]) && fi_mr_key(regions[0]) == fi_mr_key(regions[1]);
    while (count > 0) fi_close(&regions[--count]->fid);
    return are_cached;
}

/* rxm lets peers read what is registered for sending, for a rendezvous that no packet needs at its
 * default buffer size. So packets are registered with FI_WRITE, as verbs can send from any
 * region. */
static uint64_t packet_access(const struct ofi *ofi) {
    return ofi->traits & PROVIDER_CACHES && !getenv("FI_OFI_RXM_BUFFER_SIZE") ? FI_WRITE : FI_SEND;
}

static void operation_free(struct ofi *ofi, struct operation *operation) {
    region_close(ofi, &operation->source);
    ofi->host->buffer_drop(operation->packet.buffer);
    ofi->host->release(operation);
}

struct operation *operation_take(struct ofi *ofi) {
    const convene_transport_host *host = ofi->host;
    struct operation *operation = ofi->spare;
    if (operation) {
        ofi->spare = operation->next;
        ofi->spares--;
        return operation;
    }
    operation = host_zalloc(host, sizeof *operation);
    if (!operation) return NULL;
    if (host->buffer_new(host, ofi->packet_size, &operation->packet) == CONVENE_OK) {
        /* The provider may let peers read the buffer, so it must hold no old data. */
        memset(operation->packet.data, 0, operation->packet.size);
        if (region_open(ofi, &operation->source, &operation->packet, packet_access(ofi)) == 0)
            return operation;
    }
    operation_free(ofi, operation);
    return NULL;
}

void operation_posted(struct ofi *ofi, struct operation *operation, struct channel *channel) {
    operation->channel = channel;
    channel->pending++;
    DL_APPEND(ofi->busy, operation);
}

void operation_completed(struct ofi *ofi, struct operation *operation) {
    operation->channel->pending--;
    DL_DELETE(ofi->busy, operation);
    operation_put_back(ofi, operation);
}

void operation_put_back(struct ofi *ofi, struct operation *operation) {
    region_close(ofi, &operation->target);
    if (ofi->spares == SPARE_OPERATIONS) {
        operation_free(ofi, operation);
        return;
    }
    LL_PREPEND(ofi->spare, operation);
    ofi->spares++;
}

void memory_free(struct ofi *ofi) {
    struct operation *operation, *next;
    LL_FOREACH_SAFE (ofi->busy, operation, next) operation_free(ofi, operation);
    LL_FOREACH_SAFE (ofi->spare, operation, next) operation_free(ofi, operation);
    ofi->host->buffer_drop(ofi->slab.buffer);
}
