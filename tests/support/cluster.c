#include "support/cluster.h"

#include <stdlib.h>

convene_sim *cluster;
static int cluster_size;

void cluster_new(int members, uint64_t seed, const char *settings) {
    cluster_size = members;
    assert_ok(convene_sim_new(members, seed, NULL, NULL, &cluster));
    char *copy = strdup(settings);
    char *rest;
    for (char *key = strtok_r(copy, " =", &rest); key; key = strtok_r(NULL, " =", &rest))
        assert_ok(convene_sim_configure(cluster, key, strtok_r(NULL, " =", &rest), NULL));
    free(copy);
}

void cluster_start(int members, const char *settings) {
    cluster_new(members, 1, settings);
    assert_ok(convene_sim_start(cluster, CONVENE_SIM_ANY, NULL));
    assert_ok(convene_sim_run(cluster, CONVENE_SIM_FOREVER));
}

void cluster_end(void) {
    for (int rank = 0; rank < cluster_size; rank++) convene_sim_crash(cluster, rank);
    cluster_run(MILLISECOND);
    assert_int_equal(convene_sim_count(cluster, CONVENE_SIM_ANY, CONVENE_SIM_MEMORY), 0);
    convene_sim_free(cluster);
}

convene_group *world_of(int rank) { return convene_world(convene_sim_context(cluster, rank)); }

void cluster_run(int64_t duration) { convene_sim_run(cluster, duration); }

int64_t cluster_now(void) { return convene_sim_now(cluster, CONVENE_SIM_ANY); }

uint64_t count_of(int rank, convene_counter counter) {
    return convene_count(convene_sim_context(cluster, rank), counter);
}

void cluster_restart(int rank) {
    assert_ok(convene_sim_crash(cluster, rank));
    cluster_run(10 * MILLISECOND);
    assert_ok(convene_sim_start(cluster, rank, NULL));
    cluster_run(3 * SECOND);
}

void expect_end(convene_op *op, int status, const char *part) {
    op_expect(op, status);
    assert_contains(convene_op_message(op), part);
    convene_op_free(op);
}

void assert_blames(const convene_op *op, int members, int rank, convene_fate fate) {
    for (int other = 0; other < members; other++)
        if (convene_op_fate(op, other) != (other == rank ? fate : CONVENE_PRESENT))
            fail_msg("expected rank %d %s, but: %s", rank, convene_fate_name(fate),
                     convene_op_message(op));
}

void serve_later(convene_request *request, void *arg) {
    struct tray *tray = arg;
    assert_in_range(tray->count, 0, LENGTH_OF(tray->requests) - 1);
    tray->requests[tray->count++] = request;
}

void tray_reply(struct tray *tray, const char *text) {
    for (int i = 0; i < tray->count; i++)
        assert_ok(convene_reply(tray->requests[i], 0, text, strlen(text)));
    tray->count = 0;
}
