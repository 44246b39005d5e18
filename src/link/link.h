/* Links: ordered, exactly-once, authenticated messages between two members, over any transport.
 *
 * A link outlives its channels. It has two lanes, each ordered in itself, so that no amount of
 * data holds up control. Control goes by the base transport; data goes by the direct one where
 * there is one. A link is made when it is first needed, and lives as long as its context. */
#ifndef LINK_LINK_H
#define LINK_LINK_H

#include "base/codec.h"
#include "base/port.h"
#include "base/table.h"
#include "link/message.h"

enum { LINK_KEY_SIZE = 32, LINK_HOST_MAX = 256 };

enum lane { LANE_CONTROL, LANE_DATA, LANES };
enum route { ROUTE_BASE, ROUTE_DIRECT, ROUTES };

/* Why a handshake is refused. These numbers travel. */
enum refusal {
    REFUSAL_NONE,
    REFUSAL_RETRY,   /* not now */
    REFUSAL_CROSSED, /* both dialed at once, and the other channel won */
    REFUSAL_VERSION, /* this one and the rest do not pass with time */
    REFUSAL_JOB,
    REFUSAL_KEY,
    REFUSAL_MEMBER, /* another member listens there */
    REFUSAL_SIZE,
    REFUSAL_ENCRYPT,
    REFUSAL_TRANSPORT,
    REFUSAL_DUPLICATE,
    REFUSAL_RESTARTED,
    REFUSALS
};

/* One lane, both ways. A message of n bytes takes n + 1 positions, and the first is at 1. */
struct stream {
    struct message *first, *last; /* not acknowledged yet */
    struct message *cursor;       /* the next to make a frame of, ... */
    uint64_t cursor_offset;       /* ... from this byte on */
    uint64_t next_start;
    uint64_t furthest;     /* all before this position has been sent at least once */
    uint64_t acknowledged; /* the peer has all before this position */

    uint64_t receiving;        /* the start of the message that is due */
    uint64_t received;         /* how many of its bytes are here */
    struct assembly *assembly; /* only while that message comes in several frames */
};

/* The channels of one route, and the attempts to make one. */
struct path {
    convene_channel *open;
    convene_channel *dial;
    char *address;
    int64_t due;    /* of the next attempt, or of the next look at this one */
    uint32_t epoch; /* counts the channels, so that both ends agree on the newest */
    int attempts;
};

struct link {
    int rank;
    struct links *links;
    uint64_t incarnation; /* 0 until it is known */
    char *host;
    char *cause; /* why the latest attempt failed */
    struct stream streams[LANES];
    struct path paths[ROUTES];
    struct timer review;
    struct timer ack; /* stopped when the acknowledgement finds a ride, so that it wakes nobody */

    int64_t wanted_until;
    int64_t asked_at;      /* of the oldest question without an answer; 0 if none */
    int64_t pinged_at;     /* 0 if never */
    int64_t refused_since; /* 0 unless the latest attempt was refused */
    int64_t stalled_since; /* data on the direct route has not been acknowledged; 0 if it has */
    int64_t answered_at;   /* since then, the peer was seen to be alive; 0 if not */
    int64_t claimed_at;    /* by another incarnation; 0 if not */
    int64_t ends_at;       /* 0 unless link_end_soon */
    uint32_t owed_weight;
    uint8_t condition; /* a convene_peer_condition, as of the latest failed attempt */
    uint8_t refusal;   /* an enum refusal, likewise */

    bool is_pinned;  /* kept open always; if it has ended, it knocks for a successor */
    bool is_ended;   /* the peer is gone: messages for it are dropped */
    bool is_lost;    /* a channel broke unannounced, so a goodbye would have come */
    bool is_blamed;  /* in a verdict, and not heard since: a close does not wait for it */
    bool has_parted; /* it dialed to say goodbye, whether or not that arrived */
    bool is_pumping, owes_ack;
    bool refused_joined; /* `refused_since` counts from a time when it had joined */
    bool wants_direct, told_direct, owes_direct;

    void *upper; /* the core's, for pool_free at most */
    UT_hash_handle hh;
};

/* What a peer says of itself, once it has proved that it has the key. */
struct claim {
    int rank;
    uint64_t incarnation;
    int64_t opened_at; /* on this member's clock: no earlier than this */
    const char *host, *address;
};

struct arrival {
    const unsigned char *head;
    size_t head_size, size;
    const convene_slice *body; /* NULL if it was not wanted, or there was no memory for it */
};

struct link_owner {
    /* The link needs an address: call link_set_address, now or later. It is asked again. */
    void (*locate)(void *arg, struct link *link);
    /* Whether the peer is known to have been listening, so that a refusal means that it is gone. */
    bool (*has_joined)(void *arg, const struct link *link);
    enum refusal (*admit)(void *arg, struct link *link, const struct claim *claim);
    void (*on_open)(void *arg, struct link *link);
    /* For a while now, attempts have been turned away: by `refusal`, or else by its host. */
    void (*on_turned_away)(void *arg, struct link *link, bool had_joined);
    /* A holder of the key claimed that rank, and has other settings. */
    void (*on_misfit)(void *arg, int rank);
    void (*on_ended)(void *arg, struct link *link);
    /* Whether to give memory to a large message, of which only the head is known. */
    bool (*wants)(void *arg, struct link *link, const struct arrival *arrival);
    /* After an error the channel is broken off; after CONVENE_ENOMEM the message comes again. */
    int (*on_message)(void *arg, struct link *link, const struct arrival *arrival);
    /* This member cannot go on. */
    void (*on_failure)(void *arg, int status, const char *text);
    const char *(*setting)(void *arg, const char *key);
};

struct link_options {
    int rank, members;
    const char *job, *host;
    bool encrypt, loopback_only;
    bool direct_only; /* data waits for the direct route rather than take the base one */
    bool preconnect;
    int connections;  /* beyond so many, idle channels are closed */
    int64_t patience; /* how long a link keeps trying when nothing new asks for it */
};

struct route_port {
    struct port port;
    struct links *links;
};

struct links {
    struct loop *loop;
    struct link_options options;
    const struct link_owner *owner;
    void *arg;
    struct route_port ports[ROUTES];
    bool direct_is_ready;
    bool is_hasty; /* it is leaving, and takes one refusal for an answer */
    bool has_key;
    unsigned char key[LINK_KEY_SIZE];
    uint64_t incarnation;
    int64_t opened_at;
    struct link *table;
    convene_channel *strangers; /* accepted and not authenticated, oldest first */
    convene_channel *open;      /* in the order in which to consider parking them */
    int stranger_count, open_count;
    struct timer tidy;
    int64_t quiet_until; /* refusals are not logged */
    char *starvation;    /* what a transport lacked, unless a channel has opened since */
    bool must_shed;      /* every idle channel, at the next tidying */
    char *last_refusal;  /* whom this member last turned away, and why */
};

/* All of a context's links. The options' texts outlive them. */
int links_init(struct links *links, struct loop *loop, const struct link_options *options,
               const struct link_owner *owner, void *arg, convene_error *error);
int links_open_route(struct links *links, enum route route, const convene_transport *transport,
                     void *arg, convene_error *error);
/* Until then every handshake is put off. */
void links_set_key(struct links *links, const unsigned char *key);
/* The direct transport has its variant, and can be used. */
void links_enable_direct(struct links *links);
/* Sends the acknowledgements that are owed, without their delay. */
void links_acknowledge(struct links *links);
/* Withdraws the optional messages of abandoned records. */
void links_prune(struct links *links);
/* Ends every link and closes the transports; then frees the links. Neither calls the owner. */
void links_stop(struct links *links);
void links_close(struct links *links);
/* "" where the transport has none. */
const char *links_address(const struct links *links, enum route route);

#define LINKS_EACH(link, links) \
    for (struct link *link = (links)->table; (link); (link) = (link)->hh.next)

static inline struct link *link_find(const struct links *links, int rank) {
    struct link *link;
    HASH_FIND_BYHASHVALUE(hh, links->table, &rank, sizeof rank, (unsigned)rank, link);
    return link;
}
/* Makes it if need be; NULL if memory ran out. */
struct link *link_get(struct links *links, int rank);
int link_set_address(struct link *link, const char *address);

/* Takes the message over. */
void link_post(struct link *link, enum lane lane, struct message *message);
/* A message whose head is just its type, with the writer's bytes, which are released. */
int link_send(struct link *link, enum lane lane, uint8_t type, struct writer *body);

/* Someone waits for this peer: connect, or ask for a sign of life. */
void link_probe(struct link *link);
void link_pin(struct link *link, bool pinned);
/* Dials afresh, even beside a channel that is open. */
void link_knock(struct link *link);
/* Holds the first attempt back. */
void link_defer(struct link *link, int64_t delay);
/* Looks for a frame without the poller, if the transport can. */
bool link_poll(struct link *link);
/* The peer is gone. The second gives what is on its way a moment to arrive. */
void link_end(struct link *link);
void link_end_soon(struct link *link);
/* Starts an ended link afresh, for the peer's successor. */
void link_revive(struct link *link);

static inline bool link_is_open(const struct link *link) { return link->paths[ROUTE_BASE].open; }
/* For how long a probe has had no answer. */
int64_t link_silence(const struct link *link);
convene_peer_condition link_condition(const struct link *link);
/* Whether every message of the lane that somebody still needs has been acknowledged. */
bool link_is_flushed(const struct link *link, enum lane lane);
const char *refusal_text(enum refusal refusal);

#endif
