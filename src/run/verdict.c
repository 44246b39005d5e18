#include "run/verdict.h"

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

static void enter(struct verdict *verdict, enum verdict_state state, int number) {
    if (state <= verdict->state) return;
    verdict->state = state;
    timer_stop(&verdict->absence);
    timer_stop(&verdict->limit);
    switch (state) {
    case JOB_RUNNING: break;
    case JOB_GRACE: loop_after(verdict->loop, &verdict->stage, verdict->policy.grace); break;
    case JOB_SIGNALLED:
        verdict->sent = number;
        verdict->signal_tasks(verdict, number);
        verdict->signal_tasks(verdict, SIGCONT);
        loop_after(verdict->loop, &verdict->stage, verdict->policy.kill_after);
        break;
    case JOB_OVER: timer_stop(&verdict->stage); break;
    }
}

static void blame(struct verdict *verdict, int status, const char *text) {
    if (verdict->has_cause) return;
    verdict->has_cause = true;
    verdict->status = status;
    snprintf(verdict->message, sizeof verdict->message, "%s", text);
}

void verdict_fail(struct verdict *verdict, int status, const char *format, ...) {
    char text[sizeof verdict->message];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    /* Under keep_going, earlier failures were told at once and did not end the job. */
    if (verdict->state == JOB_RUNNING) verdict->has_cause = false;
    bool is_first = !verdict->has_cause;
    blame(verdict, status, text);
    if (is_first) enter(verdict, JOB_SIGNALLED, SIGTERM);
}

void verdict_give_up(struct verdict *verdict) {
    blame(verdict, STATUS_SIGNAL + verdict->sent, "");
    enter(verdict, JOB_OVER, 0);
}

static void on_stage(struct timer *timer) {
    struct verdict *verdict = CONTAINER_OF(timer, struct verdict, stage);
    if (verdict->state == JOB_GRACE)
        enter(verdict, JOB_SIGNALLED, SIGTERM);
    else
        verdict_give_up(verdict);
}

void verdict_on_interrupt(struct verdict *verdict, int number) {
    if (verdict->is_interrupted && verdict->state != JOB_OVER) verdict_give_up(verdict);
    verdict->is_interrupted = true;
    enter(verdict, JOB_SIGNALLED, number);
}

static void on_limit(struct timer *timer) {
    struct verdict *verdict = CONTAINER_OF(timer, struct verdict, limit);
    verdict_fail(verdict, STATUS_TIME_LIMIT, "the job passed its time limit of %g s",
                 (double)verdict->policy.time_limit / SECOND);
}

static bool is_absent(const struct verdict *verdict, int rank, bool only_exited) {
    const struct standing *task = &verdict->tasks[rank];
    return task->joins < verdict->round && (task->has_exited || !only_exited);
}

static bool one_exited_absent(const struct verdict *verdict) {
    for (int rank = 0; rank < verdict->job->tasks; rank++)
        if (is_absent(verdict, rank, true)) return true;
    return false;
}

/* As in "ranks 2-3 on node[1-2]". */
static void name_absent(const struct verdict *verdict, bool only_exited, struct text *text) {
    const struct job *job = verdict->job;
    struct rankset ranks = {.pool = verdict->loop->pool};
    const char *hosts[64];
    int count = 0;
    for (int rank = 0; rank < job->tasks; rank++) {
        if (!is_absent(verdict, rank, only_exited)) continue;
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
    struct verdict *verdict = CONTAINER_OF(timer, struct verdict, absence);
    bool exited = one_exited_absent(verdict);
    char names[1000];
    struct text text = text_in(names, sizeof names);
    name_absent(verdict, exited, &text);
    if (exited)
        verdict_fail(verdict, 1, "%s exited without reaching MPI_Init, where others wait", names);
    else
        verdict_fail(verdict, 1,
                     "%s did not reach MPI_Init within %g s of the others; --set timeout=TIME "
                     "waits longer",
                     names, (double)verdict->policy.join_timeout / SECOND);
}

/* The timer runs exactly while some tasks have joined and others have not. */
static void time_absence(struct verdict *verdict) {
    if (verdict->state != JOB_RUNNING) return;
    if (verdict->is_deaf || !verdict->waiting || verdict->arrived == verdict->job->tasks)
        timer_stop(&verdict->absence);
    else if (!timer_is_armed(&verdict->absence))
        loop_after(verdict->loop, &verdict->absence,
                   one_exited_absent(verdict) ? ABSENCE : verdict->policy.join_timeout);
}

void verdict_set_deaf(struct verdict *verdict, bool is_deaf) {
    verdict->is_deaf = is_deaf;
    time_absence(verdict);
}

void verdict_on_finalize(struct verdict *verdict, int rank) {
    struct standing *task = &verdict->tasks[rank];
    if (task->is_joined && task->joins == verdict->round) verdict->waiting--;
    task->is_joined = false;
    time_absence(verdict);
}

void verdict_on_join(struct verdict *verdict, int rank) {
    struct standing *task = &verdict->tasks[rank];
    verdict_on_finalize(verdict, rank);
    task->is_joined = true;
    if (++task->joins > verdict->round) {
        verdict->round = task->joins;
        verdict->arrived = verdict->waiting = 0;
        timer_stop(&verdict->absence);
    }
    if (task->joins == verdict->round) {
        verdict->arrived++;
        verdict->waiting++;
    }
    time_absence(verdict);
}

/* A PMI server misses a task only once another of its own node waits for it. */
static void check_desertion(struct verdict *verdict, int rank) {
    int node = verdict->job->node_of[rank];
    if (verdict->state == JOB_RUNNING && verdict->tasks[rank].has_exited &&
        !is_absent(verdict, rank, true) && verdict->fences[node] < verdict->fence)
        verdict_fail(verdict, 1, "rank %d on %s left while other tasks wait for it in a PMI fence",
                     rank, verdict->job->hosts.items[node]);
}

void verdict_on_fence(struct verdict *verdict, int node) {
    if (++verdict->fences[node] <= verdict->fence) return;
    verdict->fence++;
    for (int rank = 0; verdict->exited && rank < verdict->job->tasks; rank++)
        check_desertion(verdict, rank);
}

/* Returns the status that it gives the job. */
static int describe_end(const struct verdict *verdict, int rank, int wait_status,
                        struct text *text) {
    const struct job *job = verdict->job;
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

static void judge_failure(struct verdict *verdict, int rank, int wait_status) {
    char line[sizeof verdict->message];
    struct text text = text_in(line, sizeof line);
    int status = describe_end(verdict, rank, wait_status, &text);
    int number = WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : 0;
    /* A program may answer the loss of a peer with either of the first two. */
    bool crashed = number && number != SIGABRT && number != SIGPIPE && number != verdict->sent;
    if (crashed && verdict->loop->now < verdict->doubt_until) verdict->has_cause = false;
    if (crashed)
        verdict->doubt_until = 0;
    else if (!verdict->has_cause)
        verdict->doubt_until = verdict->loop->now + DOUBT;

    bool goes_on = verdict->policy.keep_going && !verdict->tasks[rank].is_joined;
    if (verdict->state != JOB_RUNNING) {
        blame(verdict, status, verdict->is_interrupted && !crashed ? "" : line);
    } else if (goes_on) {
        verdict->say(verdict, line);
        blame(verdict, status, "");
    } else {
        verdict->has_cause = false;
        blame(verdict, status, line);
        enter(verdict, JOB_GRACE, 0);
    }
}

static void count_exit(struct verdict *verdict, int rank) {
    verdict->tasks[rank].has_exited = true;
    if (++verdict->exited == verdict->job->tasks) enter(verdict, JOB_OVER, 0);
}

void verdict_on_exit(struct verdict *verdict, int rank, int wait_status) {
    if (verdict->tasks[rank].has_exited || verdict->state == JOB_OVER) return;
    if (wait_status != 0 || verdict->tasks[rank].is_joined)
        judge_failure(verdict, rank, wait_status);
    count_exit(verdict, rank);
    check_desertion(verdict, rank);
    if (timer_is_armed(&verdict->absence) && is_absent(verdict, rank, true))
        loop_within(verdict->loop, &verdict->absence, ABSENCE);
}

void verdict_on_node_lost(struct verdict *verdict, int node) {
    for (int rank = 0; rank < verdict->job->tasks; rank++)
        if (verdict->job->node_of[rank] == node && !verdict->tasks[rank].has_exited)
            count_exit(verdict, rank);
}

void verdict_start(struct verdict *verdict) {
    verdict->tasks = must(calloc((size_t)verdict->job->tasks, sizeof *verdict->tasks));
    verdict->fences = must(calloc((size_t)verdict->job->hosts.count, sizeof *verdict->fences));
    verdict->stage.fire = on_stage;
    verdict->absence.fire = on_absence;
    verdict->limit.fire = on_limit;
    if (verdict->policy.time_limit)
        loop_after(verdict->loop, &verdict->limit, verdict->policy.time_limit);
}
