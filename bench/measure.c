/* A block is a stretch of fixed noise that starts at a place of its owner's, and its first word is
 * stamped with the round. Inside the clock, every result is read: its size, its stamp, and a word
 * of each cache line. The first and the last are also compared byte for byte, outside the clock. */
#include "measure.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/util.h"

enum { WORD = sizeof(uint64_t), LINE = 64, NOISE_STARTS = 251 };

/* The warm-up takes this share of the time for the timed operations. */
static const double WARM_UP_SHARE = 0.15;

static const struct {
    const char *name;
    bool one_sided; /* some members can run ahead, so an untimed barrier separates the rounds */
} operations[OPERATION_COUNT] = {
    [OPERATION_BARRIER] = {"barrier", false},
    [OPERATION_BCAST] = {"bcast", true},
    [OPERATION_GATHER] = {"gather", true},
    [OPERATION_SCATTER] = {"scatter", true},
    [OPERATION_ALLGATHER] = {"allgather", false},
    [OPERATION_UNEVEN] = {"uneven", false},
    [OPERATION_ALLREDUCE] = {"allreduce", false},
    [OPERATION_ALLTOALL] = {"alltoall", false},
    [OPERATION_BCAST_INTO] = {"bcast_into", true},
    [OPERATION_ALLGATHER_INTO] = {"allgather_into", false},
    [OPERATION_ALLREDUCE_INTO] = {"allreduce_into", false},
    [OPERATION_PINGPONG] = {"pingpong", false},
    [OPERATION_FENCE] = {"fence", false},
    [OPERATION_CALL] = {"call", true},
};

struct trial {
    const struct cell *cell;
    uint64_t round;
    uint64_t *noise;
    uint64_t **blocks;
    int block_count;
    uint64_t *line_sums; /* are the sums that each rank's block of the result must have */
};

void die(const char *format, ...) {
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fprintf(stderr, "%s: %s\n", program_invocation_short_name, text);
    fflush(stdout);
    _Exit(EXIT_FAILURE);
}

void *allocate(size_t count, size_t size) {
    void *memory = calloc(MAX(count, 1), MAX(size, 1));
    if (!memory) die("no memory for %zu bytes", count * size);
    return memory;
}

const char *operation_name(enum operation operation) { return operations[operation].name; }

bool operation_find(const char *name, enum operation *operation) {
    for (*operation = 0; *operation < OPERATION_COUNT; ++*operation)
        if (strcmp(name, operation_name(*operation)) == 0) return true;
    return false;
}

enum operation plain_form(enum operation operation) {
    switch (operation) {
    case OPERATION_BCAST_INTO: return OPERATION_BCAST;
    case OPERATION_ALLGATHER_INTO: return OPERATION_ALLGATHER;
    case OPERATION_ALLREDUCE_INTO: return OPERATION_ALLREDUCE;
    default: return operation;
    }
}

int partner_of(const struct cell *cell) {
    return (cell->rank ^ 1) < cell->members ? cell->rank ^ 1 : -1;
}

size_t block_size(const struct cell *cell, int rank) {
    switch (plain_form(cell->operation)) {
    case OPERATION_BARRIER: return 0;
    case OPERATION_UNEVEN: return cell->size / 2 + hash_mix((uint64_t)rank, 0) % (cell->size + 1);
    case OPERATION_ALLREDUCE: return align8(cell->size);
    default: return cell->size;
    }
}

static double microseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static const uint64_t *noise_of(const struct trial *trial, int rank) {
    return trial->noise + rank % NOISE_STARTS;
}

static uint64_t stamp_of(const struct trial *trial, int rank) {
    return trial->round * UINT64_C(0x100000001) + (uint64_t)rank;
}

/* Returns the owner whose noise and stamp the index-th of this member's blocks has. */
static int owner_of(const struct trial *trial, int index) {
    const struct cell *cell = trial->cell;
    if (cell->operation == OPERATION_ALLTOALL) return cell->rank + 2 * index;
    return trial->block_count > 1 ? index : cell->rank;
}

/* Does the same for the result's block at `rank`. */
static int owner_in_result(const struct cell *cell, int rank) {
    if (cell->operation == OPERATION_ALLTOALL) return rank + 2 * cell->rank;
    return cell->operation == OPERATION_CALL ? 0 : rank;
}

/* Sums the first word of every cache line but the first. */
static uint64_t line_sum(const void *block, size_t size) {
    uint64_t sum = 0, word;
    for (size_t at = LINE; at + WORD <= size; at += LINE) {
        memcpy(&word, (const char *)block + at, WORD);
        sum += word;
    }
    return sum;
}

static void expect_line_sums(struct trial *trial) {
    const struct cell *cell = trial->cell;
    trial->line_sums = allocate((size_t)cell->members, WORD);
    for (int rank = 0; rank < cell->members; rank++) {
        int owner = owner_in_result(cell, rank);
        trial->line_sums[plain_form(cell->operation) == OPERATION_ALLREDUCE ? 0 : rank] +=
            line_sum(noise_of(trial, owner), block_size(cell, owner));
    }
}

static struct trial trial_new(const struct cell *cell) {
    struct trial trial = {.cell = cell, .block_count = 1};
    size_t most = cell->size + (cell->operation == OPERATION_UNEVEN ? cell->size / 2 : 0);
    size_t stride = align8(MAX(most, 1)) / WORD;
    trial.noise = allocate(stride + NOISE_STARTS, WORD);
    for (size_t i = 0; i < stride + NOISE_STARTS; i++) trial.noise[i] = hash_mix(i, 0);
    if (cell->operation == OPERATION_ALLTOALL ||
        (cell->operation == OPERATION_SCATTER && cell->rank == 0))
        trial.block_count = cell->members;
    trial.blocks = allocate((size_t)trial.block_count, sizeof *trial.blocks);
    uint64_t *words = allocate((size_t)trial.block_count * stride, WORD);
    for (int i = 0; i < trial.block_count; i++, words += stride) {
        int owner = owner_of(&trial, i);
        trial.blocks[i] = memcpy(words, noise_of(&trial, owner), block_size(cell, owner));
    }
    expect_line_sums(&trial);
    return trial;
}

static void trial_free(struct trial *trial) {
    free(trial->blocks[0]);
    free(trial->blocks);
    free(trial->line_sums);
    free(trial->noise);
}

static __attribute__((noreturn)) void wrong(const struct trial *trial, int rank, const char *what) {
    die("wrong result on rank %d: in %s %" PRIu64 ", the block of rank %d %s", trial->cell->rank,
        operation_name(trial->cell->operation), trial->round, rank, what);
}

static const char *sized_result(const struct trial *trial, int rank, size_t wanted) {
    size_t size = 0;
    const char *block = contestant_result(trial->cell, rank, &size);
    if (!block) wrong(trial, rank, "is absent");
    if (size != wanted) wrong(trial, rank, "has another size");
    return block;
}

static void check_block(const struct trial *trial, int rank, bool whole) {
    int owner = owner_in_result(trial->cell, rank);
    size_t size = block_size(trial->cell, owner);
    const char *block = sized_result(trial, rank, size);
    uint64_t stamp = stamp_of(trial, owner);
    if (size >= WORD ? memcmp(block, &stamp, WORD) != 0 : memcmp(block, &stamp, size) != 0)
        wrong(trial, rank, "has another stamp");
    if (line_sum(block, size) != trial->line_sums[rank] ||
        (whole && size > WORD &&
         memcmp(block + WORD, noise_of(trial, owner) + 1, size - WORD) != 0))
        wrong(trial, rank, "has other bytes");
}

static void check_sum(const struct trial *trial, bool whole) {
    size_t size = block_size(trial->cell, 0);
    const char *block = sized_result(trial, 0, size);
    for (size_t i = 0; i < (whole ? size : MIN(size, WORD)) / WORD; i++) {
        uint64_t sum = 0;
        for (int rank = 0; rank < trial->cell->members; rank++)
            sum += i == 0 ? stamp_of(trial, rank) : noise_of(trial, rank)[i];
        if (memcmp(block + i * WORD, &sum, WORD) != 0) wrong(trial, 0, "has another sum");
    }
    if (line_sum(block, size) != trial->line_sums[0]) wrong(trial, 0, "has another sum");
}

static void check(const struct trial *trial, bool whole) {
    const struct cell *cell = trial->cell;
    int blocks = cell->members;
    switch (plain_form(cell->operation)) {
    case OPERATION_BARRIER: return;
    case OPERATION_BCAST: check_block(trial, 0, whole); return;
    case OPERATION_SCATTER: check_block(trial, cell->rank, whole); return;
    case OPERATION_ALLREDUCE: check_sum(trial, whole); return;
    case OPERATION_PINGPONG:
        if (partner_of(cell) >= 0) check_block(trial, partner_of(cell), whole);
        return;
    case OPERATION_FENCE: blocks = whole ? blocks : 0; break; /* a get is an operation of its own */
    case OPERATION_GATHER:
    case OPERATION_CALL: blocks = cell->rank == 0 ? blocks : 0; break;
    default: break;
    }
    for (int rank = 0; rank < blocks; rank++) check_block(trial, rank, whole);
}

static void synchronize(void) {
    double nothing = 0;
    contestant_sum(&nothing, 1);
}

/* Runs that many rounds. The clock never stops between those that follow each other at once. */
static void run_rounds(struct trial *trial, int count, double *samples) {
    const struct cell *cell = trial->cell;
    double start = microseconds();
    for (int i = 0; i < count; i++) {
        if (operations[cell->operation].one_sided) {
            synchronize();
            start = microseconds();
        }
        trial->round++;
        for (int j = 0; j < trial->block_count; j++)
            trial->blocks[j][0] = stamp_of(trial, owner_of(trial, j));
        contestant_run(cell, (const void *const *)trial->blocks);
        check(trial, false);
        double end = microseconds();
        if (samples) samples[i] = end - start;
        start = end;
    }
}

/* Barriers separate this from the timed rounds, since members may share cores. */
static void check_whole(const struct trial *trial) {
    synchronize();
    check(trial, true);
    synchronize();
}

/* Returns how many rounds fill the time; the same number on every member. */
static int warm_up(struct trial *trial, const struct effort *effort) {
    double budget = effort->seconds * 1e6, spent = 0;
    for (int count = 1;; count *= 2) {
        double start = microseconds();
        run_rounds(trial, count, NULL);
        /* Times are whole numbers, so that the order of a sum cannot make members disagree. */
        double took = (double)(int64_t)(microseconds() - start + 1);
        contestant_sum(&took, 1);
        took /= trial->cell->members;
        spent += took;
        if (spent >= budget * WARM_UP_SHARE || count >= effort->most)
            return (int)MAX(effort->least, MIN(effort->most, budget * count / took));
    }
}

static int compare(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

struct timing summarize(double *samples, int count) {
    double sum = 0;
    qsort(samples, (size_t)count, sizeof *samples, compare);
    for (int i = 0; i < count; i++) sum += samples[i];
    return (struct timing){.iterations = count,
                           .min = samples[0],
                           .median = (samples[(count - 1) / 2] + samples[count / 2]) / 2,
                           .mean = sum / count,
                           .p99 = samples[(count * 99 + 99) / 100 - 1],
                           .max = samples[count - 1]};
}

/* Returns the weight of this member's time in an operation's. Only its caller sees a call from end
 * to end. */
static double weight_of(const struct cell *cell) {
    if (cell->operation == OPERATION_CALL || cell->operation == OPERATION_PINGPONG)
        return cell->rank == 0;
    return 1.0 / cell->members;
}

struct timing measure(const struct cell *cell, const struct effort *effort) {
    struct trial trial = trial_new(cell);
    run_rounds(&trial, 1, NULL);
    check_whole(&trial);

    int count = warm_up(&trial, effort);
    double *samples = allocate((size_t)count, sizeof *samples);
    run_rounds(&trial, count, samples);
    check_whole(&trial);

    for (int i = 0; i < count; i++) samples[i] *= weight_of(cell);
    contestant_sum(samples, count);
    struct timing timing = summarize(samples, count);
    free(samples);
    trial_free(&trial);
    return timing;
}
