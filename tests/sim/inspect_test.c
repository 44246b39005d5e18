/* An inspection tells the job's state in time, and changes nothing. */
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>

#include "support/cluster.h"

#define ANSWER_TIME (1600 * MILLISECOND)

static json_t *document;
static size_t document_size;

static void inspect_from(int rank) {
    convene_op *op;
    int64_t began = cluster_now();
    assert_ok(convene_inspect(convene_sim_context(cluster, rank), &op));
    while (convene_op_status(op) == CONVENE_EPENDING && cluster_now() - began < ANSWER_TIME)
        convene_sim_step(cluster);
    assert_ok(convene_op_status(op));
    const char *text = convene_result(op, rank, &document_size);
    assert_int_equal(strlen(text), document_size);
    for (const char *at = text; *at; at++) assert_in_range(*at, ' ', '~');
    assert_null(convene_result(op, !rank, NULL));
    json_decref(document);
    document = json_loads(text, JSON_REJECT_DUPLICATES, NULL);
    assert_non_null(document);
    convene_op_free(op);
}

/* A path is such as "operations 0 name". */
static json_t *at(const char *path) {
    json_t *value = document;
    char step[32];
    for (int length; sscanf(path, "%31s%n", step, &length) == 1; path += length)
        value = json_is_array(value) ? json_array_get(value, strtoul(step, NULL, 10))
                                     : json_object_get(value, step);
    if (!value) fail_msg("%s is missing in %s", step, json_dumps(document, 0));
    return value;
}

static const char *text_at(const char *path) { return json_string_value(at(path)); }
static json_int_t number_at(const char *path) { return json_integer_value(at(path)); }

/* Formats an array of sets, as in "dead 3 node3; running 0-2 node[0-2]". */
static const char *states_at(const char *path) {
    static char line[2000];
    size_t length = 0, index;
    json_t *set;
    *line = '\0';
    json_array_foreach(at(path), index, set) {
        const char *state, *ranks, *hosts, *in = "";
        assert_int_equal(json_unpack(set, "{ss ss ss s?s}", "state", &state, "ranks", &ranks,
                                     "hosts", &hosts, "in", &in),
                         0);
        length += (size_t)snprintf(line + length, sizeof line - length, "%s%s %s %s%s%s",
                                   index ? "; " : "", state, ranks, hosts, *in ? " in " : "", in);
    }
    return line;
}

static void start_barrier(convene_group *group) {
    convene_op *op;
    assert_ok(convene_barrier(group, &op));
    convene_op_free(op);
}

static void barrier_without(int members, int absent) {
    for (int rank = 0; rank < members; rank++)
        if (rank != absent) start_barrier(world_of(rank));
}

TEST(an_idle_job_has_only_running_members) {
    static const int sizes[] = {1, 2, 40};
    for (size_t i = 0; i < LENGTH_OF(sizes); i++) {
        cluster_start(sizes[i], "job=idle");
        inspect_from(sizes[i] - 1);
        assert_string_equal(text_at("job"), "idle");
        assert_string_equal(text_at("members 0 state"), "running");
        assert_int_equal(number_at("members 0 count"), sizes[i]);
        assert_int_equal(json_array_size(at("operations")), 0);
        cluster_end();
    }
}

TEST(the_member_that_has_not_called_is_named_long_before_the_deadline) {
    cluster_start(40, "timeout=1000");
    barrier_without(40, 17);
    cluster_run(12 * SECOND);
    inspect_from(33);
    assert_string_equal(states_at("members"),
                        "waiting 0-16,18-39 node[0-16,18-39]; running 17 node17");
    assert_string_equal(text_at("operations 0 name"), "barrier 1 on world");
    assert_in_range(number_at("operations 0 age_ms"), 11900, 12100);
    assert_string_equal(states_at("operations 0 waits_for"), "running 17 node17");
    assert_string_equal(text_at("operations 0 diagnosis text"), "rank 17 (node17) late");
    assert_string_equal(states_at("operations 0 diagnosis culprits"), "late 17 node17");
    assert_contains(text_at("member pending 0"), "barrier 1 on world: pending for 12.");
    cluster_end();
}

TEST(an_inspected_operation_still_succeeds) {
    convene_op *ops[20];
    cluster_start(20, "timeout=1000");
    assert_ok(convene_sim_pause(cluster, 1, true));
    for (int rank = 0; rank < 20; rank++)
        if (rank != 1) assert_ok(convene_barrier(world_of(rank), &ops[rank]));
    for (int rank = 2; rank < 20; rank++) {
        cluster_run(SECOND);
        inspect_from(rank);
        assert_string_equal(states_at("operations 0 waits_for"), "silent 1 node1");
    }
    assert_ok(convene_sim_pause(cluster, 1, false));
    assert_ok(convene_barrier(world_of(1), &ops[1]));
    cluster_run(SECOND);
    for (int rank = 0; rank < 20; rank++) {
        assert_ok(convene_op_status(ops[rank]));
        assert_int_equal(count_of(rank, CONVENE_COUNT_ROLL_CALLS), 0);
        convene_op_free(ops[rank]);
    }
    cluster_end();
}

TEST(every_state_is_told_apart_in_time_whatever_the_grace) {
    static const char *const settings[] = {"timeout=1", "grace=60"};
    for (size_t i = 0; i < LENGTH_OF(settings); i++) {
        cluster_start(600, settings[i]);
        assert_ok(convene_sim_crash(cluster, 77));
        assert_ok(convene_sim_close(cluster, 599));
        cluster_run(2 * SECOND);
        /* These forward to each other. */
        for (int rank = 0; rank < 4; rank++) assert_ok(convene_sim_pause(cluster, rank, true));
        assert_ok(convene_sim_power_off(cluster, 300));
        inspect_from(450);
        assert_string_equal(states_at("members"),
                            "dead 77 node77; unreachable 300 node300; silent 0-3 node[0-3]; "
                            "left 599 node599; running 4-76,78-299,301-598 "
                            "node[4-76,78-299,301-598]");
        cluster_end();
    }
}

TEST(a_member_that_never_started_is_unseen) {
    cluster_new(8, 1, "timeout=1000");
    for (int rank = 0; rank < 7; rank++) assert_ok(convene_sim_start(cluster, rank, NULL));
    barrier_without(8, 7);
    cluster_run(5 * SECOND);
    inspect_from(2);
    assert_string_equal(text_at("members 0 state"), "unseen");
    assert_string_equal(text_at("members 0 ranks"), "7");
    assert_contains(text_at("operations 0 diagnosis text"), "rank 7 (node7) unseen");
    cluster_end();
}

TEST(an_elastic_job_shows_who_is_up) {
    cluster_new(5000, 1, "elastic=on");
    for (int rank = 0; rank < 60; rank += 3) assert_ok(convene_sim_start(cluster, rank, NULL));
    cluster_run(20 * SECOND);
    inspect_from(30);
    assert_int_equal(json_array_size(at("members")), 2);
    assert_string_equal(text_at("members 0 state"), "unseen");
    assert_string_equal(text_at("members 1 state"), "running");
    assert_int_equal(number_at("members 1 count"), 20);
    cluster_end();
}

TEST(a_deadlock_shows_who_waits_for_whom) {
    cluster_start(4, "timeout=1000");
    convene_group *pair;
    assert_ok(convene_subgroup(world_of(3), "2-3", 7, &pair));
    convene_op *ops[4];
    for (int rank = 0; rank < 3; rank++) assert_ok(convene_barrier(world_of(rank), &ops[rank]));
    cluster_run(SECOND);
    assert_ok(convene_barrier(pair, &ops[3]));
    cluster_run(3 * SECOND);
    inspect_from(0);
    assert_int_equal(json_array_size(at("operations")), 2);
    assert_string_equal(text_at("operations 1 name"),
                        "barrier 1 on the group of ranks 2-3 (tag 7)");
    assert_string_equal(states_at("operations 0 waits_for"),
                        "waiting 3 node3 in barrier 1 on the group of ranks 2-3 (tag 7)");
    assert_contains(text_at("operations 0 diagnosis text"), "deadlock");
    for (int rank = 0; rank < 4; rank++) convene_op_free(ops[rank]);
    convene_group_free(pair);
    cluster_end();
}

TEST(the_members_that_come_last_are_counted) {
    cluster_start(300, "");
    for (int i = 0; i < 100; i++) {
        int late = i % 4 == 0 ? 5 : i % 4 == 1 ? -1 : 211;
        barrier_without(300, late);
        cluster_run(late < 0 ? 0 : 20 * MILLISECOND);
        if (late >= 0) start_barrier(world_of(late));
        cluster_run(5 * MILLISECOND);
    }
    inspect_from(9);
    char *last = json_dumps(at("last"), JSON_COMPACT);
    assert_string_equal(last, "[{\"rank\":211,\"host\":\"node211\",\"times\":32,\"of\":64},"
                              "{\"rank\":5,\"host\":\"node5\",\"times\":16,\"of\":64}]");
    free(last);
    cluster_end();
}

TEST(a_link_shows_its_bytes_its_round_trip_and_its_queue) {
    static char block[5000];
    cluster_start(3, "timeout=1000");
    assert_ok(convene_sim_delay(cluster, 1, 3 * MILLISECOND));
    assert_ok(convene_sim_pause(cluster, 2, true));
    for (int rank = 1; rank < 3; rank++) {
        convene_op *op;
        assert_ok(convene_send(world_of(0), rank, 0, block, sizeof block, &op));
        convene_op_free(op);
    }
    cluster_run(SECOND);
    inspect_from(0);
    assert_int_equal(number_at("member links 0 rank"), 2);
    assert_in_range(number_at("member links 0 queued_bytes"), 5000, 6000);
    assert_true(json_is_null(at("member links 0 round_trip_us")));
    assert_in_range(number_at("member links 1 bytes_sent"), 5000, 7000);
    assert_in_range(number_at("member links 1 round_trip_us"), 6000, 7000);
    assert_int_equal(number_at("member links 1 queued_bytes"), 0);
    cluster_end();
}

TEST(watching_a_stopped_member_piles_nothing_up) {
    cluster_start(3, "");
    assert_ok(convene_sim_pause(cluster, 2, true));
    for (int i = 0; i < 100; i++) {
        inspect_from(0);
        cluster_run(SECOND);
    }
    assert_int_equal(number_at("member links 0 rank"), 2);
    assert_in_range(number_at("member links 0 queued_messages"), 1, 10);
    assert_ok(convene_sim_pause(cluster, 2, false));
    cluster_run(SECOND);
    inspect_from(0);
    assert_string_equal(states_at("members"), "running 0-2 node[0-2]");
    cluster_end();
}

TEST(names_stay_text) {
    cluster_new(2, 1, "job=\"\\%s");
    assert_ok(convene_sim_configure(cluster, "host",
                                    "\xc3\xa9\"\xc2\x9b\xff\xed\xa0\xf0\x9f\x90\x9b", NULL));
    assert_ok(convene_sim_start(cluster, CONVENE_SIM_ANY, NULL));
    cluster_run(SECOND);
    inspect_from(0);
    assert_string_equal(text_at("job"), "\"\\%s");
    assert_string_equal(text_at("members 0 hosts"), "\u00e9\"\xc2\x9b\ufffd\ufffd\ufffd\U0001f41b");
    cluster_end();
}

TEST(a_failed_allocation_or_an_early_end_leaks_nothing) {
    int succeeded = 0, failed = 0;
    for (uint64_t nth = 1; nth <= 60; nth++) {
        convene_op *op = NULL;
        cluster_start(5, "timeout=1000 memory_limit=0");
        barrier_without(5, 3);
        cluster_run(SECOND);
        assert_ok(convene_sim_fail_allocation(cluster, 0, nth * nth / 8 + 1));
        int status = convene_inspect(convene_sim_context(cluster, 0), &op);
        cluster_run(nth % 7 ? 2 * SECOND : 10 * MILLISECOND);
        if (status == CONVENE_OK && nth % 14 == 0) assert_ok(convene_cancel(op));
        succeeded += convene_op_status(op) == CONVENE_OK;
        failed += convene_op_status(op) == CONVENE_ENOMEM;
        convene_op_free(op);
        cluster_end();
    }
    assert_true(succeeded > 0 && failed > 0);
}

TEST(the_answer_does_not_grow_with_the_job) {
    const char *wanted = getenv("MEMBERS");
    int members = wanted ? (int)strtol(wanted, NULL, 10) : 2048;
    cluster_start(members, "timeout=1000");
    assert_ok(convene_sim_pause(cluster, 1, true));
    barrier_without(members, 1);
    cluster_run(SECOND / 4);
    inspect_from(members - 1);
    assert_string_equal(text_at("operations 0 diagnosis text"), "rank 1 (node1) late");
    assert_int_equal(number_at("members 1 count"), members - 1);
    assert_in_range(document_size, 1, 10000);
    cluster_end();
}

TEST_MAIN(CASE(an_idle_job_has_only_running_members),
          CASE(the_member_that_has_not_called_is_named_long_before_the_deadline),
          CASE(an_inspected_operation_still_succeeds),
          CASE(every_state_is_told_apart_in_time_whatever_the_grace),
          CASE(a_member_that_never_started_is_unseen), CASE(an_elastic_job_shows_who_is_up),
          CASE(a_deadlock_shows_who_waits_for_whom), CASE(the_members_that_come_last_are_counted),
          CASE(a_link_shows_its_bytes_its_round_trip_and_its_queue),
          CASE(watching_a_stopped_member_piles_nothing_up), CASE(names_stay_text),
          CASE(a_failed_allocation_or_an_early_end_leaks_nothing),
          CASE(the_answer_does_not_grow_with_the_job))
