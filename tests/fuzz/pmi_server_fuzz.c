/* What two tasks send to a PMI server. A byte 0xff or 0xfe ends a write by task 0 or task 1. */
#include <convene/pmi.h>
#include <sys/socket.h>
#include <unistd.h>

#include "fuzz/fuzz.h"

static void notify(convene_pmi_event event, int rank, int code, const char *message, void *arg) {
    (void)code, (void)arg;
    REQUIRE(event != CONVENE_PMI_FAILED && (rank == 0 || rank == 1));
    fuzz_require_printable(message);
}

static convene_pmi *server;

/* Small jobs are added, though their tasks never start, and the others are refused. */
static void on_spawn(const void *request, size_t size, void *arg) {
    (void)arg;
    static const int members[4];
    convene_pmi_spawn *spawn;
    REQUIRE(convene_pmi_spawn_read(request, size, &spawn, NULL) == CONVENE_OK);
    int first = spawn->tasks <= 4 ? convene_pmi_add(server, spawn, members, NULL) : -1;
    REQUIRE(convene_pmi_spawned(server, spawn, first) == CONVENE_OK);
    convene_pmi_spawn_free(spawn);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    convene_config *config = convene_config_new();
    convene_context *context;
    convene_config_set(config, "size", "1", NULL);
    REQUIRE(convene_open(config, &context, NULL) == CONVENE_OK);
    convene_config_free(config);
    convene_pmi_job job = {.size = sizeof job,
                           .name = "K",
                           .tasks = 2,
                           .members = (int[]){0, 0},
                           .notify = notify,
                           .spawn = on_spawn};
    REQUIRE(convene_pmi_open(convene_world(context), &job, &server, NULL) == CONVENE_OK);
    int pairs[2][2];
    for (int i = 0; i < 2; i++) {
        REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pairs[i]) == 0);
        REQUIRE(convene_pmi_attach(server, i, pairs[i][0], NULL) == CONVENE_OK);
    }
    for (size_t start = 0, end = 0; start < size; start = ++end) {
        while (end < size && data[end] < 0xfe) end++;
        send(pairs[end < size && data[end] == 0xfe][1], data + start, end - start, MSG_NOSIGNAL);
        REQUIRE(convene_pmi_progress(server) == CONVENE_OK);
        convene_progress(context);
    }
    for (int i = 0; i < 2; i++) {
        close(pairs[i][1]);
        convene_pmi_detach(server, i);
    }
    convene_pmi_close(server);
    convene_close(context);
    return 0;
}
