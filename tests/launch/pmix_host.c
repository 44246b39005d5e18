/* usage: pmix_host FOLDER CLIENT SCENE [TIMEOUT]
 * A resource manager on the public headers alone. Each member runs one task, prints its events, and
 * unlike convene-run lets the others live when one is lost. */
#include <convene/pmix.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "check.h"

enum { MOST = 4 };

static void on_event(convene_pmi_event event, int rank, int code, const char *message, void *arg) {
    (void)code, (void)arg;
    static const char *const names[] = {"init", "finalize",  "waiting", "abort",
                                        "lost", "malformed", "failed"};
    printf("%s %d\n", names[event], rank);
    if (event == CONVENE_PMI_FAILED) puts(message);
}

static void expect_refusal(convene_group *group, convene_pmix_job job, int status,
                           const char *why) {
    convene_pmix *server;
    convene_error error;
    CHECK(convene_pmix_open(group, &job, &server, &error) == status);
    CHECK(!server && strstr(error.text, why));
}

static void check_refusals(convene_group *group, const convene_pmix_job *good) {
    convene_pmix_job job = *good;
    job.members = (const int[MOST]){0, -1};
    expect_refusal(group, job, CONVENE_EINVAL, "task 1");
    job = *good;
    job.hosts = (const char *const[MOST]){"a,b"};
    expect_refusal(group, job, CONVENE_EINVAL, "comma");
    job.folder = "/dev/null";
    expect_refusal(group, job, CONVENE_EINVAL, "no folder /dev/null");
    job.name = "";
    expect_refusal(group, job, CONVENE_EINVAL, "name");
    job.size = 0;
    expect_refusal(group, job, CONVENE_EINVAL, "size");
}

static void run_task(convene_context *context, convene_pmix *server, int rank, char **command) {
    const char *const *variables;
    CHECK(convene_pmix_attach(server, !rank, &variables, NULL) == CONVENE_EINVAL);
    CHECK(convene_pmix_detach(server, rank) == CONVENE_EINVAL);
    CHECK(convene_pmix_attach(server, rank, &variables, NULL) == CONVENE_OK);
    pid_t task = fork();
    if (task == 0) _exit(execve(command[0], command, (char *const *)variables));
    while (waitpid(task, NULL, WNOHANG) == 0) {
        poll(&(struct pollfd){convene_fd(context), .events = POLLIN}, 1, 5);
        convene_progress(context);
    }
    CHECK(convene_pmix_detach(server, rank) == CONVENE_OK);
    CHECK(convene_pmix_attach(server, rank, &variables, NULL) == CONVENE_EINVAL);
}

static void barrier(convene_group *group) {
    convene_op *op;
    CHECK(convene_barrier(group, &op) == CONVENE_OK && convene_wait(op) == CONVENE_OK);
    convene_op_free(op);
}

/* Servers whose tasks are gone must not keep each other busy. */
static void check_that_servers_rest(convene_context *context) {
    enum { BARRIERS = 50 };
    uint64_t before = convene_count(context, CONVENE_COUNT_OPS_STARTED);
    for (int i = 0; i < BARRIERS; i++) barrier(convene_world(context));
    CHECK(convene_count(context, CONVENE_COUNT_OPS_STARTED) <= before + BARRIERS + 1);
}

int main(int argc, char **argv) {
    convene_context *context;
    CHECK(argc >= 4 && convene_open(NULL, &context, NULL) == CONVENE_OK);
    convene_group *world = convene_world(context);
    CHECK(convene_size(world) <= MOST);
    convene_pmix_job job = {.size = sizeof job,
                            .name = "test",
                            .tasks = convene_size(world),
                            .members = (const int[MOST]){0, 1, 2, 3},
                            .hosts = (const char *const[MOST]){"a", "b", "c", "d"},
                            .folder = argv[1],
                            .notify = on_event};
    convene_group *nodes;
    CHECK(convene_subgroup_of(world, job.members, job.tasks, 0, &nodes) == CONVENE_OK);
    CHECK(argc == 4 || convene_group_set(nodes, "timeout", argv[4], NULL) == CONVENE_OK);
    argv[4] = NULL;
    convene_pmix *server;
    CHECK(convene_pmix_open(nodes, &job, &server, NULL) == CONVENE_OK);
    check_refusals(world, &job);
    run_task(context, server, convene_rank(world), argv + 2);

    barrier(world);
    check_that_servers_rest(context);
    convene_pmix_close(server);
    convene_group_free(nodes);
    convene_close(context);
    leave(0);
}
