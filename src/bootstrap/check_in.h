/* The members of a host check in with rank 0 together.
 *
 * They meet at a Unix socket. The first to come is the delegate, and the others are its guests. The
 * delegate takes their address records to rank 0, and fetches the addresses that they need.
 *
 * Invariant: a guest that lacks rank 0's acceptance or an address dials rank 0 itself, or has a
 * timer to do so. A delegate can therefore delay a guest, but neither hide it nor refuse it. */
#ifndef BOOTSTRAP_CHECK_IN_H
#define BOOTSTRAP_CHECK_IN_H

#include "bootstrap/bootstrap.h"

/* This many members or hosts check in at once, and the others follow CHECK_IN_GAP apart. */
enum { CHECK_INS_AT_ONCE = 256 };
#define CHECK_IN_GAP (100 * MICROSECOND)

struct check_in {
    struct bootstrap *bootstrap;
    enum { CHECK_IN_WAITING, CHECK_IN_GUEST, CHECK_IN_DELEGATE, CHECK_IN_ALONE } role;
    struct port *port; /* is the base transport's port, or `own_port` */
    struct port own_port;
    /* These are the ranks whose addresses it lacks, until it has a link to rank 0. */
    struct rankset wanted;
    struct timer timer;
    int64_t met_at;
    bool is_dialing;

    void *delegate; /* is set only on a guest */
    bool is_accepted;

    struct guest *guests; /* is set only on a delegate */
    int guest_count;
    struct rankset asked; /* are the ranks whose addresses rank 0 has been asked for */
    bool awaits_answer;
    int64_t send_at; /* is 0 unless there is something to tell rank 0 */
};

static inline int64_t check_in_pace(int place) {
    return MAX(place - CHECK_INS_AT_ONCE, 0) * CHECK_IN_GAP;
}

static inline struct link *check_in_root(const struct check_in *check_in) {
    return link_find(check_in->bootstrap->links, 0);
}

/* Sends a note to a guest or to the delegate. Without memory it is lost, and the guest checks in
 * alone when its timer fires. */
static inline void check_in_tell(const struct check_in *check_in, void *peer, wire_layout *layout,
                                 const void *message) {
    struct writer note = {.pool = check_in->wanted.pool};
    wire_encode(&note, layout, message);
    if (!note.failed) check_in->port->transport.tell(check_in->port->self, peer, &note.bytes);
    slice_drop(&note.bytes);
}

/* delegate.c */
/* Computes the HMAC which shows that the record is from a holder of the key, or zeros if the job
 * has none. Returns false on an error. */
bool delegate_proof(const struct links *links, const struct address_record *record,
                    unsigned char proof[KEY_SIZE]);
void delegate_on_heard(struct check_in *check_in, void *peer, const convene_slice *note);
void delegate_review(struct check_in *check_in);
int delegate_on_answer(struct check_in *check_in, struct link *link, const struct arrival *arrival);
void delegate_free(struct check_in *check_in);

#endif
