/* Stands in for the library above a transport: nodes in one process, which send numbered frames
 * and check each upcall against the contract of convene/transport.h. */
#ifndef SUPPORT_RIG_H
#define SUPPORT_RIG_H

#include "base/port.h"
#include "support/test.h"

enum { RIG_NODES = 4, RIG_ENDS = 80, RIG_KEPT = 400 };

struct end;
typedef void end_fn(struct end *end);

/* This is the library's end of a channel. It lasts as long as its node. */
struct end {
    struct node *node;
    void *connection; /* NULL once disconnected */
    bool up, closed;
    convene_peer_condition condition;
    char cause[1024];
    int queued, sent, left, received, placed;
    convene_slice place; /* the latest answer of place, without a reference */
    end_fn *on_up, *on_place, *on_received, *on_sent, *on_closed;
    struct end *other; /* for those functions */
};

struct node {
    struct port port; /* comes first, so that the host's pointer leads here */
    struct loop loop;
    struct test_heap heap;
    const char *const *settings; /* keys and values in turn, then NULL */
    bool keyless;
    bool refuses;     /* it refuses every connection */
    bool paused;      /* rig_turn leaves it out */
    bool keeps;       /* holds every body, and checks it again at the close */
    struct end model; /* every new end starts as a copy */
    bool may_call_up; /* inside ready, progress or poll, and no deeper in the transport */
    int unsent;       /* counts the frames without a `sent` */
    int end_count, kept_count, starvations;
    struct end ends[RIG_ENDS];
    struct {
        convene_slice body;
        uint32_t number;
    } kept[RIG_KEPT];
    convene_error failure; /* is what the transport gave to `failed` */
    char log[4096];
};

struct rig {
    struct node nodes[RIG_NODES];
    void (*turn)(void); /* may be NULL */
};

/* Set `settings`, `keyless` and `heap.fail_at` first. A failure leaves nothing to close. */
int node_open(struct rig *rig, int rank, const convene_transport *transport, void *arg,
              convene_error *error);
/* Checks that every frame came back and that no memory is left. Does nothing unless it is open. */
void node_close(struct node *node);
const char *node_address(struct node *node);
int node_connect(struct node *node, int rank, const char *address, struct end **end,
                 convene_error *error);

/* Returns false if the node has no memory for it. */
bool end_send(struct end *end, size_t head_size, size_t body_size, size_t slice_count);
void end_disconnect(struct end *end);
void end_poll(struct end *end);
convene_peer_condition end_condition(struct end *end);
/* Writes the bytes of the frame with that number, for tests that write frames themselves. */
void frame_fill(uint32_t number, unsigned char *head, size_t head_size, unsigned char *body,
                size_t body_size);

struct rig *rig_new(void);
void rig_free(struct rig *rig);
/* Makes one round of progress on every node, after sleeping a little if none is due. */
void rig_turn(struct rig *rig);
void rig_run_for(struct rig *rig, int64_t duration);
/* Connects `from` to `to`, at its own address if that is NULL, and passes one frame that way. */
void rig_join(struct rig *rig, int from, int to, const char *address, struct end **dialer,
              struct end **acceptor);
int64_t rig_now(void);

#define RIG_UNTIL(rig, condition)                                                \
    for (int64_t give_up = rig_now() + 30 * SECOND; !(condition); rig_turn(rig)) \
        if (rig_now() > give_up) fail_msg("never came true: %s", #condition)

#endif
