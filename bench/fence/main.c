/* usage: fence-pmix|fence-pmi2 TASKS BYTES ROUNDS
 * Rank 0 prints the median time of an exchange in milliseconds, once every task has checked what
 * the last one brought. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "fence.h"

enum { WARM_UP = 3 };

void require(bool condition, const char *what) {
    if (condition) return;
    fprintf(stderr, "fence: %s\n", what);
    exit(1);
}

static double milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

/* The text is as hard to compress as an address in base 64. */
static void fill(char *text, size_t length, int rank, int round) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    unsigned long long state = (unsigned long long)rank << 32 | (unsigned)round;
    for (size_t at = 0; at < length; at++) {
        state = state * 6364136223846793005ULL + 1442695040888963407ULL;
        text[at] = digits[state >> 58];
    }
}

static int compare(const void *left, const void *right) {
    double difference = *(const double *)left - *(const double *)right;
    return (difference > 0) - (difference < 0);
}

int main(int argc, char **argv) {
    require(argc == 4, "the arguments are TASKS BYTES ROUNDS");
    size_t length = strtoul(argv[2], NULL, 10);
    int rounds = (int)strtol(argv[3], NULL, 10), rank, size;
    require(length > 0 && rounds > 0, "BYTES and ROUNDS must be above 0");
    char *text = malloc(length);
    double *times = calloc((size_t)rounds, sizeof *times);
    require(text && times, "out of memory");
    client_open(&rank, &size);
    require(size == strtol(argv[1], NULL, 10), "the job has another size");

    for (int round = -WARM_UP; round < rounds; round++) {
        fill(text, length, rank, round);
        double start = milliseconds();
        client_exchange(text, length);
        if (round >= 0) times[round] = milliseconds() - start;
    }
    for (int other = 0; other < size; other++) {
        fill(text, length, other, rounds - 1);
        require(client_has(other, text, length), "a value is missing or wrong");
    }
    client_close();
    qsort(times, (size_t)rounds, sizeof *times, compare);
    if (rank == 0) printf("%.3f\n", times[rounds / 2]);
    free(times);
    free(text);
    return 0;
}
