/* What a launcher answers to the PMI client, a line for each request. The first byte is the rank.
 */
#include <sys/socket.h>
#include <unistd.h>

#include "bootstrap/exchange.h"
#include "bootstrap/pmi_client.h"
#include "fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size == 0) return 0;
    int pair[2], status = CONVENE_EPENDING;
    char number[16];
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair) == 0);
    snprintf(number, sizeof number, "%d", pair[1]);
    setenv("PMI_FD", number, 1);
    send(pair[0], data + 1, size - 1, MSG_NOSIGNAL);
    shutdown(pair[0], SHUT_WR);
    struct pmi_client client;
    struct exchange exchange;
    exchange_begin(&exchange, &pmi_store, &client, data[0] % 2, 2, "a:1",
                   (const unsigned char[EXCHANGE_RANDOM_SIZE]){1});
    for (int barrier = 0; barrier < 2; barrier++) status = exchange_advance(&exchange, NULL);
    REQUIRE(status != CONVENE_EPENDING && strlen(exchange.root) < CONVENE_ADDRESS_MAX);
    close(pair[0]);
    close(pair[1]);
    return 0;
}
