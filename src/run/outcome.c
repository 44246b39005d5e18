#include "run/outcome.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "base/hostlist.h"
#include "base/rankset.h"
#include "base/util.h"

/* A killed process closes its sockets before its parent hears of it, so a peer that fails for that
 * reason can be reported first, by about this much. */
#define DOUBT (50 * MILLISECOND)
/* How long tasks may stay joined without one that has exited, in case they do not need it. */
#define ABSENCE SECOND

static void enter(struct outcome *outcome, enum outcome_state state, int number) {
    if (state <= outcome->state) return;
    outcome->state = state;
    timer_stop(&outcome->absence);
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
    outcome->status = status;
    snprintf(outcome->message, sizeof outcome->message, "%s", text);
}

void outcome_fail(struct outcome *outcome, int status, const char *format, ...) {
    char text[sizeof outcome->message];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    /* Under keep_going, earlier failures were told at once and did not end the job. */
    if (outcome->state == JOB_RUNNING) outcome->has_cause = false;
    bool is_first = !outcome->has_cause;
    blame(outcome, status, text);
    if (is_first) enter(outcome, JOB_SIGNALLED, SIGTERM);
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

static bool is_absent(const struct outcome *outcome, int rank, bool only_exited) {
    const struct standing *task = &outcome->tasks[rank];
    return task->joins < outcome->round && (task->has_exited || !only_exited);
}

static bool one_exited_absent(const struct outcome *outcome) {
    for (int rank = 0; rank < outcome->job->tasks; rank++)
        if (is_absent(outcome, rank, true)) return true;
    return false;
}

/* As in "ranks 2-3 on node[1-2]". */
static void name_absent(const struct outcome *outcome, bool only_exited, struct text *text) {
    const struct job *job = outcome->job;
    struct rankset ranks = {.pool = outcome->loop->pool};
    const char *hosts[64];
    int count = 0;
    for (int rank = 0; rank < job->tasks; rank++) {
        if (!is_absent(outcome, rank, only_exited)) continue;
        rankset_add(&ranks, rank);
        const char *host = job->hosts.items[job->node_of[rank]];
        if (count < (int)LENGTH_OF(hosts) && (!count || hosts[count - 1] != host))
            hosts[count++] = host;
    }
    text_add(text, "%s ", rankset_count(&ranks) == 1 ? "rank" : "ranks");
    rankset_format(&ranks, 16, text);
    text_add(text, " on ");
    hostlist_fold(hosts, count, text);
    if (count == LENGTH_OF(hosts)) text_add(text, ",...");
    rankset_clear(&ranks);
}

static void on_absence(struct timer *timer) {
    struct outcome *outcome = CONTAINER_OF(timer, struct outcome, absence);
    bool exited = one_exited_absent(outcome);
    char names[1000];
    struct text text = text_in(names, sizeof names);
    name_absent(outcome, exited, &text);
    if (exited)
        outcome_fail(outcome, 1, "%s exited without reaching MPI_Init, where others wait", names);
    else
        outcome_fail(outcome, 1,
                     "%s did not reach MPI_Init within %g s of the others; --set timeout=TIME "
                     "waits longer",
                     names, (double)outcome->policy.join_timeout / SECOND);
}

/* The timer runs exactly while some tasks have joined and others have not. */
static void time_absence(struct outcome *outcome) {
    if (outcome->state != JOB_RUNNING) return;
    if (outcome->is_deaf || !outcome->waiting || outcome->arrived == outcome->job->tasks)
        timer_stop(&outcome->absence);
    else if (!timer_is_armed(&outcome->absence))
        loop_after(outcome->loop, &outcome->absence,
                   one_exited_absent(outcome) ? ABSENCE : outcome->policy.join_timeout);
}

void outcome_set_deaf(struct outcome *outcome, bool is_deaf) {
    outcome->is_deaf = is_deaf;
    time_absence(outcome);
}

void outcome_on_finalize(struct outcome *outcome, int rank) {
    struct standing *task = &outcome->tasks[rank];
    if (task->is_joined && task->joins == outcome->round) outcome->waiting--;
    task->is_joined = false;
    time_absence(outcome);
}

void outcome_on_join(struct outcome *outcome, int rank) {
    struct standing *task = &outcome->tasks[rank];
    outcome_on_finalize(outcome, rank);
    task->is_joined = true;
    if (++task->joins > outcome->round) {
        outcome->round = task->joins;
        outcome->arrived = outcome->waiting = 0;
        timer_stop(&outcome->absence);
    }
    if (task->joins == outcome->round) {
        outcome->arrived++;
        outcome->waiting++;
    }
    time_absence(outcome);
}

/* A PMI server misses a task only once another of its own node waits for it. */
static void check_desertion(struct outcome *outcome, int rank) {
    int node = outcome->job->node_of[rank];
    if (outcome->state == JOB_RUNNING && outcome->tasks[rank].has_exited &&
        !is_absent(outcome, rank, true) && outcome->fences[node] < outcome->fence)
        outcome_fail(outcome, 1, "rank %d on %s left while other tasks wait for it in a PMI fence",
                     rank, outcome->job->hosts.items[node]);
}

void outcome_on_fence(struct outcome *outcome, int node) {
    if (++outcome->fences[node] <= outcome->fence) return;
    outcome->fence++;
    for (int rank = 0; outcome->exited && rank < outcome->job->tasks; rank++)
        check_desertion(outcome, rank);
}

/* Returns the status that it gives the job. */
static int describe_end(const struct outcome *outcome, int rank, int wait_status,
                        struct text *text) {
    const struct job *job = outcome->job;
    text_add(text, "rank %d on %s ", rank, job->hosts.items[job->node_of[rank]]);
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
    /* A program may answer the loss of a peer with either of the first two. */
    bool crashed = number && number != SIGABRT && number != SIGPIPE && number != outcome->sent;
    if (crashed && outcome->loop->now < outcome->doubt_until) outcome->has_cause = false;
    if (crashed)
        outcome->doubt_until = 0;
    else if (!outcome->has_cause)
        outcome->doubt_until = outcome->loop->now + DOUBT;

    bool goes_on = outcome->policy.keep_going && !outcome->tasks[rank].is_joined;
    if (outcome->state != JOB_RUNNING) {
        blame(outcome, status, outcome->is_interrupted && !crashed ? "" : line);
    } else if (goes_on) {
        outcome->say(outcome, line);
        blame(outcome, status, "");
    } else {
        outcome->has_cause = false;
        blame(outcome, status, line);
        enter(outcome, JOB_GRACE, 0);
    }
}

static void count_exit(struct outcome *outcome, int rank) {
    outcome->tasks[rank].has_exited = true;
    if (++outcome->exited == outcome->job->tasks) enter(outcome, JOB_OVER, 0);
}

void outcome_on_exit(struct outcome *outcome, int rank, int wait_status) {
    if (outcome->tasks[rank].has_exited || outcome->state == JOB_OVER) return;
    if (wait_status != 0 || outcome->tasks[rank].is_joined)
        take_failure(outcome, rank, wait_status);
    count_exit(outcome, rank);
    check_desertion(outcome, rank);
    if (timer_is_armed(&outcome->absence) && is_absent(outcome, rank, true))
        loop_within(outcome->loop, &outcome->absence, ABSENCE);
}

void outcome_on_node_lost(struct outcome *outcome, int node) {
    for (int rank = 0; rank < outcome->job->tasks; rank++)
        if (outcome->job->node_of[rank] == node && !outcome->tasks[rank].has_exited)
            count_exit(outcome, rank);
}

void outcome_start(struct outcome *outcome) {
    outcome->tasks = must(calloc((size_t)outcome->job->tasks, sizeof *outcome->tasks));
    outcome->fences = must(calloc((size_t)outcome->job->hosts.count, sizeof *outcome->fences));
    outcome->stage.fire = on_stage;
    outcome->absence.fire = on_absence;
    outcome->limit.fire = on_limit;
    if (outcome->policy.time_limit)
        loop_after(outcome->loop, &outcome->limit, outcome->policy.time_limit);
}
