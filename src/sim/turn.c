/* Who runs when: a member gets a turn once it has something to do, has finished its earlier work,
 * and finds a core free. */
#include <utlist.h>

#include "sim/world.h"

/* Every turn takes some time, so that a member that never rests still meets its deadlines. */
enum { LEAST_TURN = 100, WAITS_MAX = 64 };

void member_charge(struct member *member, int64_t time) {
    member->clock = member_now(member) + time;
    member->counters[CONVENE_SIM_CPU_TIME] += (uint64_t)time;
}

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

static void plan(struct member *member) {
    if (member->state == MEMBER_DOWN || member->on_stack) return;
    if (member->state == MEMBER_DOOMED || member->due_tasks || member->wants_close) {
        if (member->state == MEMBER_DOOMED || !member->paused) turn_request(member);
        return;
    }
    member->on_stack = true; /* reading its clock is no reason to ask again */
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
}

void turn_plan(convene_sim *sim) {
    while (sim->touched) {
        struct member *member = sim->touched;
        sim->touched = member->next_touched;
        member->touched = false;
        plan(member);
    }
}

static void take_turn(struct member *member) {
    convene_sim *sim = member->sim;
    member_charge(member, LEAST_TURN + (member->clock < sim->now ? sim->model.wake : 0));
    member->on_stack = true;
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

/* Whether the member can use a turn now; if not, does what stands in for it. */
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
    member->turn.fire = on_turn;
    member->beat.fire = on_beat;
}

void turn_init_machine(struct machine *machine) { machine->core_free.fire = on_core_free; }

/* The poller's wait: runs everybody else until this member's turn has come. */
int turn_wait(int milliseconds, void *arg) {
    struct member *member = arg;
    convene_sim *sim = member->sim;
    if (member->state != MEMBER_UP || sim->waits >= WAITS_MAX) return 1;
    bool was_on_stack = member->on_stack;
    member->on_stack = true;
    member->awaited = false;
    if (milliseconds >= 0) turn_by(member, member_now(member) + milliseconds * MILLISECOND);
    sim->waits++;
    while (member->state == MEMBER_UP && (!member->awaited || member->paused))
        if (convene_sim_step(sim) == CONVENE_OK) break;
    sim->waits--;
    member_charge(member, LEAST_TURN);
    member->on_stack = was_on_stack;
    turn_touch(member);
    return member->state != MEMBER_UP || !member->awaited || member->paused;
}
