#include "fuzz/workload.h"

#include "fuzz/fuzz.h"

/* Submissions pass through collectors only in a job of WIRES_MAX. */
enum { FEW = 4, OPS_MAX = 16 * WIRES_MAX, SMALL = 24, LARGE = 96 * 1024, PATIENCE_SECONDS = 30 };

static struct {
    convene_context *contexts[WIRES_MAX];
    convene_group *pairs[WIRES_MAX];
    convene_op *ops[OPS_MAX];
    convene_op *allgathers[WIRES_MAX];
    int members, count;
    size_t size; /* of rank 1's block */
} job;

static size_t size_of(int rank) { return rank == 1 ? job.size : (size_t)rank; }

static const unsigned char *block_of(int rank) {
    static unsigned char bytes[LARGE + WIRES_MAX];
    if (!bytes[1])
        for (size_t i = 0; i < sizeof bytes; i++) bytes[i] = (unsigned char)(i % 251);
    return bytes + rank;
}

/* A call may be refused, once the context has failed. */
static convene_op **slot(void) {
    REQUIRE(job.count < OPS_MAX);
    return &job.ops[job.count++];
}

static bool all_ended(void) {
    for (int i = 0; i < job.count; i++)
        if (job.ops[i] && convene_op_status(job.ops[i]) == CONVENE_EPENDING) return false;
    return true;
}

static void echo(convene_request *request, void *arg) {
    (void)arg;
    size_t size;
    const void *data = convene_request_data(request, &size);
    convene_reply(request, convene_request_rank(request), data, size);
}

static void start_collectives(convene_group *world, int rank) {
    const void *blocks[WIRES_MAX] = {0};
    size_t sizes[WIRES_MAX] = {0};
    for (int i = 0; i < job.members; i++) {
        blocks[i] = block_of(i);
        sizes[i] = size_of(i);
    }
    convene_op **allgather = slot();
    convene_allgather(world, blocks[rank], sizes[rank], allgather);
    job.allgathers[rank] = *allgather;
    convene_bcast(world, 1, blocks[rank], sizes[rank], slot());
    convene_gather(world, 2, blocks[rank], sizes[rank], slot());
    convene_scatter(world, 3, blocks, sizes, slot());
    convene_allreduce(world, blocks[rank], 4, CONVENE_UINT8, CONVENE_SUM, slot());
    if (convene_subgroup(world, rank % 2 ? "1,3" : "0,2", 7, &job.pairs[rank]) == CONVENE_OK)
        convene_barrier(job.pairs[rank], slot());
}

static void start_services(convene_group *world, int rank) {
    convene_serve(world, "echo", echo, NULL);
    convene_put(world, "key", block_of(rank), SMALL);
    convene_fence(world, true, slot());
    convene_put(world, "later", block_of(rank), SMALL);
    convene_fence(world, false, slot());
    convene_get(world, (rank + 1) % job.members, "later", slot());
    convene_neighbours(world, rank, "first", 5, "last", 4, slot());
    convene_submit(world, "echo", "up", 2, slot());
    if (rank == 1) convene_call(world, NULL, "echo", "down", 4, slot());
}

static void start_ending(convene_group *world, int rank, unsigned ending) {
    if (ending == 0) convene_shutdown(job.contexts[rank], slot());
    if (ending == 1 && rank != 2) convene_barrier(world, slot()); /* makes a diagnosis */
    if (ending == 2) convene_shrink(world, slot());
    if (ending == 3 && rank == 3) convene_abort(world, 7, "enough");
    if (ending == 3) convene_barrier(world, slot());
}

/* Reads all that a host might, for the sanitizer to check. */
static void inspect(convene_op *op) {
    static unsigned char copy[2 * LARGE];
    size_t size;
    char line[256];
    convene_op_dump(op, line, sizeof line);
    convene_op_summary(op, line, sizeof line);
    fuzz_require_printable(convene_op_message(op));
    convene_result_copy(op, copy, sizeof copy, &size);
    for (int rank = 0; rank < job.members; rank++)
        REQUIRE((unsigned)convene_op_fate(op, rank) <= CONVENE_UNKNOWN);
    convene_group_free(convene_op_group(op));
}

static void check_allgather(const convene_op *op) {
    if (!op || convene_op_status(op) != CONVENE_OK) return;
    for (int rank = 0; rank < job.members; rank++) {
        size_t size;
        const void *block = convene_result(op, rank, &size);
        REQUIRE(block && size == size_of(rank) && memcmp(block, block_of(rank), size) == 0);
    }
}

int workload_run(unsigned variant, bool has_key, bool is_honest,
                 void (*hook)(struct wire_frame *frame)) {
    static const char *const algorithms[] = {"auto", "tree", "ring", "doubling"};
    const char *settings[] = {"algorithm", algorithms[variant % 4],
                              "fanout",    variant & 4 ? "2" : "auto",
                              "key",       has_key ? "the key" : "none",
                              "timeout",   "2",
                              "grace",     "200ms",
                              "linger",    "1",
                              NULL};
    memset(&job, 0, sizeof job);
    job.size = variant & 8 ? LARGE : SMALL;
    job.members = (variant & 24) == 24 ? WIRES_MAX : FEW;
    wires_open(job.members, settings, hook, job.contexts);
    for (int i = 0; i < job.members; i++)
        (variant & 16 ? start_services : start_collectives)(convene_world(job.contexts[i]), i);
    wires_run(all_ended, PATIENCE_SECONDS);
    for (int i = 0; i < job.members; i++)
        start_ending(convene_world(job.contexts[i]), i, variant / 32 % 4);
    wires_run(all_ended, PATIENCE_SECONDS);
    REQUIRE(!is_honest || all_ended());
    for (int i = 0; i < job.members && is_honest; i++) check_allgather(job.allgathers[i]);
    int failures = 0;
    for (int i = 0; i < job.count; i++) {
        failures += !job.ops[i] || convene_op_status(job.ops[i]) != CONVENE_OK;
        if (job.ops[i]) inspect(job.ops[i]);
        convene_op_free(job.ops[i]);
    }
    for (int i = 0; i < job.members; i++) convene_group_free(job.pairs[i]);
    wires_close();
    return failures;
}
