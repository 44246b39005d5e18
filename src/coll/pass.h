/* What the machines of one call share: a slot for each message that this member is to get in one
 * pass over the group, and the means to send on what the slots hold.
 *
 * Slot 0 is this member's own input. The others follow in the order of their offsets, without
 * gaps. Sender and offsets are fixed beforehand, so a message only names its slot. */
#ifndef COLL_PASS_H
#define COLL_PASS_H

#include "coll/blocks.h"
#include "coll/coll.h"
#include "coll/places.h"

/* Whose message it is. These numbers travel. */
enum lane { LANE_UP, LANE_DOWN, LANE_DOUBLING, LANE_RING, LANES };

struct slot {
    convene_slice body; /* holds a reference */
    int from;           /* a rank */
    int first, count;   /* the offsets that it speaks for */
    bool filled;
};

struct pass {
    struct pool *pool;
    const struct coll_actions *out; /* during an event */
    struct coll_call call;
    convene_combine_fn combine;
    void *combine_arg;
    convene_slice own; /* records, or an allreduce's running value; holds a reference */
    struct places places;
    struct blocks blocks;

    struct slot *slots;
    int slot_count;
    struct {
        int first, count;
    } lanes[LANES];
    convene_slice *load; /* of the next send; behind the slots */
    size_t load_count;

    struct slot *first_slots; /* during the second pass: results still point into them */
    int first_slot_count;
};

/* Copies the input. Also after a failure, pass_close is due. */
int pass_init(struct pass *pass, struct pool *pool, const struct coll_call *call,
              const struct coll_input *input);
void pass_close(struct pass *pass);
/* Begins the first pass, or else the second, with room for so many messages. A member whose
 * blocks do not go to everyone keeps those of `span` offsets. */
int pass_open(struct pass *pass, int messages, int span);
/* Between the passes of an allgather over hosts of one size: renumbers the positions. */
int pass_make_stripes(struct pass *pass);
/* Adds a slot for the offsets from `first` up to `end`. A lane's slots are consecutive. */
void pass_expect(struct pass *pass, enum lane lane, int from, int first, int end);

/* Whether the message belongs to the second pass, and this member is still in the first. */
bool pass_is_early(const struct pass *pass, const struct coll_tag *tag);
/* Checks a message and files it. Returns its slot, 0 for a repeat, or CONVENE_EPROTOCOL. */
int pass_file(struct pass *pass, int from, const struct coll_tag *tag, const convene_slice *body,
              enum lane *lane);
/* Whether the member at that offset is known to have made the call. */
bool pass_knows_started(const struct pass *pass, int offset);
/* Folds a slot's value into this member's, and lets the slot's go. */
void pass_combine(struct pass *pass, int slot);

/* A message is loaded from filled slots and then sent. */
void pass_load_slot(struct pass *pass, int slot);
void pass_load_part(struct pass *pass, int slot, int first, int end);
/* All offsets below `end`. */
void pass_load_below(struct pass *pass, int end);
/* `index` counts the receiver's slots of that lane. */
void pass_send(struct pass *pass, int to, enum lane lane, int index, bool expected);

#endif
