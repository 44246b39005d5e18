/* Registered memory. A pooled buffer is registered whole, when it is first needed, and stays so
 * until it leaves the pool. Also the operations, each with its packet. */
#include <sys/random.h>

#include "transport/ofi/ofi.h"

enum { SPARE_OPERATIONS = 64, KEY_ATTEMPTS = 8 };

struct region {
    struct region *prev, *next;
    struct fid_mr *mr;
    void **word;
    const unsigned char *start;
};

/* Over a software provider a key is all that guards the memory, so it is hard to guess. */
static int draw_key(const struct ofi *ofi, uint64_t *key) {
    size_t size = ofi->info->domain_attr->mr_key_size;
    *key = 0;
    if (ofi_needs(ofi, FI_MR_PROV_KEY)) return 0;
    if (getentropy(key, sizeof *key) != 0) return -FI_EIO;
    if (size > 0 && size < sizeof *key) *key >>= 64 - 8 * size;
    return 0;
}

static int register_extent(struct ofi *ofi, const convene_slice *whole, struct fid_mr **mr) {
    uint64_t key, access = FI_SEND | FI_RECV | (ofi->has_rma ? FI_READ | FI_REMOTE_READ : 0);
    int result = -FI_ENOKEY;
    for (int attempt = 0; result == -FI_ENOKEY && attempt < KEY_ATTEMPTS; attempt++) {
        result = draw_key(ofi, &key);
        if (result == 0)
            result = fi_mr_reg(ofi->domain, whole->data, whole->size, access, 0, key, 0, mr, NULL);
    }
    if (result != 0 || !ofi_needs(ofi, FI_MR_ENDPOINT)) return result;
    result = fi_mr_bind(*mr, &ofi->endpoint->fid, 0);
    if (result == 0) result = fi_mr_enable(*mr);
    if (result != 0) fi_close(&(*mr)->fid);
    return result;
}

/* A lack of pooled memory is -FI_EAGAIN: it is no fault of the provider, and may pass. */
static int region_of(struct ofi *ofi, convene_buffer *buffer, struct region **found) {
    const convene_transport_host *host = ofi->host;
    convene_slice whole;
    void **word = host->buffer_region(buffer, &whole);
    if (!*word) {
        struct region *region = host->allocate(host, sizeof *region);
        if (!region) return -FI_EAGAIN;
        *region = (struct region){.word = word, .start = whole.data};
        int result = register_extent(ofi, &whole, &region->mr);
        if (result != 0) {
            host->release(region);
            endpoint_fail(ofi, "fi_mr_reg", result);
            return result;
        }
        DL_APPEND(ofi->regions, region);
        host->count(host, CONVENE_COUNT_REGISTRATIONS, 1);
        *word = region;
    }
    *found = *word;
    return 0;
}

int memory_describe(struct ofi *ofi, convene_buffer *buffer, void **descriptor) {
    *descriptor = NULL;
    if (!ofi_needs(ofi, FI_MR_LOCAL)) return 0;
    struct region *region;
    int result = region_of(ofi, buffer, &region);
    if (result == 0) *descriptor = fi_mr_desc(region->mr);
    return result;
}

int memory_expose(struct ofi *ofi, const convene_slice *slice, uint64_t *address, uint64_t *key) {
    struct region *region;
    int result = region_of(ofi, slice->buffer, &region);
    if (result != 0) return result;
    *key = fi_mr_key(region->mr);
    *address = (uintptr_t)slice->data;
    if (!ofi_needs(ofi, FI_MR_VIRT_ADDR)) *address -= (uintptr_t)region->start;
    return 0;
}

void memory_forget(void *self, void *word) {
    struct ofi *ofi = self;
    struct region *region = word;
    fi_close(&region->mr->fid);
    *region->word = NULL;
    DL_DELETE(ofi->regions, region);
    ofi->host->release(region);
}

static void operation_free(struct ofi *ofi, struct operation *operation) {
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
    if (host->buffer_new(host, ofi->packet_size, &operation->packet) == CONVENE_OK &&
        memory_describe(ofi, operation->packet.buffer, &operation->descriptor) == 0)
        return operation;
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
    if (ofi->spares == SPARE_OPERATIONS) {
        operation_free(ofi, operation);
        return;
    }
    LL_PREPEND(ofi->spare, operation);
    ofi->spares++;
}

void memory_free(struct ofi *ofi) {
    while (ofi->regions) memory_forget(ofi, ofi->regions);
    struct operation *operation, *next;
    LL_FOREACH_SAFE (ofi->busy, operation, next) operation_free(ofi, operation);
    LL_FOREACH_SAFE (ofi->spare, operation, next) operation_free(ofi, operation);
    ofi->host->buffer_drop(ofi->slab.buffer);
}
