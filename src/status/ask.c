/* Any member may be the one that hangs. So more and more of them are dialed until one completes the
 * handshake, and only that one is asked. If it then takes too long, another is asked as well. */
#include "status/ask.h"

#include "status/visit.h"

#define DIAL_GAP (40 * MILLISECOND)
#define SECOND_ASK_AFTER (800 * MILLISECOND)
#define SEARCH_TIME (1800 * MILLISECOND)
/* A member that has been asked gets the time that an inspection may take. */
#define ANSWER_TIME (1800 * MILLISECOND)

struct search {
    struct job *job;
    bool is_over;
    int next, batch; /* say which member to dial next, and how many to dial then */
    int64_t dial_at, asked_at;
    struct visit visits[MEMBERS_TRIED];
};

static void explain(struct search *search) {
    struct job *job = search->job;
    const struct visit *worst = search->visits;
    for (int i = 0; i < job->count; i++) {
        const struct visit *visit = &search->visits[i];
        if (visit->state == VISIT_FAILED || worst->state == VISIT_ABSENT) worst = visit;
    }
    const char *cause = worst->cause;
    if (worst->state == VISIT_CONNECTING && !*cause) cause = "its host does not answer";
    if (worst->state >= VISIT_GREETING && worst->state <= VISIT_ASKING)
        cause = "it takes connections but does not answer, so it is stopped or not calling convene";
    job->is_gone = worst->state == VISIT_ABSENT;
    if (job->count == 1 || worst->state == VISIT_FAILED)
        error_set(&job->error, CONVENE_EPEER, "%.60s: %s", worst->address, cause);
    else
        error_set(&job->error, CONVENE_EPEER, "no answer from any of %d addresses; %.60s: %s",
                  job->count, worst->address, cause);
}

static void conclude(struct search *search, const struct visit *answered) {
    if (answered)
        search->job->document = slice_hold(answered->document);
    else
        explain(search);
    for (int i = 0; i < search->job->count; i++) {
        visit_end(&search->visits[i], VISIT_IDLE, "");
        slice_drop(&search->visits[i].document);
    }
    search->is_over = true;
}

static void dial_more(struct search *search, int64_t now) {
    int count = search->job->count;
    for (int tried = 0, dialed = 0; tried < count && dialed < search->batch; tried++) {
        struct visit *visit = &search->visits[search->next];
        search->next = (search->next + 1) % count;
        if (visit->state != VISIT_IDLE) continue;
        visit_begin(visit);
        dialed++;
    }
    search->batch = MIN(2 * search->batch, MEMBERS_TRIED);
    search->dial_at = now + DIAL_GAP;
}

static void step(struct search *search, int rank, int64_t began_at, int64_t now) {
    int counts[VISIT_FAILED + 1] = {0};
    struct visit *latest[VISIT_FAILED + 1] = {0};
    for (int i = search->job->count; i-- > 0;) {
        counts[search->visits[i].state]++;
        latest[search->visits[i].state] = &search->visits[i];
    }
    bool may_start = now - began_at < SEARCH_TIME;
    bool is_waiting = counts[VISIT_ASKING] && now - search->asked_at < ANSWER_TIME;
    if (counts[VISIT_ANSWERED] || (!may_start && !is_waiting) ||
        counts[VISIT_ABSENT] + counts[VISIT_FAILED] == search->job->count) {
        conclude(search, latest[VISIT_ANSWERED]);
        return;
    }
    if (!may_start || (counts[VISIT_ASKING] && now - search->asked_at < SECOND_ASK_AFTER)) return;
    if (counts[VISIT_GREETED]) {
        visit_ask(latest[VISIT_GREETED], rank);
        search->asked_at = now;
        search->batch = 1;
    } else if (now >= search->dial_at) {
        dial_more(search, now);
    }
}

static void run(struct port *port, struct search *searches, int count, int rank) {
    int64_t began_at = loop_tick(port->loop);
    for (;;) {
        int left = 0;
        for (int i = 0; i < count; i++) {
            if (!searches[i].is_over) step(&searches[i], rank, began_at, port->loop->now);
            left += !searches[i].is_over;
        }
        if (!left) return;
        loop_poll(port->loop, port_deadline(port) <= port->loop->now ? 0 : 10);
        port_progress(port);
    }
}

static int ask_through(struct port *port, struct job *jobs, int rank, convene_error *error) {
    int count = 0;
    for (const struct job *job = jobs; job; job = job->next) count++;
    struct search *searches = pool_zalloc(port->loop->pool, (size_t)count * sizeof *searches);
    if (!searches) return error_no_memory(error);
    struct search *search = searches;
    for (struct job *job = jobs; job; job = job->next, search++) {
        search->job = job;
        search->batch = 1;
        for (int i = 0; i < job->count; i++)
            search->visits[i] = (struct visit){port, &job->keys, .address = job->addresses[i]};
    }
    run(port, searches, count, rank);
    pool_free(searches);
    return CONVENE_OK;
}

int ask_jobs(struct pool *pool, struct job *jobs, int rank, convene_error *error) {
    struct loop loop;
    struct port port;
    int status = loop_open(&loop, &(struct platform){0}, pool, error);
    if (status != CONVENE_OK) return status;
    status = visits_open(&port, &loop, error);
    if (status == CONVENE_OK) status = ask_through(&port, jobs, rank, error);
    port_close(&port);
    loop_close(&loop);
    return status;
}
