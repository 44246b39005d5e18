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
#define CONVENE_SLICES_MAX 64              /* a body has at most this many slices */
#define CONVENE_NOTE_MAX 1024              /* a note for `tell` has at most this many bytes */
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
    struct convene_frame *next; /* the transport may queue the frame by this */
    uint64_t scratch[2];        /* the transport may use this freely */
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
    CONVENE_PEER_SILENT = 2,    /* its host accepts data, but the process does not answer */
    CONVENE_PEER_NO_ANSWER = 3, /* nothing comes back from its host */
    CONVENE_PEER_HUNG_UP = 4,   /* the peer closed in order, between frames; only for `closed` */
    CONVENE_PEER_GONE = 5       /* nobody listens there, and no firewall can be the cause */
} convene_peer_condition;

/* The kernel says this of the process at the other end of a connection. */
typedef enum {
    CONVENE_ORIGIN_UNKNOWN = 0, /* it may be on another host */
    CONVENE_ORIGIN_OWN_USER = 1,
    CONVENE_ORIGIN_OTHER_USER = 2
} convene_peer_origin;

/* The library offers this to a transport, from open until close returns. */
typedef struct convene_transport_host convene_transport_host;
struct convene_transport_host {
    size_t size; /* tells which fields exist; later releases add to the end */
    int rank;
    int members;
    bool loopback_only; /* the job has no key */

    /* Returns the text of a setting, or NULL if it is unset or secret. */
    const char *(*setting)(const convene_transport_host *host, const char *key);
    int64_t (*now)(const convene_transport_host *host); /* returns nanoseconds */
    void (*log)(const convene_transport_host *host, convene_log_level level, const char *line);
    void (*count)(const convene_transport_host *host, convene_counter counter, uint64_t amount);
    /* Has `ready` called for those events, level-triggered. Set `events` to 0 before closing
     * `fd`. */
    int (*watch)(const convene_transport_host *host, int fd, unsigned events, void *token);

    /* Returns pooled memory aligned to 16 bytes, or NULL. release, hold and drop still work after
     * the context's close. */
    void *(*allocate)(const convene_transport_host *host, size_t size);
    void (*release)(void *memory);
    /* Makes a buffer with one reference. */
    int (*buffer_new)(const convene_transport_host *host, size_t size, convene_slice *slice);
    void (*buffer_hold)(convene_buffer *buffer);
    void (*buffer_drop)(convene_buffer *buffer);
    bool (*buffer_is_shared)(const convene_buffer *buffer);
    /* Lets a transport register a buffer's memory only once. It gives the buffer's whole extent,
     * and a word for the transport's use, which starts as NULL and survives reuse of the buffer.
     * `close` must set every such word back to NULL. */
    void **(*buffer_region)(convene_buffer *buffer, convene_slice *whole);

    /* Reports that a peer has connected. If it returns NULL, the transport drops the connection,
     * by a reset if it has `reset`. */
    convene_channel *(*accepted)(const convene_transport_host *host, void *connection);
    /* Reports that a channel which `connect` began is up. */
    void (*connected)(convene_channel *channel);
    /* Asks where a body belongs, so that it can be received there without a copy. Ask before
     * trusting a body's size, unless that is 0. The transport gets one reference, and drops it
     * after `received`. After an error the library has disconnected the channel. */
    int (*place)(convene_channel *channel, const void *head, size_t head_size, size_t body_size,
                 convene_slice *body);
    /* Delivers a whole frame. The body is the slice from `place`, or part of a buffer from
     * `buffer_new`, preferably aligned to 8 bytes. The library may change those bytes and keep a
     * reference to them. */
    void (*received)(convene_channel *channel, const void *head, size_t head_size,
                     const convene_slice *body);
    /* Call this exactly once for each frame, in any order, inside `send` or later, and at the
     * latest in `close`. `left` says that the frame will arrive without further help from this
     * process. */
    void (*sent)(convene_frame *frame, bool left);
    /* Reports that the channel broke or could not be made. Deliver all that did arrive first. The
     * library then calls `disconnect`. */
    void (*closed)(convene_channel *channel, convene_peer_condition condition, const char *cause);
    /* Reports that the transport cannot go on, through no fault of a peer. */
    void (*failed)(const convene_transport_host *host, int status, const char *cause);
    /* Reports that descriptors have run out, which is also allowed inside `connect`. The library
     * closes idle channels soon, and names the cause if an operation fails meanwhile. */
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
    /* Every channel has been disconnected before this is called. */
    void (*close)(void *self);
    /* Returns the text that peers give to `connect`, shorter than CONVENE_ADDRESS_MAX. A transport
     * that is BY_RANK needs no such function. */
    const char *(*address)(void *self);
    /* Begins a channel; connected or closed follows. CONVENE_EINVAL means that this address can
     * never work; after any other error the library tries again later. */
    int (*connect)(void *self, int rank, const char *address, convene_channel *channel,
                   void **connection, convene_error *error);
    /* Queues a frame, and never blocks or refuses. It is called only after `connected` or
     * `accepted`. */
    void (*send)(void *self, void *connection, convene_frame *frame);
    /* This is called once for each connection, and only `sent` may follow. As far as the transport
     * can ensure it, frames that have left still arrive, and then the peer gets `closed`. */
    void (*disconnect)(void *self, void *connection);

    /* The rest may be NULL. */

    /* A watched descriptor may be ready. Does a bounded amount of work. */
    void (*ready)(void *self, void *token, unsigned events);
    /* Runs in every convene_progress. It must do a bounded amount of work. */
    void (*progress)(void *self);
    /* Returns when `progress` is next due, or 0 for now. It is the last call before the host
     * sleeps. */
    int64_t (*deadline)(void *self);
    /* Looks for a frame on this connection without the poller, while convene_wait spins. */
    void (*poll)(void *self, void *connection);
    /* Tells what is known of a peer that has not answered for a while. The connection may not be
     * up. */
    convene_peer_condition (*condition)(void *self, void *connection);
    /* Reports that a buffer whose word (see buffer_region) is not NULL goes back to the
     * allocator. */
    void (*forget)(void *self, void *word);
    /* These are for a direct transport whose members must agree on a variant. `offers` lists those
     * that work here, best first and separated by commas, or returns NULL if there is no choice.
     * `choose` then gets the best that all members have, before `address` or `connect` is
     * called. */
    const char *(*offers)(void *self);
    int (*choose)(void *self, const char *variant, convene_error *error);
    /* Tells who has the other end of a connection from which a frame has come. For OWN_USER it also
     * gives a mark, a number that is equal at both ends unless something relays between them.
     * Without this function every channel counts as leaving the host, and a job without a key
     * admits any user. */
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
