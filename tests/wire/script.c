#include "wire/script.h"

#include "support/job.h"

enum step {
    BARRIER,
    AUTO,
    TREE,
    RING,
    DOUBLING,
    LARGE,
    BCAST,
    GATHER,
    SCATTER,
    ALLREDUCE,
    FENCE,
    PLAIN_FENCE,
    GET,
    NEIGHBOURS,
    CALL,
    SUBMIT,
    SERVED,
    MISMATCH,
    SHRINK,
    IN_SUBGROUP,
    ABORT,
    SHUTDOWN,
    STEPS
};

/* One block is large enough to be announced, and to need more credit than a link starts with. */
static size_t size_of(int rank, int step) {
    return step == LARGE && rank == 1 ? 17000 : (size_t)rank * 5;
}

static void echo(convene_request *request, void *arg) {
    size_t size;
    const void *data = convene_request_data(request, &size);
    convene_reply(request, 10 + ((struct actor *)arg)->rank, data, size);
}

static int start_service(struct actor *actor, const void *block, size_t size) {
    convene_group *group = actor->group;
    switch (actor->step) {
    case FENCE:
        assert_ok(convene_serve(group, "echo", echo, actor));
        assert_ok(convene_put(group, "key", block, size));
        return convene_fence(group, true, &actor->op);
    case PLAIN_FENCE: return convene_fence(group, false, &actor->op);
    case GET:
        assert_ok(convene_put(group, "later", block, size));
        return convene_get(group, (actor->rank + 1) % CAST, "later", &actor->op);
    case NEIGHBOURS: return convene_neighbours(group, 2, block, size, block, size, &actor->op);
    case CALL: return convene_call(group, "0-2", "echo", block, size, &actor->op);
    default: return convene_submit(group, "echo", block, size, &actor->op);
    }
}

static int start(struct actor *actor) {
    static const char *const algorithms[STEPS] = {
        [TREE] = "tree", [RING] = "ring", [DOUBLING] = "doubling"};
    static unsigned char blocks[CAST][17000];
    convene_group *group = actor->group;
    convene_op **op = &actor->op;
    size_t sizes[CAST];
    for (int rank = 0; rank < CAST; rank++) {
        sizes[rank] = size_of(rank, actor->step);
        block_fill(blocks[rank], sizes[rank], rank, actor->step);
    }
    const void *block = blocks[actor->rank];
    size_t size = sizes[actor->rank];
    const char *algorithm = algorithms[actor->step];
    assert_ok(convene_group_set(group, "algorithm", algorithm ? algorithm : "auto", NULL));
    if (actor->step >= FENCE && actor->step <= SUBMIT) return start_service(actor, block, size);
    switch (actor->step) {
    case BARRIER:
    case SERVED: return convene_barrier(group, op);
    case BCAST: return convene_bcast(group, 2, block, size, op);
    case GATHER: return convene_gather(group, 1, block, size, op);
    case SCATTER:
        return convene_scatter(group, 0, (const void *[]){blocks[0], blocks[1], blocks[2]}, sizes,
                               op);
    case ALLREDUCE:
        return convene_allreduce(group, &(double){actor->rank + 0.5}, 1, CONVENE_DOUBLE,
                                 CONVENE_SUM, op);
    case MISMATCH:
        return actor->rank == 2 ? convene_barrier(group, op)
                                : convene_allgather(group, block, size, op);
    case SHRINK: return convene_shrink(group, op);
    case ABORT:
        if (actor->rank == 0) assert_ok(convene_abort(group, 7, "enough"));
        return convene_barrier(group, op);
    case SHUTDOWN: convene_group_free(group); return convene_shutdown(actor->context, op);
    default: return convene_allgather(group, block, size, op);
    }
}

static void check_block(const struct actor *actor, int at, int rank) {
    size_t size;
    unsigned char wanted[17000];
    const void *found = convene_result(actor->op, at, &size);
    assert_non_null(found);
    assert_int_equal(size, size_of(rank, actor->step));
    block_fill(wanted, size, rank, actor->step);
    assert_memory_equal(found, wanted, size);
}

static void check(struct actor *actor) {
    convene_op *op = actor->op;
    int step = actor->step;
    int status = step == MISMATCH ? CONVENE_EMISMATCH
                 : step == ABORT  ? CONVENE_EABORTED
                                  : CONVENE_OK;
    if (convene_op_status(op) != status) fail_msg("step %d: %s", step, convene_op_message(op));
    bool has_all = (step >= AUTO && step <= LARGE) || step == IN_SUBGROUP ||
                   (step == GATHER && actor->rank == 1);
    for (int rank = 0; rank < CAST; rank++) {
        if (has_all) check_block(actor, rank, rank);
        if (step == CALL) check_block(actor, rank, actor->rank);
    }
    switch (step) {
    case BCAST: check_block(actor, 2, 2); break;
    case SCATTER: check_block(actor, actor->rank, actor->rank); break;
    case ALLREDUCE: assert_true(*(const double *)convene_result(op, 0, NULL) == 4.5); break;
    case GET: check_block(actor, (actor->rank + 1) % CAST, (actor->rank + 1) % CAST); break;
    case NEIGHBOURS: assert_int_equal(convene_op_position(op), 2 * actor->rank); break;
    case SUBMIT: check_block(actor, 0, actor->rank); break;
    case MISMATCH: assert_fates(op, "PPM"); break;
    case SHRINK: actor->group = convene_op_group(op); break;
    case ABORT: assert_contains(convene_op_message(op), "code 7: enough"); break;
    default: break;
    }
}

bool script_advance(struct actor *actor) {
    while (actor->step < STEPS) {
        if (!actor->op) assert_ok(start(actor));
        if (convene_op_status(actor->op) == CONVENE_EPENDING) return true;
        check(actor);
        convene_op_free(actor->op);
        actor->op = NULL;
        actor->step++;
    }
    return false;
}
