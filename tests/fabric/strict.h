/* A copy of the module is built with each data call led through strict.c, which plays providers
 * that are not at hand and aborts when a rule of theirs is broken. It serves one process. */
#ifndef FABRIC_STRICT_H
#define FABRIC_STRICT_H

#include <stdbool.h>
#include <stddef.h>

struct strict {
    /* Set before an endpoint opens. */
    bool local, virtual_addresses, provider_keys, bound_to_endpoint; /* mr_mode */
    bool lacks_rma;
    size_t message_max; /* 0 leaves it */

    /* tcp;ofi_rxm is also listed under this name, with a domain "nicN" for each of `cpus`. */
    const char *posing_as;
    const char *cpus[4]; /* near that domain, as sysfs lists them */
    bool is_lazy;        /* only FI_TRANSMIT_COMPLETE says that a send has left */

    const char *failing;        /* this libfabric call returns -error */
    const char *failing_domain; /* a pattern of those that fi_domain refuses with it */
    int error;
    int losses; /* so many sends complete without being sent */

    long injects, sends, reads, regions;
    size_t readable; /* bytes that a peer could read now */
    bool declined_shm;
};

#ifdef STRICT_MODULE
#include <rdma/fi_endpoint.h>
#include <rdma/fi_rma.h>
#include <stdio.h>

int strict_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
                   const struct fi_info *hints, struct fi_info **list);
int strict_fabric(struct fi_fabric_attr *attributes, struct fid_fabric **fabric, void *context);
FILE *strict_fopen(const char *path, const char *mode);
int strict_setopt(struct fid *fid, int level, int name, const void *value, size_t size);
int strict_domain(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **domain,
                  void *context);
int strict_endpoint(struct fid_domain *domain, struct fi_info *info, struct fid_ep **endpoint,
                    void *context);
int strict_enable(struct fid_ep *endpoint);
int strict_close(struct fid *fid);
int strict_mr_reg(struct fid_domain *domain, const void *start, size_t size, uint64_t access,
                  uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **mr, void *context);
int strict_mr_bind(struct fid_mr *mr, struct fid *endpoint, uint64_t flags);
int strict_mr_enable(struct fid_mr *mr);
void *strict_mr_desc(struct fid_mr *mr);
ssize_t strict_inject(struct fid_ep *endpoint, const void *data, size_t size, fi_addr_t peer);
ssize_t strict_send(struct fid_ep *endpoint, const void *data, size_t size, void *descriptor,
                    fi_addr_t peer, void *context);
ssize_t strict_recv(struct fid_ep *endpoint, void *data, size_t size, void *descriptor,
                    fi_addr_t peer, void *context);
ssize_t strict_read(struct fid_ep *endpoint, void *data, size_t size, void *descriptor,
                    fi_addr_t peer, uint64_t address, uint64_t key, void *context);

#if STRICT_MODULE
#define fi_getinfo strict_getinfo
#define fi_fabric strict_fabric
#define fopen strict_fopen
#define fi_setopt strict_setopt
#define fi_domain strict_domain
#define fi_endpoint strict_endpoint
#define fi_enable strict_enable
#define fi_close strict_close
#define fi_mr_reg strict_mr_reg
#define fi_mr_bind strict_mr_bind
#define fi_mr_enable strict_mr_enable
#define fi_mr_desc strict_mr_desc
#define fi_inject strict_inject
#define fi_send strict_send
#define fi_recv strict_recv
#define fi_read strict_read
#endif
#endif

#endif
