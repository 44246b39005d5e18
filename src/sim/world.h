/* The simulator's files share this. Every future event is a timer in one heap. A member's clock
 * runs ahead of the simulation's while it works, and the member gets its next turn only once the
 * simulation has caught up. */
#ifndef SIM_WORLD_H
#define SIM_WORLD_H

#include <convene/sim.h>
#include <convene/transport.h>

#include "base/rankset.h"
#include "base/timer.h"
#include "base/util.h"

enum { SIM_COUNTERS = CONVENE_SIM_REMOTE_FRAMES + 1, FIRST_PORT = 7000, PER_HOST_MAX = 50000 };

/* This is late enough to mean never, and small enough that a sum of a few does not overflow. */
#define END_OF_TIME (INT64_MAX / 8)

enum { COMPLETE_INLINE, COMPLETE_LATE, COMPLETE_MIXED };

/* Times are in nanoseconds, and rates in bytes a second. convene-sim(1) explains each. */
struct model {
    int64_t latency, bandwidth, cpu, local_latency, local_cpu, copy, wake, connect;
    int64_t per_host, cores, cyclic, by_root;
    int64_t shared_latency, shared_cpu, shared_copy;
    int64_t jitter, completions, reset_every, blind, buffer;
};

/* A packet is on its way to one end of a connection, or is in a member's inbox. */
struct packet {
    struct packet *prev, *next;
    struct end *to;
    enum { PACKET_OPENED, PACKET_FRAME, PACKET_CLOSED, PACKET_WRITABLE } kind;
    int64_t sent_at, due;
    int64_t wire_time; /* is how long it has yet to occupy the receiving host's interface */
};

struct machine {
    convene_sim *sim;
    int64_t sending_until, receiving_until;
    int64_t news_at; /* see shared_charge */
    int64_t *cores;  /* says when each core is free, or is NULL if every member has its own */
    struct member *queue;
    struct member *firsts; /* are the members that came first to a meeting, and so hold its name */
    struct timer core_free;
};

enum member_state {
    MEMBER_DOWN, /* has no context */
    MEMBER_UP,
    MEMBER_DOOMED /* is off the network, and its context is closed once no call on it is running */
};

/* This tracks a member's use of shared memory. */
struct shared {
    int epoll;     /* is -1 until it watches a descriptor */
    bool is_armed; /* is false from a wake-up until the member has had its turn */
    uint64_t started, received, ops, frames, copied; /* its counters at the latest charge */
};

struct member {
    convene_sim *sim;
    int rank;
    struct machine *machine;
    enum member_state state;
    convene_context *context;
    const convene_transport_host *host; /* is set while its transport is open */
    convene_op *shutdown;
    bool wants_close, paused, unplugged, starved;
    bool on_stack;    /* it is in a turn or in a wait, so it cannot be given a turn */
    bool in_progress; /* it is inside the convene_progress of a turn */
    bool awaited;     /* its turn came while it was on the stack */
    bool touched, queued;

    int64_t clock, delay;
    struct timer turn;
    struct timer beat; /* replaces the turn's timer while only heartbeats are due */
    struct packet *inbox;
    struct end *ends;
    convene_frame *unsent; /* are frames of connections that are gone, and still need `sent` */
    struct task *tasks, *due_tasks;
    /* `prev` and `next` link it into its machine's queue. */
    struct member *next_touched, *prev, *next;

    convene_heard_fn heard; /* is set while it is in a meeting */
    void *heard_arg;
    uint64_t meeting;
    struct member *next_first;

    struct shared shared;
    uint64_t random, fail_at;
    uint64_t counters[SIM_COUNTERS];
    char address[24];
};

struct convene_sim {
    int size;
    struct member *members;
    struct machine *machines; /* is NULL until the first start, which fixes the cluster's shape */
    struct model model;
    struct option *options;
    convene_sim_program program;
    void *arg;

    struct timers timers;
    struct timers beats; /* these heartbeats alone do not keep a run going */
    int64_t now;
    uint64_t random, digest, frames, notes;
    struct member *touched; /* were called from outside their turn, and so may be due sooner */
    struct task *tasks;
    struct cut *cuts, *firewalls;
    struct end *stalled;
    struct pool *pool; /* holds the cuts' rank sets */
    void (*buffer_drop)(convene_buffer *buffer);
    int epoll;     /* is -1 until a member watches a descriptor */
    int waits;     /* counts the nested waits */
    size_t memory; /* sums the memory of all members */
    bool freed;    /* it is kept only until the last handle gives its memory back */

    void (*trace)(const char *text, size_t size, void *arg);
    void *trace_arg;
};

static inline uint64_t sim_random(convene_sim *sim, uint64_t limit) {
    return (sim->random = hash_mix(sim->random, 0)) % limit;
}

/* Returns NULL if there is no such member. */
static inline struct member *sim_member(const convene_sim *sim, int rank) {
    return sim && rank >= 0 && rank < sim->size ? &sim->members[rank] : NULL;
}

static inline int hosts_of(const convene_sim *sim) {
    return (int)((sim->size + sim->model.per_host - 1) / sim->model.per_host);
}

static inline int host_of(const convene_sim *sim, int rank) {
    return sim->model.cyclic ? rank % hosts_of(sim) : rank / (int)sim->model.per_host;
}

static inline int64_t member_now(const struct member *member) {
    return MAX(member->clock, member->sim->now);
}

static inline void member_charge(struct member *member, int64_t time) {
    member->clock = member_now(member) + time;
    member->counters[CONVENE_SIM_CPU_TIME] += (uint64_t)time;
}

/* sim.c */
void sim_release(convene_sim *sim);
void tasks_run(struct member *member);
void tasks_drop(struct task **tasks);

/* model.c */
void model_init(struct model *model);
int model_build(convene_sim *sim, convene_error *error);
void model_free(convene_sim *sim);
int model_configure(struct member *member, convene_config *config, convene_error *error);
/* Returns NULL if nobody could listen there. */
struct member *model_member_at(convene_sim *sim, const char *address);

/* turn.c */
void turn_init(struct member *member);
void turn_init_machine(struct machine *machine);
void turn_request(struct member *member);
void turn_cancel(struct member *member);
void turn_touch(struct member *member);
/* Charges the member for its work on shared memory so far, and wakes the members that it has
 * signalled. */
void turn_account(struct member *member);
/* Asks the touched members when they are due. */
void turn_plan(convene_sim *sim);
int turn_wait(int milliseconds, void *arg);

/* shared.c. shared_watch is the `watch` of the members' poller. */
int shared_watch(int fd, unsigned events, void *arg);
void shared_close(struct member *member);
/* Returns a member that has a descriptor ready, or NULL. It returns none twice before
 * shared_rearm. */
struct member *shared_next_woken(convene_sim *sim);
void shared_rearm(struct member *member);
void shared_deliver(struct member *member);
/* Charges for the member's work on shared memory since the last call. */
void shared_charge(struct member *member);

/* member.c */
void member_begin_shutdown(struct member *member);
void member_reap(struct member *member);
void member_forget_context(struct member *member);

/* cuts.c */
bool cuts_block(const struct member *from, const struct member *to);
bool cuts_reject(const struct member *one, const struct member *other);
void cuts_free(convene_sim *sim);

/* transport.c */
extern const convene_transport sim_transport;

/* trace.c */
void trace_frame(struct member *member, const struct member *peer, bool sending, uint64_t id,
                 size_t size, int64_t cost);
void trace_instant(struct member *member, const char *what);

#endif
