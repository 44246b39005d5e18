/* The libfabric transport: ordered channels over one FI_EP_RDM endpoint.
 *
 * The library may send or disconnect inside any call made to it, so a channel is freed only by
 * channels_serve, and code that has called the library looks at the channel's state again. */
#ifndef OFI_OFI_H
#define OFI_OFI_H

#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>

#include "base/error.h"
#include "transport/frames.h"
#include "transport/host_table.h"
#include "transport/ofi/packet.h"
#include "transport/tcp/address.h"

enum {
    NAME_SIZE = 1024, /* bounds the name of an endpoint */
    DOMAINS_MAX = 32,
    OFFERS_SIZE = 200,
    SLOTS = 64, /* so many receives are posted */
    OFFERS = 4  /* so many may be unread on a channel; a dead peer pins that many bodies */
};

#define CACHE_VARIABLE "FI_MR_CACHE_MAX_COUNT"

/* These bits say what is known of a provider. */
enum {
    /* It may be chosen by default, since it reaches other hosts and survives deaths. */
    PROVIDER_UNASKED = 1,
    PROVIDER_DEVICE = 2,    /* its domains are NICs of a fabric, not IP interfaces */
    PROVIDER_PROMPT = 4,    /* a small send that it has taken needs no more progress to leave */
    PROVIDER_CACHES = 8,    /* it is rxm over verbs, which may have a registration cache */
    PROVIDER_ADDS_SHM = 16, /* within a host it switches to shm, unless told not to */
    PROVIDER_FRAGILE = 32   /* it may block or abort the process when a peer dies */
};

/* These are the entries of a provider that may be opened, in the order to try them. */
struct domains {
    struct fi_info *list; /* has all of the provider's entries, for fi_freeinfo */
    const struct fi_info *entries[DOMAINS_MAX];
    size_t count;
};

/* A region must not move in memory while it is open, and is all zeros otherwise. */
struct region {
    struct region *prev, *next;
    struct fid_mr *mr;
    void *descriptor;
};

/* An exposure is a slice that the peer is to read. It holds a reference to the slice's buffer. */
struct exposure {
    struct exposure *prev, *next;
    struct region region;
    convene_buffer *buffer;
    uint16_t number; /* is the number of the packet that offers it */
};

/* A posted operation must not move in memory until it completes or the endpoint is closed. */
struct operation {
    struct fi_context2 context; /* comes first, since a completion points here */
    enum { OPERATION_RECEIVE, OPERATION_SEND, OPERATION_READ } kind;
    struct operation *prev, *next;
    struct channel *channel;
    /* This is a send's frame; it is no longer valid once the channel is CHANNEL_CLOSING. */
    convene_frame *frame;
    convene_slice packet;
    struct region source, target; /* the packet of a send, and where a read lands */
};

/* A peer is an entry of the address vector. None is ever removed, since that is undefined while
 * operations are pending. */
struct peer {
    UT_hash_handle hh;
    fi_addr_t address;
    unsigned char name[];
};

/* This is a packet that came before its turn. */
struct held_packet {
    size_t size;
    unsigned char bytes[];
};

/* CONNECTING -> OPEN -> BROKEN -> CLOSING; the first three may be skipped. */
enum channel_state {
    CHANNEL_CONNECTING,
    CHANNEL_OPEN,
    CHANNEL_BROKEN, /* the library is yet to be told, or to disconnect */
    CHANNEL_CLOSING /* the library has disconnected, but operations or the peer still use it */
};

struct channel {
    UT_hash_handle hh;
    uint64_t id; /* is random; the peer's differs in the lowest bit */
    enum channel_state state;
    convene_channel *owner;
    fi_addr_t peer;
    /* These link it among the channels that are due, if `prev` is set. */
    struct channel *prev, *next;
    int pending;     /* counts its posted operations */
    char cause[120]; /* why it broke, until the library has been told */

    /* These are for sending. A frame moves from `queued` to `posted`, and leaves that in order. */
    struct frame_queue queued, posted;
    size_t offset; /* is a place in the body of the first frame of `queued` */
    /* These count the packets that were posted, and those that the peer has consumed. */
    uint16_t numbered, acked;
    unsigned owed;            /* has a bit for each kind of control packet that is due */
    int offers;               /* counts the offers in `posted` */
    struct exposure *exposed; /* oldest first; they outlast the disconnect */
    bool reporting;           /* the library's `sent` is running */
    /* These say since when the provider refuses posts (or -1), and when to try again. */
    int64_t blocked_at, retry;
    int stalls; /* counts the audits since the peer last consumed something */

    /* These are for receiving. */
    /* Count the consumed packets, and those that the peer has been told of. */
    uint16_t consumed, told;
    struct held_packet *held[WINDOW];
    struct arrival arrival;
    struct held_packet *offer; /* the packet whose body is being read */
    size_t extent_at;   /* locates the first extent in `offer` that is not wholly requested */
    size_t extent_done; /* is how much of that extent is requested */
    int reads;          /* counts the pending reads */
    bool peer_closed;
    bool peer_is_done;   /* the peer has finished, and needs no CLOSE from here */
    uint16_t peer_total; /* is the number of packets that its CLOSE names */
};

struct ofi {
    const convene_transport_host *host;
    char offers[OFFERS_SIZE];
    convene_error unopened; /* says why no provider opens, if none does */

    /* Closing the endpoint clears the rest. */
    convene_error failure; /* is reported to the library, once its `status` is set */
    bool failure_told;
    bool closing; /* the library is to hear nothing more */
    char address[CONVENE_ADDRESS_MAX];

    struct fi_info *info; /* is NULL until a provider is chosen */
    int claim;            /* holds a port of the setting `ports`, if `has_claim` is set */
    bool has_claim;
    unsigned traits;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_av *vector;
    struct fid_cq *queue;
    struct fid_ep *endpoint;
    unsigned char name[NAME_SIZE];
    size_t name_size;
    size_t packet_size, inject_size;
    bool has_rma, is_tagged;

    struct peer *peers;
    struct channel *channels, *due;
    struct region *regions;
    convene_slice slab; /* holds the packets of the posted receives */
    struct region slab_region;
    struct operation slots[SLOTS];
    struct operation *unposted, *busy, *spare;
    int spares;

    int fd; /* the queue's wait descriptor, or -1 */
    bool watched, armed, woken;
    int empty_wakes; /* counts those in a row */
    bool undrained;  /* the latest read of the queue found something */
    int64_t active_at, polled_at, audit_at;
};

/* variables.c. The first sets libfabric's environment variables. The second takes its result and
 * unsets them. Only one thread at a time is between the two. */
unsigned variables_enter(void);
void variables_leave(unsigned added);

/* provider.c */
unsigned provider_traits(const struct fi_info *entry);
/* Lists the providers that may be chosen by default, best first, and then NULL. */
const char *provider_unasked(size_t index);
/* The caller frees the list with fi_freeinfo. */
struct fi_info *provider_entries(const char *name);

/* domain.c */
bool domain_ip(const struct fi_info *entry, union address *ip);
/* Finding none is no error. Unless `exact`, "verbs" also finds "verbs;ofi_rxm". */
int domains_find(struct domains *domains, const convene_transport_host *host, const char *provider,
                 bool exact, convene_error *error);

/* choose.c */
/* Lists the providers that work here and may be chosen by default, best first. If none opens, it
 * lists those that failed and leaves the error to choose_provider, since a host may go on without
 * libfabric. */
int choose_offers(struct ofi *ofi, convene_error *error);
int choose_provider(struct ofi *ofi, const char *name, convene_error *error);

/* endpoint.c */
int endpoint_open(struct ofi *ofi, const struct fi_info *entry, convene_error *error);
void endpoint_log(const struct ofi *ofi);
void endpoint_close(struct ofi *ofi);
/* Explains the result of a libfabric call, with the cure if one is known. */
int endpoint_error(const struct ofi *ofi, convene_error *error, const char *call, ssize_t result);
/* Does the same, and passes the text to the library's `failed`. */
void endpoint_fail(struct ofi *ofi, const char *call, ssize_t result);

/* peers.c */
int peers_publish(struct ofi *ofi, convene_error *error);
int peers_by_name(struct ofi *ofi, const void *name, size_t size, fi_addr_t *address,
                  convene_error *error);
int peers_by_address(struct ofi *ofi, const char *address, fi_addr_t *peer, convene_error *error);
void peers_free(struct ofi *ofi);

/* These are in memory.c. They return libfabric's results. */
/* For any access but FI_REMOTE_READ it registers only if the provider wants that. */
int region_open(struct ofi *ofi, struct region *region, const convene_slice *slice,
                uint64_t access);
void region_close(struct ofi *ofi, struct region *region);
void regions_close(struct ofi *ofi);
/* Tells whether the domain has a registration cache. */
bool regions_are_cached(struct ofi *ofi);
/* Returns an operation with room for a packet, or NULL. */
struct operation *operation_take(struct ofi *ofi);
void operation_posted(struct ofi *ofi, struct operation *operation, struct channel *channel);
void operation_completed(struct ofi *ofi, struct operation *operation);
void operation_put_back(struct ofi *ofi, struct operation *operation);
/* Call this once the endpoint is closed. */
void memory_free(struct ofi *ofi);

/* channel.c */
int channel_connect(void *self, int rank, const char *address, convene_channel *owner,
                    void **connection, convene_error *error);
void channel_accept(struct ofi *ofi, uint64_t id, const void *name, size_t size);
void channel_disconnect(void *self, void *connection);
void channel_wake(struct ofi *ofi, struct channel *channel);
void channel_break(struct ofi *ofi, struct channel *channel, const char *format, ...)
    PRINTF_LIKE(3);
/* Tells whether the provider took a post. If not, the channel is due for a retry, or broken. */
bool channel_posted(struct ofi *ofi, struct channel *channel, const char *call, ssize_t result);
void channels_serve(struct ofi *ofi);
void channels_audit(struct ofi *ofi);
/* Call this once the endpoint is closed. */
void channels_free(struct ofi *ofi);

/* send.c */
void send_frame(void *self, void *connection, convene_frame *frame);
/* Posts what the window and the provider take, and reports the frames that have left. */
void send_flush(struct ofi *ofi, struct channel *channel);
void send_completed(struct ofi *ofi, struct channel *channel, convene_frame *frame);
void send_acknowledged(struct ofi *ofi, struct channel *channel, uint16_t consumed);
/* Gives the frames back. What the peer may still read stays exposed. */
void send_abandon(struct ofi *ofi, struct channel *channel);
/* Revokes the access of a peer that does not answer. The buffers stay held, since the provider may
 * be in the middle of a read. */
void send_revoke(struct ofi *ofi, struct channel *channel);
/* Closes the exposed regions, once the peer reads no more. */
void send_unexpose(struct ofi *ofi, struct channel *channel);

/* receive.c */
void receive_packet(struct ofi *ofi, const unsigned char *packet, size_t size);
/* Goes on with a body that is being read, and with the packets that waited. */
void receive_resume(struct ofi *ofi, struct channel *channel);
/* Drops what is unconsumed. No read may be pending. */
void receive_free(struct ofi *ofi, struct channel *channel);

/* progress.c */
int progress_open(struct ofi *ofi, convene_error *error);
void progress_watch(struct ofi *ofi, bool watched);
void progress_ready(void *self, void *token, unsigned events);
void progress_run(void *self);
int64_t progress_deadline(void *self);

static inline int64_t ofi_now(const struct ofi *ofi) { return ofi->host->now(ofi->host); }

static inline bool ofi_needs(const struct ofi *ofi, int mr_mode) {
    return ofi->info->domain_attr->mr_mode & mr_mode;
}

static inline void channel_owe(struct ofi *ofi, struct channel *channel, enum packet_kind kind) {
    channel->owed |= 1U << kind;
    channel_wake(ofi, channel);
}

#endif
