/* The messages of membership, of the overlay and of wire-up. */
#ifndef WIRE_MEMBERS_H
#define WIRE_MEMBERS_H

#include "base/crypto.h"
#include "wire/frame.h"

/* A higher state replaces a lower one. From MEMBER_ENDED on it is final for that process. */
enum member_state {
    MEMBER_ALIVE = 0,
    MEMBER_SUSPECTED = 1, /* it has been silent */
    MEMBER_LOST = 2,      /* it has refused connections for `dead_after` */
    MEMBER_ENDED = 3,     /* its process is certainly gone */
    MEMBER_DECLARED = 4,  /* a host has declared it dead */
    MEMBER_LEFT = 5,
    MEMBER_STATES
};

/* A record says what is known of one rank. All zeros mean that its first process is alive. */
struct member_record {
    uint32_t restarts;
    /* This is 0 for the first process, so that the records of many ranks are equal. */
    uint64_t incarnation;
    uint32_t version; /* the process raises it to refute a suspicion or a presumed death */
    uint8_t state;
    uint8_t fate;         /* a convene_fate */
    convene_slice detail; /* a leave record; or else the address record of a restarted process */
    uint64_t host;        /* as in struct standing; 0 for the first process */
    /* The entries in the census of a process that was restarted or has left. */
    convene_slice early; /* its keys of JOINED_EARLY, one after the other */
    bool is_counted;     /* it will add none */
    bool is_starved;     /* the process says that it has run out of descriptors */
};
wire_layout wire_member_record;

/* MESSAGE_RECORDS and MESSAGE_GOODBYE are a tally of member records. MESSAGE_JOINED is a tally of
 * what members offer. The message is the struct tally. */
wire_layout wire_whole_tally;

/* MESSAGE_INVENTORY asks for the records that the sender lacks. */
struct inventory {
    bool asks;            /* the sender wants the receiver's inventory in return */
    convene_slice hashes; /* 8 bytes for each entry of the sender's table, in ascending order */
};
wire_layout wire_inventory;

/* MESSAGE_ATTACH makes two members neighbours, or ends that. */
struct attach {
    bool is_attached, is_complete;
    uint64_t digest;
};
wire_layout wire_attach;

/* MESSAGE_MULTICAST has this head. Its body is the payload, and then a `struct targets`. */
struct multicast_head {
    uint8_t kind;
    int origin;
    uint64_t id;  /* is the sender's number for it, which the answers repeat */
    int64_t wait; /* is how long a member may take, beyond the grace */
    uint64_t payload_size;
    uint32_t restarts; /* is the receiver's restart count, as the sender knows it */
    /* The head has the rest only if the multicast is revocable. */
    bool is_revocable, is_eager;
    uint8_t fanout;
    uint64_t stamp; /* the sender's clock */
    uint64_t echo;  /* the stamp of the MESSAGE_OUTDATED that this answers, or 0 */
    uint64_t bulk_id, bulk_size;
};
enum { MULTICAST_HEAD_SIZE = 40, MULTICAST_HEAD_MAX = 72 };
/* Returns the head's size. */
size_t store_multicast_head(unsigned char *at, const struct multicast_head *head);
bool load_multicast_head(const unsigned char *at, size_t size, int members,
                         struct multicast_head *head);
/* The message is a struct rankset of the members for which the receiver is to answer. */
wire_layout wire_targets;

/* The messages about a revocable multicast have a head with the type and up to three numbers. `id`
 * is that of the asker's multicast.
 *
 *   MESSAGE_OUTDATED  id, the sender's stamp
 *   MESSAGE_WITHDRAW  id
 *   MESSAGE_PULL      id, the offsets from which and up to which the bulk is wanted
 *   MESSAGE_SEGMENT   the bulk's id, the offset of the body */
enum { NUMBERS_ID = 8, NUMBERS_FIRST = 16, NUMBERS_SECOND = 24, NUMBERS_SIZE = 32 };

/* MESSAGE_ANSWER carries this. */
struct answer {
    uint64_t id;
    int64_t next_within; /* when the sender will be heard again, if it has more to say */
    struct tally *tally;
};
wire_layout wire_answer;

/* The first byte of a key of MESSAGE_JOINED. Other keys are passed on unread. */
enum {
    JOINED_HOST = 'H',  /* the member's host */
    JOINED_OFFERS = 'O' /* the providers that it offers */
};

/* With this key, MESSAGE_JOINED and the census say that some ranks began a bcast, a gather or a
 * scatter without the layout. The key gives the group's size, and how many bits the operation's
 * number had at most. */
enum { JOINED_EARLY = 'E', EARLY_MEMBERS = 1, EARLY_BITS = 5, EARLY_SIZE = 6 };
/* With this key, the census says that it has all JOINED_EARLY entries of those ranks. */
enum { CENSUS_COUNTED = 'C' };

/* MESSAGE_CENSUS carries this. */
enum census_purpose { CENSUS_NEWS, CENSUS_QUESTION, CENSUS_ANSWER };
struct census_message {
    uint8_t purpose;
    struct tally *entries;
};
wire_layout wire_census;

/* MESSAGE_ADDRESSES is a list of these. */
struct address_record {
    int rank;
    uint64_t incarnation;
    char host[WIRE_HOST_MAX], address[CONVENE_ADDRESS_MAX];
};
wire_layout wire_address_record;

/* A guest's note to its delegate is an int, the rank whose address record is wanted. MESSAGE_FETCH
 * carries a set of such ranks, as wire_targets does. */
wire_layout wire_fetch;

/* MESSAGE_CHECK_IN has a delegate's guests, and the ranks whose addresses they want.
 * MESSAGE_CHECKED_IN has those addresses that are known, and the guests that are accepted. */
struct check_ins {
    convene_slice records; /* a list of address records */
    struct rankset *ranks;
};
wire_layout wire_check_ins;

/* This is a guest's first note to its delegate. Later ones have the layout wire_fetch. */
struct introduction {
    struct address_record record;
    unsigned char proof[KEY_SIZE];
};
wire_layout wire_introduction;

/* All members agree on this once they have joined. */
struct settlement {
    char variant[128];    /* is the direct transport's provider */
    convene_slice layout; /* is encoded as in topology/layout.h */
};
wire_layout wire_settlement;

/* MESSAGE_SETTLED carries this. */
struct settled {
    convene_slice settlement;
    convene_slice addresses; /* a list of address records */
    struct tally *census;
};
wire_layout wire_settled;

#endif
