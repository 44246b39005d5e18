/* Runs a command line of convene-sim inside a test, with all of the oracle's checks. */
#ifndef SIM_SCENARIO_H
#define SIM_SCENARIO_H

#include "sim/cli/play.h"

enum { COMMAND_MAX = 4096 };

struct scenario {
    char command[COMMAND_MAX];
    char words[COMMAND_MAX];
    struct plan plan;
    struct play play;
    convene_error error; /* the first violation, or why it could not run */
};

/* `command` is the arguments, which single spaces separate. Returns NULL if memory runs out. */
struct scenario *scenario_run(const char *command);
void scenario_free(struct scenario *scenario);

/* Writes the arguments of the seed's schedule: a job, some operations, some faults. */
void schedule_make(uint64_t seed, char *command, size_t capacity);
/* Runs that schedule. If it goes wrong, prints one line with the broken promise and the command
 * that replays it, and sets `broken` unless that is NULL. */
bool schedule_passes(uint64_t seed, FILE *out, enum promise *broken);

#endif
