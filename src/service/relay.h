/* Submissions on one member of one group.
 *
 * They climb the tree of base/span.h. Every member on the way keeps a parcel until its answer has
 * come back, and sends it again by another way if the next member fails. A sender has a fixed
 * number of slots, and uses one again only after its answer. So rank 0 tells a repeat from the
 * latest parcel of each slot, and nobody holds more parcels than the members below have slots. */
#ifndef SERVICE_RELAY_H
#define SERVICE_RELAY_H

#include "service/request.h"

enum { SLOTS = 256 };

struct ticket {
    uint32_t origin, slot;
    uint64_t incarnation;
    uint64_t serial; /* the three above name a slot */
};

/* A submission as it travels. Then come the topic, and the data as a padded blob. */
enum {
    RECORD_ORIGIN = 0,
    RECORD_SLOT = 4,
    RECORD_INCARNATION = 8,
    RECORD_SERIAL = 16,
    TICKET_SIZE = 24,
    RECORD_LIFE = 24, /* its sender's */
    RECORD_ROOT_LIFE = 28,
    RECORD_PATIENCE = 32,
    RECORD_SIZE = 40
};

struct record {
    struct ticket ticket;
    convene_slice whole, data;
    const char *topic;
};

/* Where a member sends, in the order of preference. */
enum way { WAY_COLLECTOR, WAY_BACKUP, WAY_ROOT, WAYS };

/*   on the way:  QUEUED <-> SENT -> OWED
 *   at rank 0:   SERVING -> OWED <-> KEPT
 * Each but KEPT is a list. */
enum parcel_state { PARCEL_QUEUED, PARCEL_SENT, PARCEL_OWED, PARCEL_SERVING, PARCEL_KEPT };

struct parcel {
    struct ticket ticket;
    struct relay *relay;
    enum parcel_state state;
    struct rankset askers; /* who are owed its answer */
    convene_slice record;  /* on the way */
    enum way way;
    bool was_sent, was_bounced;
    bool is_latest; /* of its slot, at rank 0 */
    uint32_t life;
    int64_t watch_until;
    convene_request *request;
    enum outcome outcome;
    int code;
    convene_slice reply;
    struct parcel *prev, *next;
    UT_hash_handle hh;
};

struct relay {
    struct group_services *home;
    convene_context *context;
    struct parcel *parcels; /* on the way, by ticket */
    struct parcel *latest;  /* at rank 0, by slot */
    struct parcel *lists[PARCEL_KEPT];
    struct timer flush, answer, watch;

    bool is_placed;  /* the group is made, and the following four are known */
    int ways[WAYS];  /* a way that does not exist is rank 0 */
    bool is_top;     /* rank 0 or a child of it */
    bool is_holding; /* it has children, and is not rank 0 */
    int64_t shunned_until[WAYS];
    int64_t leave_by; /* the end of the earliest window among those queued */
    size_t queued_count, queued_size;

    struct submission *backlog; /* own, waiting for a slot */
    size_t backlog_size, flying_size;
    int flying_count;
    struct slot *slots;
    int slot_count;
};

/* parcel.c: parcels, and their answers. */
struct relay *relay_of(struct group_services *home);
void relay_free(struct relay *relay);
/* False at the end of a batch, or if the reader failed. */
bool read_record(struct reader *reader, const convene_slice *whole, int members,
                 struct record *record);
/* In the state KEPT, and in no table. NULL without memory. */
struct parcel *parcel_new(struct relay *relay, const struct ticket *ticket);
void parcel_move(struct parcel *parcel, enum parcel_state state);
void parcel_free(struct parcel *parcel);
int parcel_add_asker(struct parcel *parcel, int rank);
/* Its code and reply are set. */
void parcel_answer(struct parcel *parcel, enum outcome outcome);
void relay_send_answers(struct relay *relay);
int relay_on_message(convene_context *context, int from, uint8_t type, const struct group_id *id,
                     const convene_slice *body);

/* relay.c: the way up. */
void relay_init_timers(struct relay *relay);
void relay_place(struct relay *relay);
/* Takes a record that may be held for `slack` in all. */
int relay_take(struct relay *relay, const struct record *record, int from, int64_t slack);
/* Something is to be sent, and may be held for that long. */
void relay_expect_flush(struct relay *relay, int64_t slack);
void relay_on_bounce(struct relay *relay, int from);
void relay_on_ended(struct relay *relay, int rank);
/* Tells those whose parcels it holds to go another way. */
void relay_bounce(struct relay *relay);
bool relay_drain(struct relay *relay);

/* desk.c: rank 0. */
int desk_take(struct relay *relay, const struct record *record, int from);
void desk_forget_predecessors(struct relay *relay);

/* submit.c: the sender. */
/* Gives slots to those that wait for one, as far as there are any. */
void submissions_admit(struct relay *relay);
/* The answer to one of this member's own. */
void submission_on_answer(struct relay *relay, const struct parcel *parcel);
bool submissions_are_pending(const struct relay *relay);
/* Where a submission's code is; NULL for an operation of another kind. */
const int *submission_code(const convene_op *op);

#endif
