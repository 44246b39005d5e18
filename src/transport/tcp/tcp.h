/* The files of the TCP transport share this.
 *
 * On the wire a frame is a prefix (the head's size and the body's, 32 bits each), the head, the
 * body, and zeros up to a multiple of 8, so that bodies are aligned wherever frames are. */
#ifndef TCP_TCP_H
#define TCP_TCP_H

#include "base/timer.h"
#include "base/user.h"
#include "base/util.h"
#include "transport/builtin.h"
#include "transport/tcp/interfaces.h"

enum { PREFIX_SIZE = 8, CANDIDATES_MAX = 16, LOOKUP_ADDRESSES = 8, PROVEN_HOSTS = 32 };

/* A watcher is the token of a watched descriptor. */
struct watcher {
    void (*ready)(struct watcher *watcher, unsigned events);
};

/* DIALING -> UP -> BROKEN, and from each of them to GONE, which the library no longer knows. */
enum connection_state { CONNECTION_DIALING, CONNECTION_UP, CONNECTION_BROKEN, CONNECTION_GONE };

struct connection {
    struct watcher watcher;
    struct tcp *tcp;
    convene_channel *channel;
    enum connection_state state;
    /* This has one for the library, and one for each function that is inside an upcall. */
    int references;
    int fd;
    struct dial *dial; /* is set while DIALING */
    union address peer;

    convene_frame *first, *last;
    size_t written;  /* counts the written bytes of the first frame */
    bool flushing;   /* a send from inside `sent` only queues */
    bool blocked;    /* it is watched for room to write */
    int write_error; /* is an errno, which is reported once the input is used up */

    convene_slice body; /* is placed but not complete; its prefix and head are in `start` */
    size_t body_read;
    size_t padding;    /* counts the bytes to skip before the next frame */
    size_t start_size; /* counts the bytes of a frame whose head is not complete */
    int bulk;          /* for how many more frames a large one is expected */
    _Alignas(8) unsigned char start[PREFIX_SIZE + CONVENE_HEAD_MAX];
};

struct lookup_result {
    int count;
    union address addresses[LOOKUP_ADDRESSES];
    char failure[128]; /* says why, if there is no address */
};

/* A waiter's timer fires when some lookup ends. */
struct lookup_waiter {
    struct timer timer;
    struct lookup_waiter *prev, *next;
};

struct listener {
    struct watcher watcher;
    int fd;
    int claim; /* holds a port of the setting `ports`, or is -1 */
    union address bound;
    struct endpoint wanted;
    struct lookup_waiter waiter; /* is used while `wanted` is a name */
    struct timer resume;         /* is armed while there is no descriptor to accept with */
    bool starved;                /* descriptors are lacking, and that has been logged */
    char address[CONVENE_ADDRESS_MAX];
};

struct tcp {
    const convene_transport_host *host;
    struct timers timers;
    convene_slice slab; /* every connection reads into it */
    size_t slab_used;
    struct listener listener;
    struct interfaces interfaces; /* are scanned when first needed */
    struct lookup *lookups;
    struct lookup_waiter *waiters;
    int lookups_running;
    struct leaver *leavers;
    int leaver_count;
    uint64_t proven[PROVEN_HOSTS]; /* hashes of the addresses of the latest connections */
    unsigned proven_next;
    struct user_cache users;
};

static inline void tcp_after(struct tcp *tcp, struct timer *timer, int64_t delay) {
    timer_set(&tcp->timers, timer, delay ? tcp->host->now(tcp->host) + delay : 0);
}

/* tcp.c */
void tcp_log(const struct tcp *tcp, convene_log_level level, const char *format, ...)
    PRINTF_LIKE(3);
/* Works like socket(2), and makes it non-blocking with the transport's options. */
int socket_open(struct tcp *tcp, int family);
/* Stops watching `*fd`, closes it and sets it to -1. It does nothing if it is -1 already. */
void socket_close(struct tcp *tcp, int *fd);
/* Works like error_set_errno, and says what to do about a lack of descriptors. */
int socket_error(convene_error *error, int number, const char *action, const char *address);
bool lacks_descriptors(int number);

/* connection.c */
struct connection *connection_new(struct tcp *tcp);
void connection_release(struct connection *connection);
/* Takes ownership of the connected socket, unless it fails. */
int connection_adopt(struct connection *connection, int fd, const union address *peer);
void connection_break(struct connection *connection, convene_peer_condition condition,
                      const char *cause);
/* Breaks the connection for that errno, or for the end of its input if that is 0. */
void connection_lost(struct connection *connection, int number);
/* Closes the connection's socket, if it has one, so that the peer sees no orderly end. */
void connection_reset(struct connection *connection);
void connection_disconnect(struct connection *connection);
convene_peer_condition connection_condition(const struct connection *connection);
convene_peer_origin connection_origin(const struct connection *connection, uint64_t *mark);
convene_peer_condition condition_of_errno(int number);

/* These are in send.c and receive.c. The caller holds a reference. */
void connection_send(struct connection *connection, convene_frame *frame);
void connection_flush(struct connection *connection);
void connection_drop_queue(struct connection *connection);
void connection_receive(struct connection *connection);

/* These are in leave.c. The first takes a connected socket, and closes it once that cannot hurt
 * what was written. */
void leave(struct tcp *tcp, int fd);
/* Closes the sockets that still wait. Returns whether there were any. */
bool leave_now(struct tcp *tcp);

/* listen.c */
int listener_open(struct tcp *tcp, const char *known_as, convene_error *error);
void listener_close(struct tcp *tcp);

/* dial.c */
int dial_start(struct connection *connection, const char *address, convene_error *error);
void dial_stop(struct connection *connection);
convene_peer_condition dial_condition(const struct dial *dial);

/* These are in lookup.c. The first returns NULL until the answer is in. A result is valid until the
 * next progress. */
const struct lookup_result *lookup(struct tcp *tcp, const char *name, struct lookup_waiter *waiter);
void lookup_stop_waiting(struct tcp *tcp, struct lookup_waiter *waiter);
void lookups_close(struct tcp *tcp);

#endif
