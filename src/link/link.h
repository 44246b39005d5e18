/* A link carries ordered, exactly-once, authenticated messages between two members, over any
 * transport.
 *
 * A link outlives its channels, which are its connections. It has two lanes, each ordered in
 * itself, so that no amount of data holds up control messages. Control goes by the base transport.
 * Data goes by the last route that is open, which may be the direct transport, or shared memory on
 * one host. A link is made when it is first needed, and lasts as long as its context. */
#ifndef LINK_LINK_H
#define LINK_LINK_H

#include "base/codec.h"
#include "base/port.h"
#include "base/table.h"
#include "link/keyring.h"
#include "link/message.h"
#include "wire/frame.h"
#include "wire/members.h"

enum lane { LANE_CONTROL, LANE_DATA, LANES };
enum route { ROUTE_BASE, ROUTE_DIRECT, ROUTE_SHARED, ROUTES };

/*   NEW -> OPEN <-> PARKED, BROKEN, HUNG_UP or CLOSING;  any state -> ENDED -> NEW
 *
 * The four in the middle say how the latest connection ended, which the failure detector weighs.
 * The lifeline may end before the channel does, so a channel can be open in HUNG_UP and CLOSING.
 * Invariant: an ENDED link has no message and no open channel. */
enum link_state {
    LINK_NEW,
    LINK_OPEN,
    LINK_PARKED,  /* both ends agreed to close an idle channel */
    LINK_BROKEN,  /* a reset or an error broke it, which a firewall may have caused */
    LINK_HUNG_UP, /* the peer's end was closed in order, and nothing announced that */
    LINK_CLOSING, /* the peer said on the lifeline that it is leaving */
    LINK_ENDED    /* the peer is gone, and messages for it are dropped */
};

/* A stream is one lane, in both directions. A message of n bytes takes n + 1 positions, and the
 * first is at 1. */
struct stream {
    struct message *first, *last; /* these list the messages that are not acknowledged yet */
    struct message *cursor;       /* is the message that the next frame is made of */
    uint64_t cursor_offset;       /* is the byte at which that frame begins */
    uint64_t next_start;
    uint64_t furthest;     /* all before this position has been sent at least once */
    uint64_t acknowledged; /* the peer has all before this position */

    uint64_t receiving;        /* is the position of the message that is due next */
    uint64_t received;         /* how many of its bytes are here */
    struct assembly *assembly; /* exists only while that message comes in several frames */
};

/* A path has the channels of one route, and the attempts to make one. */
struct path {
    convene_channel *open;
    convene_channel *dial;
    char *address;
    int64_t due;    /* is the time of the next attempt, or of the next check on this one */
    uint32_t epoch; /* counts the channels, so that both ends agree on the newest */
    int attempts;
};

/* This tracks the use of the direct route. */
struct direct {
    bool is_wanted;
    bool is_told, is_owed; /* this member's direct address has been told to the peer, or is owed */
    int64_t stalled_since; /* no data has been acknowledged since then, or it is 0 */
    int64_t answered_at;   /* is when the peer was seen to be alive meanwhile, or 0 */
};

/* This says how the latest attempt to make a base channel failed. It is all zeros once one is
 * open. */
struct attempt {
    uint8_t condition;     /* a convene_peer_condition */
    uint8_t refusal;       /* an enum refusal */
    int64_t refused_since; /* every attempt since then was refused; it is 0 if this one was not */
};

/* These count from the link's beginning. */
struct link_counts {
    uint64_t sent, received; /* count the bytes of messages */
    uint64_t resent;         /* counts the frames that were sent again */
};

struct link {
    int rank;
    enum link_state state;
    struct links *links;
    uint64_t incarnation; /* is 0 until it is known */
    uint64_t session, peer_session;
    char *host;
    char *cause; /* why the latest attempt failed */
    struct stream streams[LANES];
    struct path paths[ROUTES];
    struct attempt attempt;
    struct direct direct;
    struct link_counts counts;
    /* These belong to link_time_round_trip; the second is 0 until the answer. */
    int64_t timed_at, round_trip;
    convene_channel *lifeline;
    struct timer review;
    /* This is stopped when a frame carries the acknowledgement, so that it wakes nobody. */
    struct timer ack;

    int64_t wanted_until;
    int64_t lifeline_due; /* is the time of the next attempt to make a lifeline */
    int64_t asked_at;     /* is the time of the oldest probe without an answer, or 0 */
    int64_t pinged_at;    /* is 0 if it was never pinged */
    int64_t cut_at;       /* is when its host was last seen not to answer, or 0 */
    int64_t claimed_at;   /* is when another process claimed that rank, or 0 */
    int64_t ends_at;      /* is 0 unless link_end_soon was called */
    uint64_t clock_lag;   /* is this member's stamp minus the peer's, taken from a quick message */
    uint64_t lag_read_at; /* is when that message came */
    uint32_t owed_weight; /* is 0 unless an acknowledgement is owed */
    uint32_t unshared;    /* the weight of the data since shared memory was last dialed */
    bool is_pinned;       /* it is kept open; once it has ended, it redials for a successor */
    bool is_pumping;
    bool lacks_frames; /* memory ran out for some frames, and the peer has yet to resend them */
    bool is_halted;    /* a message has lost its body, so nothing more is sent */

    void *upper; /* belongs to the engine; the link only frees it */
    UT_hash_handle hh;
};

/* A claim is what a peer says of itself, once it has proved that it has the key. */
struct claim {
    uint64_t incarnation;
    const struct ready *ready;
    bool was_complete; /* this member knew that all had joined, before the peer made the claim */
    bool is_dialed;    /* it listens at the address of its rank */
    int64_t asked_at;  /* is a time before the peer made the claim, with stalls counted */
    uint32_t detail;   /* the owner sets this to go with a refusal */
};

struct arrival {
    const unsigned char *head;
    size_t head_size, size;
    const convene_slice *body; /* is NULL if it was not wanted, or there was no memory for it */
};

struct link_owner {
    /* Asks for the link's address. Call link_set_address, now or later. The question is
     * repeated. */
    void (*locate)(void *arg, struct link *link);
    struct standing (*standing)(void *arg);
    enum refusal (*admit)(void *arg, struct link *link, struct claim *claim);
    void (*on_open)(void *arg, struct link *link, const struct standing *standing);
    /* A base channel broke or could not be made; `attempt` says how. */
    void (*on_broken)(void *arg, struct link *link);
    /* Another process of that rank listens at the peer's address. Unless `age` is 0, that holds
     * only if a process of that age is too young to be the peer. */
    void (*on_replaced)(void *arg, struct link *link, int64_t age);
    /* The peer says that this restart count belongs to an earlier process of this rank. */
    void (*on_stale)(void *arg, uint32_t restarts);
    /* A holder of the key claimed that rank, and has other settings. */
    void (*on_misfit)(void *arg, int rank);
    /* A transport has run out of descriptors; see links_starvation. */
    void (*on_starved)(void *arg);
    /* The link's messages are lost, since it has ended or the peer has started its end afresh. */
    void (*on_ended)(void *arg, struct link *link);
    /* Tells whether to give memory to a large message, of which only the head is known. */
    bool (*wants)(void *arg, struct link *link, const struct arrival *arrival);
    /* Tells whether such a message has a place of its own to be received in. The slice holds no
     * reference. */
    bool (*place)(void *arg, struct link *link, const struct arrival *arrival,
                  convene_slice *place);
    /* Delivers a message. An error breaks the channel, and after CONVENE_ENOMEM the message comes
     * again. */
    int (*on_message)(void *arg, struct link *link, const struct arrival *arrival);
    /* An observer asks for the job's state and that member's links. Call observer_answer once, now
     * or later. */
    void (*on_question)(void *arg, convene_channel *channel, int rank);
    /* This member cannot go on. */
    void (*on_failure)(void *arg, int status, const char *text);
    const char *(*setting)(void *arg, const char *key);
    const struct observer_role *observers; /* comes from link/observer.h */
};

struct link_options {
    int rank, members;
    const char *job, *host;
    enum encryption encrypt;
    bool loopback_only; /* only this user's processes on loopback are admitted */
    bool direct_only;   /* data waits for the direct route rather than take the base one */
    bool shared_memory;
    bool preconnect, rejoin;
    int connections; /* beyond so many, idle channels are closed */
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
    bool is_leaving;
    bool is_new;                /* no channel has opened yet */
    const struct keyring *keys; /* is NULL until they are known */
    bool has_chosen_cipher, favours_ocb;
    uint64_t incarnation;
    uint64_t sessions; /* is the latest session that was given to a link */
    struct link *table;
    /* This lists the frames that a transport has and that point into lent memory. */
    struct outgoing *lent;
    convene_channel *unauthenticated; /* accepted channels, oldest first */
    convene_channel *open; /* lists them in the order in which to consider parking them */
    int unauthenticated_count, open_count;
    struct timer tidy;
    int64_t quiet_until; /* refusals are not logged until then */
    char *starvation;    /* says what a transport lacked most recently */
    int64_t starved_at;  /* is when that was */
    bool must_shed;      /* the next tidying closes every idle channel */
    char *last_refusal;  /* whom this member last turned away, and why */
};

/* These act on all of a context's links. The options' texts must outlive them. */
void links_init(struct links *links, struct loop *loop, const struct link_options *options,
                const struct link_owner *owner, void *arg);
int links_open_route(struct links *links, enum route route, const convene_transport *transport,
                     void *arg, convene_error *error);
/* Every handshake is put off until this is called. The keys must outlive the links. */
void links_set_keys(struct links *links, const struct keyring *keys);
/* Call this once the direct transport has its provider, and can be used. */
void links_enable_direct(struct links *links);
/* Sends the acknowledgements that are owed, without their delay. */
void links_acknowledge(struct links *links);
/* Withdraws the optional messages of abandoned records. */
void links_prune(struct links *links);
/* Afterwards no link and no transport touches that loan's memory. The second is for messages that
 * wait elsewhere, and ends the link if memory runs out. */
void links_recall(struct links *links, const convene_buffer *loan);
void link_recall(struct link *link, struct message *first, const convene_buffer *loan);
/* The first ends every link and closes the transports, and the second frees the links. Neither
 * calls the owner. */
void links_stop(struct links *links);
void links_close(struct links *links);
/* Returns "" if the transport has no address. */
const char *links_address(const struct links *links, enum route route);
void links_own_record(const struct links *links, struct address_record *record);

/* Returns what a transport lacks at present, or NULL. */
static inline const char *links_starvation(const struct links *links) {
    return links->loop->now - links->starved_at <= STALE_AFTER ? links->starvation : NULL;
}

#define LINKS_EACH(link, links) \
    for (struct link *link = (links)->table; (link); (link) = (link)->hh.next)

static inline struct link *link_find(const struct links *links, int rank) {
    struct link *link;
    HASH_FIND_BYHASHVALUE(hh, links->table, &rank, sizeof rank, (unsigned)rank, link);
    return link;
}
/* Makes the link if it is missing. Returns NULL if memory runs out. */
struct link *link_get(struct links *links, int rank);
int link_set_address(struct link *link, const char *address);

/* Takes ownership of the message. */
void link_post(struct link *link, enum lane lane, struct message *message);
/* Tells whether data of that size would now go to the transport whole, and uncopied if it is
 * lent. */
bool link_can_borrow(const struct link *link, size_t size);
/* Posts a message whose head is just its type, on the control lane. A NULL link gives
 * CONVENE_ENOMEM. */
int link_send(struct link *link, uint8_t type, wire_layout *layout, const void *content);
/* Decodes a message that has come, as wire_decode does. */
int link_decode(const struct link *link, const struct arrival *arrival, wire_layout *layout,
                void *message);

/* Says that someone waits for this peer. The link connects, or pings it. */
void link_probe(struct link *link);
/* Pings the peer if a channel is open. Unlike a probe, that never makes it count as silent. */
void link_time_round_trip(struct link *link);
void link_pin(struct link *link, bool pinned);
/* Stops dialing on a link that was never open, unless it is pinned or has messages to send. */
void link_rest(struct link *link);
/* Delays the first attempt to connect. */
void link_defer(struct link *link, int64_t delay);
/* Looks for a frame without the poller, if the transport can. */
bool link_poll(struct link *link);
/* Both end the link to a peer that is gone. The second first gives what is on its way a moment to
 * arrive. */
void link_end(struct link *link);
void link_end_soon(struct link *link);
/* Makes a link that has ended or was never open ready for that process. Forgets its address. */
void link_expect(struct link *link, uint64_t incarnation);

static inline bool link_has_ended(const struct link *link) { return link->state == LINK_ENDED; }
static inline bool link_is_open(const struct link *link) { return link->paths[ROUTE_BASE].open; }
static inline enum route link_data_route(const struct link *link) {
    if (link->paths[ROUTE_SHARED].open) return ROUTE_SHARED;
    bool is_direct = link->paths[ROUTE_DIRECT].open || link->links->options.direct_only;
    return is_direct ? ROUTE_DIRECT : ROUTE_BASE;
}
/* Tells whether a dial is so far along that the peer may count its channel as open. */
bool link_is_opening(const struct link *link);
/* Returns for how long since a probe nothing has shown that the peer hears this member. */
int64_t link_silence(const struct link *link);
convene_peer_condition link_condition(const struct link *link);
/* Remembers a cut, if the transport shows one now. */
void link_note_condition(struct link *link);
/* Tells whether the link was cut lately. What was sent across a cut arrives only a while after it
 * has healed, if at all. */
static inline bool link_was_cut(const struct link *link) {
    const struct loop *loop = link->links->loop;
    return link->cut_at && loop->now - link->cut_at < 2 * loop->timing.grace;
}
static inline bool link_is_flushed(const struct link *link, enum lane lane) {
    return !link->streams[lane].first;
}
static inline bool link_has_address(const struct link *link) {
    return link->paths[ROUTE_BASE].address ||
           link->links->ports[ROUTE_BASE].port.transport.flags & CONVENE_TRANSPORT_BY_RANK;
}

/* This sums up the messages that somebody needs and that the peer has not acknowledged. */
struct undelivered {
    size_t count, size;
    int64_t needed_until;
    bool is_with_host; /* the peer's host holds them all, so they arrive without this process */
};
struct undelivered link_undelivered(const struct link *link);
const char *refusal_text(enum refusal refusal);

#endif
