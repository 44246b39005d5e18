/* The collectives that use the caller's buffers, among real processes. */
#include <stdlib.h>
#include <sys/mman.h>

#include "support/job.h"

/* Any touch after take_back faults, and one by the kernel breaks a connection. */
static unsigned char *lend(size_t size) {
    void *memory = mmap(NULL, size + 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_true(memory != MAP_FAILED);
    return memory;
}

static void take_back(unsigned char *memory, size_t size) {
    assert_int_equal(mprotect(memory, size + 1, PROT_NONE), 0);
    assert_int_equal(madvise(memory, size + 1, MADV_DONTNEED), 0);
}

static void assert_filled(const unsigned char *block, size_t size, int rank) {
    unsigned char *wanted = malloc(size + 1);
    block_fill(wanted, size, rank, 0);
    assert_int_equal(memcmp(block, wanted, size), 0);
    free(wanted);
}

enum form { BCAST, ALLGATHER, ALLREDUCE, FORMS };

struct loan {
    enum form form;
    size_t size, total;
    unsigned char *data, *result;
    convene_op *op;
};

/* The last rank is the root, and the odd ranks have their data in its place. */
static struct loan start(struct member *member, enum form form, size_t size) {
    size_t total = size * (form == ALLGATHER ? (size_t)member->size : 1);
    struct loan loan = {form, size, total, lend(size), .result = lend(total)};
    unsigned char *data = member->rank % 2 || form == BCAST ? loan.result : loan.data;
    if (form == ALLGATHER && member->rank % 2) data += size * (size_t)member->rank;
    block_fill(data, size, member->rank, 0);
    for (size_t i = 0; form == ALLREDUCE && i < size / 4; i++)
        ((uint32_t *)(void *)data)[i] = (uint32_t)i + (uint32_t)member->rank;
    if (form == BCAST)
        assert_ok(convene_bcast_into(member->world, member->size - 1, data, size, &loan.op));
    else if (form == ALLGATHER)
        assert_ok(convene_allgather_into(member->world, data, loan.result, size, &loan.op));
    else
        assert_ok(convene_allreduce_into(member->world, data, loan.result, size / 4, CONVENE_UINT32,
                                         CONVENE_SUM, &loan.op));
    return loan;
}

static void end_loan(const struct loan *loan) {
    take_back(loan->data, loan->size);
    take_back(loan->result, loan->total);
}

static void finish(struct member *member, struct loan loan) {
    size_t members = (size_t)member->size, wrong = 0;
    op_expect(loan.op, CONVENE_OK);
    assert_null(convene_result(loan.op, member->size - 1, NULL));
    if (loan.form == BCAST) assert_filled(loan.result, loan.size, member->size - 1);
    for (int rank = 0; loan.form == ALLGATHER && rank < member->size; rank++)
        assert_filled(loan.result + loan.size * (size_t)rank, loan.size, rank);
    for (size_t i = 0; loan.form == ALLREDUCE && i < loan.size / 4; i++)
        wrong += ((uint32_t *)(void *)loan.result)[i] != i * members + members * (members - 1) / 2;
    assert_int_equal(wrong, 0);
    end_loan(&loan);
    convene_op_free(loan.op);
}

static void every_form(struct member *member) {
    static const size_t sizes[] = {0, 13, 40 * KIB + 5, MIB + 100};
    for (size_t i = 0; i < LENGTH_OF(sizes); i++) {
        struct loan loans[FORMS];
        for (enum form form = 0; form < FORMS; form++) loans[form] = start(member, form, sizes[i]);
        for (enum form form = 0; form < FORMS; form++) finish(member, loans[form]);
    }
}

TEST(every_form_fills_the_callers_buffer) {
    static const char *const settings[] = {"", "algorithm=tree fanout=2", "algorithm=ring",
                                           "encrypt=on", "memory_limit=64k"};
    for (size_t i = 0; i < LENGTH_OF(settings); i++)
        job_run((struct job){.size = 5, .body = every_form, .settings = settings[i]});
    for (int size = 1; size <= 2; size++) job_run((struct job){.size = size, .body = every_form});
}

static uint64_t memory_of(const struct member *member) {
    return convene_count(member->context, CONVENE_COUNT_USED_BYTES) +
           convene_count(member->context, CONVENE_COUNT_IDLE_BYTES);
}

/* The pool keeps what it has once needed, so its size is the peak. */
static void peak_by_reference(struct member *member) {
    const size_t size = 32 * MIB + 16 * KIB; /* just above a size class */
    unsigned char *data = lend(size);
    convene_op *op;
    member_barrier(member->world);
    uint64_t before = memory_of(member);
    if (member->arg)
        assert_ok(convene_bcast(member->world, 0, data, size, &op));
    else
        assert_ok(
            convene_allreduce(member->world, data, size / 8, CONVENE_DOUBLE, CONVENE_SUM, &op));
    op_expect(op, CONVENE_OK);
    assert_in_range(memory_of(member) - before, size - MIB, size + size / 4);
    convene_op_free(op);
}

TEST(a_large_value_needs_little_beyond_its_result) {
    for (int i = 0; i < 4; i++)
        job_run((struct job){.size = 4,
                             .body = peak_by_reference,
                             .settings = i < 2 ? "encrypt=off" : "encrypt=on",
                             .arg = i % 2 ? "bcast" : NULL});
}

/* Acknowledgements may be late, and then what the sockets hold is copied. */
static void peak_of_a_loan(struct member *member) {
    member_barrier(member->world);
    uint64_t before = memory_of(member);
    for (enum form form = 0; form < FORMS; form++)
        finish(member, start(member, form, form == ALLGATHER ? 24 * MIB : 48 * MIB));
    assert_true(memory_of(member) < before + 24 * MIB);
}

TEST(a_loan_needs_little_memory) {
    job_run((struct job){.size = 2, .body = peak_of_a_loan, .settings = "encrypt=off"});
}

/* Each member in turn frees its operation, after more and more of it has happened. */
static void free_early(struct member *member) {
    for (int round = 0; round < 4 * FORMS; round++) {
        member_barrier(member->world);
        struct loan loan = start(member, (enum form)(round % FORMS), 6 * MIB);
        if (member->rank != (round + round / FORMS) % member->size) {
            finish(member, loan);
            continue;
        }
        for (int turns = round * round; turns > 0; turns--) convene_progress(member->context);
        convene_op_free(loan.op);
        end_loan(&loan);
    }
    member_barrier(member->world);
}

TEST(a_freed_operation_lets_go_of_the_buffers_and_still_does_its_part) {
    job_run((struct job){.size = 3, .body = free_early, .settings = "encrypt=off"});
}

static void cancel_early(struct member *member) {
    for (int round = 0; round < 3 * FORMS; round++) {
        struct loan loan = start(member, (enum form)(round % FORMS), 6 * MIB);
        for (int turns = round * round; turns > 0; turns--) convene_progress(member->context);
        if (member->rank == round / FORMS) convene_cancel(loan.op);
        int status = convene_wait(loan.op);
        if (status == CONVENE_OK) {
            finish(member, loan);
        } else {
            assert_status(status, CONVENE_ECANCELED);
            end_loan(&loan);
            convene_op_free(loan.op);
        }
        member_barrier(member->world);
    }
}

TEST(a_failed_operation_lets_go_of_the_buffers) {
    job_run((struct job){.size = 3, .body = cancel_early, .settings = "encrypt=off"});
}

/* Later rounds have credit, and so leave from the caller's memory. Nobody reads meanwhile, so the
 * socket may take only a part. */
static void send_and_take_back(struct member *member) {
    static const size_t sizes[] = {64 * KIB + 3, MIB, 300 * KIB, MIB + 1, 64 * KIB};
    for (int round = 0; round < (int)LENGTH_OF(sizes); round++) {
        convene_op *op;
        if (member->rank == 0) {
            unsigned char *data = lend(sizes[round]);
            block_fill(data, sizes[round], 0, round);
            assert_ok(convene_send(member->world, 1, 0, data, sizes[round], &op));
            take_back(data, sizes[round]);
            member_raise(member, 0);
        } else {
            member_await(member, 0, round + 1);
            assert_ok(convene_receive(member->world, 0, 0, &op));
        }
        op_expect(op, CONVENE_OK);
        if (member->rank == 1) assert_block(op, 0, sizes[round], round);
        convene_op_free(op);
        member_barrier(member->world);
    }
}

TEST(a_send_is_done_with_the_callers_buffer_when_its_call_returns) {
    job_run((struct job){.size = 2, .body = send_and_take_back, .settings = "encrypt=off"});
    job_run((struct job){.size = 2, .body = send_and_take_back, .settings = "encrypt=on"});
}

static void misuse(struct member *member) {
    convene_group *world = member->world;
    char buffer[64] = "";
    convene_op *op;
    assert_status(convene_allgather_into(world, buffer, NULL, 8, &op), CONVENE_EINVAL);
    assert_status(convene_allgather_into(world, buffer + 4, buffer, 8, &op), CONVENE_EINVAL);
    assert_contains(convene_last_error(member->context), "overlaps");
    assert_status(convene_allgather_into(world, buffer, buffer, SIZE_MAX / 2, &op), CONVENE_ELIMIT);
    assert_status(
        convene_allreduce_into(world, buffer, buffer + 1, 2, CONVENE_INT8, CONVENE_SUM, &op),
        CONVENE_EINVAL);
    assert_status(convene_bcast_into(world, 0, NULL, 1, &op), CONVENE_EINVAL);
    assert_status(convene_bcast_into(world, 2, buffer, 1, &op), CONVENE_EINVAL);
    assert_null(op);
    assert_ok(convene_allgather_into(world, NULL, NULL, 0, &op));
    op_expect(op, CONVENE_OK);
    convene_op_free(op);
    assert_ok(convene_allgather_into(world, buffer, buffer + 32, 8 + (size_t)member->rank, &op));
    op_expect(op, CONVENE_EMISMATCH);
    assert_contains(convene_op_message(op), "allgather_into of 9 bytes");
    convene_op_free(op);
}

TEST(wrong_buffers_and_sizes_are_refused) { job_run((struct job){.size = 2, .body = misuse}); }

TEST_MAIN(CASE(every_form_fills_the_callers_buffer),
          CASE(a_large_value_needs_little_beyond_its_result), CASE(a_loan_needs_little_memory),
          CASE(a_freed_operation_lets_go_of_the_buffers_and_still_does_its_part),
          CASE(a_failed_operation_lets_go_of_the_buffers),
          CASE(a_send_is_done_with_the_callers_buffer_when_its_call_returns),
          CASE(wrong_buffers_and_sizes_are_refused))
