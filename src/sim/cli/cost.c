/* Reads the counters at both ends of a phase. */
#include "sim/cli/play.h"

static uint64_t count(const struct play *play, int rank, convene_sim_counter counter) {
    return convene_sim_count(play->sim, rank, counter);
}

static uint64_t frames_of(const struct play *play, int rank) {
    return count(play, rank, CONVENE_SIM_FRAMES_SENT) +
           count(play, rank, CONVENE_SIM_FRAMES_RECEIVED);
}

void cost_read(struct actor *actor, const convene_context *context) {
    if (!context || actor->starts > 1) return;
    actor->sent = convene_count(context, CONVENE_COUNT_MESSAGES_SENT);
    actor->received = convene_count(context, CONVENE_COUNT_MESSAGES_RECEIVED);
}

/* Adds the counters that only grow. They are unsigned, so the end minus the beginning is right. */
static void add_totals(struct play *play, struct cost *cost, uint64_t sign) {
    for (int rank = 0; rank < play->plan->members; rank++) {
        cost_read(&play->actors[rank], convene_sim_context(play->sim, rank));
        cost->messages += sign * play->actors[rank].sent;
    }
    cost->frames += sign * count(play, CONVENE_SIM_ANY, CONVENE_SIM_FRAMES_SENT);
    cost->bytes += sign * count(play, CONVENE_SIM_ANY, CONVENE_SIM_BYTES_SENT);
    cost->remote_bytes += sign * count(play, CONVENE_SIM_ANY, CONVENE_SIM_REMOTE_BYTES);
    cost->root_frames += sign * frames_of(play, 0);
    cost->root_cpu += sign * count(play, 0, CONVENE_SIM_CPU_TIME);
}

void cost_begin(struct play *play, struct cost *cost) {
    play->measuring = cost;
    add_totals(play, cost, UINT64_MAX);
    for (struct actor *actor = play->actors; actor < play->actors + play->plan->members; actor++)
        actor->handled_before = actor->sent + actor->received;
}

void cost_end(struct play *play) {
    struct cost *cost = play->measuring;
    if (!cost) return;
    play->measuring = NULL;
    add_totals(play, cost, 1);
    for (struct actor *actor = play->actors; actor < play->actors + play->plan->members; actor++) {
        uint64_t handled = actor->sent + actor->received - actor->handled_before;
        if (actor->rank == 0) cost->root_messages = handled;
        if (handled <= cost->busiest_messages) continue;
        cost->busiest_messages = handled;
        cost->busiest = actor->rank;
    }
}
