/* The client against a mock launcher at the other end of a socket pair. */
#include "bootstrap/pmi_client.h"

#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "support/scratch.h"
#include "support/test.h"

struct task {
    struct loop loop;
    struct pmi_client *client;
    int fds[2]; /* the launcher's end, and the task's */
    int calls;
    bool finalized;
    char root[CONVENE_ADDRESS_MAX];
    unsigned char key[PMI_CLIENT_KEY_SIZE];
    convene_error error;
};

static struct {
    int value_limit, puts;
    char values[64][1024];
    const char *spoiled, *instead; /* a request, and the reply that it gets */
} launcher;

static void on_done(void *arg, const char *root, const unsigned char *key,
                    const convene_error *error) {
    struct task *task = arg;
    task->calls++;
    if (error) {
        task->error = *error;
        return;
    }
    snprintf(task->root, sizeof task->root, "%s", root);
    memcpy(task->key, key, sizeof task->key);
}

static void start(struct task *task, int rank, const char *address) {
    *task = (struct task){0};
    char variable[32];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, task->fds), 0);
    snprintf(variable, sizeof variable, "PMI_FD=%d", task->fds[1]);
    scratch_environment(variable);
    assert_ok(loop_open(&task->loop, &(struct platform){0}, pool_new(NULL, 0), NULL));
    assert_ok(pmi_client_start(&task->loop, rank, address, on_done, task, &task->client, NULL));
}

static void stop(struct task *task) {
    pmi_client_close(task->client);
    loop_close(&task->loop);
    assert_int_equal(pool_stats(task->loop.pool)->used, 0);
    pool_close(task->loop.pool);
    close(task->fds[0]);
    close(task->fds[1]);
}

static void answer(struct task *task, const char *request) {
    int fd = task->fds[0], index;
    if (launcher.spoiled && strstr(request, launcher.spoiled)) {
        dprintf(fd, "%s", launcher.instead);
        shutdown(fd, SHUT_WR);
    } else if (strcmp(request, "cmd=init pmi_version=1 pmi_subversion=1\n") == 0) {
        dprintf(fd, "cmd=response_to_");
        loop_poll(&task->loop, 0);
        dprintf(fd, "init rc=0\n");
    } else if (strstr(request, "=get_maxes")) {
        dprintf(fd, "cmd=maxes kvsname_max=256 vallen_max=%d\n", launcher.value_limit);
    } else if (strstr(request, "=get_my_kvsname")) {
        dprintf(fd, "kvsname=K cmd=my_kvsname\n");
    } else if (sscanf(request, "cmd=put kvsname=K key=convene-%d value=%1023s", &index,
                      launcher.values[launcher.puts]) == 2) {
        assert_int_equal(index, launcher.puts++);
        assert_in_range(strlen(launcher.values[index]), 1, launcher.value_limit - 1);
        dprintf(fd, "cmd=put_result rc=0\n");
    } else if (sscanf(request, "cmd=get kvsname=K key=convene-%d", &index) == 1) {
        dprintf(fd, "cmd=get_result rc=%d value=%s\n", index >= launcher.puts,
                launcher.values[index]);
    } else {
        task->finalized = strstr(request, "=finalize");
        dprintf(fd, "cmd=%s\n", task->finalized ? "finalize_ack" : "barrier_out");
    }
}

static void serve(struct task *task) {
    char request[1024];
    for (ssize_t size;
         (size = recv(task->fds[0], request, sizeof request - 1, MSG_DONTWAIT)) > 0;) {
        request[size] = '\0';
        assert_ptr_equal(strchr(request, '\n'), request + size - 1);
        answer(task, request);
        loop_poll(&task->loop, 0);
    }
    loop_poll(&task->loop, 0);
    assert_int_equal(task->calls, 1);
    stop(task);
}

static void reset_launcher(int value_limit) {
    memset(&launcher, 0, sizeof launcher);
    launcher.value_limit = value_limit;
}

TEST(the_longest_address_arrives_in_pieces_with_a_fresh_key) {
    char address[CONVENE_ADDRESS_MAX] = {0};
    for (size_t i = 0; i + 1 < sizeof address; i++) address[i] = (char)(' ' + i % 90);
    unsigned char previous[PMI_CLIENT_KEY_SIZE] = {0};
    for (int limit = 32; limit <= 4096; limit *= 2) {
        struct task root, other;
        reset_launcher(limit);
        start(&root, 0, address);
        serve(&root);
        start(&other, 1, "unused");
        serve(&other);
        assert_true(launcher.puts > 1 && root.finalized && other.finalized);
        assert_string_equal(other.root, address);
        assert_memory_equal(other.key, root.key, sizeof previous);
        assert_memory_not_equal(root.key, previous, sizeof previous);
        memcpy(previous, root.key, sizeof previous);
    }
}

TEST(a_bad_launcher_is_named) {
    static const char *const cases[][3] = {
        {"=init", "", "closed the PMI connection"},
        {"=init", "cmd=response_to_init rc=-1\n", "failure in response_to_init"},
        {"=get_maxes", "cmd=maxes vallen_max=1\n", "malformed maxes"},
        {"=get_my_kvsname", "cmd=my_kvsname\n", "malformed my_kvsname"},
        {"=barrier_in", "hello\n", "else than barrier_out"},
        {"=get ", "cmd=get_result value=xyz\n", "malformed get_result"},
        {"=get ", "cmd=get_result rc=1\n", "rank 0 did not publish"}};
    for (size_t i = 0; i < LENGTH_OF(cases); i++) {
        struct task task;
        reset_launcher(1024);
        launcher.spoiled = cases[i][0];
        launcher.instead = cases[i][1];
        start(&task, 1, NULL);
        serve(&task);
        assert_contains(task.error.text, cases[i][2]);
    }
}

TEST(one_context_owns_the_connection) {
    struct task task;
    struct pmi_client *second;
    convene_error error;
    start(&task, 1, NULL);
    for (int i = 0; i < 2; i++) {
        assert_status(pmi_client_start(&task.loop, 1, NULL, on_done, &task, &second, &error),
                      CONVENE_EINVAL);
        assert_contains(error.text, "taken by another context");
        pmi_client_close(task.client);
        task.client = NULL;
    }
    scratch_environment("PMI_FD=999999");
    assert_status(pmi_client_start(&task.loop, 1, NULL, on_done, &task, &second, &error),
                  CONVENE_EINVAL);
    assert_contains(error.text, "PMI_FD is 999999");
    assert_int_equal(task.calls, 0);
    stop(&task);
}

TEST_MAIN(CASE(the_longest_address_arrives_in_pieces_with_a_fresh_key),
          CASE(a_bad_launcher_is_named), CASE(one_context_owns_the_connection))
