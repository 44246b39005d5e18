/* Members shrink, retry after a failure, and shrink again when their new group fails. Whatever the
 * faults, two groups that share no member never both work, unless all of the first are gone. In the
 * environment, SEEDS=FIRST,COUNT picks other runs. */
#include <stdio.h>

#include "base/text.h"
#include "support/cluster.h"

enum { MEMBERS_MOST = 9, GROUPS_MOST = 64, FAULTS_MOST = 4 };
#define LONG_FAULT (30 * SECOND)
#define RUN_END (150 * SECOND)

struct actor {
    int rank;
    convene_group *group; /* is NULL for the world */
    unsigned ranks;       /* has a bit for each world rank in the group */
    convene_op *op;
    bool is_shrinking;
    int retries;
};

struct fault {
    char from[32], to[32];
    int rank;
    int64_t length;
};

static struct run {
    uint64_t seed, random;
    int members;
    struct actor actors[MEMBERS_MOST];
    struct fault faults[FAULTS_MOST];
    unsigned worked[GROUPS_MOST];
    int worked_count;
    unsigned gone;
    bool has_group;
    bool is_patient; /* every member retries for as long as it takes */
    char story[16000];
    struct text text;
} run;

static int successes_after_retry;

static int draw(int below) { return test_random(&run.random, below); }

/* Many of these are close to a deadline, or to the moment when a failed shrink ends. */
static int64_t draw_time(void) {
    static const int64_t near[] = {0, 0, 3000, 3300, 4500, 6000, 7500, 7800, 9000};
    int64_t base = draw(4) ? near[draw((int)LENGTH_OF(near))] : draw(12000);
    return base * MILLISECOND + draw(draw(2) ? 400 : 300000) * MICROSECOND;
}

static void give_up(const char *why) {
    fputs(run.story, stderr);
    fail_msg("seed %llu: %s", (unsigned long long)run.seed, why);
}

static void note_worked(unsigned ranks) {
    for (int i = 0; i < run.worked_count; i++) {
        if (run.worked[i] == ranks) return;
        if (!(run.worked[i] & ranks) && run.worked[i] & ~run.gone) give_up("two groups work");
    }
    assert_in_range(run.worked_count, 0, GROUPS_MOST - 1);
    run.worked[run.worked_count++] = ranks;
}

static void on_done(convene_op *op, void *arg);

static void call(void *arg) {
    struct actor *actor = arg;
    if (cluster_now() > RUN_END || run.gone >> actor->rank & 1) return;
    convene_group *group = actor->group ? actor->group : world_of(actor->rank);
    assert_ok((actor->is_shrinking ? convene_shrink : convene_barrier)(group, &actor->op));
    assert_ok(convene_then(actor->op, on_done, actor));
}

static void adopt(struct actor *actor, convene_op *op) {
    int place = 0;
    for (int rank = 0; rank < run.members; rank++)
        if (actor->ranks >> rank & 1 && convene_op_fate(op, place++)) actor->ranks &= ~(1u << rank);
    convene_group_free(actor->group);
    actor->group = convene_op_group(op);
    successes_after_retry += actor->retries > 0;
    actor->retries = 0;
    run.has_group = true;
}

static void on_done(convene_op *op, void *arg) {
    struct actor *actor = arg;
    int status = convene_op_status(op);
    bool goes_on = actor->is_shrinking || status;
    if (status)
        text_add(&run.text, "%.3f %d: %s\n", (double)cluster_now() / SECOND, actor->rank,
                 convene_op_message(op));
    if (status && strstr(convene_op_message(op), "no diagnosis")) give_up("a call hung");
    if (actor->is_shrinking && !status) adopt(actor, op);
    if (actor->is_shrinking && status) goes_on = ++actor->retries < 3 || run.is_patient;
    if (!actor->is_shrinking && !status) note_worked(actor->ranks);
    actor->is_shrinking = status;
    actor->op = NULL;
    convene_op_free(op);
    if (goes_on && !(run.gone >> actor->rank & 1))
        assert_ok(convene_sim_after(cluster, actor->rank, draw(8) ? 0 : draw_time(), call, actor));
}

static void lift(void *arg) {
    const struct fault *fault = arg;
    if (fault->rank >= 0) {
        convene_sim_pause(cluster, fault->rank, false); /* it may be gone */
        return;
    }
    assert_ok(convene_sim_heal(cluster, fault->from, fault->to, NULL));
    assert_ok(convene_sim_heal(cluster, fault->to, fault->from, NULL));
}

static void inject(void *arg) {
    struct fault *fault = arg;
    struct text sides[2] = {text_in(fault->from, sizeof fault->from),
                            text_in(fault->to, sizeof fault->to)};
    for (int rank = 0; rank < run.members; rank++) {
        struct text *side = &sides[draw(2)];
        text_add(side, "%s%d", side->length ? "," : "", rank);
    }
    fault->rank = draw(3) && *fault->from && *fault->to ? -1 : draw(run.members);
    text_add(&run.text, "%.6f pause %d, or cut %s from %s, for %.3f\n",
             (double)cluster_now() / SECOND, fault->rank, fault->from, fault->to,
             (double)fault->length / SECOND);
    if (fault->rank >= 0) {
        convene_sim_pause(cluster, fault->rank, true);
    } else {
        assert_ok(convene_sim_cut(cluster, fault->from, fault->to, NULL));
        assert_ok(convene_sim_cut(cluster, fault->to, fault->from, NULL));
    }
    assert_ok(convene_sim_after(cluster, CONVENE_SIM_ANY, fault->length, lift, fault));
}

static void cancel(void *arg) {
    const struct actor *actor = arg;
    if (actor->op && actor->is_shrinking) convene_cancel(actor->op);
}

static void stop(void *arg) {
    const struct actor *actor = arg;
    bool crashes = draw(2);
    run.gone |= 1u << actor->rank;
    text_add(&run.text, "%.6f %d %s\n", (double)cluster_now() / SECOND, actor->rank,
             crashes ? "crashes" : "closes");
    assert_ok((crashes ? convene_sim_crash : convene_sim_close)(cluster, actor->rank));
}

static void play(uint64_t seed) {
    run = (struct run){.seed = seed, .random = seed};
    run.text = text_in(run.story, sizeof run.story);
    run.members = 3 + draw(MEMBERS_MOST - 2);
    run.is_patient = draw(2);
    cluster_new(run.members, seed, "timeout=3");
    assert_ok(convene_sim_start(cluster, CONVENE_SIM_ANY, NULL));
    assert_ok(convene_sim_run(cluster, CONVENE_SIM_FOREVER));
    int lateness = draw(3), mortality = draw(2) * draw(4);
    for (int rank = 0; rank < run.members; rank++) {
        struct actor *actor = &run.actors[rank];
        *actor = (struct actor){rank, NULL, (1u << run.members) - 1, .is_shrinking = true};
        assert_ok(
            convene_sim_after(cluster, rank, draw(3) < lateness ? draw_time() : 0, call, actor));
        if (!draw(6)) assert_ok(convene_sim_after(cluster, rank, draw_time(), cancel, actor));
        if (draw(6) < mortality)
            assert_ok(convene_sim_after(cluster, CONVENE_SIM_ANY, draw_time(), stop, actor));
    }
    for (int i = draw(FAULTS_MOST + 1); i-- > 0;) {
        run.faults[i].length = draw(3) ? draw_time() : LONG_FAULT;
        assert_ok(convene_sim_after(cluster, CONVENE_SIM_ANY, draw_time(), inject, &run.faults[i]));
    }
    cluster_run(RUN_END + 30 * SECOND);
    if (run.is_patient && !run.gone && !run.has_group) give_up("no shrink succeeded");
    for (int rank = 0; rank < run.members; rank++) {
        assert_true(!run.actors[rank].op || run.gone >> rank & 1);
        convene_op_free(run.actors[rank].op);
        convene_group_free(run.actors[rank].group);
    }
    cluster_end();
}

TEST(members_that_retry_a_shrink_never_make_a_second_group) {
    unsigned long long first = 1, count = 600;
    test_seeds(&first, &count);
    for (uint64_t seed = first; seed < first + count; seed++) play(seed);
    assert_true(count < 100 || successes_after_retry > 0);
}

TEST_MAIN(CASE(members_that_retry_a_shrink_never_make_a_second_group))
