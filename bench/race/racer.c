/* usage: RACER MEMBERS SECONDS LEAST [OPERATION:BYTES:VARIANT]...
 * The main program of every contestant. For each entry rank 0 prints "timed ITERATIONS MEDIAN P99".
 * Then, after one barrier, every member prints "done OWN RESIDENT", its memory in KiB. */
#include "racer.h"

#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* A member that hangs ends itself, wherever its launcher has put it. */
enum { PATIENCE_SECONDS = 60, MOST_ITERATIONS = 50000 };

int number_of(const char *text) {
    char *end;
    long number = strtol(text, &end, 10);
    if (end == text || *end || number < 0 || number > INT_MAX) die("%s is not a count", text);
    return (int)number;
}

bool variant_next(char **variant, const char **key, const char **value) {
    char *pair = strsep(variant, ",");
    if (!pair || !*pair) return false;
    *key = strsep(&pair, "=");
    if (!pair) die("%s has no value", *key);
    *value = pair;
    return true;
}

int fork_members(int members) {
    for (int rank = 0; rank < members; rank++) {
        pid_t child = fork();
        if (child < 0) die("cannot fork");
        if (child > 0) continue;
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        return rank;
    }
    alarm(0);
    for (int status; wait(&status) > 0;)
        if (status != 0) die("a member failed");
    _exit(EXIT_SUCCESS);
}

void gathered_prepare(struct gathered *gathered, const struct cell *cell) {
    enum operation operation = plain_form(cell->operation);
    int blocks =
        operation == OPERATION_BCAST || operation == OPERATION_ALLREDUCE ? 1 : cell->members;
    free(gathered->offsets);
    free(gathered->data);
    gathered->offsets = allocate((size_t)cell->members + 1, sizeof *gathered->offsets);
    for (int rank = 0; rank < cell->members; rank++)
        gathered->offsets[rank + 1] =
            gathered->offsets[rank] + (rank < blocks ? block_size(cell, rank) : 0);
    gathered->data = allocate(gathered->offsets[cell->members], 1);
}

const void *gathered_block(const struct gathered *gathered, int rank, size_t *size) {
    *size = gathered->offsets[rank + 1] - gathered->offsets[rank];
    return gathered->data + gathered->offsets[rank];
}

static void race(struct cell cell, char *entry, const struct effort *effort) {
    const char *name = strsep(&entry, ":"), *size = strsep(&entry, ":");
    if (!entry || !operation_find(name, &cell.operation)) die("%s is not an entry", name);
    cell.size = (size_t)number_of(size);
    racer_prepare(&cell, entry);
    struct timing timing = measure(&cell, effort);
    if (cell.rank == 0)
        printf("timed %d %.3f %.3f\n", timing.iterations, timing.median, timing.p99);
    fflush(stdout);
}

static void print_memory(void) {
    char status[4096] = "";
    FILE *file = fopen("/proc/self/status", "re");
    if (!file || fread(status, 1, sizeof status - 1, file) == 0) die("cannot read its status");
    fclose(file);
    const char *own = strstr(status, "RssAnon:"), *resident = strstr(status, "VmRSS:");
    if (!own || !resident) die("its status has no resident memory");
    printf("done %ld %ld\n", strtol(strchr(own, ':') + 1, NULL, 10),
           strtol(strchr(resident, ':') + 1, NULL, 10));
    fflush(stdout);
}

int main(int argc, char **argv) {
    if (argc < 4) die("takes MEMBERS SECONDS LEAST [OPERATION:BYTES:VARIANT]...");
    struct cell cell = {.operation = OPERATION_BARRIER, .members = number_of(argv[1])};
    struct effort effort = {strtod(argv[2], NULL), number_of(argv[3]), MOST_ITERATIONS};
    unsigned patience = PATIENCE_SECONDS + 3 * (unsigned)effort.seconds;
    alarm(patience);
    racer_open(cell.members, &cell.rank);
    for (int i = 4; i < argc; i++) {
        alarm(patience);
        race(cell, argv[i], &effort);
    }
    alarm(patience);
    racer_prepare(&cell, (char[]){""});
    contestant_run(&cell, (const void *[]){""});
    print_memory();
    racer_close();
    return EXIT_SUCCESS;
}
