/* Parses the words that describe a step or a fault. */
#include <stdio.h>
#include <string.h>

#include "sim/cli/kinds.h"
#include "sim/units.h"

enum { SPEC_MAX = 4096 };

/* Cuts "KEY=VALUE" in two. Without '=' the value is "on". */
static const char *split(char *part) {
    char *equals = strchr(part, '=');
    if (!equals) return "on";
    *equals = '\0';
    return equals + 1;
}

static int parse_ranks(const struct plan *plan, const char *text, struct rankset *ranks,
                       convene_error *error) {
    int status = rankset_parse(ranks, text, plan->members, error);
    if (status || !rankset_is_empty(ranks)) return status;
    return error_set(error, CONVENE_EINVAL, "the set of ranks is empty");
}

static int copy_setting(char *into, const char *key, const char *value, convene_error *error) {
    convene_config *trial = convene_config_new();
    int status = trial ? convene_config_set(trial, key, value, error) : error_no_memory(error);
    convene_config_free(trial);
    snprintf(into, WORD_MAX, "%s", value);
    return status;
}

static int step_option(const struct plan *plan, struct step *step, char *key,
                       convene_error *error) {
    const char *value = split(key);
    if (!strcmp(key, "size"))
        return unit_parse(UNIT_BYTES, key, value, 0, BLOCK_MAX, &step->size, error);
    if (!strcmp(key, "root"))
        return unit_parse(UNIT_COUNT, key, value, 0, plan->members - 1, &step->root, error);
    if (!strcmp(key, "timeout"))
        return unit_parse(UNIT_TIME, key, value, MILLISECOND, INT64_MAX, &step->timeout, error);
    if (!strcmp(key, "uneven")) return unit_parse_word("off|on", key, value, &step->uneven, error);
    if (!strcmp(key, "overlap"))
        return unit_parse_word("off|on", key, value, &step->overlap, error);
    if (!strcmp(key, "reverse"))
        return unit_parse_word("off|on", key, value, &step->reverse, error);
    if (!strcmp(key, "algorithm")) return copy_setting(step->algorithm, key, value, error);
    if (!strcmp(key, "fanout")) return copy_setting(step->fanout, key, value, error);
    if (!strcmp(key, "on")) return parse_ranks(plan, value, &step->on, error);
    return error_set(error, CONVENE_EINVAL, "an operation takes no \"%s\"", key);
}

/* Puts the whole word before the cause. */
static int explain(int status, const char *text, const convene_error *cause, convene_error *error) {
    char shown[120];
    error_printable(shown, sizeof shown, text, strlen(text));
    return status ? error_set(error, status, "%s: %s", shown, cause->text) : CONVENE_OK;
}

static int copy_spec(char *copy, const char *text, convene_error *error) {
    error_printable(copy, SPEC_MAX, text, strlen(text));
    if (strlen(text) < SPEC_MAX) return CONVENE_OK;
    return error_set(error, CONVENE_ELIMIT, "longer than %d bytes", SPEC_MAX - 1);
}

int step_parse(const struct plan *plan, const char *text, struct step *step, convene_error *error) {
    char copy[SPEC_MAX], *rest = copy;
    convene_error cause;
    int status = copy_spec(copy, text, &cause);
    if (!status) status = kind_find(strsep(&rest, ":"), &step->kind, &cause);
    while (rest && !status) status = step_option(plan, step, strsep(&rest, ":"), &cause);
    if (!status && step->reverse && rankset_is_empty(&step->on))
        status = error_set(&cause, CONVENE_EINVAL, "reverse needs on=RANKS");
    if (!status && !rankset_is_empty(&step->on) && step->root >= rankset_count(&step->on))
        status = error_set(&cause, CONVENE_EINVAL, "root is not a rank of the subgroup");
    return explain(status, text, &cause, error);
}

static int fault_option(const struct plan *plan, struct fault *fault, char *key,
                        convene_error *error) {
    const unsigned lasting = FAULT_BIT(RESTART) | FAULT_BIT(POWER_OFF) | FAULT_BIT(PAUSE) |
                             FAULTS_OF_LINKS | FAULT_BIT(SLOW) | FAULT_BIT(ABSENT) |
                             FAULT_BIT(LATE);
    const unsigned untimed = FAULT_BIT(ABSENT) | FAULT_BIT(LATE) | FAULT_BIT(MISMATCH);
    const unsigned bit = 1u << fault->kind;
    const char *value = split(key);
    if (!strcmp(key, "at") && !(bit & untimed))
        return unit_parse(UNIT_TIME, key, value, 0, INT64_MAX, &fault->at, error);
    if (!strcmp(key, "step") && fault->kind != FAULT_ABSENT)
        return unit_parse(UNIT_COUNT, key, value, 0, plan->step_count * plan->repeats - 1,
                          &fault->step, error);
    if (!strcmp(key, "for") && bit & lasting)
        return unit_parse(UNIT_TIME, key, value, 0, INT64_MAX, &fault->duration, error);
    if (!strcmp(key, "to") && bit & FAULTS_OF_LINKS)
        return parse_ranks(plan, value, &fault->to, error);
    if (!strcmp(key, "by") && fault->kind == FAULT_SLOW)
        return unit_parse(UNIT_TIME, key, value, 0, INT64_MAX, &fault->by, error);
    if (!strcmp(key, "nth") && fault->kind == FAULT_NO_MEMORY)
        return unit_parse(UNIT_COUNT, key, value, 1, INT64_MAX, &fault->nth, error);
    if (!strcmp(key, "other") && fault->kind == FAULT_MISMATCH)
        return unit_parse_word("kind|root|algorithm|fanout", key, value, &fault->other, error);
    return error_set(error, CONVENE_EINVAL, "this fault takes no \"%s\"", key);
}

int fault_parse(const struct plan *plan, const char *text, struct fault *fault,
                convene_error *error) {
    char copy[SPEC_MAX], *rest = copy;
    convene_error cause;
    int64_t kind = 0;
    int status = copy_spec(copy, text, &cause);
    if (!status) status = unit_parse_word(FAULT_NAMES, "fault", strsep(&rest, ":"), &kind, &cause);
    *fault = (struct fault){.kind = (enum fault_kind)kind,
                            .ranks.pool = plan->pool,
                            .to.pool = plan->pool,
                            .step = kind >= FAULT_LATE ? 0 : -1,
                            .duration = kind == FAULT_RESTART ? 0 : NEVER,
                            .by = MILLISECOND,
                            .nth = 1};
    if (!status && !rest) status = error_set(&cause, CONVENE_EINVAL, "say whom, as in crash:5");
    if (!status) status = parse_ranks(plan, strsep(&rest, ":"), &fault->ranks, &cause);
    while (rest && !status) status = fault_option(plan, fault, strsep(&rest, ":"), &cause);
    if (!status && kind == FAULT_MISMATCH &&
        !kind_is_compared(plan->steps[fault->step % plan->step_count].kind))
        status =
            error_set(&cause, CONVENE_EINVAL, "that step has no other call to be compared with");
    if (!status && FAULTS_OF_LINKS >> kind & 1 && rankset_is_empty(&fault->to)) {
        rankset_add_range(&fault->to, 0, plan->members - 1);
        rankset_remove_all(&fault->to, &fault->ranks);
        if (rankset_is_empty(&fault->to))
            status = error_set(&cause, CONVENE_EINVAL, "nobody is on the other side");
    }
    return explain(status, text, &cause, error);
}
