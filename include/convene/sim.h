/* A simulated cluster in one thread: unchanged contexts over a simulated clock and network.
 * The same seed and the same calls give the same run. See convene_sim_new(3).
 *
 * Times are nanoseconds since the simulation began. */
#ifndef CONVENE_SIM_H
#define CONVENE_SIM_H

#include <convene.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct convene_sim convene_sim;

/* Where a call accepts this as a rank, it means every member, or none in particular. */
#define CONVENE_SIM_ANY (-1)
#define CONVENE_SIM_FOREVER INT64_MAX

/* Each member runs this program. Every function may be NULL. */
typedef struct {
    size_t size; /* sizeof (convene_sim_program) */
    /* Adjusts a member's settings just before the open. Any result but CONVENE_OK fails the
     * start. */
    int (*configure)(int rank, convene_config *config, void *arg);
    void (*started)(int rank, convene_context *context, void *arg);
    /* The simulator is about to close the context: free the member's handles. */
    void (*stopping)(int rank, convene_context *context, void *arg);
} convene_sim_program;

/* No member runs until it is started. `program` may be NULL. */
int convene_sim_new(int members, uint64_t seed, const convene_sim_program *program, void *arg,
                    convene_sim **made);
/* Crashes the members that still run. A callback must not call this. */
void convene_sim_free(convene_sim *sim);
/* Describes the cluster and its cost model. convene-sim(1) lists the keys. */
int convene_sim_set(convene_sim *sim, const char *key, const char *value, convene_error *error);
/* Gives a setting of convene-settings(7) to every member that starts from now on. */
int convene_sim_configure(convene_sim *sim, const char *key, const char *value,
                          convene_error *error);

/* Opens the context of a member that has none, or of all such members. */
int convene_sim_start(convene_sim *sim, int rank, convene_error *error);
/* Shuts one member or all down, and closes each once its shutdown has ended. */
int convene_sim_close(convene_sim *sim, int rank);
/* Returns NULL unless the member runs. */
convene_context *convene_sim_context(convene_sim *sim, int rank);
/* Returns the number of the member's host, whose name is "node" and that number. */
int convene_sim_host(const convene_sim *sim, int rank);

/* Both return CONVENE_OK if nothing is left to happen, else CONVENE_EPENDING. */
int convene_sim_run(convene_sim *sim, int64_t duration);
int convene_sim_step(convene_sim *sim);
/* A member's clock is ahead of the simulation's by the work that it is doing. */
int64_t convene_sim_now(const convene_sim *sim, int rank);
/* Runs `work` later. A member's work waits while it is paused, and is dropped when it stops. */
int convene_sim_after(convene_sim *sim, int rank, int64_t delay, void (*work)(void *arg),
                      void *arg);

/* Faults: convene_sim_crash(3). Each takes effect at once, also from a callback. */
int convene_sim_crash(convene_sim *sim, int rank);
int convene_sim_power_off(convene_sim *sim, int rank);
int convene_sim_pause(convene_sim *sim, int rank, bool paused);
/* Breaks a member's connections to a peer, or to any. Frames in flight may be lost. */
int convene_sim_reset(convene_sim *sim, int rank, int peer);
/* Holds up all that the ranks `from` send to the ranks `to`. NULL for either means everybody else.
 * A heal undoes one cut that was made with the same sets. */
int convene_sim_cut(convene_sim *sim, const char *from, const char *to, convene_error *error);
int convene_sim_heal(convene_sim *sim, const char *from, const char *to, convene_error *error);
/* Raises or lowers a firewall between two sets of ranks, given as for a cut. It resets their
 * connections and refuses new ones. */
int convene_sim_firewall(convene_sim *sim, const char *one, const char *other, bool raised,
                         convene_error *error);
/* Adds to the latency of all that a member sends or is sent. */
int convene_sim_delay(convene_sim *sim, int rank, int64_t delay);
/* While it is starved, a member has no descriptor for a new connection, its own or a peer's. */
int convene_sim_starve(convene_sim *sim, int rank, bool starved);
/* Fails the member's nth allocation from now, counting from 1. An `nth` of 0 cancels that. */
int convene_sim_fail_allocation(convene_sim *sim, int rank, uint64_t nth);

typedef enum {
    CONVENE_SIM_FRAMES_SENT = 0,
    CONVENE_SIM_FRAMES_RECEIVED = 1,
    CONVENE_SIM_BYTES_SENT = 2,
    CONVENE_SIM_REMOTE_BYTES = 3, /* counts the bytes sent to other hosts */
    CONVENE_SIM_CPU_TIME = 4,
    CONVENE_SIM_ALLOCATIONS = 5,
    CONVENE_SIM_FAILED_ALLOCATIONS = 6,
    CONVENE_SIM_MEMORY = 7, /* is held now; what remains after the last close and free has leaked */
    CONVENE_SIM_PEAK_MEMORY = 8,
    CONVENE_SIM_FAILED_SHUTDOWNS = 9, /* counts among the shutdowns that convene_sim_close began */
    CONVENE_SIM_REMOTE_FRAMES = 10
} convene_sim_counter;

/* Returns a member's count over all its restarts, or the sum for all members. */
uint64_t convene_sim_count(const convene_sim *sim, int rank, convene_sim_counter counter);
/* Returns a hash of every frame so far and of its time, for comparing runs. */
uint64_t convene_sim_digest(const convene_sim *sim);

/* Writes a timeline as JSON for Perfetto, piece by piece. NULL or convene_sim_free ends it. */
int convene_sim_trace(convene_sim *sim, void (*write)(const char *text, size_t size, void *arg),
                      void *arg);
/* Adds to the timeline something that a member has been doing from `since` until now. */
int convene_sim_note(convene_sim *sim, int rank, int64_t since, const char *what);

#ifdef __cplusplus
}
#endif

#endif
