#include "support/conformance.h"
#include "transport/builtin.h"

int main(void) {
    static const char *const v4[] = {"listen", "127.0.0.1", NULL};
    static const char *const v6[] = {"listen", "[::1]", NULL};
    struct conformance over_v4 = {"tcp over IPv4", &tcp_transport, .settings = v4};
    struct conformance over_v6 = {"tcp over IPv6", &tcp_transport, .settings = v6};
    return conformance_run(&over_v4) + conformance_run(&over_v6) != 0;
}
