/* The provider beneath must need no mr_mode of its own. */
#define STRICT_MODULE 0
#include "fabric/strict.h"

#undef NDEBUG
#include <assert.h>
#include <rdma/fi_errno.h>
#include <stdlib.h>
#include <string.h>
#include <utlist.h>

struct region {
    struct region *prev, *next;
    struct fid_mr *mr;
    uintptr_t start;
    size_t size;
    uint64_t key;
    bool bound, enabled;
};

struct strict convene_module_strict;
static struct strict *const strict = &convene_module_strict;
static struct region *regions;
static uint64_t last_key;

static int failure(const char *call) {
    return strict->failing && strcmp(strict->failing, call) == 0 ? -strict->error : 0;
}

int strict_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
                   const struct fi_info *hints, struct fi_info **list) {
    int mode = (strict->local ? FI_MR_LOCAL : 0) |
               (strict->virtual_addresses ? FI_MR_VIRT_ADDR | FI_MR_ALLOCATED : 0) |
               (strict->provider_keys ? FI_MR_PROV_KEY : 0) |
               (strict->bound_to_endpoint ? FI_MR_ENDPOINT : 0);
    if (mode & ~hints->domain_attr->mr_mode || (strict->lacks_rma && hints->caps & FI_RMA))
        return -FI_ENODATA;
    int result = fi_getinfo(version, node, service, flags, hints, list);
    for (struct fi_info *entry = result == 0 ? *list : NULL; entry; entry = entry->next) {
        entry->domain_attr->mr_mode = mode;
        if (strict->message_max) entry->ep_attr->max_msg_size = strict->message_max;
    }
    return result;
}

int strict_domain(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **domain,
                  void *context) {
    int mode = info->domain_attr->mr_mode;
    info->domain_attr->mr_mode = 0;
    int result = fi_domain(fabric, info, domain, context);
    info->domain_attr->mr_mode = mode;
    return result;
}

int strict_endpoint(struct fid_domain *domain, struct fi_info *info, struct fid_ep **endpoint,
                    void *context) {
    int mode = info->domain_attr->mr_mode;
    info->domain_attr->mr_mode = 0;
    int result = fi_endpoint(domain, info, endpoint, context);
    info->domain_attr->mr_mode = mode;
    return result;
}

int strict_enable(struct fid_ep *endpoint) {
    return failure("fi_enable") ? failure("fi_enable") : fi_enable(endpoint);
}

static struct region *region_of(const struct fid *fid) {
    struct region *region = regions;
    while (region && &region->mr->fid != fid) region = region->next;
    return region;
}

int strict_close(struct fid *fid) {
    struct region *region = region_of(fid);
    if (region) {
        DL_DELETE(regions, region);
        free(region);
        strict->regions--;
    }
    return fi_close(fid);
}

int strict_mr_reg(struct fid_domain *domain, const void *start, size_t size, uint64_t access,
                  uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **mr,
                  void *context) {
    if (failure("fi_mr_reg")) return failure("fi_mr_reg");
    assert(!(access & FI_REMOTE_WRITE));
    for (const struct region *other = regions; other; other = other->next)
        assert(other->start != (uintptr_t)start && "memory is registered once");
    if (strict->provider_keys) key = ++last_key;
    int result = fi_mr_reg(domain, start, size, access, offset, key, flags, mr, context);
    if (result != 0) return result;
    struct region *region = malloc(sizeof *region);
    assert(region);
    *region = (struct region){.mr = *mr, .start = (uintptr_t)start, .size = size, .key = key};
    region->enabled = !strict->bound_to_endpoint;
    DL_APPEND(regions, region);
    strict->regions++;
    return 0;
}

int strict_mr_bind(struct fid_mr *mr, struct fid *endpoint, uint64_t flags) {
    assert(strict->bound_to_endpoint && endpoint->fclass == FI_CLASS_EP && flags == 0);
    region_of(&mr->fid)->bound = true;
    return 0;
}

int strict_mr_enable(struct fid_mr *mr) {
    struct region *region = region_of(&mr->fid);
    assert(region->bound);
    region->enabled = true;
    return 0;
}

void *strict_mr_desc(struct fid_mr *mr) { return region_of(&mr->fid); }

static void check_extent(const struct region *region, uintptr_t start, size_t size) {
    assert(region && region->enabled);
    assert(start >= region->start && start + size <= region->start + region->size);
}

static void check_local(const void *data, size_t size, const void *descriptor) {
    assert(!strict->message_max || size <= strict->message_max);
    if (strict->local) check_extent(descriptor, (uintptr_t)data, size);
}

ssize_t strict_inject(struct fid_ep *endpoint, const void *data, size_t size, fi_addr_t peer) {
    if (failure("fi_send")) return failure("fi_send");
    strict->injects++;
    if (strict->losses == 0) return fi_inject(endpoint, data, size, peer);
    strict->losses--;
    return 0;
}

ssize_t strict_send(struct fid_ep *endpoint, const void *data, size_t size, void *descriptor,
                    fi_addr_t peer, void *context) {
    if (failure("fi_send")) return failure("fi_send");
    check_local(data, size, descriptor);
    strict->sends++;
    /* A single byte is too short to be taken for a packet. */
    ssize_t result = fi_send(endpoint, data, strict->losses ? 1 : size, NULL, peer, context);
    if (result == 0 && strict->losses) strict->losses--;
    return result;
}

ssize_t strict_recv(struct fid_ep *endpoint, void *data, size_t size, void *descriptor,
                    fi_addr_t peer, void *context) {
    check_local(data, size, descriptor);
    return fi_recv(endpoint, data, size, NULL, peer, context);
}

ssize_t strict_read(struct fid_ep *endpoint, void *data, size_t size, void *descriptor,
                    fi_addr_t peer, uint64_t address, uint64_t key, void *context) {
    if (failure("fi_read")) return failure("fi_read");
    assert(!strict->lacks_rma);
    check_local(data, size, descriptor);
    strict->reads++;
    struct region *remote;
    DL_SEARCH_SCALAR(regions, remote, key, key);
    if (!remote) return -FI_EACCES; /* its endpoint is closed */
    if (strict->virtual_addresses) address -= remote->start;
    check_extent(remote, remote->start + (uintptr_t)address, size);
    return fi_read(endpoint, data, size, NULL, peer, address, key, context);
}
