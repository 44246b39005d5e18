/* Submissions on one member of one group.
 *
 * They climb the tree of topology/span.h. Every member on the way keeps an item until its answer
 * has come back, and sends it again by another way if the next member fails. A sender has a fixed
 * number of slots, and uses one again only after its answer. So rank 0 tells a repeat from the
 * latest item of each slot, and nobody holds more items than the members below have slots. */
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
    struct rankset askers; /* who are owed its answer */
    convene_slice record;  /* on the way */
    int to;                /* to whom it was last sent */
    bool was_sent, was_bounced;
    bool is_latest; /* of its slot, at rank 0 */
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
    struct relayed *items;  /* on the way, by ticket */
    struct relayed *latest; /* at rank 0, by slot */
    struct relayed *lists[RELAYED_KEPT];
    struct timer flush, answer, watch;

    bool is_placed;         /* the group is made, and the following three are known */
    int root;               /* the group's rank 0 */
    bool is_top;            /* rank 0 or a child of it */
    bool is_holding;        /* it has children, and is not rank 0 */
    struct rankset shunned; /* collectors that have turned submissions back, ... */
    int64_t shunned_until;  /* ... which are passed over until then */
    int64_t leave_by;       /* the end of the earliest window among those queued */
    size_t queued_count, queued_size;

    struct submission *backlog; /* own, waiting for a slot */
    struct submission *parked;  /* own, in their slots and in order, waiting for rank 0's return */
    size_t backlog_size, flying_size;
    int flying_count;
    struct slot *slots;
    int slot_count;
};

/* relayed.c: items, and their answers. */
struct relay *relay_of(struct group_services *home);
/* False if it is malformed. */
bool read_record(convene_slice bytes, int members, struct record *record);
/* In the state KEPT, and in no table. NULL without memory. */
struct relayed *relayed_new(struct relay *relay, const struct ticket *ticket);
void relayed_move(struct relayed *item, enum relayed_state state);
void relayed_free(struct relayed *item);
int relayed_add_asker(struct relayed *item, int rank);
/* Its code and reply are set. */
void relayed_answer(struct relayed *item, enum outcome outcome);
void relay_send_answers(struct relay *relay);

/* relay.c: the way up. */
void relay_init_timers(struct relay *relay);
void relay_place(struct relay *relay);
/* Takes a record that may be held for `slack` in all. */
int relay_take(struct relay *relay, const struct record *record, int from, int64_t slack);
/* Something is to be sent, and may be held for that long. */
void relay_expect_flush(struct relay *relay, int64_t slack);
void relay_on_bounce(struct relay *relay, int from);
void relay_on_ended(struct relay *relay, int rank);
/* Tells those whose items it holds to go another way. */
void relay_bounce(struct relay *relay);
bool relay_drain(struct relay *relay);

/* submit_server.c: rank 0. */
int server_take(struct relay *relay, const struct record *record, int from);
void server_forget_predecessors(struct relay *relay);

/* submit.c: the sender. */
/* Sends those that are parked again, and gives slots to those that wait for one. */
void submissions_admit(struct relay *relay);
/* The answer to one of this member's own. */
void submission_on_answer(struct relay *relay, const struct relayed *item);
bool submissions_are_pending(const struct relay *relay);
/* Where a submission's code is; NULL for an operation of another kind. */
const int *submission_code(const convene_op *op);

#endif
