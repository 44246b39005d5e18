/* The controller of a miniature resource manager: rank 0, beside one daemon on each node.
 *
 * usage: controller HOSTS...      (the nodes' names, for ranks 1 and up)
 *
 * Each line of its input is "HOST,HOST... COMMAND" or "all COMMAND". It launches the command by a
 * group call, and waits until each daemon has submitted its exit status, or is gone. */
#include <convene.h>
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "protocol.h"

static convene_context *context;
static char **hosts; /* by rank */
static int size;
static uint32_t job;
static bool *is_running; /* by rank */

static void check(int status) {
    if (status >= 0) return;
    fprintf(stderr, "controller: %s\n", convene_last_error(context));
    exit(1);
}

static void on_completion(convene_request *request, void *arg) {
    (void)arg;
    size_t length;
    const struct completion *completion = convene_request_data(request, &length);
    int rank = convene_request_rank(request);
    if (length == sizeof *completion && completion->job == job && is_running[rank]) {
        printf("job %u on %s: exit %d\n", job, hosts[rank], completion->status);
        is_running[rank] = false;
    }
    convene_reply(request, 0, NULL, 0);
}

static void on_event(convene_event event, int rank, void *arg) {
    (void)arg;
    if (event == CONVENE_EVENT_FAILED) check(CONVENE_ESYSTEM);
    if (event == CONVENE_EVENT_REJOINED) printf("%s is back\n", hosts[rank]);
    if (event != CONVENE_EVENT_DEAD && event != CONVENE_EVENT_LEFT &&
        event != CONVENE_EVENT_REJOINED)
        return;
    if (is_running[rank]) printf("job %u on %s: lost with its daemon\n", job, hosts[rank]);
    is_running[rank] = false;
}

/* Serves convene once, or says that `fd` can be read. */
static bool turn(int fd) {
    struct pollfd fds[] = {{convene_fd(context), POLLIN, 0}, {fd, POLLIN, 0}};
    if (poll(fds, 2, convene_poll_timeout(context)) < 0 && errno != EINTR) exit(1);
    check(convene_progress(context));
    return fds[1].revents;
}

static int rank_of(const char *host) {
    for (int rank = 1; rank < size; rank++)
        if (strcmp(hosts[rank], host) == 0) return rank;
    return -1;
}

/* Marks the hosts as running, and returns their ranks as text; NULL if one is not known. */
static char *select_hosts(char *list) {
    bool is_all = strcmp(list, "all") == 0;
    for (int rank = 1; rank < size; rank++) is_running[rank] = is_all;
    for (char *host; !is_all && (host = strsep(&list, ","));) {
        if (rank_of(host) < 0) {
            printf("there is no host %s\n", host);
            return NULL;
        }
        is_running[rank_of(host)] = true;
    }
    char *ranks = calloc((size_t)size, sizeof "16777216,");
    for (int rank = 1, length = 0; ranks && rank < size; rank++)
        if (is_running[rank]) length += sprintf(ranks + length, "%s%d", length ? "," : "", rank);
    return ranks;
}

static void run_job(const char *ranks, const char *command) {
    struct launch launch = {.job = ++job};
    size_t length = strlen(command) + 1;
    memcpy(launch.command, command, length);
    convene_op *op;
    check(convene_call(convene_world(context), ranks, TOPIC_LAUNCH, &launch,
                       offsetof(struct launch, command) + length, &op));
    convene_wait(op);
    char replies[4096];
    check(convene_op_summary(op, replies, sizeof replies));
    printf("job %u launched, by rank:\n%s", job, replies);
    for (int rank = 1, code; rank < size; rank++)
        if (convene_op_code(op, rank, &code) != CONVENE_OK || code != 0) is_running[rank] = false;
    convene_op_free(op);
    for (int rank = 1; rank < size; rank++)
        while (is_running[rank]) turn(-1);
    printf("job %u is over\n", job);
}

int main(int argc, char **argv) {
    convene_error error;
    if (convene_open(NULL, &context, &error) != CONVENE_OK) {
        fprintf(stderr, "controller: %s\n", error.text);
        return 1;
    }
    convene_group *world = convene_world(context);
    hosts = argv;
    size = convene_size(world);
    is_running = calloc((size_t)size, sizeof *is_running);
    if (argc != size || size < 2 || convene_rank(world) != 0 || !is_running) {
        fprintf(stderr, "usage: as rank 0, with a name for each other rank: controller HOST...\n");
        return 2;
    }
    setvbuf(stdin, NULL, _IONBF, 0); /* so that poll sees every line */
    setvbuf(stdout, NULL, _IOLBF, 0);
    check(convene_serve(world, TOPIC_COMPLETION, on_completion, NULL));
    check(convene_on_event(context, on_event, NULL));
    for (char line[COMMAND_MAX];;) {
        if (!turn(fileno(stdin))) continue;
        if (!fgets(line, sizeof line, stdin)) break;
        if (!strchr(line, '\n') && !feof(stdin)) {
            fprintf(stderr, "controller: a line is longer than %d bytes\n", COMMAND_MAX - 2);
            break;
        }
        char *command = line;
        char *list = strsep(&command, " ");
        char *ranks = command ? select_hosts(list) : NULL;
        if (ranks) run_job(ranks, command);
        memset(is_running, 0, (size_t)size * sizeof *is_running);
        free(ranks);
    }
    char daemons[32];
    convene_op *op;
    snprintf(daemons, sizeof daemons, "1-%d", size - 1);
    check(convene_call(world, daemons, TOPIC_QUIT, NULL, 0, &op));
    convene_wait(op);
    convene_op_free(op);
    convene_close(context);
    free(is_running);
    return 0;
}
