/* Opens and closes libfabric's objects, and explains its errors. */
#include <rdma/fi_cm.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/port_range.h"
#include "base/text.h"
#include "transport/ofi/ofi.h"

enum {
    QUEUE_SIZE = 4096,
    /* An injected packet has no completion to say that it left, so it must be small enough never
     * to wait for room. */
    INJECT_MAX = 256
};

static void add_memlock_cure(struct text *text) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) {
        text_add(text, "; RLIMIT_MEMLOCK is unlimited, so the host or the device is out of memory");
        return;
    }
    text_add(text,
             "; this process may lock only %llu KiB (RLIMIT_MEMLOCK): raise that with `ulimit -l "
             "unlimited`, or with LimitMEMLOCK=infinity in the service's unit",
             (unsigned long long)limit.rlim_cur / KIB);
}

int endpoint_error(const struct ofi *ofi, convene_error *error, const char *call, ssize_t result) {
    char line[sizeof error->text];
    struct text text = text_in(line, sizeof line);
    const char *provider = ofi->info->fabric_attr->prov_name;
    text_add(&text, "%s failed on provider %s (%s): %s", call, provider,
             ofi->info->domain_attr->name, fi_strerror((int)-result));
    if (result == -FI_ENOMEM) add_memlock_cure(&text);
    if (result == -FI_EINVAL && strcmp(call, "fi_enable") == 0 && strstr(provider, "ofi_rxm"))
        text_add(&text,
                 "; the completion queue, of up to 256 entries times FI_UNIVERSE_SIZE, may be too "
                 "large for the device: set FI_UNIVERSE_SIZE below 1/256 of the max_cqe "
                 "that `ibv_devinfo -v` shows");
    return error_set(error, result == -FI_ENOMEM ? CONVENE_ENOMEM : CONVENE_ESYSTEM, "%s", line);
}

void endpoint_fail(struct ofi *ofi, const char *call, ssize_t result) {
    if (ofi->failure.status == CONVENE_OK) endpoint_error(ofi, &ofi->failure, call, result);
}

/* A provider may refuse a wait descriptor at either of two steps. */
static int open_queue(struct ofi *ofi) {
    struct fi_cq_attr wanted = {.size = QUEUE_SIZE, .format = FI_CQ_FORMAT_MSG};
    wanted.wait_obj = FI_WAIT_FD;
    struct fid_cq *queue;
    if (fi_cq_open(ofi->domain, &wanted, &queue, NULL) == 0) {
        if (fi_control(&queue->fid, FI_GETWAIT, &ofi->fd) == 0) {
            ofi->queue = queue;
            return 0;
        }
        fi_close(&queue->fid);
    }
    ofi->fd = -1;
    wanted.wait_obj = FI_WAIT_NONE;
    return fi_cq_open(ofi->domain, &wanted, &ofi->queue, NULL);
}

/* On shm, a peer that is killed can leave its lock held, and the queue has no wait descriptor. */
static void decline_shm(const struct ofi *ofi) {
    enum { SHARED_MEMORY_PERMITTED = 11 }; /* older headers lack this FI_OPT_ value */
    bool permitted = false;
    if (fi_setopt(&ofi->endpoint->fid, FI_OPT_ENDPOINT, SHARED_MEMORY_PERMITTED, &permitted,
                  sizeof permitted) != 0)
        ofi->host->log(ofi->host, CONVENE_LOG_WARNING,
                       "this efa may use shm within a host, where a member that is killed can hang "
                       "its peers: set FI_EFA_ENABLE_SHM_TRANSFER=0, or use a current libfabric");
}

/* Returns the name of the call that failed, or NULL. */
static const char *open_objects(struct ofi *ofi, int *result) {
    struct fi_av_attr vector = {.type = FI_AV_TABLE};
    ofi->name_size = sizeof ofi->name;
    *result = fi_fabric(ofi->info->fabric_attr, &ofi->fabric, NULL);
    if (*result) return "fi_fabric";
    *result = fi_domain(ofi->fabric, ofi->info, &ofi->domain, NULL);
    if (*result) return "fi_domain";
    *result = fi_av_open(ofi->domain, &vector, &ofi->vector, NULL);
    if (*result) return "fi_av_open";
    *result = open_queue(ofi);
    if (*result) return "fi_cq_open";
    *result = fi_endpoint(ofi->domain, ofi->info, &ofi->endpoint, NULL);
    if (*result) return "fi_endpoint";
    if (ofi->traits & PROVIDER_ADDS_SHM) decline_shm(ofi);
    *result = fi_ep_bind(ofi->endpoint, &ofi->vector->fid, 0);
    if (!*result) *result = fi_ep_bind(ofi->endpoint, &ofi->queue->fid, FI_TRANSMIT | FI_RECV);
    if (*result) return "fi_ep_bind";
    *result = fi_enable(ofi->endpoint);
    if (*result) return "fi_enable";
    *result = fi_getname(&ofi->endpoint->fid, ofi->name, &ofi->name_size);
    return *result ? "fi_getname" : NULL;
}

static void read_limits(struct ofi *ofi) {
    const struct fi_info *info = ofi->info;
    size_t inject = info->tx_attr->inject_size;
    ofi->traits = provider_traits(info);
    ofi->is_tagged = !(info->caps & FI_MSG);
    ofi->has_rma = info->caps & FI_RMA && !ofi->is_tagged;
    /* lnx lists a longer queue of receives than it then accepts. */
    if (ofi->is_tagged) info->rx_attr->size = MIN(info->rx_attr->size, SLOTS);
    ofi->packet_size = MIN(info->ep_attr->max_msg_size, PACKET_MAX);
    ofi->inject_size = MIN(inject, INJECT_MAX);
    /* libfabric's manual promises only for this completion that a send needs no more of this
     * process. */
    if (!(ofi->traits & PROVIDER_PROMPT)) {
        ofi->inject_size = 0;
        info->tx_attr->op_flags |= FI_TRANSMIT_COMPLETE;
    }
    if (info->ep_attr->protocol != FI_PROTO_SHM) return;
    /* shm injects straight into the peer's queue. A larger message it reads from this process
     * later, even after the endpoint is closed. */
    if (inject >= PACKET_MIN) ofi->packet_size = ofi->inject_size = MIN(ofi->packet_size, inject);
    /* From libfabric 2.5 on, a read by the accepting side crashes the other. */
    if (fi_version() >= FI_VERSION(2, 5)) ofi->has_rma = false;
}

void endpoint_log(const struct ofi *ofi) {
    char name[128] = "", line[400];
    size_t size = sizeof name - 1;
    if (!ofi->is_tagged) fi_av_straddr(ofi->vector, ofi->name, name, &size); /* lnx has none */
    snprintf(line, sizeof line,
             "provider %s on %s, at %s, of libfabric %u.%u; large bodies go by %s; %s",
             ofi->info->fabric_attr->prov_name, ofi->info->domain_attr->name, name,
             FI_MAJOR(fi_version()), FI_MINOR(fi_version()), ofi->has_rma ? "fi_read" : "messages",
             ofi->fd >= 0 ? "it has a wait descriptor" : "it is polled on a timer");
    ofi->host->log(ofi->host, CONVENE_LOG_INFO, line);
    if (ofi->info->ep_attr->protocol == FI_PROTO_SHM && FI_MAJOR(fi_version()) < 2)
        ofi->host->log(ofi->host, CONVENE_LOG_WARNING,
                       "on shm of libfabric 1.x, a member that is killed in mid-transfer can hang "
                       "its peers: use another provider, or a current libfabric");
    if (ofi->traits & PROVIDER_FRAGILE)
        ofi->host->log(ofi->host, CONVENE_LOG_WARNING,
                       "this provider can block or abort the process when a peer dies");
}

/* Anyone on the fabric can connect to rxm, and needs only a 32-bit key to write to a region. */
static int check_cache(struct ofi *ofi, convene_error *error) {
    const char *count = getenv(CACHE_VARIABLE);
    bool is_allowed = count && strcmp(count, "0") != 0;
    if (!(ofi->traits & PROVIDER_CACHES) || is_allowed || !regions_are_cached(ofi))
        return CONVENE_OK;
    return error_set(error, CONVENE_EUNSUPPORTED,
                     "verbs has its registration cache on, which opens memory to the fabric: start "
                     "this program with " CACHE_VARIABLE "=0, or with 1024 on a trusted fabric");
}

struct opening {
    struct ofi *ofi;
    const struct fi_info *entry;
    convene_error *error;
    int status;
};

/* Port 0 keeps the entry's own port. Returns EADDRINUSE if another port may work. */
static int open_on(void *arg, int port) {
    struct opening *opening = arg;
    struct ofi *ofi = opening->ofi;
    convene_error *error = opening->error;
    if (port && port == endpoint_root_port(ofi->host)) return EADDRINUSE;
    ofi->info = fi_dupinfo(opening->entry);
    if (!ofi->info) {
        opening->status = error_no_memory(error);
        return ENOMEM;
    }
    union address ip;
    if (port && domain_ip(ofi->info, &ip)) {
        ip = address_with_port(ip, port);
        memcpy(ofi->info->src_addr, &ip, address_size(&ip));
    }
    read_limits(ofi);
    int result;
    const char *call = open_objects(ofi, &result);
    int status = call ? endpoint_error(ofi, error, call, result) : check_cache(ofi, error);
    if (status == CONVENE_OK) status = progress_open(ofi, error);
    opening->status = status == CONVENE_OK ? peers_publish(ofi, error) : status;
    if (opening->status == CONVENE_OK) return 0;
    endpoint_close(ofi);
    return result == -FI_EADDRINUSE ? EADDRINUSE : EIO;
}

int endpoint_open(struct ofi *ofi, const struct fi_info *entry, convene_error *error) {
    struct opening opening = {ofi, entry, error, CONVENE_OK};
    const char *ports = ofi->host->setting(ofi->host, "ports");
    struct port_range range;
    union address ip;
    if (!ports || !port_range_parse(ports, &range) || provider_traits(entry) & PROVIDER_DEVICE ||
        !domain_ip(entry, &ip)) {
        open_on(&opening, 0);
        return opening.status;
    }
    int claim = port_range_take(range, MAX(ofi->host->rank, 0), open_on, &opening);
    if (claim < 0 && (errno == EADDRINUSE || opening.status == CONVENE_OK))
        return error_set_errno(error, CONVENE_ESYSTEM, errno, "ports: provider %s got none of %s",
                               entry->fabric_attr->prov_name, ports);
    ofi->claim = claim;
    ofi->has_claim = claim >= 0;
    return opening.status;
}

/* Pending operations end with the endpoint, so it is closed before the regions that they use,
 * unless those are bound to it. After a peer's death the domain may stay busy. It is then left
 * open, since a second close can fail an assertion. */
void endpoint_close(struct ofi *ofi) {
    progress_watch(ofi, false);
    if (ofi->endpoint && ofi_needs(ofi, FI_MR_ENDPOINT)) regions_close(ofi);
    if (ofi->endpoint) fi_close(&ofi->endpoint->fid);
    regions_close(ofi);
    channels_free(ofi);
    memory_free(ofi);
    peers_free(ofi);
    if (ofi->queue) fi_close(&ofi->queue->fid);
    if (ofi->vector) fi_close(&ofi->vector->fid);
    bool is_busy = ofi->domain && fi_close(&ofi->domain->fid) != 0;
    if (ofi->fabric && !is_busy) fi_close(&ofi->fabric->fid);
    fi_freeinfo(ofi->info);
    if (ofi->has_claim) close(ofi->claim);
    size_t kept = offsetof(struct ofi, failure);
    memset((char *)ofi + kept, 0, sizeof *ofi - kept);
}
