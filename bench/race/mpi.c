/* Open MPI or MPICH in the race. A variant holds control variables, written through MPI_T, so that
 * one launch can try many forced algorithms. */
#include <mpi.h>
#include <stdlib.h>
#include <unistd.h>

#include "racer.h"

enum { FORCED_MAX = 8 };

static MPI_Comm comm = MPI_COMM_NULL;
static struct gathered result;
static void *broadcast; /* of the latest bcast */
static int *counts, *displacements;
static struct {
    MPI_T_cvar_handle handle;
    int former;
} forced[FORCED_MAX];
static int forced_count;

void racer_open(int members, int *rank) {
    int size;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (size != members) die("was not launched with %d members", members);
    counts = allocate((size_t)size, sizeof *counts);
    displacements = allocate((size_t)size, sizeof *displacements);
}

static void force(const char *name, int value) {
    static bool ready; /* MPI_T is not set up at the start, which it would slow */
    int provided, index, count;
    if (!ready) ready = MPI_T_init_thread(MPI_THREAD_SINGLE, &provided) == MPI_SUCCESS;
    if (forced_count == FORCED_MAX) die("too many control variables");
    MPI_T_cvar_handle *handle = &forced[forced_count].handle;
    if (MPI_T_cvar_get_index(name, &index) != MPI_SUCCESS ||
        MPI_T_cvar_handle_alloc(index, NULL, handle, &count) != MPI_SUCCESS ||
        MPI_T_cvar_read(*handle, &forced[forced_count++].former) != MPI_SUCCESS ||
        MPI_T_cvar_write(*handle, &value) != MPI_SUCCESS)
        die("cannot set %s to %d", name, value);
}

void racer_prepare(const struct cell *cell, char *variant) {
    if (comm != MPI_COMM_NULL && comm != MPI_COMM_WORLD) MPI_Comm_free(&comm);
    while (forced_count > 0) {
        forced_count--;
        MPI_T_cvar_write(forced[forced_count].handle, &forced[forced_count].former);
        MPI_T_cvar_handle_free(&forced[forced_count].handle);
    }
    for (const char *key, *value; variant_next(&variant, &key, &value);)
        force(key, number_of(value));
    /* Open MPI picks its algorithms when a communicator is made. */
    comm = MPI_COMM_WORLD;
    if (forced_count > 0) MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    gathered_prepare(&result, cell);
}

/* MPICH over TCP can hang in MPI_Finalize. */
void racer_close(void) {
#ifdef MPICH
    _exit(EXIT_SUCCESS);
#else
    MPI_Finalize();
#endif
}

static void allgather_uneven(const struct cell *cell, const void *block, int size) {
    MPI_Allgather(&size, 1, MPI_INT, counts, 1, MPI_INT, comm);
    for (int rank = 1; rank < cell->members; rank++)
        displacements[rank] = displacements[rank - 1] + counts[rank - 1];
    MPI_Allgatherv(block, size, MPI_BYTE, result.data, counts, displacements, MPI_BYTE, comm);
}

static void pingpong(const struct cell *cell, const void *block, int size) {
    int partner = partner_of(cell);
    if (partner < 0) return;
    if (cell->rank < partner) MPI_Send(block, size, MPI_BYTE, partner, 0, comm);
    MPI_Recv(result.data + result.offsets[partner], size, MPI_BYTE, partner, 0, comm,
             MPI_STATUS_IGNORE);
    if (cell->rank > partner) MPI_Send(block, size, MPI_BYTE, partner, 0, comm);
}

void contestant_run(const struct cell *cell, const void *const *blocks) {
    int size = (int)block_size(cell, cell->rank);
    switch (plain_form(cell->operation)) {
    case OPERATION_BARRIER: MPI_Barrier(comm); break;
    case OPERATION_ALLGATHER:
        MPI_Allgather(blocks[0], size, MPI_BYTE, result.data, size, MPI_BYTE, comm);
        break;
    case OPERATION_UNEVEN: allgather_uneven(cell, blocks[0], size); break;
    case OPERATION_ALLREDUCE:
        MPI_Allreduce(blocks[0], result.data, size / 8, MPI_UINT64_T, MPI_SUM, comm);
        break;
    case OPERATION_BCAST:
        broadcast = cell->rank == 0 ? (void *)blocks[0] : result.data;
        MPI_Bcast(broadcast, size, MPI_BYTE, 0, comm);
        break;
    case OPERATION_ALLTOALL:
        MPI_Alltoall(blocks[0], size, MPI_BYTE, result.data, size, MPI_BYTE, comm);
        break;
    case OPERATION_PINGPONG: pingpong(cell, blocks[0], size); break;
    default: die("has no %s", operation_name(cell->operation));
    }
}

const void *contestant_result(const struct cell *cell, int rank, size_t *size) {
    const void *block = gathered_block(&result, rank, size);
    return plain_form(cell->operation) == OPERATION_BCAST ? broadcast : block;
}

/* This uses a tree, since an allreduce would open connections that every later poll has to scan. */
void contestant_sum(double *values, int count) {
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Reduce(rank == 0 ? MPI_IN_PLACE : values, values, count, MPI_DOUBLE, MPI_SUM, 0,
               MPI_COMM_WORLD);
    MPI_Bcast(values, count, MPI_DOUBLE, 0, MPI_COMM_WORLD);
}
