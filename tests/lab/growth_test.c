/* Four times the work costs about four times the instructions, as valgrind counts them. The test
 * runs itself with a workload's name and size. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/cluster.h"

/* Rank 1 starts all its gathers, and only then does the root. */
static void gather(int count) {
    convene_op **ops = calloc(2 * (size_t)count, sizeof(convene_op *));
    assert_non_null(ops);
    cluster_start(2, "timeout=600");
    for (int rank = 1; rank >= 0; rank--) {
        for (int i = 0; i < count; i++)
            assert_ok(convene_gather(world_of(rank), 0, &i, sizeof i, &ops[rank * count + i]));
        cluster_run(20 * SECOND);
    }
    for (int i = 0; i < 2 * count; i++) expect_end(ops[i], CONVENE_OK, "");
    free(ops);
    cluster_end();
}

/* Each group has one barrier, and is freed. */
static void scatter_tags(int count) {
    cluster_start(2, "");
    for (uint32_t i = 0; i < (uint32_t)count; i++) {
        convene_group *groups[2];
        convene_op *ops[2];
        for (int rank = 0; rank < 2; rank++) {
            assert_ok(convene_subgroup(world_of(rank), "0-1", i * 2654435761u, &groups[rank]));
            assert_ok(convene_barrier(groups[rank], &ops[rank]));
        }
        for (int rank = 0; rank < 2; rank++) {
            expect_end(ops[rank], CONVENE_OK, "");
            convene_group_free(groups[rank]);
        }
    }
    cluster_end();
}

static const char *program;

static unsigned long long instructions(const char *workload, int count) {
    char size[16], line[256];
    snprintf(size, sizeof size, "%d", count);
    FILE *counts = tmpfile();
    assert_non_null(counts);
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0) {
        dup2(fileno(counts), STDOUT_FILENO);
        execlp("valgrind", "valgrind", "--log-file=/dev/null", "--tool=cachegrind",
               "--cache-sim=no", "--cachegrind-out-file=/dev/stdout", program, workload, size,
               (char *)NULL);
        _exit(127);
    }
    int status;
    unsigned long long total = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(fseek(counts, 0, SEEK_SET), 0);
    while (fgets(line, sizeof line, counts))
        if (!strncmp(line, "summary: ", 9)) total = strtoull(line + 9, NULL, 10);
    fclose(counts);
    if (WIFEXITED(status) && WEXITSTATUS(status) == 127) {
        print_message("valgrind is missing\n");
        skip();
    }
    assert_int_equal(status, 0);
    assert_true(total > 0);
    return total;
}

static void expect_proportion(const char *workload) {
    const char *sanitizers = getenv("SANITIZE");
    if (sanitizers && *sanitizers) {
        print_message("valgrind cannot run a build with sanitizers\n");
        skip();
    }
    unsigned long long few = instructions(workload, 15000), many = instructions(workload, 60000);
    print_message("%s: %llu and %llu instructions\n", workload, few, many);
    assert_in_range(many, few, 9 * few / 2);
}

TEST(pending_gathers_cost_in_proportion) { expect_proportion("gathers"); }
TEST(groups_with_scattered_tags_cost_in_proportion) { expect_proportion("groups"); }

int main(int argc, char **argv) {
    if (argc == 3) {
        (strcmp(argv[1], "gathers") ? scatter_tags : gather)((int)strtol(argv[2], NULL, 10));
        return 0;
    }
    const struct CMUnitTest cases[] = {CASE(pending_gathers_cost_in_proportion),
                                       CASE(groups_with_scattered_tags_cost_in_proportion)};
    program = argv[0];
    test_filter();
    return cmocka_run_group_tests(cases, NULL, NULL);
}
