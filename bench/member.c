#include "member.h"

#include <stdlib.h>
#include <string.h>

#include "measure.h"

/* The store's key and the calls' topic. */
static const char NAME[] = "bench";

static convene_context *context;
static convene_group *world;
static convene_op *latest, *latest_get;
static size_t *scatter_sizes;

static void must(int status) {
    if (status != CONVENE_OK) die("%s", convene_last_error(context));
}

static void finish(convene_op *op) {
    if (convene_wait(op) != CONVENE_OK) die("%s", convene_op_message(op));
}

static void echo(convene_request *request, void *arg) {
    (void)arg;
    size_t size;
    const void *data = convene_request_data(request, &size);
    must(convene_reply(request, 0, data, size));
}

convene_group *member_open(const convene_config *config) {
    convene_error error;
    if (convene_open(config, &context, &error) != CONVENE_OK) die("%s", error.text);
    world = convene_world(context);
    scatter_sizes = allocate((size_t)convene_size(world), sizeof *scatter_sizes);
    must(convene_serve(world, NAME, echo, NULL));
    return world;
}

void member_close(void) {
    convene_op_free(latest);
    convene_op_free(latest_get);
    free(scatter_sizes);
    convene_close(context);
}

static int start(const struct cell *cell, const void *const *blocks, convene_op **op) {
    const void *data = blocks[0];
    size_t size = block_size(cell, cell->rank);
    switch (cell->operation) {
    case OPERATION_BCAST: return convene_bcast(world, 0, data, size, op);
    case OPERATION_GATHER: return convene_gather(world, 0, data, size, op);
    case OPERATION_SCATTER:
        for (int rank = 0; cell->rank == 0 && rank < cell->members; rank++)
            scatter_sizes[rank] = size;
        return convene_scatter(world, 0, blocks, scatter_sizes, op);
    case OPERATION_ALLGATHER:
    case OPERATION_UNEVEN: return convene_allgather(world, data, size, op);
    case OPERATION_ALLREDUCE:
        return convene_allreduce(world, data, size / sizeof(uint64_t), CONVENE_UINT64, CONVENE_SUM,
                                 op);
    case OPERATION_FENCE:
        must(convene_put(world, NAME, data, size));
        return convene_fence(world, true, op);
    case OPERATION_CALL: return convene_call(world, NULL, NAME, data, size, op);
    default: return convene_barrier(world, op);
    }
}

void contestant_run(const struct cell *cell, const void *const *blocks) {
    /* The others answer while they wait in the barrier that follows. */
    if (cell->operation == OPERATION_CALL && cell->rank != 0) return;
    convene_op_free(latest);
    must(start(cell, blocks, &latest));
    finish(latest);
}

const void *contestant_result(const struct cell *cell, int rank, size_t *size) {
    if (cell->operation != OPERATION_FENCE) return convene_result(latest, rank, size);
    convene_op_free(latest_get);
    must(convene_get(world, rank, NAME, &latest_get));
    finish(latest_get);
    return convene_result(latest_get, rank, size);
}

void contestant_sum(double *values, int count) {
    convene_op *op;
    size_t size;
    must(convene_allreduce(world, values, (size_t)count, CONVENE_DOUBLE, CONVENE_SUM, &op));
    finish(op);
    memcpy(values, convene_result(op, 0, &size), (size_t)count * sizeof *values);
    convene_op_free(op);
}
