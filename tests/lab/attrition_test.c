/* Real processes work, shrink and go on, while most of them end at moments that nobody has planned.
 * ATTRITION_FIRST and ATTRITION_COUNT in the environment choose other seeds. */
#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <unistd.h>

#include "support/job.h"

enum { MEMBERS_MOST = 9, DESCRIPTORS = 64 };
enum ending { STAYS, IS_KILLED, CLOSES };

static struct {
    uint64_t seed;
    int size, survivors;
    enum ending endings[MEMBERS_MOST];
    int milliseconds[MEMBERS_MOST];
} plan;
static struct member *self;

static void die(int signal) {
    (void)signal;
    member_die(self);
}

/* Disconnecting a socket resets its connection. */
static void reset_a_connection(uint64_t *seed) {
    int fd = 3 + test_random(seed, DESCRIPTORS);
    struct sockaddr_storage peer = {0};
    if (getpeername(fd, (struct sockaddr *)&peer, &(socklen_t){sizeof peer}) != 0) return;
    if (peer.ss_family != AF_UNIX)
        (void)!connect(fd, &(struct sockaddr){.sa_family = AF_UNSPEC}, sizeof(struct sockaddr));
}

static void check_fates(const convene_op *op, const convene_group *group) {
    int blamed = 0;
    for (int rank = 0; rank < convene_size(group); rank++) {
        convene_fate fate = convene_op_fate(op, rank);
        enum ending ending = plan.endings[convene_world_rank(group, rank)];
        blamed += fate != CONVENE_PRESENT;
        if (fate && (ending == STAYS || fate == (ending == CLOSES ? CONVENE_DEAD : CONVENE_LEFT)))
            fail_msg("a wrong fate: %s", convene_op_message(op));
    }
    if (!blamed) fail_msg("nobody is named: %s", convene_op_message(op));
}

/* Returns whether the operation succeeded. */
static bool work(convene_group *group, int round) {
    static char block[70000];
    size_t size = round % 7 == 3 ? sizeof block : 24;
    convene_op *op;
    block_fill(block, size, convene_rank(group), round);
    assert_ok(round % 3 == 1 ? convene_bcast(group, 0, block, size, &op)
                             : convene_allgather(group, block, size, &op));
    bool is_ok = convene_wait(op) == CONVENE_OK;
    if (is_ok) {
        assert_block(op, round % 3 == 1 ? 0 : convene_size(group) - 1, size, round);
    } else {
        op_expect(op, CONVENE_EPEER);
        check_fates(op, group);
    }
    convene_op_free(op);
    return is_ok;
}

static convene_group *shrink(convene_group *group) {
    convene_op *op;
    assert_ok(convene_shrink(group, &op));
    op_expect(op, CONVENE_OK);
    check_fates(op, group);
    convene_group *made = convene_op_group(op);
    convene_op_free(op);
    if (group != self->world) convene_group_free(group);
    return made;
}

static void go_on(struct member *member) {
    self = member;
    member_barrier(member->world);
    member_meet(member, 0, member->size);
    enum ending ending = plan.endings[member->rank];
    int64_t end = milliseconds_now() + plan.milliseconds[member->rank];
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = die}, NULL);
    if (ending == IS_KILLED) ualarm(1000 * (useconds_t)plan.milliseconds[member->rank], 0);
    uint64_t seed = hash_mix(plan.seed, (uint64_t)member->rank);
    convene_group *group = member->world;
    for (int round = 0; convene_size(group) > plan.survivors || round < 10; round++) {
        if (ending == CLOSES && milliseconds_now() >= end) break;
        if (plan.seed % 2 && test_random(&seed, 8) == 0) reset_a_connection(&seed);
        if (work(group, round)) continue;
        group = shrink(group);
        round = -1;
    }
    if (group != member->world) convene_group_free(group);
}

static uint64_t number_in(const char *variable, uint64_t otherwise) {
    const char *text = getenv(variable);
    return text ? strtoull(text, NULL, 10) : otherwise;
}

TEST(the_survivors_go_on_together_and_blame_only_those_that_ended) {
    uint64_t first = number_in("ATTRITION_FIRST", 1), count = number_in("ATTRITION_COUNT", 10);
    for (plan.seed = first; plan.seed < first + count; plan.seed++) {
        uint64_t seed = plan.seed;
        plan.size = 3 + test_random(&seed, MEMBERS_MOST - 2);
        plan.survivors = 0;
        int stayer = test_random(&seed, plan.size), span = 4 << test_random(&seed, 7);
        for (int rank = 0; rank < plan.size; rank++) {
            plan.endings[rank] = rank == stayer ? STAYS : (enum ending)test_random(&seed, 3);
            plan.milliseconds[rank] = 1 + test_random(&seed, span);
            plan.survivors += plan.endings[rank] == STAYS;
        }
        print_message("seed %llu\n", (unsigned long long)plan.seed);
        job_run(
            (struct job){plan.size, go_on, .settings = "timeout=20", .by_peers = plan.seed & 2});
    }
}

TEST_MAIN(CASE(the_survivors_go_on_together_and_blame_only_those_that_ended))
