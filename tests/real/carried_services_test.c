/* The services over a host's messaging that loses, repeats and reorders. */
#include "support/carried_job.h"
#include "support/services.h"

enum { N = 5 };

static convene_op *finish(struct carried_job *job, convene_op *op) {
    CARRIED_JOB_UNTIL(job, convene_op_status(op) != CONVENE_EPENDING);
    op_expect(op, CONVENE_OK);
    return op;
}

TEST(all_services_work) {
    struct carried_job job = {0};
    enum { FENCE, NEIGHBOURS, CALL, SUBMISSION, GET, KINDS };
    convene_op *ops[N][KINDS];
    int served[N] = {0};
    courier_make_hostile(&job.courier);
    carried_job_open(&job, N, NULL);
    for (int rank = 0; rank < N; rank++) {
        convene_group *world = convene_world(job.contexts[rank]);
        assert_ok(convene_serve(world, "echo", serve_echo, &served[rank]));
        assert_ok(convene_put(world, "key", &"01234"[rank], 1));
        assert_ok(convene_get(world, (rank + 1) % N, "key", &ops[rank][GET]));
        assert_ok(convene_fence(world, true, &ops[rank][FENCE]));
        assert_ok(convene_neighbours(world, 1, &rank, sizeof rank, &rank, sizeof rank,
                                     &ops[rank][NEIGHBOURS]));
        assert_ok(convene_call(world, NULL, "echo", "call", 4, &ops[rank][CALL]));
        assert_ok(convene_submit(world, "echo", "submission", 10, &ops[rank][SUBMISSION]));
    }
    for (int rank = 0; rank < N; rank++) {
        int next = (rank + 1) % N;
        for (int kind = 0; kind < KINDS; kind++) finish(&job, ops[rank][kind]);
        assert_result(ops[rank][GET], next, (char[]){(char)('0' + next), '\0'});
        expect_stored(convene_world(job.contexts[rank]), 3, "key", "3");
        assert_int_equal(*(const int *)convene_op_right(ops[rank][NEIGHBOURS], NULL), next);
        assert_result(ops[rank][CALL], next, "call");
        assert_result(ops[rank][SUBMISSION], 0, "submission");
        for (int kind = 0; kind < KINDS; kind++) convene_op_free(ops[rank][kind]);
    }
    for (int rank = 0; rank < N; rank++) assert_int_equal(served[rank], rank == 0 ? 2 * N : N);
    carried_job_close(&job);
}

TEST_MAIN(CASE(all_services_work))
