/* usage: with_mpi STEPS
 * Takes a step for each letter: o opens a context, b runs a barrier on it and closes it, i is
 * MPI_Init, a is an MPI allreduce and f is MPI_Finalize. Prints the rank and the size. */
#include <convene.h>
#include <err.h>
#include <mpi.h>
#include <stdio.h>

static int rank = -1, size;

static void note_place(int given_rank, int given_size) {
    if (rank >= 0 && (given_rank != rank || given_size != size))
        errx(4, "rank %d of %d is also %d of %d", rank, size, given_rank, given_size);
    rank = given_rank;
    size = given_size;
}

static void use_convene(convene_context *context) {
    convene_group *world = convene_world(context);
    convene_op *op;
    if (convene_barrier(world, &op)) errx(3, "%s", convene_last_error(context));
    if (convene_wait(op)) errx(3, "%s", convene_op_message(op));
    note_place(convene_rank(world), convene_size(world));
    convene_op_free(op);
    convene_close(context);
}

static void use_mpi(void) {
    int own, count = 1;
    MPI_Comm_rank(MPI_COMM_WORLD, &own);
    MPI_Allreduce(&(int){1}, &count, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    note_place(own, count);
}

int main(int argc, char **argv) {
    convene_context *context = NULL;
    convene_error error;
    for (const char *step = argv[argc - 1]; *step; step++) {
        if (*step == 'o' && convene_open(NULL, &context, &error)) errx(2, "%s", error.text);
        if (*step == 'b') use_convene(context);
        if (*step == 'i') MPI_Init(NULL, NULL);
        if (*step == 'a') use_mpi();
        if (*step == 'f') MPI_Finalize();
    }
    printf("%d of %d\n", rank, size);
    return 0;
}
