#include "sim/scenario.h"

#include <stdlib.h>
#include <string.h>

struct scenario *scenario_run(const char *command) {
    struct scenario *scenario = calloc(1, sizeof *scenario);
    if (!scenario) return NULL;
    snprintf(scenario->command, COMMAND_MAX, "%s", command);
    snprintf(scenario->words, COMMAND_MAX, "convene-sim %s", command);
    char *words[COMMAND_MAX / 2] = {0};
    int count = 0;
    for (char *rest = scenario->words; rest;) words[count++] = strsep(&rest, " ");
    scenario->play.plan = &scenario->plan;
    int status = plan_parse(&scenario->plan, count, words, &scenario->error);
    if (!status) status = play_run(&scenario->play, &scenario->error);
    if (!status && scenario->play.violations)
        error_set(&scenario->error, CONVENE_EPROTOCOL, "%s", scenario->play.violation);
    return scenario;
}

void scenario_free(struct scenario *scenario) {
    if (!scenario) return;
    play_free(&scenario->play);
    plan_free(&scenario->plan);
    free(scenario);
}

bool schedule_passes(uint64_t seed, FILE *out, enum promise *broken) {
    char command[COMMAND_MAX];
    schedule_make(seed, command, sizeof command);
    struct scenario *scenario = scenario_run(command);
    bool passed = scenario && !scenario->error.status;
    if (!passed)
        fprintf(out, "seed %llu: %s | convene-sim %s\n", (unsigned long long)seed,
                scenario ? scenario->error.text : "out of memory", command);
    if (broken)
        *broken = scenario && scenario->play.violations ? scenario->play.broken : PROMISE_RUNS;
    scenario_free(scenario);
    return passed;
}
