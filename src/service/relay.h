/* A relay handles the submissions on one member of one group.
 *
 * They climb the tree of topology/span.h. Every member on the way keeps an item until its answer
 * has come back, and sends it again by another way if the next member fails. A sender has a fixed
 * number of slots, and uses one again only after its answer. So rank 0 recognizes a repeat by the
 * latest item of each slot, and nobody holds more items than the members below it have slots. */
#ifndef SERVICE_RELAY_H
#define SERVICE_RELAY_H

#include "service/request.h"

enum { SLOTS = 256 };

struct record {
    struct ticket ticket;
    convene_slice whole, data;
    const char *topic;
};

/*   on the way:  QUEUED <-> SENT -> OWED
 *   at rank 0:   SERVING -> OWED <-> KEPT
 * Each but KEPT is a list. */
enum relayed_state { RELAYED_QUEUED, RELAYED_SENT, RELAYED_OWED, RELAYED_SERVING, RELAYED_KEPT };

struct relayed {
    struct ticket ticket;
    struct relay *relay;
    enum relayed_state state;
    struct rankset askers; /* are owed its answer */
    convene_slice record;  /* is kept while it is on the way */
    int to;                /* is the member that it was last sent to */
    bool was_sent, was_bounced;
    bool is_latest; /* at rank 0, it is the latest of its slot */
    uint32_t restarts;
    int64_t watch_until;
    convene_request *request;
    enum outcome outcome;
    int code;
    convene_slice reply;
    struct relayed *prev, *next;
    UT_hash_handle hh;
};

struct relay {
    struct group_services *home;
    convene_context *context;
    struct relayed *items;  /* are those on the way, by ticket */
    struct relayed *latest; /* has the latest item of each slot, at rank 0 */
    struct relayed *lists[RELAYED_KEPT];
    struct timer flush, answer, watch;

    bool is_placed;         /* the group is made, and the following three are known */
    int root;               /* the group's rank 0 */
    bool is_top;            /* this member is rank 0 or a child of it */
    bool is_holding;        /* it has children, and is not rank 0 */
    struct rankset shunned; /* are the collectors that have turned submissions back */
    int64_t shunned_until;  /* they are passed over until this time */
    int64_t leave_by;       /* is when the earliest window of the queued items ends */
    size_t queued_count, queued_size;

    struct submission *backlog; /* are this member's own that wait for a slot */
    /* These are its own that have a slot and wait, in order, for rank 0's return. */
    struct submission *parked;
    size_t backlog_size, flying_size;
    int flying_count;
    struct slot *slots;
    int slot_count;
};

/* These are in relayed.c, which keeps the items and sends their answers. */
struct relay *relay_of(struct group_services *home);
/* Returns false if the record is malformed. */
bool read_record(convene_slice bytes, int members, struct record *record);
/* Makes an item in the state KEPT and in no table. Returns NULL without memory. */
struct relayed *relayed_new(struct relay *relay, const struct ticket *ticket);
void relayed_move(struct relayed *item, enum relayed_state state);
void relayed_free(struct relayed *item);
int relayed_add_asker(struct relayed *item, int rank);
/* The caller has set the item's code and reply. */
void relayed_answer(struct relayed *item, enum outcome outcome);
void relay_send_answers(struct relay *relay);

/* These are in relay.c, which sends items up. */
void relay_init_timers(struct relay *relay);
void relay_place(struct relay *relay);
/* Takes a record that may be held for `slack` in all. */
int relay_take(struct relay *relay, const struct record *record, int from, int64_t slack);
/* Schedules the sending of what is queued, which may be held for that long. */
void relay_expect_flush(struct relay *relay, int64_t slack);
void relay_on_bounce(struct relay *relay, int from);
void relay_on_ended(struct relay *relay, int rank);
/* Tells the senders of this member's items to take another way. */
void relay_bounce(struct relay *relay);
int relay_send_bounce(convene_context *context, int rank, const struct group_id *id);
bool relay_drain(struct relay *relay);

/* These are in submit_server.c, and run on rank 0. */
int server_take(struct relay *relay, const struct record *record, int from);
void server_forget_predecessors(struct relay *relay);

/* These are in submit.c, and run on the sender. */
/* Sends the parked submissions again, and gives slots to those that wait for one. */
void submissions_admit(struct relay *relay);
/* Handles the answer to one of this member's own submissions. */
void submission_on_answer(struct relay *relay, const struct relayed *item);
bool submissions_are_pending(const struct relay *relay);
/* Returns where a submission's code is, or NULL for an operation of another kind. */
const int *submission_code(const convene_op *op);

#endif
