#include "run/outcome.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "base/hostlist.h"
#include "base/rankset.h"
#include "base/util.h"

/* Tasks may go on this long without one that exited before MPI_Init, in case they do not need
 * it. */
#define ABSENCE SECOND
/* After this long the user hears who is late. */
#define LATENESS (30 * SECOND)

/* This records how far the tasks of one world have got. A task joins when it begins to use PMI or
 * PMIx. */
struct attendance {
    struct outcome *outcome;
    struct world world;
    int arrived;     /* counts the tasks that have ever joined */
    int waiting;     /* counts those that are joined now */
    int missed;      /* counts those that exited without ever joining */
    int64_t *fences; /* counts the PMI fences that each node has begun */
    int64_t fence;   /* is the highest of those counts */
    bool was_told;
    struct timer absence;
};

static void enter(struct outcome *outcome, enum outcome_state state, int number) {
    if (state <= outcome->state) return;
    outcome->state = state;
    timer_stop(&outcome->limit);
    switch (state) {
    case JOB_RUNNING: break;
    case JOB_GRACE: loop_after(outcome->loop, &outcome->stage, outcome->policy.grace); break;
    case JOB_SIGNALLED:
        outcome->sent = number;
        outcome->signal_tasks(outcome, number);
        outcome->signal_tasks(outcome, SIGCONT);
        loop_after(outcome->loop, &outcome->stage, outcome->policy.kill_after);
        break;
    case JOB_OVER: timer_stop(&outcome->stage); break;
    }
}

static void blame(struct outcome *outcome, int status, const char *text) {
    if (outcome->has_cause) return;
    outcome->has_cause = true;
    outcome->is_in_doubt = false;
    outcome->status = status;
    snprintf(outcome->message, sizeof outcome->message, "%s", text);
}

void outcome_fail(struct outcome *outcome, int status, const char *format, ...) {
    char text[sizeof outcome->message];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    /* Under keep_going, earlier failures were printed at once and did not end the job. */
    if (outcome->state == JOB_RUNNING) outcome->has_cause = false;
    bool is_first = !outcome->has_cause;
    blame(outcome, status, text);
    if (is_first) enter(outcome, JOB_SIGNALLED, SIGTERM);
}

/* A killed process closes its sockets before its parent hears of it, so a peer that fails for that
 * reason can be reported first. The launcher therefore asks which tasks are alive (a roll call)
 * before it sends any signal. The killed one is already exiting by then. */
static void blame_task(struct outcome *outcome, int status, const char *text, bool crashed) {
    blame(outcome, status, text);
    outcome->is_in_doubt = !crashed;
    if (!crashed) outcome->call_roll(outcome, ++outcome->roll_calls);
}

void outcome_on_alive(struct outcome *outcome, int rank, int roll_call) {
    outcome->tasks[rank].roll_call = roll_call;
}

void outcome_on_abort(struct outcome *outcome, int status, const char *text) {
    if (outcome->state == JOB_RUNNING) {
        outcome->has_cause = false;
        blame_task(outcome, status, text, false);
        enter(outcome, JOB_SIGNALLED, SIGTERM);
    } else {
        blame(outcome, status, text);
    }
}

void outcome_give_up(struct outcome *outcome) {
    blame(outcome, STATUS_SIGNAL + outcome->sent, "");
    enter(outcome, JOB_OVER, 0);
}

static void on_stage(struct timer *timer) {
    struct outcome *outcome = CONTAINER_OF(timer, struct outcome, stage);
    if (outcome->state == JOB_GRACE)
        enter(outcome, JOB_SIGNALLED, SIGTERM);
    else
        outcome_give_up(outcome);
}

void outcome_on_interrupt(struct outcome *outcome, int number) {
    if (outcome->is_interrupted && outcome->state != JOB_OVER) outcome_give_up(outcome);
    outcome->is_interrupted = true;
    enter(outcome, JOB_SIGNALLED, number);
}

static void on_limit(struct timer *timer) {
    struct outcome *outcome = CONTAINER_OF(timer, struct outcome, limit);
    outcome_fail(outcome, STATUS_TIME_LIMIT, "the job passed its time limit of %g s",
                 (double)outcome->policy.time_limit / SECOND);
}

static struct attendance *attendance_of(const struct outcome *outcome, int rank) {
    return outcome->worlds[job_world_of(outcome->job, rank).index];
}

/* Names the absent tasks, as in "ranks 2-3 on node[1-2]". If some of them have exited, it names
 * only those. */
static void name_absent(const struct attendance *attendance, struct text *text) {
    const struct outcome *outcome = attendance->outcome;
    const struct job *job = outcome->job;
    struct world world = attendance->world;
    struct rankset ranks = {.pool = outcome->loop->pool};
    const char *hosts[64];
    int count = 0;
    for (int rank = 0; rank < world.tasks; rank++) {
        const struct standing *task = &outcome->tasks[world.first + rank];
        if (task->has_joined || (attendance->missed && !task->has_exited)) continue;
        rankset_add(&ranks, rank);
        const char *host = job->hosts.items[job->node_of[world.first + rank]];
        if (count < (int)LENGTH_OF(hosts) && (!count || hosts[count - 1] != host))
            hosts[count++] = host;
    }
    text_add(text, "%s ", rankset_count(&ranks) == 1 ? "rank" : "ranks");
    rankset_format(&ranks, 16, text);
    if (world.index) text_add(text, " of spawned job %d", world.index);
    text_add(text, " on ");
    hostlist_fold(hosts, count, text);
    if (count == LENGTH_OF(hosts)) text_add(text, ",...");
    rankset_clear(&ranks);
}

static void on_absence(struct timer *timer) {
    struct attendance *attendance = CONTAINER_OF(timer, struct attendance, absence);
    struct outcome *outcome = attendance->outcome;
    if (outcome->state != JOB_RUNNING) return;
    char names[1000];
    struct text text = text_in(names, sizeof names);
    name_absent(attendance, &text);
    if (attendance->missed) {
        outcome_fail(outcome, 1, "%s exited without reaching MPI_Init, where others wait", names);
    } else if (outcome->policy.join_timeout) {
        outcome_fail(
            outcome, 1,
            "%s did not reach MPI_Init within %g s of the others, the timeout that was set", names,
            (double)outcome->policy.join_timeout / SECOND);
    } else {
        char *line = format_text("still waiting for %s to reach MPI_Init", names);
        outcome->say(outcome, line);
        free(line);
        attendance->was_told = true;
    }
}

/* The timer runs only while some tasks are joined and others have never been. */
static void time_absence(struct attendance *attendance) {
    const struct outcome *outcome = attendance->outcome;
    int64_t limit = outcome->policy.join_timeout;
    if (outcome->is_deaf || !attendance->waiting || attendance->arrived == attendance->world.tasks)
        timer_stop(&attendance->absence);
    else if (attendance->missed)
        loop_within(outcome->loop, &attendance->absence, ABSENCE);
    else if (!attendance->was_told)
        loop_within(outcome->loop, &attendance->absence, limit ? limit : LATENESS);
}

void outcome_set_deaf(struct outcome *outcome, bool is_deaf) {
    outcome->is_deaf = is_deaf;
    for (int i = 0; i < outcome->world_count; i++) time_absence(outcome->worlds[i]);
}

static void set_joined(struct outcome *outcome, int rank, bool is_joined) {
    struct standing *task = &outcome->tasks[rank];
    struct attendance *attendance = attendance_of(outcome, rank);
    attendance->waiting += is_joined - task->is_joined;
    attendance->arrived += is_joined && !task->has_joined;
    task->is_joined = is_joined;
    task->has_joined |= is_joined;
    time_absence(attendance);
}

void outcome_on_join(struct outcome *outcome, int rank) { set_joined(outcome, rank, true); }
void outcome_on_finalize(struct outcome *outcome, int rank) { set_joined(outcome, rank, false); }

/* Finds a task that has exited while other nodes wait in a fence. Its own PMI server would notice
 * only once another task of that node waits. */
static void check_desertion(struct outcome *outcome, int rank) {
    const struct standing *task = &outcome->tasks[rank];
    const struct attendance *attendance = attendance_of(outcome, rank);
    if (outcome->state == JOB_RUNNING && task->has_exited && task->has_joined &&
        attendance->fences[outcome->job->node_of[rank]] < attendance->fence)
        outcome_fail(outcome, 1, "%s left while other tasks wait for it in a PMI fence",
                     job_name_task(outcome->job, rank, (char[TASK_NAME_SIZE]){0}));
}

void outcome_on_fence(struct outcome *outcome, int rank) {
    struct attendance *attendance = attendance_of(outcome, rank);
    if (++attendance->fences[outcome->job->node_of[rank]] <= attendance->fence) return;
    attendance->fence++;
    for (int i = 0; outcome->exited && i < attendance->world.tasks; i++)
        check_desertion(outcome, attendance->world.first + i);
}

/* Returns the exit status that this gives the job. */
static int describe_end(const struct outcome *outcome, int rank, int wait_status,
                        struct text *text) {
    text_add(text, "%s ", job_name_task(outcome->job, rank, (char[TASK_NAME_SIZE]){0}));
    if (WIFSIGNALED(wait_status)) {
        int number = WTERMSIG(wait_status);
        text_add(text, "was killed by signal %d (%s)%s", number, strsignal(number),
                 WCOREDUMP(wait_status) ? " and dumped core" : "");
        return STATUS_SIGNAL + number;
    }
    if (wait_status == 0) {
        text_add(text, "exited without calling MPI_Finalize");
        return 1;
    }
    text_add(text, "exited with status %d", WEXITSTATUS(wait_status));
    return WEXITSTATUS(wait_status);
}

static void take_failure(struct outcome *outcome, int rank, int wait_status) {
    char line[sizeof outcome->message];
    struct text text = text_in(line, sizeof line);
    int status = describe_end(outcome, rank, wait_status, &text);
    int number = WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : 0;
    /* A program that loses a peer may die of SIGABRT or SIGPIPE, so those are not the cause. */
    bool crashed = number && number != SIGABRT && number != SIGPIPE;
    bool came_first =
        crashed && outcome->is_in_doubt && outcome->tasks[rank].roll_call < outcome->roll_calls;
    if (came_first) outcome->has_cause = false;

    bool goes_on = outcome->policy.keep_going && !outcome->tasks[rank].is_joined;
    if (outcome->state != JOB_RUNNING) {
        bool is_expected = outcome->is_interrupted && (!crashed || number == outcome->sent);
        blame(outcome, status, is_expected ? "" : line);
    } else if (goes_on) {
        outcome->say(outcome, line);
        if (!outcome->has_cause) blame_task(outcome, status, "", crashed);
    } else {
        outcome->has_cause = false;
        blame_task(outcome, status, line, crashed);
        enter(outcome, JOB_GRACE, 0);
    }
}

static void count_exit(struct outcome *outcome, int rank) {
    outcome->tasks[rank].has_exited = true;
    if (++outcome->exited == outcome->job->tasks + outcome->job->spawned)
        enter(outcome, JOB_OVER, 0);
}

void outcome_on_exit(struct outcome *outcome, int rank, int wait_status) {
    if (outcome->tasks[rank].has_exited || outcome->state == JOB_OVER) return;
    if (wait_status != 0 || outcome->tasks[rank].is_joined)
        take_failure(outcome, rank, wait_status);
    count_exit(outcome, rank);
    check_desertion(outcome, rank);
    struct attendance *attendance = attendance_of(outcome, rank);
    attendance->missed += !outcome->tasks[rank].has_joined;
    time_absence(attendance);
}

void outcome_on_node_lost(struct outcome *outcome, int node) {
    for (int rank = 0; rank < outcome->job->tasks + outcome->job->spawned; rank++)
        if (outcome->job->node_of[rank] == node && !outcome->tasks[rank].has_exited)
            count_exit(outcome, rank);
}

void outcome_add_world(struct outcome *outcome, struct world world) {
    size_t first = (size_t)world.first, tasks = (size_t)world.tasks;
    outcome->tasks = must(reallocarray(outcome->tasks, first + tasks, sizeof *outcome->tasks));
    for (size_t i = first; i < first + tasks; i++)
        outcome->tasks[i] = (struct standing){.roll_call = outcome->roll_calls};
    struct attendance *attendance = must(malloc(sizeof *attendance));
    *attendance = (struct attendance){outcome, world, .absence.fire = on_absence};
    attendance->fences = must(calloc((size_t)outcome->job->hosts.count, sizeof(int64_t)));
    outcome->worlds = must(
        reallocarray(outcome->worlds, (size_t)++outcome->world_count, sizeof(struct attendance *)));
    outcome->worlds[world.index] = attendance;
}

void outcome_start(struct outcome *outcome) {
    outcome_add_world(outcome, job_world_of(outcome->job, 0));
    outcome->stage.fire = on_stage;
    outcome->limit.fire = on_limit;
    if (outcome->policy.time_limit)
        loop_after(outcome->loop, &outcome->limit, outcome->policy.time_limit);
}
