/* Simulates a member's process: its platform, its start, and the ways in which it stops. */
#include <stdlib.h>
#include <string.h>
#include <utlist.h>

#include "sim/net.h"

static int64_t member_clock(void *arg) {
    turn_touch(arg);
    turn_account(arg);
    return member_now(arg);
}

static void member_random(void *bytes, size_t size, void *arg) {
    struct member *member = arg;
    for (size_t at = 0; at < size; at += sizeof member->random) {
        member->random = hash_mix(member->random, 0);
        memcpy((char *)bytes + at, &member->random, MIN(size - at, sizeof member->random));
    }
}

static void *member_allocate(size_t size, void *arg) {
    struct member *member = arg;
    uint64_t *counters = member->counters;
    void *memory = ++counters[CONVENE_SIM_ALLOCATIONS] == member->fail_at ? NULL : malloc(size);
    if (!memory) {
        counters[CONVENE_SIM_FAILED_ALLOCATIONS]++;
        trace_instant(member, "allocation fails");
        return NULL;
    }
    member->sim->memory += size;
    counters[CONVENE_SIM_MEMORY] += size;
    counters[CONVENE_SIM_PEAK_MEMORY] =
        MAX(counters[CONVENE_SIM_PEAK_MEMORY], counters[CONVENE_SIM_MEMORY]);
    return memory;
}

static void member_release(void *memory, size_t size, void *arg) {
    struct member *member = arg;
    free(memory);
    member->counters[CONVENE_SIM_MEMORY] -= size;
    member->sim->memory -= size;
    if (member->sim->freed) sim_release(member->sim);
}

static void member_wake(void *arg) { turn_touch(arg); }

static int configure(struct member *member, convene_config *config, convene_error *error) {
    const convene_poller poller = {sizeof poller, shared_watch, turn_wait, member_wake};
    const convene_sim *sim = member->sim;
    int status = convene_config_set_clock(config, member_clock, member);
    if (!status) status = convene_config_set_random(config, member_random, member);
    if (!status)
        status = convene_config_set_allocator(config, member_allocate, member_release, member);
    if (!status) status = convene_config_set_poller(config, &poller, member);
    if (!status) status = convene_config_set_transport(config, &sim_transport, member);
    if (status) return error_set(error, status, "%s", convene_strerror(status));
    status = model_configure(member, config, error);
    if (status || !sim->program.configure) return status;
    status = sim->program.configure(member->rank, config, sim->arg);
    return status ? error_set(error, status, "the program did not configure rank %d: %s",
                              member->rank, convene_strerror(status))
                  : CONVENE_OK;
}

static int start(struct member *member, convene_error *error) {
    convene_sim *sim = member->sim;
    if (member->state == MEMBER_DOOMED && !member->on_stack) member_reap(member);
    if (member->state != MEMBER_DOWN || member->on_stack)
        return error_set(error, CONVENE_EINVAL, "rank %d is running", member->rank);
    convene_config *config = convene_config_new();
    if (!config) return error_no_memory(error);
    if (member->unplugged) net_resume(sim);
    member->unplugged = false;
    member->state = MEMBER_UP;
    trace_instant(member, "starts");
    convene_context *context = NULL;
    int status = configure(member, config, error);
    if (!status) status = convene_open(config, &context, error);
    convene_config_free(config);
    if (status) {
        member_forget_context(member);
        return status;
    }
    member->context = context;
    turn_touch(member);
    if (sim->program.started) sim->program.started(member->rank, context, sim->arg);
    return CONVENE_OK;
}

int convene_sim_start(convene_sim *sim, int rank, convene_error *error) {
    if (!sim || (rank != CONVENE_SIM_ANY && !sim_member(sim, rank)))
        return error_set(error, CONVENE_EINVAL, "the simulation has no rank %d", rank);
    int status = model_build(sim, error);
    if (status) return status;
    if (rank != CONVENE_SIM_ANY) return start(&sim->members[rank], error);
    for (int i = 0; i < sim->size && !status; i++)
        if (sim->members[i].state != MEMBER_UP) status = start(&sim->members[i], error);
    return status;
}

convene_context *convene_sim_context(convene_sim *sim, int rank) {
    struct member *member = sim_member(sim, rank);
    if (!member || member->state != MEMBER_UP) return NULL;
    turn_touch(member);
    return member->context;
}

void member_forget_context(struct member *member) {
    member->state = MEMBER_DOWN;
    member->context = NULL;
    member->wants_close = member->paused = false;
    if (member->shutdown) convene_op_free(member->shutdown);
    member->shutdown = NULL;
    turn_cancel(member);
    shared_close(member);
    tasks_drop(&member->tasks);
    tasks_drop(&member->due_tasks);
}

void member_reap(struct member *member) {
    const convene_sim *sim = member->sim;
    member->on_stack = true;
    if (sim->program.stopping) sim->program.stopping(member->rank, member->context, sim->arg);
    if (member->shutdown) convene_op_free(member->shutdown);
    member->shutdown = NULL;
    if (member->context) convene_close(member->context);
    member_forget_context(member);
    member->on_stack = false;
}

static void doom(struct member *member, int64_t when, const char *how) {
    if (member->state != MEMBER_UP) return;
    trace_instant(member, how);
    member->state = MEMBER_DOOMED;
    net_leave(member, when);
    turn_cancel(member);
    turn_request(member);
}

static void on_shut_down(convene_op *op, void *arg) {
    struct member *member = arg;
    if (convene_op_status(op)) member->counters[CONVENE_SIM_FAILED_SHUTDOWNS]++;
    doom(member, END_OF_TIME, "closes");
}

void member_begin_shutdown(struct member *member) {
    member->wants_close = false;
    if (member->shutdown) return;
    int status = convene_shutdown(member->context, &member->shutdown);
    if (status == CONVENE_ENOMEM) status = convene_shutdown(member->context, &member->shutdown);
    if (!status) status = convene_then(member->shutdown, on_shut_down, member);
    if (status) doom(member, END_OF_TIME, "closes without a shutdown");
}

static void request_close(struct member *member) {
    if (member->state != MEMBER_UP) return;
    member->wants_close = true;
    turn_request(member);
}

int convene_sim_close(convene_sim *sim, int rank) {
    if (!sim || (rank != CONVENE_SIM_ANY && !sim_member(sim, rank))) return CONVENE_EINVAL;
    if (rank != CONVENE_SIM_ANY) request_close(&sim->members[rank]);
    for (int i = 0; rank == CONVENE_SIM_ANY && i < sim->size; i++) request_close(&sim->members[i]);
    return CONVENE_OK;
}

/* A crash from outside the member can fall between two sends of one turn. */
int convene_sim_crash(convene_sim *sim, int rank) {
    struct member *member = sim_member(sim, rank);
    if (!member) return CONVENE_EINVAL;
    doom(member, member->on_stack ? END_OF_TIME : sim->now, "crashes");
    return CONVENE_OK;
}

int convene_sim_power_off(convene_sim *sim, int rank) {
    struct member *member = sim_member(sim, rank);
    if (!member) return CONVENE_EINVAL;
    member->unplugged = true;
    doom(member, -1, "loses power");
    return CONVENE_OK;
}

int convene_sim_pause(convene_sim *sim, int rank, bool paused) {
    struct member *member = sim_member(sim, rank);
    if (!member) return CONVENE_EINVAL;
    if (member->state != MEMBER_UP || member->paused == paused) return CONVENE_OK;
    trace_instant(member, paused ? "is paused" : "resumes");
    member->paused = paused;
    if (!paused) turn_request(member);
    return CONVENE_OK;
}

int convene_sim_reset(convene_sim *sim, int rank, int peer) {
    struct member *member = sim_member(sim, rank);
    if (!member || (peer != CONVENE_SIM_ANY && !sim_member(sim, peer))) return CONVENE_EINVAL;
    trace_instant(member, "connections are reset");
    struct end *end;
    DL_FOREACH (member->ends, end) {
        if (peer == CONVENE_SIM_ANY || end->peer->member->rank == peer) net_reset(end);
    }
    return CONVENE_OK;
}

int convene_sim_delay(convene_sim *sim, int rank, int64_t delay) {
    struct member *member = sim_member(sim, rank);
    if (!member || delay < 0) return CONVENE_EINVAL;
    member->delay = MIN(delay, END_OF_TIME);
    return CONVENE_OK;
}

/* The connections that waited to be accepted are reset, so that their callers dial again. */
int convene_sim_starve(convene_sim *sim, int rank, bool starved) {
    struct member *member = sim_member(sim, rank);
    if (!member) return CONVENE_EINVAL;
    member->starved = starved;
    for (struct end *end = member->ends; end && !starved; end = end->next)
        if (!end->channel) net_reset(end);
    return CONVENE_OK;
}

int convene_sim_fail_allocation(convene_sim *sim, int rank, uint64_t nth) {
    struct member *member = sim_member(sim, rank);
    if (!member) return CONVENE_EINVAL;
    member->fail_at = member->counters[CONVENE_SIM_ALLOCATIONS] + nth;
    return CONVENE_OK;
}
