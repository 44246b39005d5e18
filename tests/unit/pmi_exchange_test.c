/* The key exchange over the PMI client, against a mock launcher with a thread for each task. */
#include <pthread.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/hex.h"
#include "bootstrap/exchange.h"
#include "bootstrap/pmi_client.h"
#include "support/scratch.h"
#include "support/test.h"

enum { TASKS = 3, ENTRIES = 128 };

static struct task {
    struct pmi_client client;
    struct exchange exchange;
    pthread_t server;
    int fds[2]; /* the launcher's end, and the task's */
    bool has_finalized;
} tasks[TASKS];

static struct {
    int size, value_limit, count, arrivals;
    size_t longest;
    char keys[ENTRIES][64], values[ENTRIES][1024];
    const char *spoiled, *instead; /* a request, and the reply that it gets */
} launcher;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void answer(struct task *task, const char *request) {
    int fd = task->fds[0], index = 0;
    char key[64];
    if (launcher.spoiled && strstr(request, launcher.spoiled)) {
        dprintf(fd, "%s", launcher.instead);
        if (!*launcher.instead) shutdown(fd, SHUT_WR);
    } else if (strcmp(request, PMI_INIT "\n") == 0) {
        dprintf(fd, "cmd=response_to_");
        dprintf(fd, "init rc=0\n");
    } else if (strstr(request, "=get_maxes")) {
        dprintf(fd, "cmd=maxes kvsname_max=256 vallen_max=%d\n", launcher.value_limit);
    } else if (strstr(request, "=get_my_kvsname")) {
        dprintf(fd, "kvsname=K cmd=my_kvsname\n");
    } else if (sscanf(request, "cmd=put kvsname=K key=%63s value=%1023s",
                      launcher.keys[launcher.count], launcher.values[launcher.count]) == 2) {
        launcher.longest = MAX(launcher.longest, strlen(launcher.values[launcher.count]));
        launcher.count++;
        dprintf(fd, "cmd=put_result rc=0\n");
    } else if (sscanf(request, "cmd=get kvsname=K key=%63s", key) == 1) {
        while (index < launcher.count && strcmp(launcher.keys[index], key) != 0) index++;
        dprintf(fd, "cmd=get_result rc=%d value=%s\n", index == launcher.count,
                launcher.values[index]);
    } else if (strstr(request, "=finalize")) {
        task->has_finalized = true;
        dprintf(fd, "cmd=finalize_ack\n");
    } else if (++launcher.arrivals % launcher.size == 0) {
        for (int i = 0; i < launcher.size; i++) dprintf(tasks[i].fds[0], "cmd=barrier_out\n");
    }
}

static void *serve(void *arg) {
    struct task *task = arg;
    char request[1024];
    for (ssize_t size; (size = recv(task->fds[0], request, sizeof request - 1, 0)) > 0;) {
        request[size] = '\0';
        pthread_mutex_lock(&lock);
        answer(task, request);
        pthread_mutex_unlock(&lock);
    }
    return NULL;
}

static void begin(int rank, const char *address) {
    struct task *task = &tasks[rank];
    unsigned char random[EXCHANGE_RANDOM_SIZE];
    char variable[32];
    *task = (struct task){0};
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, task->fds), 0);
    assert_int_equal(pthread_create(&task->server, NULL, serve, task), 0);
    assert_int_equal(getrandom(random, sizeof random, 0), sizeof random);
    snprintf(variable, sizeof variable, "PMI_FD=%d", task->fds[1]);
    scratch_environment(variable);
    exchange_begin(&task->exchange, &pmi_store, &task->client, rank, launcher.size, address,
                   random);
}

/* Runs until the last task's exchange ends, and returns how it did. */
static int run(const char *address, convene_error *error) {
    int status = CONVENE_EPENDING;
    for (int rank = 0; rank < launcher.size; rank++) begin(rank, address);
    while (status == CONVENE_EPENDING)
        for (int rank = 0; rank < launcher.size; rank++)
            status = exchange_advance(&tasks[rank].exchange, error);
    for (struct task *task = tasks; task < tasks + launcher.size; task++) {
        while (status == CONVENE_OK && exchange_advance(&task->exchange, NULL) == CONVENE_EPENDING)
            continue;
        if (status == CONVENE_OK) pmi_store.finalize(&task->client);
        keypair_free(task->exchange.keypair);
        shutdown(task->fds[1], SHUT_WR);
        pthread_join(task->server, NULL);
    }
    for (int i = 0; i < 2 * launcher.size; i++) close(tasks[i / 2].fds[i % 2]);
    return status;
}

static void reset_launcher(int size, int value_limit) {
    memset(&launcher, 0, sizeof launcher);
    launcher.size = size;
    launcher.value_limit = value_limit;
}

TEST(all_get_the_longest_address_and_a_fresh_secret_that_the_store_never_holds) {
    char address[CONVENE_ADDRESS_MAX] = {0}, start_of_secret[17];
    for (size_t i = 0; i + 1 < sizeof address; i++) address[i] = (char)(' ' + i % 90);
    unsigned char previous[KEY_SIZE] = {0};
    for (int limit = 32; limit <= 4096; limit *= 2) {
        reset_launcher(TASKS, limit);
        assert_ok(run(address, NULL));
        const unsigned char *secret = tasks[0].exchange.secret;
        for (int rank = 0; rank < TASKS; rank++) {
            assert_true(tasks[rank].has_finalized);
            assert_string_equal(tasks[rank].exchange.root, address);
            assert_memory_equal(tasks[rank].exchange.secret, secret, KEY_SIZE);
        }
        assert_in_range(launcher.longest, 1, limit - 1);
        hex_write(start_of_secret, secret, 8);
        for (int i = 0; i < launcher.count; i++)
            assert_null(strstr(launcher.values[i], start_of_secret));
        assert_memory_not_equal(secret, previous, KEY_SIZE);
        memcpy(previous, secret, KEY_SIZE);
    }
}

#define SIXTEEN_BYTES "000102030405060708090a0b0c0d0e0f"

TEST(a_bad_launcher_is_named) {
    static const char *const cases[][3] = {
        {"=init", "", "closed the PMI connection"},
        {"=init", "cmd=response_to_init rc=-1\n", "failure in response_to_init"},
        {"=get_maxes", "cmd=maxes vallen_max=1\n", "malformed maxes"},
        {"=get_my_kvsname", "cmd=my_kvsname\n", "malformed my_kvsname"},
        {"=barrier_in", "hello\n", "else than barrier_out"},
        {"=get kvsname=K key=convene-root", "cmd=get_result value=xyz\n", "malformed get_result"},
        {"=get kvsname=K key=convene-root", "cmd=get_result rc=1\n", "rank 0 put nothing"},
        {"=get kvsname=K key=convene-sealed",
         "cmd=get_result value=" SIXTEEN_BYTES SIXTEEN_BYTES SIXTEEN_BYTES "\n", "was changed"}};
    for (size_t i = 0; i < LENGTH_OF(cases); i++) {
        convene_error error;
        reset_launcher(2, 1024);
        launcher.spoiled = cases[i][0];
        launcher.instead = cases[i][1];
        assert_int_not_equal(run("a:1", &error), CONVENE_OK);
        assert_contains(error.text, cases[i][2]);
    }
}

TEST(a_descriptor_that_is_no_socket_is_named) {
    struct pmi_client client;
    convene_error error;
    scratch_environment("PMI_FD=999999");
    assert_status(pmi_store.open(&client, &error), CONVENE_EINVAL);
    assert_contains(error.text, "PMI_FD is 999999");
}

TEST_MAIN(CASE(all_get_the_longest_address_and_a_fresh_secret_that_the_store_never_holds),
          CASE(a_bad_launcher_is_named), CASE(a_descriptor_that_is_no_socket_is_named))
