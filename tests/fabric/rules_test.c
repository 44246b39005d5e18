/* The module against the strict provider: registration, limits, losses and errors. */
#include <errno.h>
#include <sys/resource.h>

#include "fabric/module.h"
#include "support/rig.h"

static const convene_transport *module;
static struct strict *strict;
static struct rig *rig;
static struct end *a, *b;

static int open_with(int rank, const char *provider, convene_error *error) {
    static const char *settings[] = {"interface", "lo", "provider", NULL, NULL};
    settings[3] = provider;
    rig->nodes[rank].settings = settings;
    return node_open(rig, rank, module, NULL, error);
}

static void join_as(struct strict wanted) {
    *strict = wanted;
    convene_error error;
    for (int rank = 0; rank < 2; rank++)
        if (open_with(rank, wanted.posing_as ? wanted.posing_as : "tcp;ofi_rxm", &error) !=
            CONVENE_OK)
            fail_msg("%s", error.text);
    rig_join(rig, 0, 1, NULL, &a, &b);
}

static int set_up(void **state) {
    (void)state;
    *strict = (struct strict){0};
    rig = rig_new();
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    rig_free(rig);
    return strict->regions != 0;
}

static uint64_t count_of(const struct end *end, convene_counter counter) {
    return end->node->loop.counters[counter];
}

static size_t used_by(const struct end *end) { return pool_stats(end->node->loop.pool)->used; }

static void pass(size_t size, size_t slices) {
    end_send(a, 32, size, slices);
    RIG_UNTIL(rig, b->received == a->queued && a->left == a->queued);
}

/* Makes the node's next audit due, without waiting a second for it. */
static void skip_a_second(struct node *node) {
    node->loop.now += SECOND;
    node->may_call_up = true;
    port_progress(&node->port);
    node->may_call_up = false;
}

static int64_t stopped_clock(void *arg) { return ((struct loop *)arg)->now; }

static void stop_clock(struct node *node) {
    node->loop.platform.clock = stopped_clock;
    node->loop.platform.clock_arg = &node->loop;
}

TEST(memory_is_registered_as_each_mode_demands) {
    static const int modes[] = {0, 1, 2, 4, 8, 7, 15};
    for (size_t i = 0; i < LENGTH_OF(modes); i++) {
        int mode = modes[i];
        join_as((struct strict){mode & 1, mode & 2, mode & 4, mode & 8, .message_max = 0});
        for (int round = 0; round < 8; round++) {
            pass(1000, 1);
            pass(300000, 3);
        }
        assert_int_equal(count_of(b, CONVENE_COUNT_REGISTRATIONS) > 0, mode & 1);
        assert_int_equal(count_of(b, CONVENE_COUNT_RDMA_READS), 8 * 3);
        assert_int_equal(count_of(b, CONVENE_COUNT_RDMA_BYTES), 8 * 300000);
        assert_int_equal(b->placed, 16);
        end_send(a, 32, MIB, 1); /* so that a region is open at the close */
        node_close(a->node);
        node_close(b->node);
        assert_int_equal(strict->regions, 0);
    }
}

TEST(a_peer_can_read_only_what_is_offered_and_only_until_it_has) {
    join_as((struct strict){.local = true});
    pass(1000, 1);
    assert_int_equal(strict->readable, 0);
    b->node->paused = true;
    end_send(a, 32, 300001, 3);
    rig_run_for(rig, 5 * MILLISECOND);
    assert_int_equal(strict->readable, 300001);
    b->node->paused = false;
    RIG_UNTIL(rig, a->left == a->queued);
    assert_int_equal(strict->readable, 0);
}

TEST(a_peer_that_never_answers_loses_its_offer) {
    join_as((struct strict){0});
    stop_clock(a->node);
    b->node->paused = true;
    end_send(a, 32, MIB, 1);
    end_disconnect(a);
    assert_int_equal(strict->readable, MIB);
    RIG_UNTIL(rig, (skip_a_second(a->node), strict->readable == 0));
}

TEST(a_provider_that_may_hold_sends_back_must_say_when_they_have_left) {
    static const char *const providers[] = {"opx", "efa", "cxi", "unheard_of"};
    for (size_t i = 0; i < LENGTH_OF(providers); i++) {
        join_as((struct strict){.posing_as = providers[i], .is_lazy = true});
        pass(8, 1);
        assert_int_not_equal(strict->sends, 0);
        assert_int_equal(strict->declined_shm, strcmp(providers[i], "efa") == 0);
        node_close(a->node);
        node_close(b->node);
    }
}

TEST(transfers_are_split_at_the_limit) {
    join_as((struct strict){.local = true, .message_max = 8000});
    pass(20000, 1);
    pass(CONVENE_BODY_MAX, 1);
    assert_int_equal(strict->reads, count_of(b, CONVENE_COUNT_RDMA_READS));
    assert_int_equal(strict->reads, CONVENE_BODY_MAX / 8000 + 1);
}

TEST(without_rma_bodies_go_as_messages) {
    join_as((struct strict){.lacks_rma = true});
    assert_contains(a->node->log, "go by messages");
    pass(CONVENE_BODY_MAX, 5);
    assert_int_equal(strict->reads + strict->regions, 0);
}

TEST(a_small_exchange_is_one_inject_for_each_frame) {
    join_as((struct strict){0});
    *strict = (struct strict){0};
    for (int i = 0; i < 300; i++) {
        end_send(i % 2 ? a : b, 32, 8, 1);
        RIG_UNTIL(rig, a->received == b->queued && b->received == a->queued);
    }
    assert_int_equal(strict->injects, 300);
    assert_int_equal(strict->sends, 0);
}

TEST(a_sender_stops_when_its_credit_is_spent) {
    join_as((struct strict){0});
    b->node->paused = true;
    for (int i = 0; i < 500; i++) end_send(a, 32, 8, 1);
    rig_run_for(rig, 5 * MILLISECOND);
    assert_in_range(a->left, 1, 65);
    b->node->paused = false;
    RIG_UNTIL(rig, b->received == a->queued);
}

TEST(an_offered_buffer_is_kept_until_the_peer_lets_go) {
    join_as((struct strict){0});
    size_t before = used_by(a);
    b->node->paused = true;
    end_send(a, 32, MIB, 1);
    end_disconnect(a);
    rig_run_for(rig, 5 * MILLISECOND);
    assert_int_equal(a->sent, a->queued);
    assert_true(used_by(a) >= before + MIB);
    b->node->paused = false;
    RIG_UNTIL(rig, b->closed && used_by(a) < before + MIB);
    assert_int_equal(b->received, 1);
}

TEST(a_lost_packet_breaks_its_channel) {
    join_as((struct strict){0});
    stop_clock(a->node);
    strict->losses = 1;
    end_send(a, 32, 8, 1);
    end_send(a, 32, 8, 1);
    RIG_UNTIL(rig, (skip_a_second(a->node), a->closed));
    assert_contains(a->cause, "no answer over tcp;ofi_rxm");
    assert_int_equal(b->received, 1);
}

TEST(a_quiet_channel_stays_up_and_falls_silent) {
    join_as((struct strict){0});
    stop_clock(a->node);
    pass(100, 1);
    for (int second = 0; second < 20; second++) {
        long injects = strict->injects;
        skip_a_second(a->node);
        if (strict->injects > injects) RIG_UNTIL(rig, strict->injects > injects + 1);
        rig_run_for(rig, 2 * MILLISECOND);
    }
    assert_false(a->closed);
    RIG_UNTIL(rig, (skip_a_second(a->node), port_deadline(&a->node->port) == CONVENE_NEVER));
}

TEST(a_failed_read_breaks_only_its_channel) {
    join_as((struct strict){.failing = "fi_read", .error = EIO});
    end_send(a, 32, MIB, 1);
    RIG_UNTIL(rig, a->closed && b->closed);
    assert_contains(b->cause, "fi_read");
    strict->failing = NULL;
    rig_join(rig, 0, 1, NULL, &a, &b);
    pass(MIB, 1);
}

TEST(a_low_memlock_limit_is_named) {
    struct rlimit limit;
    getrlimit(RLIMIT_MEMLOCK, &limit);
    limit.rlim_cur = 64 * KIB;
    assert_int_equal(setrlimit(RLIMIT_MEMLOCK, &limit), 0);
    static const char *const calls[] = {"fi_send", "fi_mr_reg"};
    for (size_t i = 0; i < LENGTH_OF(calls); i++) {
        join_as((struct strict){0});
        convene_error *failure = &a->node->failure;
        *failure = (convene_error){0};
        *strict = (struct strict){.failing = calls[i], .error = ENOMEM};
        end_send(a, 32, MIB, 1);
        RIG_UNTIL(rig, failure->status == CONVENE_ENOMEM);
        assert_contains(failure->text, calls[i]);
        assert_contains(failure->text, "64 KiB (RLIMIT_MEMLOCK): raise that with `ulimit -l");
        assert_false(a->closed);
        node_close(a->node);
        node_close(b->node);
    }
}

TEST(errors_of_opening_name_the_cure) {
    convene_error error;
    assert_status(open_with(0, "no\tsuch", &error), CONVENE_EINVAL);
    assert_contains(error.text, "no provider 'no?such'");
    assert_contains(error.text, "tcp;ofi_rxm");

    *strict = (struct strict){.failing = "fi_enable", .error = EINVAL};
    assert_status(open_with(0, "tcp;ofi_rxm", &error), CONVENE_ESYSTEM);
    assert_contains(error.text, "set FI_UNIVERSE_SIZE below");
}

TEST(a_missing_module_is_named) {
    char own[PATH_MAX];
    snprintf(own, sizeof own, "%s", getenv("CONVENE_MODULE_DIR"));
    const convene_transport *transport;
    convene_error error;
    setenv("CONVENE_MODULE_DIR", "/nonexistent", 1);
    assert_status(ofi_load(&transport, &error), CONVENE_EUNSUPPORTED);
    setenv("CONVENE_MODULE_DIR", own, 1);
    assert_contains(error.text, "convene-ofi.so, which is not in /nonexistent");
    assert_contains(error.text, "libfabric-dev");
}

TEST(a_job_without_a_key_stays_on_loopback) {
    static const char *const settings[] = {"provider", "tcp;ofi_rxm", NULL};
    rig->nodes[0].settings = settings;
    rig->nodes[0].keyless = true;
    assert_ok(node_open(rig, 0, module, NULL, NULL));
    assert_contains(rig->nodes[0].log, "//127.0.0.1:");
}

TEST(an_address_that_cannot_work_is_refused) {
    convene_error error;
    assert_ok(open_with(0, NULL, NULL));
    const char *own = node_address(&rig->nodes[0]);
    char bad[3][CONVENE_ADDRESS_MAX + 4];
    snprintf(bad[0], sizeof *bad, "other/2/00");
    snprintf(bad[1], sizeof *bad, "%s00", own);
    snprintf(bad[2], sizeof *bad, "%.*sx", (int)strlen(own) - 1, own);
    for (size_t i = 0; i < LENGTH_OF(bad); i++) {
        assert_status(node_connect(&rig->nodes[0], 1, bad[i], &a, &error), CONVENE_EINVAL);
        assert_contains(error.text, i == 0 ? "the same `provider`" : "malformed");
    }
}

#define STEP(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest cases[] = {
        STEP(memory_is_registered_as_each_mode_demands),
        STEP(a_peer_can_read_only_what_is_offered_and_only_until_it_has),
        STEP(a_peer_that_never_answers_loses_its_offer),
        STEP(a_provider_that_may_hold_sends_back_must_say_when_they_have_left),
        STEP(transfers_are_split_at_the_limit),
        STEP(without_rma_bodies_go_as_messages),
        STEP(a_small_exchange_is_one_inject_for_each_frame),
        STEP(a_sender_stops_when_its_credit_is_spent),
        STEP(an_offered_buffer_is_kept_until_the_peer_lets_go),
        STEP(a_lost_packet_breaks_its_channel),
        STEP(a_quiet_channel_stays_up_and_falls_silent),
        STEP(a_failed_read_breaks_only_its_channel),
        STEP(a_low_memlock_limit_is_named),
        STEP(errors_of_opening_name_the_cure),
        STEP(a_missing_module_is_named),
        STEP(a_job_without_a_key_stays_on_loopback),
        STEP(an_address_that_cannot_work_is_refused),
    };
    strict = module_make_strict();
    module = module_or_skip();
    test_filter();
    return cmocka_run_group_tests(cases, NULL, NULL);
}
