#include "member.h"

#include <stdlib.h>
#include <string.h>

#include "measure.h"

/* The store's key and the calls' topic. */
static const char NAME[] = "bench";

static convene_context *context;
static convene_group *world;
static convene_op *latest, *latest_get;
static size_t *sizes;
static char *into; /* the result of an _into form */
static size_t into_size;
static char *broadcast; /* the value of the latest bcast_into */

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
    sizes = allocate((size_t)convene_size(world), sizeof *sizes);
    must(convene_serve(world, NAME, echo, NULL));
    return world;
}

void member_close(void) {
    convene_op_free(latest);
    convene_op_free(latest_get);
    free(sizes);
    free(into);
    convene_close(context);
}

static const size_t *sizes_of(size_t size) {
    if (sizes[0] != size)
        for (int rank = 0; rank < convene_size(world); rank++) sizes[rank] = size;
    return sizes;
}

static char *room_for(size_t size) {
    if (into && size <= into_size) return into;
    free(into);
    into_size = size;
    return into = allocate(size, 1);
}

static int start(const struct cell *cell, const void *const *blocks, convene_op **op) {
    const void *data = blocks[0];
    size_t size = block_size(cell, cell->rank);
    switch (cell->operation) {
    case OPERATION_BCAST: return convene_bcast(world, 0, data, size, op);
    case OPERATION_GATHER: return convene_gather(world, 0, data, size, op);
    case OPERATION_SCATTER: return convene_scatter(world, 0, blocks, sizes_of(size), op);
    case OPERATION_ALLTOALL: return convene_alltoall(world, blocks, sizes_of(size), op);
    case OPERATION_BCAST_INTO:
        broadcast = cell->rank == 0 ? (char *)data : room_for(size);
        return convene_bcast_into(world, 0, broadcast, size, op);
    case OPERATION_ALLGATHER_INTO:
        return convene_allgather_into(world, data, room_for(size * (size_t)cell->members), size,
                                      op);
    case OPERATION_ALLREDUCE_INTO:
        return convene_allreduce_into(world, data, room_for(size), size / sizeof(uint64_t),
                                      CONVENE_UINT64, CONVENE_SUM, op);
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

static void send_block(int rank, const void *block, size_t size) {
    convene_op *op;
    must(convene_send(world, rank, 0, block, size, &op));
    finish(op);
    convene_op_free(op);
}

static void pingpong(const struct cell *cell, const void *block) {
    int partner = partner_of(cell);
    if (partner < 0) return;
    if (cell->rank < partner) send_block(partner, block, cell->size);
    convene_op_free(latest);
    must(convene_receive(world, partner, 0, &latest));
    finish(latest);
    if (cell->rank > partner) send_block(partner, block, cell->size);
}

void contestant_run(const struct cell *cell, const void *const *blocks) {
    /* The others answer while they wait in the barrier that follows. */
    if (cell->operation == OPERATION_CALL && cell->rank != 0) return;
    if (cell->operation == OPERATION_PINGPONG) {
        pingpong(cell, blocks[0]);
        return;
    }
    convene_op_free(latest);
    must(start(cell, blocks, &latest));
    finish(latest);
}

const void *contestant_result(const struct cell *cell, int rank, size_t *size) {
    if (cell->operation != plain_form(cell->operation)) {
        *size = block_size(cell, rank);
        return cell->operation == OPERATION_BCAST_INTO ? broadcast : into + *size * (size_t)rank;
    }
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
    /* As with the race's peers, nobody goes on before rank 0, the root of what is timed next. */
    must(convene_bcast_into(world, 0, values, sizeof *values, &op));
    finish(op);
    convene_op_free(op);
}
