#include "sim/expect.h"

static struct scenario *latest;

__attribute__((destructor)) static void forget(void) {
    scenario_free(latest);
    latest = NULL;
}

static void give_up(const char *why) {
    fprintf(stderr, "%s\n    convene-sim %s\n", why, latest->command);
    fail();
}

const struct play *simulate(const char *format, ...) {
    char command[COMMAND_MAX];
    va_list args;
    va_start(args, format);
    vsnprintf(command, sizeof command, format, args);
    va_end(args);
    forget();
    latest = scenario_run(command);
    assert_non_null(latest);
    if (latest->error.status) give_up(latest->error.text);
    return &latest->play;
}

/* Returns the next outcome after that rank's that has ended, and is not a culprit's. */
static const struct outcome *next_witness(int call, const char *culprits, int *rank) {
    struct rankset skipped = {.pool = latest->plan.pool};
    if (culprits) assert_ok(rankset_parse(&skipped, culprits, latest->plan.members, NULL));
    do ++*rank;
    while (
        *rank < latest->plan.members &&
        (rankset_has(&skipped, *rank) || outcome_of(&latest->play, call, *rank)->ended == NEVER));
    rankset_clear(&skipped);
    return *rank < latest->plan.members ? outcome_of(&latest->play, call, *rank) : NULL;
}

static void describe(const struct failure *failure, struct text text) {
    for (convene_fate fate = CONVENE_UNSEEN; failure && fate <= CONVENE_UNKNOWN; fate++) {
        if (rankset_is_empty(&failure->fates[fate])) continue;
        text_add(&text, "%s%s ", text.length ? "; " : "", convene_fate_name(fate));
        rankset_format(&failure->fates[fate], 32, &text);
    }
}

void expect_report(int call, const char *culprits, int count, int status, const char *fates, ...) {
    char wanted[256], found[256], why[2000];
    va_list args;
    va_start(args, fates);
    vsnprintf(wanted, sizeof wanted, fates, args);
    va_end(args);
    int rank = -1, seen = 0;
    for (const struct outcome *outcome; (outcome = next_witness(call, culprits, &rank)); seen++) {
        describe(outcome->failure, text_in(found, sizeof found));
        if (outcome->status == status && strcmp(found, wanted) == 0) continue;
        snprintf(why, sizeof why, "step %d on rank %d: got %s (%s), not %s (%s)", call, rank,
                 convene_strerror(outcome->status), found, convene_strerror(status), wanted);
        give_up(why);
    }
    snprintf(why, sizeof why, "step %d ended on %d members, not %d", call, seen, count);
    if (count < 0 ? !seen : seen != count) give_up(why);
}

void expect_message(int call, const char *culprits, const char *part) {
    int rank = -1, seen = 0;
    for (const struct outcome *outcome; (outcome = next_witness(call, culprits, &rank)); seen++) {
        assert_non_null(outcome->failure);
        assert_contains(outcome->failure->message, part);
    }
    assert_true(seen > 0);
}

int64_t longest(int call) {
    int64_t most = 0;
    int rank = -1;
    for (const struct outcome *outcome; (outcome = next_witness(call, NULL, &rank));)
        most = MAX(most, outcome->ended - outcome->called);
    return most;
}
