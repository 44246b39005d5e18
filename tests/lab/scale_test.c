/* Big jobs and big results. MEMBERS=1000 in the environment makes the first case larger. */
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>

#include "base/codec.h"
#include "support/outsider.h"

static pthread_barrier_t *start_line;

static void start_all_at_once(struct member *member) {
    struct rlimit limit = {128, 128};
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &limit), 0);
    (void)member;
    pthread_barrier_wait(start_line);
}

static void note_time(const struct member *member, const char *step, int64_t start) {
    if (member->rank > 0) return;
    print_message("# %s of %d done at %d ms\n", step, member->size,
                  (int)(milliseconds_now() - start));
}

static void exchange_every_way(struct member *member) {
    int64_t start = milliseconds_now();
    member_barrier(member->world);
    note_time(member, "barrier", start);
    member_allgather(member->world, uneven_size, 0);
    note_time(member, "allgather", start);
    assert_ok(convene_group_set(member->world, "algorithm", "doubling", NULL));
    member_allgather(member->world, uneven_size, 1);
    note_time(member, "doubling", start);
}

TEST(hundreds_join_with_128_descriptors_and_a_backlog_of_8) {
    const char *members = getenv("MEMBERS");
    struct job job = {members ? (int)strtol(members, NULL, 10) : 256, exchange_every_way,
                      start_all_at_once, .settings = "backlog=8 timeout=200", .seconds = 240};
    start_line =
        mmap(NULL, sizeof *start_line, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    assert_true(start_line != MAP_FAILED);
    pthread_barrierattr_t shared;
    pthread_barrierattr_init(&shared);
    pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    assert_int_equal(pthread_barrier_init(start_line, &shared, (unsigned)job.size), 0);
    job_run(job);
    job.by_peers = true;
    job_run(job);
    munmap(start_line, sizeof *start_line);
}

#define HALF (2 * KIB * MIB + 3 * MIB)

/* Ranks 1 and 2 are one subtree. Most of each block is zero pages, which cost nothing. */
static void gather_past_4_gib(struct member *member) {
    size_t size = member->rank == 1 || member->rank == 2 ? HALF : MIB;
    unsigned char *block = mmap(NULL, size, PROT_READ | PROT_WRITE,
                                MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    assert_true(block != MAP_FAILED);
    madvise(block, size, MADV_NOHUGEPAGE);
    for (size_t at = MIB - 8; at < size; at += MIB) store64(block + at, at + (size_t)member->rank);
    convene_op *op;
    assert_ok(convene_gather(member->world, 0, block, size, &op));
    munmap(block, size);
    op_expect(op, CONVENE_OK);
    size_t total = 0;
    for (int rank = 0; member->rank == 0 && rank < member->size; rank++, total += size) {
        const unsigned char *result = convene_result(op, rank, &size);
        for (size_t at = MIB - 8; at < size; at += MIB)
            assert_int_equal(load64(result + at), at + (size_t)rank);
    }
    assert_int_equal(total, member->rank == 0 ? 2 * HALF + 2 * MIB : 0);
    convene_op_free(op);
}

TEST(a_result_may_pass_4_gib_within_one_subtree) {
    struct sysinfo machine;
    assert_int_equal(sysinfo(&machine), 0);
    if (machine.totalram / MIB * machine.mem_unit < 16 * KIB) {
        print_message("this needs 16 GiB of memory\n");
        skip();
    }
    job_run((struct job){4, gather_past_4_gib, .seconds = 300,
                         .settings = "algorithm=tree fanout=2 timeout=280 linger=280"});
}

TEST_MAIN(CASE(hundreds_join_with_128_descriptors_and_a_backlog_of_8),
          CASE(a_result_may_pass_4_gib_within_one_subtree))
