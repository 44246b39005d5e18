/* The benchmarks' measuring loop, with a contestant of one member that can be made to cheat. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "measure.h"
#include "support/test.h"

enum cheat { HONEST, STALE, SHORT, ABSENT, FLIPPED, STALE_LINE };
enum { SIZE = 200, ITERATIONS = 20 };

static enum cheat cheat;
static int runs, cheat_at;
static char result[2 * SIZE];

void contestant_run(const struct cell *cell, const void *const *blocks) {
    runs++;
    if (cheat != STALE || runs != cheat_at) memcpy(result, blocks[0], block_size(cell, 0));
    if (cheat == FLIPPED && runs == cheat_at) result[block_size(cell, 0) - 1] ^= 1;
    if (cheat == STALE_LINE && runs == cheat_at) result[64] ^= 1;
}

const void *contestant_result(const struct cell *cell, int rank, size_t *size) {
    *size = block_size(cell, rank) - (cheat == SHORT && runs == cheat_at);
    return cheat == ABSENT && runs == cheat_at ? NULL : result;
}

void contestant_sum(double *values, int count) {
    (void)values;
    (void)count;
}

/* With no time to fill, one round comes first, one warms up, and the rest are timed. */
static struct timing measure_briefly(enum operation operation) {
    runs = 0;
    return measure(&(struct cell){operation, SIZE, 0, 1},
                   &(struct effort){0, ITERATIONS, ITERATIONS});
}

static void assert_caught(enum operation operation, enum cheat how, int when, const char *words) {
    int ends[2], status;
    char said[256] = "";
    assert_int_equal(pipe(ends), 0);
    fflush(NULL);
    pid_t child = fork();
    if (child == 0) {
        dup2(ends[1], STDERR_FILENO);
        cheat = how;
        cheat_at = when;
        measure_briefly(operation);
        _exit(EXIT_SUCCESS);
    }
    close(ends[1]);
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status) && WEXITSTATUS(status) == EXIT_FAILURE);
    assert_true(read(ends[0], said, sizeof said - 1) > 0);
    assert_contains(said, words);
    close(ends[0]);
}

TEST(warm_up_is_not_timed) {
    assert_int_equal(measure_briefly(OPERATION_ALLGATHER).iterations, ITERATIONS);
    assert_int_equal(runs, ITERATIONS + 2);
}

TEST(a_wrong_result_of_any_operation_ends_the_run) {
    for (enum operation operation = OPERATION_BCAST; operation < OPERATION_COUNT; operation++) {
        if (operation == OPERATION_PINGPONG) continue; /* one member has no partner */
        int last = ITERATIONS + 2, any = operation == OPERATION_FENCE ? last : 7;
        assert_caught(operation, STALE, any, "has another");
        assert_caught(operation, SHORT, any, "has another size");
        assert_caught(operation, ABSENT, any, "is absent");
        assert_caught(operation, STALE_LINE, any, "wrong result");
        assert_caught(operation, FLIPPED, 1, "wrong result");
        assert_caught(operation, FLIPPED, last, "wrong result");
    }
}

TEST(figures_of_known_samples) {
    double samples[200];
    for (int i = 0; i < 200; i++) samples[i] = i * 7 % 200 + 1;
    struct timing timing = summarize(samples, 200);
    assert_true(timing.min == 1 && timing.median == 100.5 && timing.mean == 100.5);
    assert_true(timing.p99 == 198 && timing.max == 200);
    timing = summarize((double[]){9, 1, 2}, 3);
    assert_true(timing.median == 2 && timing.mean == 4 && timing.p99 == 9);
}

TEST_MAIN(CASE(warm_up_is_not_timed), CASE(a_wrong_result_of_any_operation_ends_the_run),
          CASE(figures_of_known_samples))
