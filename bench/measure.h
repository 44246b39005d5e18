/* The one measuring loop, for convene-bench and for every contestant of the race. */
#ifndef BENCH_MEASURE_H
#define BENCH_MEASURE_H

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

enum operation {
    OPERATION_BARRIER,
    OPERATION_BCAST,
    OPERATION_GATHER,
    OPERATION_SCATTER,
    OPERATION_ALLGATHER,
    OPERATION_UNEVEN,
    OPERATION_ALLREDUCE,
    OPERATION_ALLTOALL,
    OPERATION_BCAST_INTO,
    OPERATION_ALLGATHER_INTO,
    OPERATION_ALLREDUCE_INTO,
    OPERATION_PINGPONG,
    OPERATION_FENCE,
    OPERATION_CALL,
    OPERATION_COUNT
};

/* A cell is what is measured, as one member sees it. Rank 0 is the root. */
struct cell {
    enum operation operation;
    size_t size; /* is the size of a block, or the mean if they are uneven */
    int rank, members;
};

enum { ITERATIONS_MAX = 1000000 };

struct effort {
    double seconds; /* roughly how long the timed operations take in all */
    int least, most;
};

/* These are in microseconds. An operation's time is the mean of the members' times. */
struct timing {
    int iterations;
    double min, median, mean, p99, max;
};

const char *operation_name(enum operation operation);
bool operation_find(const char *name, enum operation *operation);
/* Returns the operation of which this is a form. */
enum operation plain_form(enum operation operation);
/* In a ping-pong the even ranks begin. A last member without a partner gets -1. */
int partner_of(const struct cell *cell);
size_t block_size(const struct cell *cell, int rank);

/* This is a collective, and every member gets the same figures. A wrong result ends the process. */
struct timing measure(const struct cell *cell, const struct effort *effort);
/* Sorts the samples. */
struct timing summarize(double *samples, int count);

void die(const char *format, ...) PRINTF_LIKE(1) __attribute__((noreturn));
/* Returns zeroed memory, and never NULL. */
void *allocate(size_t count, size_t size);

/* A program links one contestant, which defines these. */

/* Runs one operation to its end. `blocks` has the member's own, or else one for each member. Those
 * lie side by side if their size is a multiple of 8. */
void contestant_run(const struct cell *cell, const void *const *blocks);
/* Returns that rank's block of the latest result, or NULL. A bcast's or a sum counts as rank
 * 0's. */
const void *contestant_result(const struct cell *cell, int rank, size_t *size);
/* Sums over all members, in place, and leaves the latest result as it is. */
void contestant_sum(double *values, int count);

#endif
