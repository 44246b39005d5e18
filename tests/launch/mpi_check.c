/* usage: mpi_check [abort|crash FOLDER]
 * Prints "RANK of SIZE with TASKS_ON_NODE" after an exchange of all with all. With arguments, the
 * last rank misbehaves instead. Built WITH_CONVENE, it also has a context of its own. */
#include <fcntl.h>
#include <mpi.h>
#include <signal.h>
#include <string.h>

#include "check.h"

enum { MOST = 64 };

#ifdef WITH_CONVENE
#include <convene.h>

static void use_convene(convene_context *context, int rank, int size) {
    convene_group *world = convene_world(context);
    convene_op *op;
    CHECK(convene_rank(world) == rank && convene_size(world) == size);
    CHECK(convene_barrier(world, &op) == CONVENE_OK && convene_wait(op) == CONVENE_OK);
    convene_op_free(op);
    convene_close(context);
}
#endif

/* The others rest outside MPI, where they cannot notice, and say so with a file each. */
static void misbehave(const char *how, const char *folder, int rank, int size) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s.%d", folder, how, rank);
    CHECK(close(creat(path, 0600)) == 0);
    if (rank < size - 1) pause();
    for (int other = 0, flag; other < rank; other++) {
        snprintf(path, sizeof path, "%s/%s.%d", folder, how, other);
        for (; access(path, F_OK) != 0; usleep(1000))
            MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &flag, MPI_STATUS_IGNORE);
    }
    if (!strcmp(how, "abort")) MPI_Abort(MPI_COMM_WORLD, 7);
    raise(SIGKILL);
}

int main(int argc, char **argv) {
    int rank, size, neighbours;
#ifdef WITH_CONVENE
    convene_context *context;
    CHECK(convene_open(NULL, &context, NULL) == CONVENE_OK);
#endif
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
#ifdef WITH_CONVENE
    use_convene(context, rank, size);
#endif
    if (argc > 2) misbehave(argv[1], argv[2], rank, size);

    int sent[MOST], got[MOST];
    CHECK(size <= MOST);
    for (int to = 0; to < size; to++) sent[to] = MOST * rank + to;
    MPI_Alltoall(sent, 1, MPI_INT, got, 1, MPI_INT, MPI_COMM_WORLD);
    for (int from = 0; from < size; from++) CHECK(got[from] == MOST * from + rank);
    MPI_Comm node;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_size(node, &neighbours);
    MPI_Comm_free(&node);
    printf("%d of %d with %d\n", rank, size, neighbours);
    MPI_Finalize();
    return 0;
}
