/* The controller of a miniature resource manager: rank 0, beside one daemon on each node. It and
 * the daemons may be killed and started again in any order. See convene-daemon(7).
 *
 * usage: controller JOURNAL HOST...      (the nodes' names, for ranks 1 and up) */
#include "controller.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct cluster cluster;

static void check(int status) {
    if (status < 0) errx(1, "%s", convene_last_error(cluster.context));
}

convene_op *call_nodes(const int *ranks, int count, const char *topic, const void *data,
                       size_t size, void (*done)(convene_op *op, void *arg), void *arg) {
    convene_op *op;
    check(convene_call_of(cluster.world, ranks, count, topic, data, size, &op));
    check(convene_then(op, done, arg));
    cluster.calls++;
    return op;
}

void end_call(convene_op *op) {
    convene_op_free(op);
    cluster.calls--;
}

/* Calls arrive in order, so this need not wait for the launch. */
static void tell(const int *ranks, int count, const char *topic, int job) {
    check(convene_call_of(cluster.world, ranks, count, topic, &job, sizeof job, NULL));
}

void kill_job(const struct job *job) { tell(job->nodes, job->node_count, TOPIC_KILL, job->number); }

static void end_job_on(int number, int rank, int status) {
    const struct job *job = job_find(number);
    if (!job_runs_on(job, rank)) return;
    int nodes[NODES_MAX], count = job->node_count;
    memcpy(nodes, job->nodes, (size_t)count * sizeof *nodes);
    journal_write("end %d %d %d", number, rank, status);
    if (status == STATUS_LOST)
        printf("job %d on %s: lost\n", number, cluster.hosts[rank]);
    else
        printf("job %d on %s: exit %d\n", number, cluster.hosts[rank], status);
    if (!(job = job_find(number))) {
        tell(nodes, count, TOPIC_RELEASE, number);
        printf("job %d is over\n", number);
    } else if (status != 0) {
        kill_job(job);
    }
}

/* Marks the node's jobs up to `last` as lost, except those that it still has. */
static void lose_jobs(int rank, int last, const int *kept, size_t count) {
    for (const struct job *job = jobs, *next; job; job = next) {
        next = job->next;
        size_t i = 0;
        while (i < count && kept[i] != job->number) i++;
        if (i == count && job->number <= last) end_job_on(job->number, rank, STATUS_LOST);
    }
}

struct query {
    int rank, last_job;
};

static void ask_for_jobs(int rank);

static void on_jobs(convene_op *op, void *arg) {
    struct query query = *(struct query *)arg;
    size_t size;
    const int *numbers = convene_result(op, query.rank, &size);
    size_t count = size / sizeof *numbers;
    if (numbers || convene_op_status(op) == CONVENE_EPEER)
        lose_jobs(query.rank, query.last_job, numbers, count);
    for (size_t i = 0; numbers && i < count; i++) {
        const struct job *job = job_find(numbers[i]);
        if (!job || job->is_killed)
            tell(&query.rank, 1, job ? TOPIC_KILL : TOPIC_RELEASE, numbers[i]);
    }
    bool is_needed = false;
    for (const struct job *job = jobs; job; job = job->next)
        is_needed |= job->number <= query.last_job && job_runs_on(job, query.rank);
    if (!numbers && is_needed) ask_for_jobs(query.rank);
    free(arg);
    end_call(op);
}

/* Recovers from a restart of either side. The call arrives after every earlier launch, so a job
 * that the node does not list will never run there. */
static void ask_for_jobs(int rank) {
    struct query *query = must(malloc(sizeof *query));
    *query = (struct query){rank, last_job};
    call_nodes(&rank, 1, TOPIC_JOBS, NULL, 0, on_jobs, query);
}

static void on_launch_reply(convene_op *op, int rank, void *arg) {
    int number = *(const int *)arg, code;
    size_t size;
    const char *reason = convene_result(op, rank, &size);
    check(convene_op_code(op, rank, &code));
    if (code == 0) return;
    printf("job %d on %s: %.*s\n", number, cluster.hosts[rank], (int)size, reason);
    end_job_on(number, rank, 127);
}

static void on_launched(convene_op *op, void *arg) {
    int number = *(const int *)arg;
    const struct job *job = job_find(number);
    if (convene_op_status(op) == CONVENE_OK)
        printf("job %d is launched\n", number);
    else
        printf("job %d: %s\n", number, convene_op_message(op));
    /* The launch is withdrawn now. A node without a reply may have started it before that. */
    for (int rank = 1; job && rank < cluster.size; rank++)
        if (job_runs_on(job, rank) && !convene_result(op, rank, NULL)) {
            end_job_on(number, rank, STATUS_LOST);
            job = job_find(number);
        }
    free(arg);
    end_call(op);
}

void launch_job(struct launch *launch) {
    static char ranks[NODES_MAX * sizeof " 4096"];
    for (int i = 0, length = 0; i < launch->node_count; i++)
        length += sprintf(ranks + length, " %d", launch->nodes[i]);
    int *number = must(malloc(sizeof *number));
    *number = launch->job = last_job + 1;
    journal_write("job %d%s", launch->job, ranks);
    size_t size = offsetof(struct launch, nodes) + (size_t)launch->node_count * sizeof(int);
    convene_op *op = call_nodes(launch->nodes, launch->node_count, TOPIC_LAUNCH, launch, size,
                                on_launched, number);
    check(convene_op_on_reply(op, on_launch_reply, number));
}

/* Replies only once the journal has the report, since a restarted controller may get it again. */
static void on_report(convene_request *request, void *arg) {
    (void)arg;
    size_t size;
    const struct report *report = convene_request_data(request, &size);
    int rank = convene_request_rank(request);
    convene_request_identity id = convene_request_id(request);
    bool is_sound = size > offsetof(struct report, text) && !((const char *)report)[size - 1];
    const struct job *job = is_sound ? job_find(report->job) : NULL;
    if (job && report->status >= 0) {
        end_job_on(job->number, rank, report->status);
    } else if (job && !job_has_failure(job, id)) {
        journal_write("failure %d %d %llu %llu", job->number, rank, (unsigned long long)id.process,
                      (unsigned long long)id.number);
        printf("job %d on %s: %s\n", job->number, cluster.hosts[rank], report->text);
        kill_job(job);
    }
    convene_reply(request, 0, NULL, 0);
}

static void on_event(convene_event event, int rank, void *arg) {
    static const char *const texts[] = {[CONVENE_EVENT_DEAD] = "is dead",
                                        [CONVENE_EVENT_LEFT] = "has left",
                                        [CONVENE_EVENT_REJOINED] = "is up",
                                        [CONVENE_EVENT_SUSPECTED] = "does not answer",
                                        [CONVENE_EVENT_RECOVERED] = "answers again"};
    (void)arg;
    if (event == CONVENE_EVENT_FAILED) check(CONVENE_ESYSTEM);
    if (event > CONVENE_EVENT_RECOVERED || !texts[event] || rank < 1) return;
    printf("%s %s\n", cluster.hosts[rank], texts[event]);
    if (event != CONVENE_EVENT_SUSPECTED) ask_for_jobs(rank);
}

/* Serves convene once, and says whether `fd` can be read. */
static bool turn(int fd) {
    struct pollfd fds[] = {{convene_fd(cluster.context), POLLIN, 0}, {fd, POLLIN, 0}};
    if (poll(fds, 2, convene_poll_timeout(cluster.context)) < 0 && errno != EINTR) err(1, "poll");
    check(convene_progress(cluster.context));
    return fds[1].revents;
}

static void wait_for_all(void) {
    while (jobs || cluster.calls) turn(-1);
}

int main(int argc, char **argv) {
    if (argc < 3 || argc - 2 > NODES_MAX) errx(2, "usage: controller JOURNAL HOST...");
    journal_open(argv[1]);
    cluster.context = open_cluster();
    cluster.world = convene_world(cluster.context);
    cluster.hosts = argv + 1;
    cluster.size = convene_size(cluster.world);
    if (argc - 1 != cluster.size || convene_rank(cluster.world) != 0)
        errx(2, "the controller is rank 0, and needs a name for each other rank");
    setvbuf(stdin, NULL, _IONBF, 0); /* so that poll sees every line */
    setvbuf(stdout, NULL, _IOLBF, 0);
    check(convene_serve(cluster.world, TOPIC_REPORT, on_report, NULL));
    check(convene_on_event(cluster.context, on_event, NULL));
    for (int rank = 1; rank < cluster.size; rank++) {
        const struct job *job = jobs;
        while (job && !job_runs_on(job, rank)) job = job->next;
        if (job) ask_for_jobs(rank);
    }
    char *line = NULL;
    for (size_t capacity = 0;;) {
        if (!turn(fileno(stdin))) continue;
        if (getline(&line, &capacity, stdin) < 0) break;
        if (!obey(line)) wait_for_all();
    }
    wait_for_all();
    convene_close(cluster.context);
    free(line);
    return 0;
}
