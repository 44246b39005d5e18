/* convene/sim.h, as a user's test of a daemon would use it. */
#include <convene/sim.h>
#include <stdio.h>

#include "support/test.h"

enum { MEMBERS = 4 };

static convene_sim *joined(const convene_sim_program *program, void *arg) {
    convene_sim *sim;
    assert_ok(convene_sim_new(MEMBERS, 1, program, arg, &sim));
    assert_ok(convene_sim_configure(sim, "timeout", "5s", NULL));
    assert_ok(convene_sim_start(sim, CONVENE_SIM_ANY, NULL));
    assert_ok(convene_sim_run(sim, CONVENE_SIM_FOREVER));
    return sim;
}

static convene_op *barrier_on(convene_sim *sim, int rank) {
    convene_op *op;
    assert_ok(convene_barrier(convene_world(convene_sim_context(sim, rank)), &op));
    return op;
}

/* The first `callers` wait in a barrier. Returns the fate that rank 0 gives the last member. */
static convene_fate wait_in_barrier(convene_sim *sim, int callers, int status) {
    convene_op *ops[MEMBERS] = {0};
    for (int rank = 0; rank < callers; rank++) ops[rank] = barrier_on(sim, rank);
    for (int rank = 0; rank < callers; rank++) assert_status(convene_wait(ops[rank]), status);
    convene_fate fate = convene_op_fate(ops[0], MEMBERS - 1);
    for (int rank = 0; rank < callers; rank++) convene_op_free(ops[rank]);
    return fate;
}

TEST(a_wait_and_a_close_run_the_simulation) {
    convene_sim *sim = joined(NULL, NULL);
    wait_in_barrier(sim, MEMBERS, CONVENE_OK);
    convene_close(convene_sim_context(sim, 3));
    assert_null(convene_sim_context(sim, 3));
    assert_int_equal(wait_in_barrier(sim, 3, CONVENE_EPEER), CONVENE_LEFT);
    assert_ok(convene_sim_close(sim, CONVENE_SIM_ANY));
    assert_ok(convene_sim_run(sim, CONVENE_SIM_FOREVER));
    assert_int_equal(convene_sim_count(sim, CONVENE_SIM_ANY, CONVENE_SIM_MEMORY), 0);
    convene_sim_free(sim);
}

TEST(each_fault_gives_its_fate) {
    convene_sim *sim = joined(NULL, NULL);
    assert_ok(convene_sim_pause(sim, 3, true));
    assert_int_equal(wait_in_barrier(sim, 3, CONVENE_ETIMEDOUT), CONVENE_LATE);
    assert_ok(convene_sim_pause(sim, 3, false));
    assert_ok(convene_sim_cut(sim, "3", NULL, NULL));
    assert_int_equal(wait_in_barrier(sim, 3, CONVENE_ETIMEDOUT), CONVENE_UNREACHABLE);
    assert_status(convene_sim_heal(sim, "2", NULL, NULL), CONVENE_ENOTFOUND);
    assert_ok(convene_sim_heal(sim, "3", "0-2", NULL));
    assert_ok(convene_sim_crash(sim, 3));
    assert_int_equal(wait_in_barrier(sim, 3, CONVENE_EPEER), CONVENE_DEAD);
    convene_sim_free(sim);
}

TEST(a_handle_that_is_kept_shows_as_a_leak_and_may_outlive_the_simulation) {
    convene_sim *sim = joined(NULL, NULL);
    convene_op *op = barrier_on(sim, 2);
    assert_ok(convene_sim_close(sim, CONVENE_SIM_ANY));
    assert_ok(convene_sim_run(sim, CONVENE_SIM_FOREVER));
    assert_int_equal(convene_sim_count(sim, 1, CONVENE_SIM_MEMORY), 0);
    assert_true(convene_sim_count(sim, 2, CONVENE_SIM_MEMORY) > 0);
    convene_sim_free(sim);
    convene_op_free(op);
}

struct daemon {
    convene_sim *sim;
    int starts, stops, deeds;
    convene_op *op;
};

static void on_started(int rank, convene_context *context, void *arg) {
    assert_int_equal(convene_rank(convene_world(context)), rank);
    ((struct daemon *)arg)->starts++;
}

static void on_stopping(int rank, convene_context *context, void *arg) {
    assert_int_equal(convene_rank(convene_world(context)), rank);
    ((struct daemon *)arg)->stops++;
}

static void do_deed(void *arg) { ((struct daemon *)arg)->deeds++; }

static const convene_sim_program program = {sizeof program, NULL, on_started, on_stopping};

TEST(a_members_work_waits_while_it_is_paused_and_dies_with_it) {
    struct daemon daemon = {0};
    convene_sim *sim = joined(&program, &daemon);
    int64_t began = convene_sim_now(sim, CONVENE_SIM_ANY);
    for (int rank = CONVENE_SIM_ANY; rank <= 2; rank++)
        assert_ok(convene_sim_after(sim, rank, 2 * SECOND, do_deed, &daemon));
    assert_ok(convene_sim_pause(sim, 1, true));
    assert_ok(convene_sim_power_off(sim, 2));
    assert_status(convene_sim_run(sim, SECOND), CONVENE_EPENDING);
    assert_int_equal(convene_sim_now(sim, CONVENE_SIM_ANY), began + SECOND);
    assert_int_equal(daemon.deeds, 0);
    convene_sim_run(sim, 2 * SECOND);
    assert_int_equal(daemon.deeds, 2);
    assert_ok(convene_sim_pause(sim, 1, false));
    assert_ok(convene_post(convene_sim_context(sim, 3), do_deed, &daemon));
    assert_ok(convene_sim_start(sim, 2, NULL));
    convene_sim_run(sim, SECOND);
    assert_int_equal(daemon.deeds, 4);
    convene_sim_free(sim);
    assert_int_equal(daemon.starts, MEMBERS + 1);
    assert_int_equal(daemon.stops, MEMBERS + 1);
}

static void crash_here(convene_op *op, void *arg) {
    struct daemon *daemon = arg;
    convene_op_free(op);
    assert_ok(convene_sim_crash(daemon->sim, 3));
    daemon->op = NULL;
}

TEST(a_member_may_crash_inside_its_own_callback) {
    struct daemon daemon = {0};
    convene_sim *sim = daemon.sim = joined(&program, &daemon);
    daemon.op = barrier_on(sim, 3);
    assert_ok(convene_then(daemon.op, crash_here, &daemon));
    wait_in_barrier(sim, 3, CONVENE_OK);
    assert_int_equal(wait_in_barrier(sim, 3, CONVENE_EPEER), CONVENE_DEAD);
    assert_null(daemon.op);
    assert_int_equal(daemon.stops, 1);
    convene_sim_free(sim);
}

TEST(wrong_arguments_are_refused_by_name) {
    convene_sim *sim;
    convene_error error;
    assert_status(convene_sim_new(0, 1, NULL, NULL, &sim), CONVENE_EINVAL);
    assert_status(convene_sim_new(CONVENE_MEMBERS_MAX + 1, 1, NULL, NULL, &sim), CONVENE_ELIMIT);
    sim = joined(NULL, NULL);
    static const char *const wrong[][3] = {{"latncy", "1ms", "latncy"},
                                           {"latency", "fast", "fast"},
                                           {"latency", "99999999999999999999s", "latency"},
                                           {"bandwidth", "0", "bandwidth"},
                                           {"completions", "never", "inline|late|mixed"},
                                           {"per_host", "2", "has started"}};
    for (size_t i = 0; i < LENGTH_OF(wrong); i++) {
        assert_status(convene_sim_set(sim, wrong[i][0], wrong[i][1], &error), CONVENE_EINVAL);
        assert_contains(error.text, wrong[i][2]);
    }
    assert_status(convene_sim_configure(sim, "fanuot", "2", &error), CONVENE_EINVAL);
    assert_contains(error.text, "fanuot");
    assert_status(convene_sim_start(sim, 1, &error), CONVENE_EINVAL);
    assert_contains(error.text, "rank 1");
    assert_status(convene_sim_cut(sim, "2-4", NULL, &error), CONVENE_EINVAL);
    assert_status(convene_sim_crash(sim, MEMBERS), CONVENE_EINVAL);
    assert_null(convene_sim_context(sim, -1));
    convene_sim_free(sim);
}

TEST_MAIN(CASE(a_wait_and_a_close_run_the_simulation), CASE(each_fault_gives_its_fate),
          CASE(a_handle_that_is_kept_shows_as_a_leak_and_may_outlive_the_simulation),
          CASE(a_members_work_waits_while_it_is_paused_and_dies_with_it),
          CASE(a_member_may_crash_inside_its_own_callback),
          CASE(wrong_arguments_are_refused_by_name))
