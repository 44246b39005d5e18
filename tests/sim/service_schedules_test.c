/* All services at once under seeded faults, and with allocations failing in turn.
 * In the environment, SEEDS=FIRST,COUNT picks other schedules, and EVERY=1 skips no allocation. */
#include <stdio.h>
#include <stdlib.h>

#include "support/cluster.h"

enum { MEMBERS_MOST = 300, DEEDS_MOST = 1500, ROUNDS = 2 };
enum kind { CALL, SUBMISSION, FENCE, GET, NEIGHBOURS };
enum fault { CRASH, RESTART, CLOSE, POWER_OFF, PAUSE, RESET, CUT, DELAY, NO_MEMORY, FAULTS };

/* A deed is one operation. Its number is the data of its request. */
struct deed {
    enum kind kind;
    int rank, other; /* the owner of a get, the lowest rank of a call */
    int round;
    int process; /* is its sender's process */
    int place;   /* in the order of their starts */
    convene_request_identity id;
    convene_op *op;
    unsigned char runs[MEMBERS_MOST];      /* the process that served it last, or 0 */
    unsigned char processes[MEMBERS_MOST]; /* are the processes that ran when it began, or 0 */
};

static struct {
    uint64_t first_seed, seed;
    int members, count, started;
    bool rejoins;
    struct deed deeds[DEEDS_MOST];
    struct actor {
        int rank, process;
        bool is_faulty; /* it may be blamed */
        bool is_lost;   /* others' operations may fail because of it */
        enum fault fault;
        struct tray tray;
        int latest[MEMBERS_MOST]; /* the place of the latest call that it served of each caller */
    } actors[MEMBERS_MOST];
    bool lacks_memory, has_losses;
} play;

#define CHECK(condition, deed)                                                                    \
    if (!(condition))                                                                             \
    fail_msg("SEEDS=%llu,1: %s, on rank %d: %s", (unsigned long long)play.first_seed, #condition, \
             (deed)->rank, convene_op_message((deed)->op))

static int draw(int limit) { return test_random(&play.seed, limit); }

static void reply(convene_request *request) {
    size_t size;
    const void *data = convene_request_data(request, &size);
    int status = convene_reply(request, 0, data, MIN(size, sizeof(int)));
    assert_true(status == CONVENE_OK || (status == CONVENE_ENOMEM && play.lacks_memory));
}

static void reply_to_all(void *arg) {
    struct tray *tray = arg;
    while (tray->count > 0) reply(tray->requests[--tray->count]);
}

static void handle(convene_request *request, void *arg) {
    struct actor *actor = arg;
    struct deed *deed = &play.deeds[*(const int *)convene_request_data(request, NULL)];
    CHECK(convene_request_rank(request) == deed->rank, deed);
    convene_request_identity id = convene_request_id(request);
    CHECK(!deed->id.number || memcmp(&id, &deed->id, sizeof id) == 0, deed);
    deed->id = id;
    /* Only a submission goes to a successor, and only while it has no reply. */
    CHECK(deed->runs[actor->rank] < (deed->kind == CALL ? 1 : actor->process), deed);
    deed->runs[actor->rank] = (unsigned char)actor->process;
    if (deed->kind == CALL) {
        CHECK(!deed->processes[actor->rank] || deed->processes[actor->rank] == actor->process,
              deed);
        CHECK(!deed->op || convene_op_status(deed->op) != CONVENE_ETIMEDOUT, deed);
        if (deed->process == play.actors[deed->rank].process) {
            CHECK(deed->place > actor->latest[deed->rank], deed);
            actor->latest[deed->rank] = deed->place;
        }
    }
    if (draw(4)) {
        reply(request);
        return;
    }
    serve_later(request, &actor->tray);
    assert_ok(convene_sim_after(cluster, actor->rank, draw(400) * MILLISECOND, reply_to_all,
                                &actor->tray));
}

static struct deed *deed_new(enum kind kind, int rank, int other, int round) {
    assert_in_range(play.count, 0, DEEDS_MOST - 1);
    struct deed *deed = &play.deeds[play.count++];
    *deed = (struct deed){.kind = kind, .rank = rank, .other = other, .round = round};
    return deed;
}

static void begin(void *arg);

static void after_fence(convene_op *op, void *arg) {
    const struct deed *fence = arg;
    if (convene_op_status(op) == CONVENE_OK)
        begin(deed_new(GET, fence->rank, draw(play.members), fence->round));
}

static int start(struct deed *deed, convene_group *world) {
    int number = (int)(deed - play.deeds);
    static int data[150000];
    size_t size = draw(4) || play.members > 20 ? sizeof number : sizeof data >> draw(6);
    data[0] = number;
    deed->process = play.actors[deed->rank].process;
    deed->place = ++play.started;
    char ranks[32];
    snprintf(ranks, sizeof ranks, "%d-%d", deed->other, play.members - 1);
    switch (deed->kind) {
    case CALL: return convene_call(world, ranks, "deed", data, size, &deed->op);
    case SUBMISSION: return convene_submit(world, "deed", &number, sizeof number, &deed->op);
    case GET: return convene_get(world, deed->other, "round", &deed->op);
    case NEIGHBOURS: return convene_task_neighbours(world, 0, &deed->rank, sizeof(int), &deed->op);
    default:
        if (convene_put(world, "round", &deed->round, sizeof(int)) != CONVENE_OK)
            return CONVENE_ENOMEM;
        return convene_task_fence(world, 0, deed->other, &deed->op);
    }
}

static void begin(void *arg) {
    struct deed *deed = arg;
    convene_group *world = world_of(deed->rank);
    struct actor *actor = &play.actors[deed->rank];
    for (int rank = 0; deed->kind <= SUBMISSION && actor->process == 1 && rank < play.members;
         rank++)
        deed->processes[rank] = play.actors[rank].process == 1;
    /* One whose collective was refused would be out of step. */
    if (!world || (deed->kind > SUBMISSION && actor->is_lost && actor->fault == FAULTS)) return;
    int status = start(deed, world);
    CHECK(status == CONVENE_OK || actor->is_faulty, deed);
    if (status != CONVENE_OK && deed->kind > SUBMISSION) actor->fault = FAULTS;
    if (status == CONVENE_OK && deed->kind == FENCE) convene_then(deed->op, after_fence, deed);
}

static void start_actor(struct actor *actor) {
    actor->process++;
    memset(actor->latest, 0, sizeof actor->latest);
    assert_ok(convene_sim_start(cluster, actor->rank, NULL));
    assert_ok(convene_serve(world_of(actor->rank), "deed", handle, actor));
}

static void cut(const struct actor *actor, bool heals) {
    char rank[16];
    snprintf(rank, sizeof rank, "%d", actor->rank);
    assert_ok((heals ? convene_sim_heal : convene_sim_cut)(cluster, rank, NULL, NULL));
    assert_ok((heals ? convene_sim_heal : convene_sim_cut)(cluster, NULL, rank, NULL));
}

static void recover(void *arg) {
    struct actor *actor = arg;
    if (actor->fault == PAUSE) convene_sim_pause(cluster, actor->rank, false);
    if (actor->fault == CUT) cut(actor, true);
    if (actor->fault != RESTART) return;
    start_actor(actor);
    begin(deed_new(draw(2) ? CALL : SUBMISSION, actor->rank, 0, 0));
}

static void strike(void *arg) {
    struct actor *actor = arg;
    int rank = actor->rank;
    switch (actor->fault) {
    case CRASH:
    case RESTART: convene_sim_crash(cluster, rank); break;
    case CLOSE: convene_sim_close(cluster, rank); break;
    case POWER_OFF: convene_sim_power_off(cluster, rank); break;
    case PAUSE: convene_sim_pause(cluster, rank, true); break;
    case RESET: convene_sim_reset(cluster, rank, CONVENE_SIM_ANY); break;
    case CUT: cut(actor, false); break;
    case DELAY: convene_sim_delay(cluster, rank, draw(150) * MILLISECOND); break;
    default: convene_sim_fail_allocation(cluster, rank, 1 + (uint64_t)draw(20));
    }
    assert_ok(convene_sim_after(cluster, CONVENE_SIM_ANY, (1 + draw(1500)) * MILLISECOND, recover,
                                actor));
}

static void check_replies(const struct deed *deed) {
    int first = deed->kind == CALL ? deed->other : 0;
    int end = deed->kind == CALL ? play.members : 1;
    for (int rank = 0; rank < play.members; rank++) {
        const int *number = convene_result(deed->op, rank, NULL);
        bool is_target = rank >= first && rank < end;
        CHECK(!number || (*number == deed - play.deeds && deed->runs[rank]), deed);
        CHECK(is_target || !deed->runs[rank], deed);
        if (!is_target || play.actors[deed->rank].is_lost) continue;
        CHECK(number || play.actors[rank].is_lost || convene_op_status(deed->op) == CONVENE_ENOMEM,
              deed);
        CHECK(number || convene_op_status(deed->op) != CONVENE_OK, deed);
    }
}

static void check(const struct deed *deed) {
    int status = convene_op_status(deed->op);
    CHECK(status != CONVENE_EPENDING, deed);
    CHECK(status == CONVENE_OK || play.has_losses, deed);
    CHECK(status != CONVENE_ENOMEM || play.lacks_memory, deed);
    for (int rank = 0; rank < play.members && !play.actors[deed->rank].is_lost; rank++)
        CHECK(play.actors[rank].is_faulty || convene_op_fate(deed->op, rank) == CONVENE_PRESENT,
              deed);
    if (deed->kind <= SUBMISSION) check_replies(deed);
    if (status != CONVENE_OK) return;
    if (deed->kind == GET)
        CHECK(*(const int *)convene_result(deed->op, deed->other, NULL) >= deed->round, deed);
    if (deed->kind == NEIGHBOURS)
        CHECK(*(const int *)convene_op_right(deed->op, NULL) == (deed->rank + 1) % play.members,
              deed);
}

static void plan(enum kind kind, int rank, int other, int round, int64_t when) {
    assert_ok(convene_sim_after(cluster, rank, when, begin, deed_new(kind, rank, other, round)));
}

/* Half of all moments fall into the first milliseconds, where the messages are. */
static int64_t moment(void) {
    return draw(2) ? draw(3000) * MICROSECOND : draw(2000) * MILLISECOND;
}

/* Low ranks forward and collect. */
static int somebody(void) { return draw(draw(2) ? MIN(5, play.members) : play.members); }

static void set_stage(uint64_t seed, int members, bool rejoins) {
    play.first_seed = seed;
    play.members = members;
    play.count = 0;
    play.rejoins = rejoins;
    play.lacks_memory = play.has_losses = false;
    cluster_new(members, seed, rejoins ? "timeout=20 rejoin=on" : "timeout=20");
    for (int rank = 0; rank < members; rank++) {
        play.actors[rank].rank = rank;
        play.actors[rank].process = play.actors[rank].is_faulty = play.actors[rank].is_lost = false;
        play.actors[rank].fault = CRASH;
        start_actor(&play.actors[rank]);
    }
    cluster_run(SECOND);
    for (int round = 0; round <= ROUNDS && !rejoins; round++) {
        int collects = draw(2);
        for (int rank = 0; rank < members && members < MEMBERS_MOST; rank++)
            plan(round < ROUNDS ? FENCE : NEIGHBOURS, rank, collects, round, round * MILLISECOND);
    }
    for (int i = 0; i < 8; i++) plan(CALL, somebody(), draw(2) * draw(members), 0, moment());
    for (int i = 0; i < 20; i++) plan(SUBMISSION, somebody(), 0, 0, moment());
}

static void play_out(void) {
    cluster_run(60 * SECOND);
    for (int i = 0; i < play.count; i++)
        if (play.deeds[i].op) check(&play.deeds[i]);
    for (int i = 0; i < play.count; i++) convene_op_free(play.deeds[i].op);
    for (int rank = 0; rank < play.members; rank++) reply_to_all(&play.actors[rank].tray);
}

static void mark(struct actor *actor, enum fault fault) {
    actor->fault = fault;
    actor->is_faulty = true;
    actor->is_lost = fault <= POWER_OFF || fault == NO_MEMORY;
    play.has_losses |= actor->is_lost;
    play.lacks_memory |= fault == NO_MEMORY;
}

TEST(seeded_faults_break_no_promise) {
    static const int sizes[] = {2, 5, 20, 20, 20, 40, 40};
    char *rest = getenv("SEEDS");
    uint64_t first = rest ? strtoull(rest, &rest, 10) : 1;
    uint64_t count = rest && *rest ? strtoull(rest + 1, NULL, 10) : 100;
    for (uint64_t seed = first; seed < first + count; seed++) {
        play.seed = seed;
        int members = draw(40) ? sizes[draw(LENGTH_OF(sizes))] : MEMBERS_MOST;
        set_stage(seed, members, draw(2));
        for (int faults = 1 + draw(3); faults > 0; faults--) {
            struct actor *actor = &play.actors[somebody()];
            if (actor->is_faulty) continue;
            enum fault fault = (enum fault)draw(FAULTS);
            mark(actor, play.rejoins && !draw(3)            ? RESTART
                        : fault == RESTART && !play.rejoins ? CRASH
                                                            : fault);
            assert_ok(convene_sim_after(cluster, CONVENE_SIM_ANY, moment(), strike, actor));
        }
        play_out();
        cluster_end();
    }
}

TEST(each_allocation_may_fail) {
    for (int rank = 0; rank < 3; rank++) {
        bool has_failed = true;
        for (uint64_t nth = 1; has_failed; nth += getenv("EVERY") ? 1 : 7) {
            play.seed = 3;
            set_stage(3, 18, false);
            mark(&play.actors[rank], NO_MEMORY);
            convene_sim_fail_allocation(cluster, rank, nth);
            play_out();
            has_failed = convene_sim_count(cluster, rank, CONVENE_SIM_FAILED_ALLOCATIONS) > 0;
            assert_true(has_failed || nth > 10);
            cluster_end();
        }
    }
}

TEST_MAIN(CASE(seeded_faults_break_no_promise), CASE(each_allocation_may_fail))
