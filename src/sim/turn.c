/* Decides who runs when. A member gets a turn once it has something to do, has finished its earlier
 * work, and finds a core free. */
#include <utlist.h>

#include "sim/world.h"

/* Every turn takes some time, so that a member that never rests still meets its deadlines. */
enum { LEAST_TURN = 100, WAITS_MAX = 64 };

static void turn_by(struct member *member, int64_t due) {
    if (!member->queued) timer_set_by(&member->sim->timers, &member->turn, due);
}

void turn_request(struct member *member) { turn_by(member, member_now(member)); }

void turn_cancel(struct member *member) {
    timer_stop(&member->turn);
    timer_stop(&member->beat);
    if (member->queued) DL_DELETE(member->machine->queue, member);
    member->queued = false;
}

void turn_touch(struct member *member) {
    if (member->touched || member->on_stack) return;
    member->touched = true;
    LL_PREPEND2(member->sim->touched, member, next_touched);
}

/* Whatever has made a descriptor ready was done by that time. */
static void wake_sleepers(convene_sim *sim, int64_t time) {
    for (struct member *member; (member = shared_next_woken(sim));)
        turn_by(member, MAX(member_now(member), time + sim->model.shared_latency));
}

void turn_account(struct member *member) {
    shared_charge(member);
    wake_sleepers(member->sim, member_now(member));
}

static void plan(struct member *member) {
    if (member->state == MEMBER_DOWN || member->on_stack) return;
    shared_charge(member);
    if (member->state == MEMBER_DOOMED || member->due_tasks || member->wants_close) {
        if (member->state == MEMBER_DOOMED || !member->paused) turn_request(member);
        return;
    }
    member->on_stack = true; /* so reading its clock does not mark it as touched */
    int timeout = member->paused ? -1 : convene_poll_timeout(member->context);
    bool is_idle = timeout > 0 && convene_is_idle(member->context);
    member->on_stack = false;
    timer_stop(&member->turn);
    timer_stop(&member->beat);
    int64_t due = member_now(member) + timeout * MILLISECOND;
    if (is_idle)
        timer_set(&member->sim->beats, &member->beat, due);
    else if (timeout >= 0)
        turn_by(member, due);
    if (!member->paused) shared_rearm(member);
    wake_sleepers(member->sim, member_now(member));
}

void turn_plan(convene_sim *sim) {
    while (sim->touched) {
        struct member *member = sim->touched;
        sim->touched = member->next_touched;
        member->touched = false;
        plan(member);
    }
    wake_sleepers(sim, sim->now);
}

/* A member that waits on shared memory spins and needs no wake-up, if it has a core to itself. */
static int64_t wake_cost(const struct member *member) {
    const convene_sim *sim = member->sim;
    const struct model *model = &sim->model;
    bool has_core = !model->cores || MIN(model->per_host, sim->size) <= model->cores;
    bool spins = has_core && member->shared.epoll >= 0 && !member->shared.is_armed;
    return member->clock < sim->now && !spins ? model->wake : 0;
}

static void take_turn(struct member *member) {
    member_charge(member, LEAST_TURN + wake_cost(member));
    member->on_stack = true;
    shared_deliver(member);
    tasks_run(member);
    if (member->state == MEMBER_UP && member->wants_close) member_begin_shutdown(member);
    if (member->state == MEMBER_UP && !member->paused) {
        member->in_progress = true;
        convene_progress(member->context);
        member->in_progress = false;
    }
    member->on_stack = false;
    plan(member);
}

static int64_t *first_free_core(const struct machine *machine) {
    int64_t *first = machine->cores;
    for (int64_t i = 1; i < machine->sim->model.cores; i++)
        if (machine->cores[i] < *first) first = &machine->cores[i];
    return first;
}

static void plan_core(struct machine *machine) {
    convene_sim *sim = machine->sim;
    if (machine->queue)
        timer_set(&sim->timers, &machine->core_free, MAX(*first_free_core(machine), sim->now));
}

/* Tells whether the member can use a turn now. If not, it postpones the turn or closes the
 * member. */
static bool is_fit(struct member *member) {
    if (member->on_stack)
        member->awaited = true;
    else if (member->state == MEMBER_DOOMED)
        member_reap(member);
    else if (member->clock > member->sim->now)
        turn_request(member);
    else
        return !member->paused;
    return false;
}

static void on_core_free(struct timer *timer) {
    struct machine *machine = CONTAINER_OF(timer, struct machine, core_free);
    struct member *member = machine->queue;
    if (!member) return;
    int64_t *core = first_free_core(machine);
    turn_cancel(member);
    plan_core(machine); /* the turn may wait, and others run meanwhile */
    if (is_fit(member)) {
        take_turn(member);
        *core = member->clock;
    }
    plan_core(machine);
}

static void on_turn(struct timer *timer) {
    struct member *member = CONTAINER_OF(timer, struct member, turn);
    if (!is_fit(member)) return;
    if (!member->machine->cores) {
        take_turn(member);
        return;
    }
    member->queued = true;
    DL_APPEND(member->machine->queue, member);
    plan_core(member->machine);
}

static void on_beat(struct timer *timer) {
    struct member *member = CONTAINER_OF(timer, struct member, beat);
    if (!member->on_stack) turn_request(member);
}

void turn_init(struct member *member) {
    member->shared.epoll = -1;
    member->turn.fire = on_turn;
    member->beat.fire = on_beat;
}

void turn_init_machine(struct machine *machine) { machine->core_free.fire = on_core_free; }

/* This is the poller's `wait`. It runs everybody else until this member's turn has come. */
int turn_wait(int milliseconds, void *arg) {
    struct member *member = arg;
    convene_sim *sim = member->sim;
    if (member->state != MEMBER_UP || sim->waits >= WAITS_MAX) return 1;
    bool was_on_stack = member->on_stack;
    member->on_stack = true;
    member->awaited = false;
    if (milliseconds >= 0) turn_by(member, member_now(member) + milliseconds * MILLISECOND);
    shared_rearm(member);
    turn_account(member);
    sim->waits++;
    while (member->state == MEMBER_UP && (!member->awaited || member->paused))
        if (convene_sim_step(sim) == CONVENE_OK) break;
    sim->waits--;
    member_charge(member, LEAST_TURN);
    shared_deliver(member);
    member->on_stack = was_on_stack;
    turn_touch(member);
    return member->state != MEMBER_UP || !member->awaited || member->paused;
}
