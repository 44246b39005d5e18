/* Makes and frees a simulation, advances its time, and runs work that was put off. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <utlist.h>

#include "sim/world.h"

struct task {
    struct timer timer;
    struct member *member; /* is NULL if the work belongs to no member */
    struct task **list, *prev, *next;
    void (*work)(void *arg);
    void *arg;
};

int convene_sim_new(int members, uint64_t seed, const convene_sim_program *program, void *arg,
                    convene_sim **made) {
    if (made) *made = NULL;
    if (!made || members < 1 || (program && !program->size)) return CONVENE_EINVAL;
    if (members > CONVENE_MEMBERS_MAX) return CONVENE_ELIMIT;
    convene_sim *sim = calloc(1, sizeof *sim);
    if (!sim) return CONVENE_ENOMEM;
    sim->members = calloc((size_t)members, sizeof *sim->members);
    sim->pool = sim->members ? pool_new(NULL, 0) : NULL;
    if (!sim->pool) {
        sim_release(sim);
        return CONVENE_ENOMEM;
    }
    sim->size = members;
    sim->epoll = -1;
    sim->random = hash_mix(seed, 0);
    sim->arg = arg;
    if (program) memcpy(&sim->program, program, MIN(program->size, sizeof *program));
    model_init(&sim->model);
    for (int rank = 0; rank < members; rank++) {
        struct member *member = &sim->members[rank];
        member->sim = sim;
        member->rank = rank;
        member->random = hash_mix(sim->random, (uint64_t)rank + 1);
        turn_init(member);
    }
    *made = sim;
    return CONVENE_OK;
}

void sim_release(convene_sim *sim) {
    if (sim->memory) return;
    free(sim->members);
    free(sim);
}

void convene_sim_free(convene_sim *sim) {
    if (!sim) return;
    convene_sim_trace(sim, NULL, NULL);
    for (int rank = 0; rank < sim->size; rank++) convene_sim_crash(sim, rank);
    for (int rank = 0; rank < sim->size; rank++)
        if (sim->members[rank].state == MEMBER_DOOMED) member_reap(&sim->members[rank]);
    tasks_drop(&sim->tasks);
    if (sim->epoll >= 0) close(sim->epoll);
    cuts_free(sim);
    pool_close(sim->pool);
    model_free(sim);
    sim->freed = true;
    sim_release(sim);
}

static void task_free(struct task **list, struct task *task) {
    timer_stop(&task->timer);
    DL_DELETE(*list, task);
    free(task);
}

static void task_run(struct task **list, struct task *task) {
    void (*work)(void *arg) = task->work;
    void *arg = task->arg;
    task_free(list, task);
    work(arg);
}

void tasks_drop(struct task **tasks) {
    while (*tasks) task_free(tasks, *tasks);
}

void tasks_run(struct member *member) {
    while (member->due_tasks && member->state == MEMBER_UP && !member->paused)
        task_run(&member->due_tasks, member->due_tasks);
}

static void on_task_due(struct timer *timer) {
    struct task *task = CONTAINER_OF(timer, struct task, timer);
    if (!task->member) {
        task_run(task->list, task);
        return;
    }
    DL_DELETE(*task->list, task);
    DL_APPEND(task->member->due_tasks, task);
    turn_request(task->member);
}

int convene_sim_after(convene_sim *sim, int rank, int64_t delay, void (*work)(void *arg),
                      void *arg) {
    struct member *member = sim_member(sim, rank);
    if (!sim || (!member && rank != CONVENE_SIM_ANY) || delay < 0 || !work) return CONVENE_EINVAL;
    if (member && member->state != MEMBER_UP) return CONVENE_ECLOSED;
    int64_t now = convene_sim_now(sim, rank);
    if (delay > END_OF_TIME - now) return CONVENE_ELIMIT;
    struct task *task = malloc(sizeof *task);
    if (!task) return CONVENE_ENOMEM;
    *task = (struct task){.timer.fire = on_task_due,
                          .member = member,
                          .list = member ? &member->tasks : &sim->tasks,
                          .work = work,
                          .arg = arg};
    DL_APPEND(*task->list, task);
    timer_set(&sim->timers, &task->timer, now + delay);
    return CONVENE_OK;
}

/* Returns false if nothing happens by then. */
static bool step_by(convene_sim *sim, int64_t limit) {
    turn_plan(sim);
    struct timers *timers = &sim->timers;
    if (timers_next(&sim->beats) < timers_next(timers) &&
        (limit < END_OF_TIME || timers_next(timers) <= END_OF_TIME))
        timers = &sim->beats;
    int64_t due = timers_next(timers);
    if (due > limit) return false;
    sim->now = MAX(sim->now, due);
    timers_fire(timers, sim->now, 1);
    return true;
}

static int whether_idle(convene_sim *sim) {
    turn_plan(sim);
    return timers_next(&sim->timers) > END_OF_TIME ? CONVENE_OK : CONVENE_EPENDING;
}

int convene_sim_step(convene_sim *sim) {
    if (!sim) return CONVENE_EINVAL;
    step_by(sim, END_OF_TIME);
    return whether_idle(sim);
}

int convene_sim_run(convene_sim *sim, int64_t duration) {
    if (!sim || duration < 0) return CONVENE_EINVAL;
    int64_t limit = sim->now + MIN(duration, END_OF_TIME - sim->now);
    for (int rank = 0; rank < sim->size; rank++) turn_touch(&sim->members[rank]);
    while (step_by(sim, limit)) continue;
    if (limit < END_OF_TIME) sim->now = MAX(sim->now, limit);
    return whether_idle(sim);
}

int64_t convene_sim_now(const convene_sim *sim, int rank) {
    struct member *member = sim_member(sim, rank);
    if (member) shared_charge(member);
    if (member) return member_now(member);
    return sim && rank == CONVENE_SIM_ANY ? sim->now : CONVENE_EINVAL;
}

uint64_t convene_sim_count(const convene_sim *sim, int rank, convene_sim_counter counter) {
    if (!sim || (unsigned)counter >= SIM_COUNTERS) return 0;
    if (sim_member(sim, rank)) return sim->members[rank].counters[counter];
    uint64_t sum = 0;
    for (int i = 0; rank == CONVENE_SIM_ANY && i < sim->size; i++)
        sum += sim->members[i].counters[counter];
    return sum;
}

uint64_t convene_sim_digest(const convene_sim *sim) { return sim ? sim->digest : 0; }
