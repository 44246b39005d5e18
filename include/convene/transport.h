/* The table of functions that a transport implements: convene-transports(7).
 *
 * A transport makes channels. A channel carries frames between two members, whole, once and in
 * order, until it breaks. It may break at any time and lose its tail: the library authenticates,
 * acknowledges, reconnects and resends.
 *
 * The library calls a transport from the thread that owns the context, also from inside the
 * host's functions below. A transport calls accepted, connected, place, received, closed and
 * failed only from inside its own ready, progress and poll. */
#ifndef CONVENE_TRANSPORT_H
#define CONVENE_TRANSPORT_H

#include <convene.h>
#include <convene/platform.h>

#ifdef __cplusplus
extern "C" {
#endif

#define CONVENE_HEAD_MAX 128               /* a head is 8 to this many bytes, a multiple of 8 */
#define CONVENE_BODY_MAX (2 * 1024 * 1024) /* a body is 0 to this many bytes */
#define CONVENE_SLICES_MAX 64              /* in at most this many slices */
#define CONVENE_NOTE_MAX 1024              /* see meet */
#define CONVENE_NEVER INT64_MAX

typedef struct convene_buffer convene_buffer;   /* pooled memory with a reference count */
typedef struct convene_channel convene_channel; /* the library's end of a channel */

typedef struct {
    convene_buffer *buffer; /* NULL only if size is 0 */
    unsigned char *data;
    size_t size;
} convene_slice;

/* The frame and all that it points to stay valid and unchanged until the transport calls sent. */
typedef struct convene_frame {
    struct convene_frame *next; /* the transport's, for its queue */
    uint64_t scratch[2];        /* the transport's */
    const void *head;
    size_t head_size;
    const convene_slice *slices;
    size_t slice_count;
    size_t body_size; /* the sum of the slices' sizes */
} convene_frame;

/* What is known of a peer that does not answer. */
typedef enum {
    CONVENE_PEER_CANNOT_TELL = 0,
    CONVENE_PEER_REFUSED = 1,   /* its host, or a firewall, says that nobody listens there */
    CONVENE_PEER_SILENT = 2,    /* its host takes what is sent */
    CONVENE_PEER_NO_ANSWER = 3, /* nothing comes back from its host */
    CONVENE_PEER_HUNG_UP = 4,   /* for closed: the peer's end was closed in order, between frames */
    CONVENE_PEER_GONE = 5       /* nobody listens there, and no firewall can be the cause */
} convene_peer_condition;

/* What the kernel says of the process at the other end of a connection. */
typedef enum {
    CONVENE_ORIGIN_UNKNOWN = 0, /* it may be on another host */
    CONVENE_ORIGIN_OWN_USER = 1,
    CONVENE_ORIGIN_OTHER_USER = 2
} convene_peer_origin;

/* What the library offers a transport, from open until close returns. */
typedef struct convene_transport_host convene_transport_host;
struct convene_transport_host {
    size_t size; /* of this structure, which grows at its end */
    int rank;
    int members;
    bool loopback_only; /* the job has no key */

    /* The text of a setting, or NULL if it is unset or secret. */
    const char *(*setting)(const convene_transport_host *host, const char *key);
    int64_t (*now)(const convene_transport_host *host); /* nanoseconds */
    void (*log)(const convene_transport_host *host, convene_log_level level, const char *line);
    void (*count)(const convene_transport_host *host, convene_counter counter, uint64_t amount);
    /* Asks for ready to be called; level-triggered. Watch for no events before closing it. */
    int (*watch)(const convene_transport_host *host, int fd, unsigned events, void *token);

    /* Pooled memory, aligned to 16 bytes, or NULL. Release, hold and drop outlive the context. */
    void *(*allocate)(const convene_transport_host *host, size_t size);
    void (*release)(void *memory);
    /* A buffer with one reference. */
    int (*buffer_new)(const convene_transport_host *host, size_t size, convene_slice *slice);
    void (*buffer_hold)(convene_buffer *buffer);
    void (*buffer_drop)(convene_buffer *buffer);
    bool (*buffer_is_shared)(const convene_buffer *buffer);
    /* For registering memory once: the buffer's whole extent, and a word of the transport's that
     * starts as NULL and survives reuse. Close must set every word back to NULL. */
    void **(*buffer_region)(convene_buffer *buffer, convene_slice *whole);

    /* A peer has connected. NULL refuses it: the transport then drops the connection. */
    convene_channel *(*accepted)(const convene_transport_host *host, void *connection);
    /* A channel that connect began is up. */
    void (*connected)(convene_channel *channel);
    /* Where a body belongs, so that it can land there without a copy. Ask before trusting a
     * body's size. The transport gets one reference, and drops it after received. It need not ask
     * for an empty body. On an error the library has disconnected the channel. */
    int (*place)(convene_channel *channel, const void *head, size_t head_size, size_t body_size,
                 convene_slice *body);
    /* A whole frame. The body is the slice from place or one of a buffer of this host's, best
     * aligned to 8 bytes. The library may change those bytes and keep a reference to them. */
    void (*received)(convene_channel *channel, const void *head, size_t head_size,
                     const convene_slice *body);
    /* Exactly once for each frame, in any order: inside send, or later, at the latest in close.
     * `left` says that the frame needs no more of this process to arrive. */
    void (*sent)(convene_frame *frame, bool left);
    /* The channel broke or could not be made, after all that did arrive was received. The
     * library calls disconnect in turn. */
    void (*closed)(convene_channel *channel, convene_peer_condition condition, const char *cause);
    /* The transport cannot go on, through no fault of a peer. */
    void (*failed)(const convene_transport_host *host, int status, const char *cause);
    /* It lacks descriptors for now. The library closes idle channels soon, and names the cause if
     * an operation fails meanwhile. Also from inside connect. */
    void (*starved)(const convene_transport_host *host, const char *cause);
};

enum {
    CONVENE_TRANSPORT_BY_RANK = 1, /* it reaches a peer by its rank, and needs no address */
    /* It can be given slices of the application's own memory: see convene-transports(7). */
    CONVENE_TRANSPORT_BORROWS = 2
};

/* Delivers a note that a peer has sent with tell. Its bytes last until this returns. A NULL note
 * means that the peer has gone, and the library then calls part. */
typedef void (*convene_heard_fn)(void *arg, void *peer, const convene_slice *note);

typedef struct {
    size_t size; /* sizeof (convene_transport) */
    const char *name;
    unsigned flags;

    int (*open)(const convene_transport_host *host, void *arg, void **self, convene_error *error);
    /* Every channel has been disconnected. */
    void (*close)(void *self);
    /* What peers give to connect: text, shorter than CONVENE_ADDRESS_MAX. NULL if BY_RANK. */
    const char *(*address)(void *self);
    /* Begins a channel; connected or closed follows. CONVENE_EINVAL means that this address can
     * never work; after any other error the library tries again later. */
    int (*connect)(void *self, int rank, const char *address, convene_channel *channel,
                   void **connection, convene_error *error);
    /* Only after connected or accepted. Never blocks and never refuses: it queues. */
    void (*send)(void *self, void *connection, convene_frame *frame);
    /* Once for each connection; nothing but sent follows. Frames that have left still arrive,
     * and then the peer is told closed, as far as the transport can do either. */
    void (*disconnect)(void *self, void *connection);

    /* The rest may be NULL. */

    /* A watched descriptor may be ready. Does a bounded amount of work. */
    void (*ready)(void *self, void *token, unsigned events);
    /* In every convene_progress. Does a bounded amount of work. */
    void (*progress)(void *self);
    /* The last call before the host sleeps: when progress is due. 0 is now. */
    int64_t (*deadline)(void *self);
    /* While convene_wait spins: look for a frame on this connection, without the poller. */
    void (*poll)(void *self, void *connection);
    /* Of a connection, up or not, on which the peer has not answered for a while. */
    convene_peer_condition (*condition)(void *self, void *connection);
    /* A buffer whose word (see buffer_region) is not NULL goes back to the allocator. */
    void (*forget)(void *self, void *word);
    /* For a direct transport whose members must agree on a variant: those that work here, best
     * first and separated by commas, or NULL if there is nothing to agree on. Choose then gets
     * the best that all members have, before address or connect is called. */
    const char *(*offers)(void *self);
    int (*choose)(void *self, const char *variant, convene_error *error);
    /* Of a connection from which a frame has come. For OWN_USER it also gives a mark: a number that
     * both ends get alike, unless something relays between them. Without this function every
     * channel counts as leaving the host, and a job without a key admits any user. */
    convene_peer_origin (*origin)(void *self, void *connection, uint64_t *mark);
    /* If a transport has meet, tell and part, the members of a host check in with rank 0 together.
     * Meet connects the processes of this user and host that give the same name. The first gets
     * NULL in `first`, and each later one gets a peer that stands for the first. Call `heard` where
     * `received` may be called, for each note of a peer and when the peer goes. */
    int (*meet)(void *self, uint64_t name, convene_heard_fn heard, void *arg, void **first);
    /* Sends a note of 1 to CONVENE_NOTE_MAX bytes. If that fails, both sides are told that the
     * other has gone. */
    void (*tell)(void *self, void *peer, const convene_slice *note);
    /* Disconnects that peer. With NULL it disconnects all and gives the name up, as close does. */
    void (*part)(void *self, void *peer);
    /* Like disconnect, but the peer must not be told CONVENE_PEER_HUNG_UP, and frames on their way
     * may be lost. Without this function a hang-up never counts toward a death. */
    void (*reset)(void *self, void *connection);
} convene_transport;

/* Wire-up and all messages go by this transport instead of TCP. If `transport` is set as well,
 * each link's data moves to that one while it works, and falls back to this one. */
int convene_config_set_transport(convene_config *config, const convene_transport *transport,
                                 void *arg);

#ifdef __cplusplus
}
#endif

#endif
