/* Runs the phases: wire-up, warm-up rounds, the measured round, and the close. */
#include "sim/cli/play.h"

#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "sim/cli/history.h"

/* These bound how long the members may stay busy after the plan's last event, and how many turns
 * and arrivals may pass without a frame being sent. */
#define PATIENCE (15 * SECOND)
#define LAST_PATIENCE (90 * SECOND)
enum { CHECK_EVERY = 1 << 14, FRUITLESS_PER_MEMBER = 2000 };

const char *promise_name(enum promise promise) {
    static const char *const names[PROMISES] = {"an operation ends once",
                                                "success means the right data",
                                                "a failure has a cause",
                                                "an operation ends in time",
                                                "a death is reported at once",
                                                "no innocent is blamed",
                                                "a fate is true",
                                                "a report is complete",
                                                "members agree",
                                                "a message says why",
                                                "at most one group goes on",
                                                "a quorum goes on",
                                                "a close loses nothing",
                                                "members come to rest and leak nothing",
                                                "the plan can run"};
    return names[promise];
}

void play_violation(struct play *play, enum promise promise, const char *format, ...) {
    if (play->violations++) return;
    play->broken = promise;
    size_t used = (size_t)snprintf(play->violation, sizeof play->violation,
                                   "broke \"%s\": ", promise_name(promise));
    va_list args;
    va_start(args, format);
    vsnprintf(play->violation + used, sizeof play->violation - used, format, args);
    va_end(args);
}

void broke(const struct outcome *outcome, enum promise promise, const char *format, ...) {
    char text[200];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    play_violation(outcome->actor->play, promise, "step %d on rank %d %s%s%s", call_of(outcome),
                   outcome->actor->rank, text, outcome->failure ? ": " : "",
                   outcome->failure ? outcome->failure->message : "");
}

void play_after(struct play *play, int rank, int64_t delay, void (*work)(void *), void *arg) {
    int status = convene_sim_after(play->sim, rank, delay, work, arg);
    if (status && status != CONVENE_ECLOSED)
        play_violation(play, PROMISE_RUNS, "cannot plan ahead: %s", convene_strerror(status));
    play->latest = MAX(play->latest, convene_sim_now(play->sim, rank) + delay);
}

static int64_t now_of(const struct play *play) {
    return convene_sim_now(play->sim, CONVENE_SIM_ANY);
}

static void show_progress(struct play *play) {
    struct timespec clock;
    clock_gettime(CLOCK_MONOTONIC, &clock);
    int64_t now = clock.tv_sec * SECOND + clock.tv_nsec;
    if (!play->show_at) play->show_at = now + SECOND / 2;
    if (now < play->show_at) return;
    play->show_at = now + SECOND / 5;
    fprintf(play->progress, "\r\033[K%s: %.6f s simulated, %llu events", play->phase,
            (double)now_of(play) / SECOND, (unsigned long long)play->events);
    if (play->unfinished)
        fprintf(play->progress, ", %d of %d members done", play->plan->members - play->unfinished,
                play->plan->members);
    fflush(play->progress);
}

/* Runs until nothing is left to happen. Returns false if that would take forever. */
static bool settle(struct play *play, const char *phase, int64_t patience) {
    play->phase = phase;
    uint64_t digest = 0, fruitless = 0;
    while (convene_sim_step(play->sim) == CONVENE_EPENDING) {
        if (now_of(play) > play->latest + patience) return false;
        if (++play->events % CHECK_EVERY) continue;
        if (play->progress) show_progress(play);
        fruitless = digest == convene_sim_digest(play->sim) ? fruitless + CHECK_EVERY : 0;
        digest = convene_sim_digest(play->sim);
        if (fruitless > ((uint64_t)play->plan->members + 1000) * FRUITLESS_PER_MEMBER) {
            play_violation(play, PROMISE_REST, "%s: a member spins", phase);
            return false;
        }
    }
    return true;
}

/* Members go on dialing a peer that has yet to join, or that they cannot tell to be gone. */
static bool may_be_restless(const struct play *play) {
    for (int rank = 0; rank < play->plan->members; rank++)
        if (play->actors[rank].joined == NEVER || play->actors[rank].starts > 1) return true;
    unsigned hiding =
        play->plan->blind ? ~0u : FAULTS_OF_LINKS | FAULT_BIT(POWER_OFF) | FAULT_BIT(PAUSE);
    return any_fault(play, hiding, (struct span){play->plan->blind ? 0 : NEVER, NEVER});
}

static void come_to_rest(struct play *play, const char *phase) {
    if (!settle(play, phase, PATIENCE) && !may_be_restless(play) &&
        !settle(play, phase, play->plan->timeout + LAST_PATIENCE))
        play_violation(play, PROMISE_REST, "%s: the members never come to rest", phase);
}

static void read_memory(struct play *play) {
    play->root_memory = convene_sim_count(play->sim, 0, CONVENE_SIM_MEMORY);
    for (int rank = 1; rank < play->plan->members; rank++)
        play->idle_memory =
            MAX(play->idle_memory, convene_sim_count(play->sim, rank, CONVENE_SIM_MEMORY));
}

static int wire_up(struct play *play, convene_error *error) {
    cost_begin(play, &play->wireup);
    int status = convene_sim_start(play->sim, CONVENE_SIM_ANY, error);
    if (status) return status;
    come_to_rest(play, "wire-up");
    cost_end(play);
    read_memory(play);
    for (int rank = 0; rank < play->plan->members; rank++) {
        if (play->actors[rank].joined == NEVER)
            play_violation(play, PROMISE_SUCCESS, "rank %d never learnt that all have joined",
                           rank);
        else
            play->wireup.time = MAX(play->wireup.time, play->actors[rank].joined);
    }
    return CONVENE_OK;
}

/* A member that is to lack memory from the beginning lacks it in its open too. */
static void begin_cold(struct actor *actor) {
    injections_arm(actor, FAULT_BIT(NO_MEMORY) | FAULT_BIT(ABSENT), -1, false);
    if (!has_fault(actor, FAULT_BIT(ABSENT), up_to(NEVER))) actor_start(actor);
    injections_arm(actor, FAULTS_ALL, -1, false);
}

static void play_round(struct play *play) {
    const struct plan *plan = play->plan;
    struct actor *end = play->actors + plan->members;
    record_clear(play);
    play->in_earnest = play->round == plan->warmups;
    play->calls = plan->step_count * (play->in_earnest ? (int)plan->repeats : 1);
    play->unfinished = plan->members;
    if (!plan->cold) convene_sim_run(play->sim, MILLISECOND); /* this lets all finish their work */
    play->began = play->latest = now_of(play);
    for (struct actor *actor = play->actors; actor < end; actor++) actor_begin_round(actor);
    if (play->in_earnest) cost_begin(play, &play->cost);
    for (struct actor *actor = play->actors; actor < end; actor++) {
        if (plan->cold) {
            begin_cold(actor);
            continue;
        }
        play_after(play, actor->rank, 0, actor_advance, actor);
        injections_arm(actor, FAULTS_ALL, -1, false);
    }
    come_to_rest(play, play->in_earnest ? "running" : "warming up");
    cost_end(play);
    for (size_t i = 0; play->in_earnest && i < (size_t)play->calls * (size_t)plan->members; i++)
        if (play->outcomes[i].ended != NEVER)
            play->cost.time = MAX(play->cost.time, play->outcomes[i].ended - play->began);
    oracle_check_round(play);
}

static void check_leaks(struct play *play) {
    for (int rank = 0; rank < play->plan->members; rank++) convene_sim_crash(play->sim, rank);
    convene_sim_run(play->sim, CONVENE_SIM_FOREVER);
    for (int rank = 0; rank < play->plan->members; rank++) {
        uint64_t leaked = convene_sim_count(play->sim, rank, CONVENE_SIM_MEMORY);
        if (leaked)
            play_violation(play, PROMISE_REST, "rank %d leaks %llu bytes", rank,
                           (unsigned long long)leaked);
    }
}

static void close_all(struct play *play) {
    play->latest = now_of(play);
    play->unfinished = 0;
    for (int rank = 0; rank < play->plan->members; rank++) actor_close(&play->actors[rank]);
    if (!settle(play, "closing", play->plan->timeout + LAST_PATIENCE))
        play_violation(play, PROMISE_REST, "the close never ends");
    oracle_check_close(play);
    check_leaks(play);
    play->digest = convene_sim_digest(play->sim);
    for (int rank = 0; rank < play->plan->members; rank++)
        play->peak_memory =
            MAX(play->peak_memory, convene_sim_count(play->sim, rank, CONVENE_SIM_PEAK_MEMORY));
}

static bool make_noise(struct play *play) {
    size_t size = 0;
    for (const struct step *step = play->plan->steps;
         step < play->plan->steps + play->plan->step_count; step++)
        size = MAX(size, (size_t)step->size << step->uneven);
    size_t count = (size + NOISE_SLACK) / sizeof(uint64_t) + 1;
    uint64_t *words = malloc(count * sizeof *words);
    for (size_t i = 0; words && i < count; i++) words[i] = hash_mix(i, 0);
    play->noise = (unsigned char *)words;
    return words;
}

static bool make_actors(struct play *play) {
    const struct plan *plan = play->plan;
    size_t members = (size_t)plan->members, steps = (size_t)plan->step_count;
    play->actors = calloc(members, sizeof *play->actors);
    play->handles = calloc(members * steps, sizeof *play->handles);
    play->outcomes = calloc(members * steps * (size_t)plan->repeats, sizeof *play->outcomes);
    if (!play->actors || !play->handles || !play->outcomes) return false;
    for (size_t rank = 0; rank < members; rank++)
        play->actors[rank] = (struct actor){.play = play,
                                            .rank = (int)rank,
                                            .finished = true,
                                            .started = NEVER,
                                            .joined = NEVER,
                                            .broke = NEVER,
                                            .closing = NEVER,
                                            .quit = NEVER,
                                            .freed = NEVER,
                                            .stopped = NEVER,
                                            .handles = play->handles + rank * steps};
    return true;
}

/* A preset is applied first wherever it stands, so that it overrides nothing. */
static int apply_settings(struct play *play, convene_error *error) {
    const struct plan *plan = play->plan;
    char timeout[32];
    snprintf(timeout, sizeof timeout, "%lldms", (long long)(plan->timeout / MILLISECOND));
    int status = convene_sim_configure(play->sim, "timeout", timeout, error);
    for (int presets = 1; presets >= 0; presets--)
        for (const struct pair *pair = plan->model; pair < plan->model + plan->model_count; pair++)
            if (!status && (strcmp(pair->key, "model") == 0) == presets)
                status = convene_sim_set(play->sim, pair->key, pair->value, error);
    for (int i = 0; i < plan->setting_count && !status; i++)
        status =
            convene_sim_configure(play->sim, plan->settings[i].key, plan->settings[i].value, error);
    return status;
}

static void write_trace(const char *text, size_t size, void *file) { fwrite(text, 1, size, file); }

static int play_phases(struct play *play, convene_error *error) {
    int status = play->plan->cold ? CONVENE_OK : wire_up(play, error);
    if (status) return status;
    for (; play->round <= play->plan->warmups && !play->violations; play->round++) play_round(play);
    close_all(play);
    if (play->progress) fputs("\r\033[K", play->progress);
    return CONVENE_OK;
}

int play_run(struct play *play, convene_error *error) {
    const struct plan *plan = play->plan;
    play->first_failure = NEVER;
    if (!make_actors(play) || !make_noise(play) || !injections_make(play) ||
        convene_sim_new(plan->members, (uint64_t)plan->seed, &actor_program, play, &play->sim))
        return error_no_memory(error);
    int status = apply_settings(play, error);
    if (status) return status;
    if (!plan->trace) return play_phases(play, error);

    FILE *file = fopen(plan->trace, "we");
    if (!file)
        return error_set_errno(error, CONVENE_ESYSTEM, errno, "cannot write %s", plan->trace);
    convene_sim_trace(play->sim, write_trace, file);
    status = play_phases(play, error);
    convene_sim_trace(play->sim, NULL, NULL);
    bool failed = ferror(file);
    if ((fclose(file) || failed) && !status)
        status = error_set_errno(error, CONVENE_ESYSTEM, errno, "cannot write %s", plan->trace);
    return status;
}

void play_free(struct play *play) {
    play->measuring = NULL;
    convene_sim_free(play->sim);
    record_clear(play);
    free(play->actors);
    free(play->handles);
    for (size_t i = 0; play->outcomes && i < (size_t)play->calls * (size_t)play->plan->members; i++)
        outcome_take_back(&play->outcomes[i]);
    free(play->outcomes);
    free(play->injections);
    free(play->noise);
}
