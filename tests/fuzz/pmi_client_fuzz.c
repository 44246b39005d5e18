/* What a launcher answers to the PMI client, a line for each request. The first byte is the rank.
 */
#include <sys/socket.h>
#include <unistd.h>

#include "bootstrap/pmi_client.h"
#include "fuzz/fuzz.h"

static void on_done(void *arg, const char *root, const unsigned char *key,
                    const convene_error *error) {
    ++*(int *)arg;
    REQUIRE(error ? !root && !key : key && strlen(root) < CONVENE_ADDRESS_MAX);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size == 0) return 0;
    int pair[2], calls = 0;
    char number[16];
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair) == 0);
    snprintf(number, sizeof number, "%d", pair[1]);
    setenv("PMI_FD", number, 1);
    struct loop loop;
    struct pmi_client *client;
    REQUIRE(loop_open(&loop, &(struct platform){0}, pool_new(NULL, 0), NULL) == CONVENE_OK);
    REQUIRE(pmi_client_start(&loop, data[0] % 2, "a:1", on_done, &calls, &client, NULL) == 0);
    send(pair[0], data + 1, size - 1, MSG_NOSIGNAL);
    shutdown(pair[0], SHUT_WR);
    while (loop_poll(&loop, 0)) continue;
    REQUIRE(calls == 1);
    pmi_client_close(client);
    loop_close(&loop);
    fuzz_close_pool(loop.pool);
    close(pair[0]);
    close(pair[1]);
    return 0;
}
