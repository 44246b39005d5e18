#include "support/tcp_rig.h"

#include "transport/builtin.h"

struct rig *tcp_rig;
convene_error tcp_rig_error;

int tcp_rig_set_up(void **state) {
    (void)state;
    tcp_rig = rig_new();
    return 0;
}

int tcp_rig_tear_down(void **state) {
    (void)state;
    descriptors_allow(-1);
    rig_free(tcp_rig);
    return 0;
}

int tcp_try_open(int rank, const char *known_as, const char *const *settings) {
    struct tcp_options options = {.known_as = known_as};
    tcp_rig->nodes[rank].settings = settings;
    return node_open(tcp_rig, rank, &tcp_transport, &options, &tcp_rig_error);
}

struct node *tcp_must_open(int rank, const char *known_as, const char *const *settings) {
    if (tcp_try_open(rank, known_as, settings) != CONVENE_OK) fail_msg("%s", tcp_rig_error.text);
    return &tcp_rig->nodes[rank];
}

int tcp_try_dial(int rank, const char *address, struct end **end) {
    return node_connect(&tcp_rig->nodes[rank], 1, address, end, &tcp_rig_error);
}

struct end *tcp_dial(int rank, const char *address) {
    struct end *end;
    if (tcp_try_dial(rank, address, &end) != CONVENE_OK) fail_msg("%s", tcp_rig_error.text);
    UNTIL(end->up || end->closed);
    return end;
}
