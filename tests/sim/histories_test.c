/* After any history of crashes, closes, stops and starts, all who run see each other and can work.
 * In the environment, SEEDS=FIRST,COUNT picks other histories. */
#include <stdio.h>
#include <stdlib.h>

#include "base/table.h"
#include "base/text.h"
#include "support/cluster.h"

enum { MEMBERS_MOST = 1000, HEARTBEATS = 6 };
enum step { CRASH, CLOSE, POWER_OFF, STOP, RESUME, START, START_TOO, JOB, STEPS };

static struct history {
    uint64_t seed, random;
    int members;
    bool by_root, is_stopped[MEMBERS_MOST], is_closing[MEMBERS_MOST];
    int failures;
    char story[4000];
    struct text text;
} history;

static int draw(int below) {
    history.random = hash_mix(history.random, 1);
    return (int)(history.random % (uint64_t)below);
}

static bool runs(int rank) {
    return convene_sim_context(cluster, rank) && !history.is_stopped[rank] &&
           !history.is_closing[rank];
}

static void on_event(convene_event event, int rank, void *context) {
    (void)rank;
    if (event != CONVENE_EVENT_FAILED) return;
    history.failures++;
    text_add(&history.text, " [%d failed: %s]", convene_rank(convene_world(context)),
             convene_last_error(context));
}

static void start(int rank) {
    if (convene_sim_context(cluster, rank)) return;
    /* In two histories of three, members share hosts and come back on any of them. */
    char host[2] = {(char)('a' + hash_mix(history.random, (uint64_t)rank) % 3)};
    if (history.seed % 3) assert_ok(convene_sim_configure(cluster, "host", host, NULL));
    if (convene_sim_start(cluster, rank, NULL)) return;
    history.is_stopped[rank] = history.is_closing[rank] = false;
    convene_context *context = convene_sim_context(cluster, rank);
    assert_ok(convene_on_event(context, on_event, context));
    assert_ok(convene_serve(world_of(rank), "echo", serve_echo, NULL));
}

static void give_up(const char *what, int rank) {
    fail_msg("seed %llu, rank %d: %s\n%s", (unsigned long long)history.seed, rank, what,
             history.story);
}

static void expect_success(convene_op *op, int rank) {
    if (convene_wait(op) != CONVENE_OK) give_up(convene_op_message(op), rank);
    convene_op_free(op);
}

static int list_running(int *ranks) {
    int count = 0;
    for (int rank = 0; rank < history.members; rank++)
        if (runs(rank)) ranks[count++] = rank;
    return count;
}

/* Every job has the same tag, as one that is requeued does. */
static void run_job(void) {
    static convene_group *groups[MEMBERS_MOST];
    static convene_op *ops[MEMBERS_MOST];
    int ranks[MEMBERS_MOST];
    int count = list_running(ranks);
    if (count == 0) return;
    for (int i = 0; i < count; i++) {
        assert_ok(convene_subgroup_of(world_of(ranks[i]), ranks, count, 7, &groups[i]));
        assert_ok(convene_gather(groups[i], count / 2, &ranks[i], sizeof *ranks, &ops[i]));
    }
    convene_wait(ops[count / 2]);
    for (int i = 0; i < count && convene_op_status(ops[count / 2]) == CONVENE_OK; i++)
        assert_memory_equal(convene_result(ops[count / 2], i, NULL), &ranks[i], sizeof *ranks);
    for (int i = 0; i < count; i++) expect_success(ops[i], ranks[i]);
    for (int i = 0; i < count; i++) assert_ok(convene_barrier(groups[i], &ops[i]));
    for (int i = 0; i < count; i++) expect_success(ops[i], ranks[i]);
    for (int i = 0; i < count; i++) convene_group_free(groups[i]);
}

/* A member that knows only rank 0's address can find nobody without it. */
static void come_to_rest(void) {
    for (int rank = 0, waited = 0; rank < history.members; rank++) {
        for (; history.is_closing[rank] && convene_sim_context(cluster, rank); waited++) {
            if (waited > 40) give_up("its close outlasts every deadline", rank);
            cluster_run(SECOND);
        }
    }
    if (history.by_root) {
        convene_sim_pause(cluster, 0, history.is_stopped[0] = false);
        start(0);
    }
    cluster_run(HEARTBEATS * 5 * SECOND);
    if (history.failures) give_up("a healthy member failed", -1);
    for (int rank = 0; rank < history.members; rank++) {
        for (int other = 0; runs(rank) && other < history.members; other++) {
            convene_fate fate = convene_member_fate(convene_sim_context(cluster, rank), other);
            if (runs(other) == (fate == CONVENE_PRESENT)) continue;
            text_add(&history.text, " [%d is %s]", other, convene_fate_name(fate));
            give_up("it has a wrong view", rank);
        }
    }
}

static void use_services(void) {
    int ranks[MEMBERS_MOST];
    int count = list_running(ranks);
    char list[6 * MEMBERS_MOST];
    struct text text = text_in(list, sizeof list);
    for (int i = 0; i < count; i++) text_add(&text, "%s%d", i ? "," : "", ranks[i]);
    for (int i = 0; i < MIN(count, 3); i++) {
        int rank = ranks[draw(count)];
        convene_op *op;
        assert_ok(convene_call(world_of(rank), list, "echo", "x", 1, &op));
        expect_success(op, rank);
        if (!runs(0)) continue;
        assert_ok(convene_submit(world_of(rank), "echo", "x", 1, &op));
        expect_success(op, rank);
    }
}

static void take_step(enum step step, int rank) {
    switch (step) {
    case CRASH: convene_sim_crash(cluster, rank); break;
    case POWER_OFF: convene_sim_power_off(cluster, rank); break;
    case CLOSE:
        if (runs(rank)) history.is_closing[rank] = !convene_sim_close(cluster, rank);
        break;
    case STOP:
    case RESUME:
        if (!history.is_closing[rank])
            convene_sim_pause(cluster, rank, history.is_stopped[rank] = step == STOP);
        break;
    default: start(rank);
    }
}

static void play(uint64_t seed) {
    static const char *const names[] = {"crash",  "close", "poweroff", "stop",
                                        "resume", "start", "start",    "job"};
    static const int gaps[] = {0, 0, 1, 30, 400, 3000, 20000};
    history = (struct history){.seed = seed, .random = seed};
    history.text = text_in(history.story, sizeof history.story);
    history.members = 2 + draw(seed % 2000 == 0 ? MEMBERS_MOST - 1
                               : draw(8)        ? 6 + 26 * draw(2)
                                                : 70);
    history.by_root = draw(2);
    const char *mode = draw(2) ? "rejoin=on" : "elastic=on";
    text_add(&history.text, "%d members, %s%s:", history.members, mode,
             history.by_root ? ", by root" : "");
    cluster_new(history.members, seed, mode);
    if (history.by_root) assert_ok(convene_sim_set(cluster, "wireup", "root", NULL));
    bool starts_all = draw(2);
    for (int rank = 0; rank < history.members; rank++)
        if (starts_all || draw(4))
            start(rank);
        else
            text_add(&history.text, " -%d", rank);
    for (int steps = 1 + draw(24); steps > 0; steps--) {
        int gap = gaps[draw((int)LENGTH_OF(gaps))];
        enum step step = (enum step)draw(STEPS);
        int first = draw(draw(2) ? MIN(history.members, 4) : history.members);
        int count = draw(6) ? 1 : 1 + draw(history.members - first);
        cluster_run(gap * MILLISECOND);
        text_add(&history.text, " +%dms %s %d-%d", gap, names[step], first, first + count - 1);
        if (step == JOB) come_to_rest();
        if (step == JOB) run_job();
        for (int rank = first; step != JOB && rank < first + count; rank++) take_step(step, rank);
    }
    come_to_rest();
    use_services();
    run_job();
    cluster_end();
}

TEST(all_who_run_see_each_other_after_any_history) {
    unsigned long long first = 1, count = 150;
    test_seeds(&first, &count);
    for (uint64_t seed = first; seed < first + count; seed++) play(seed);
}

TEST_MAIN(CASE(all_who_run_see_each_other_after_any_history))
