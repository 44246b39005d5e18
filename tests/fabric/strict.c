/* The provider beneath must need no mr_mode of its own. */
#define STRICT_MODULE 0
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif

#include "fabric/strict.h"

#undef NDEBUG
#include <assert.h>
#include <fnmatch.h>
#include <rdma/fi_errno.h>
#include <stdlib.h>
#include <string.h>
#include <utlist.h>

#include "base/util.h"

struct region {
    struct region *prev, *next;
    struct fid_mr *mr;
    uintptr_t start;
    size_t size;
    uint64_t key, access;
    struct fid *bound;
    bool enabled;
};

struct strict convene_module_strict;
static struct strict *const strict = &convene_module_strict;
static struct region *regions;
static uint64_t last_key;
static bool completes_on_transmit;
static char beneath[] = "tcp;ofi_rxm";

static int failure(const char *call) {
    return strict->failing && strcmp(strict->failing, call) == 0 ? -strict->error : 0;
}

static void rename_to(char **name, const char *new_name) {
    free(*name);
    *name = strdup(new_name);
}

static int keep_nic(struct fid *fid) { return fid ? 0 : -FI_EINVAL; }

static int share_nic(struct fid *fid, int command, void *arg) {
    if (command != FI_DUP) return -FI_ENOSYS;
    *(struct fid **)arg = fid;
    return 0;
}

static struct fid_nic *nic_on_bus(uint8_t bus) {
    static struct fi_ops ops = {sizeof ops, .close = keep_nic, .control = share_nic};
    static struct fi_bus_attr buses[LENGTH_OF(strict->cpus)];
    static struct fid_nic nics[LENGTH_OF(buses)];
    buses[bus] = (struct fi_bus_attr){FI_BUS_PCI, .attr.pci.bus_id = bus};
    nics[bus] = (struct fid_nic){.fid.ops = &ops, .bus_attr = &buses[bus]};
    return &nics[bus];
}

static int list_in_pose(uint32_t version, const struct fi_info *hints, struct fi_info **list) {
    struct fi_info *wanted = fi_dupinfo(hints), *found;
    rename_to(&wanted->fabric_attr->prov_name, beneath);
    wanted->addr_format = FI_SOCKADDR_IN;
    int result = fi_getinfo(version, "127.0.0.1", NULL, FI_SOURCE, wanted, &found);
    assert(result == 0);
    for (uint8_t i = 0; i < LENGTH_OF(strict->cpus) && (i == 0 || strict->cpus[i]); i++) {
        struct fi_info *entry = *list = fi_dupinfo(found);
        list = &entry->next;
        rename_to(&entry->fabric_attr->prov_name, strict->posing_as);
        rename_to(&entry->domain_attr->name, (char[]){'n', 'i', 'c', (char)('0' + i), '\0'});
        if (strict->cpus[i]) entry->nic = nic_on_bus(i);
    }
    fi_freeinfo(wanted);
    fi_freeinfo(found);
    return result;
}

int strict_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
                   const struct fi_info *hints, struct fi_info **list) {
    int mode = (strict->local ? FI_MR_LOCAL : 0) |
               (strict->virtual_addresses ? FI_MR_VIRT_ADDR | FI_MR_ALLOCATED : 0) |
               (strict->provider_keys ? FI_MR_PROV_KEY : 0) |
               (strict->bound_to_endpoint ? FI_MR_ENDPOINT : 0);
    if (mode & ~hints->domain_attr->mr_mode || (strict->lacks_rma && hints->caps & FI_RMA))
        return -FI_ENODATA;
    bool poses = strict->posing_as && !strcmp(hints->fabric_attr->prov_name, strict->posing_as);
    int result = poses ? list_in_pose(version, hints, list)
                       : fi_getinfo(version, node, service, flags, hints, list);
    for (struct fi_info *entry = result == 0 ? *list : NULL; entry; entry = entry->next) {
        entry->domain_attr->mr_mode = mode;
        if (strict->message_max) entry->ep_attr->max_msg_size = strict->message_max;
    }
    return result;
}

static bool is_pose(const char *provider) {
    return strict->posing_as && strcmp(provider, strict->posing_as) == 0;
}

int strict_fabric(struct fi_fabric_attr *attributes, struct fid_fabric **fabric, void *context) {
    struct fi_fabric_attr real = *attributes;
    if (is_pose(real.prov_name)) real.prov_name = beneath;
    return fi_fabric(&real, fabric, context);
}

/* Returns the entry as the provider beneath gave it. */
static struct fi_info *unmasked(const struct fi_info *info) {
    struct fi_info *real = fi_dupinfo(info);
    real->domain_attr->mr_mode = 0;
    if (!is_pose(real->fabric_attr->prov_name)) return real;
    rename_to(&real->fabric_attr->prov_name, beneath);
    rename_to(&real->domain_attr->name, "lo");
    return real;
}

int strict_domain(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **domain,
                  void *context) {
    if (strict->failing_domain && fnmatch(strict->failing_domain, info->domain_attr->name, 0) == 0)
        return -strict->error;
    struct fi_info *real = unmasked(info);
    int result = fi_domain(fabric, real, domain, context);
    fi_freeinfo(real);
    return result;
}

int strict_endpoint(struct fid_domain *domain, struct fi_info *info, struct fid_ep **endpoint,
                    void *context) {
    completes_on_transmit = info->tx_attr->op_flags & FI_TRANSMIT_COMPLETE;
    struct fi_info *real = unmasked(info);
#ifdef __SANITIZE_ADDRESS__
    /* The provider net of libfabric 1.17 never frees its own copy of `real`. */
    bool leaks = strcmp(real->fabric_attr->prov_name, "net") == 0;
    if (leaks) __lsan_disable();
#endif
    int result = fi_endpoint(domain, real, endpoint, context);
#ifdef __SANITIZE_ADDRESS__
    if (leaks) __lsan_enable();
#endif
    fi_freeinfo(real);
    return result;
}

FILE *strict_fopen(const char *path, const char *mode) {
    static const char prefix[] = "/sys/bus/pci/devices/0000:";
    assert(strncmp(path, prefix, sizeof prefix - 1) == 0);
    const char *cpus = strict->cpus[strtoul(path + sizeof prefix - 1, NULL, 16)];
    return fmemopen((void *)cpus, strlen(cpus), mode);
}

int strict_setopt(struct fid *fid, int level, int name, const void *value, size_t size) {
    assert(fid->fclass == FI_CLASS_EP && level == FI_OPT_ENDPOINT && size == sizeof(bool));
    strict->declined_shm = name == 11 && !*(const bool *)value;
    return 0;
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
    for (const struct region *other = regions; other; other = other->next)
        assert(other->bound != fid && "a bound region is closed before its endpoint");
    struct region *region = region_of(fid);
    if (region) {
        if (region->access & FI_REMOTE_READ) strict->readable -= region->size;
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
    if (strict->provider_keys) key = ++last_key;
    int result = fi_mr_reg(domain, start, size, access, offset, key, flags, mr, context);
    if (result != 0) return result;
    struct region *region = malloc(sizeof *region);
    assert(region);
    *region = (struct region){.mr = *mr, .start = (uintptr_t)start, .size = size, .key = key};
    region->access = access;
    if (access & FI_REMOTE_READ) strict->readable += size;
    region->enabled = !strict->bound_to_endpoint;
    DL_APPEND(regions, region);
    strict->regions++;
    return 0;
}

int strict_mr_bind(struct fid_mr *mr, struct fid *endpoint, uint64_t flags) {
    assert(strict->bound_to_endpoint && endpoint->fclass == FI_CLASS_EP && flags == 0);
    region_of(&mr->fid)->bound = endpoint;
    return 0;
}

int strict_mr_enable(struct fid_mr *mr) {
    struct region *region = region_of(&mr->fid);
    assert(region->bound);
    region->enabled = true;
    return 0;
}

void *strict_mr_desc(struct fid_mr *mr) { return region_of(&mr->fid); }

static void check_extent(const struct region *region, uintptr_t start, size_t size,
                         uint64_t access) {
    assert(region && region->enabled && region->access & access);
    assert(start >= region->start && start + size <= region->start + region->size);
}

static void check_local(const void *data, size_t size, const void *descriptor, uint64_t access) {
    assert(!strict->message_max || size <= strict->message_max);
    if (strict->local) check_extent(descriptor, (uintptr_t)data, size, access);
}

ssize_t strict_inject(struct fid_ep *endpoint, const void *data, size_t size, fi_addr_t peer) {
    if (failure("fi_send")) return failure("fi_send");
    assert(!strict->is_lazy);
    strict->injects++;
    if (strict->losses == 0) return fi_inject(endpoint, data, size, peer);
    strict->losses--;
    return 0;
}

ssize_t strict_send(struct fid_ep *endpoint, const void *data, size_t size, void *descriptor,
                    fi_addr_t peer, void *context) {
    if (failure("fi_send")) return failure("fi_send");
    assert(!strict->is_lazy || completes_on_transmit);
    check_local(data, size, descriptor, FI_SEND);
    strict->sends++;
    /* A single byte is too short to be taken for a packet. */
    ssize_t result = fi_send(endpoint, data, strict->losses ? 1 : size, NULL, peer, context);
    if (result == 0 && strict->losses) strict->losses--;
    return result;
}

ssize_t strict_recv(struct fid_ep *endpoint, void *data, size_t size, void *descriptor,
                    fi_addr_t peer, void *context) {
    check_local(data, size, descriptor, FI_RECV);
    return fi_recv(endpoint, data, size, NULL, peer, context);
}

ssize_t strict_read(struct fid_ep *endpoint, void *data, size_t size, void *descriptor,
                    fi_addr_t peer, uint64_t address, uint64_t key, void *context) {
    if (failure("fi_read")) return failure("fi_read");
    assert(!strict->lacks_rma);
    check_local(data, size, descriptor, FI_READ);
    strict->reads++;
    struct region *remote;
    DL_SEARCH_SCALAR(regions, remote, key, key);
    if (!remote) return -FI_EACCES; /* it is closed */
    if (strict->virtual_addresses) address -= remote->start;
    check_extent(remote, remote->start + (uintptr_t)address, size, FI_REMOTE_READ);
    return fi_read(endpoint, data, size, NULL, peer, address, key, context);
}
