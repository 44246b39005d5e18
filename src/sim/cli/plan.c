#include "sim/cli/plan.h"

#include <getopt.h>
#include <stdio.h>
#include <string.h>

#include "sim/cli/kinds.h"
#include "sim/units.h"

/* Every call of every member is kept for the oracle. */
#define RECORDS_MAX (INT64_C(1) << 26)

static const struct option options[] = {{"members", 1, NULL, 'n'},  {"size", 1, NULL, 'z'},
                                        {"uneven", 0, NULL, 'u'},   {"seed", 1, NULL, 'd'},
                                        {"fault", 1, NULL, 'f'},    {"set", 1, NULL, 's'},
                                        {"sim", 1, NULL, 'S'},      {"model", 1, NULL, 'm'},
                                        {"per-host", 1, NULL, 'p'}, {"wireup", 1, NULL, 'w'},
                                        {"warmup", 1, NULL, 'W'},   {"repeat", 1, NULL, 'r'},
                                        {"cold", 0, NULL, 'c'},     {"close", 1, NULL, 'C'},
                                        {"format", 1, NULL, 'F'},   {"trace", 1, NULL, 't'},
                                        {"verbose", 0, NULL, 'v'},  {"help", 0, NULL, 'h'},
                                        {"version", 0, NULL, 'V'},  {0}};

struct parser {
    struct plan *plan;
    struct step defaults;
    const char *faults[FAULTS_MAX];
    int fault_count;
    convene_error *error;
};

static int add_pair(struct pair *pairs, int *count, const char *key, size_t length,
                    const char *value, convene_error *error) {
    if (*count == PAIRS_MAX)
        return error_set(error, CONVENE_ELIMIT, "more than %d settings", PAIRS_MAX);
    error_printable(pairs[*count].key, sizeof pairs->key, key, length);
    pairs[(*count)++].value = value;
    return CONVENE_OK;
}

static int add_assignment(struct pair *pairs, int *count, const char *text, convene_error *error) {
    const char *equals = strchr(text, '=');
    if (!equals) return error_set(error, CONVENE_EINVAL, "\"%s\" is not KEY=VALUE", text);
    return add_pair(pairs, count, text, (size_t)(equals - text), equals + 1, error);
}

static int add_model(struct parser *parser, const char *key, const char *value) {
    return add_pair(parser->plan->model, &parser->plan->model_count, key, strlen(key), value,
                    parser->error);
}

static int take_option(struct parser *parser, int letter, const char *text) {
    struct plan *plan = parser->plan;
    convene_error *error = parser->error;
    int64_t members = 0;
    int status = CONVENE_OK;
    switch (letter) {
    case 'n':
        status = unit_parse(UNIT_COUNT, "--members", text, 1, CONVENE_MEMBERS_MAX, &members, error);
        plan->members = (int)members;
        break;
    case 'z':
        return unit_parse(UNIT_BYTES, "--size", text, 0, BLOCK_MAX, &parser->defaults.size, error);
    case 'd': return unit_parse(UNIT_COUNT, "--seed", text, 0, INT64_MAX, &plan->seed, error);
    case 'W': return unit_parse(UNIT_COUNT, "--warmup", text, 0, 1000, &plan->warmups, error);
    case 'r': return unit_parse(UNIT_COUNT, "--repeat", text, 1, 1000000, &plan->repeats, error);
    case 'C':
        return unit_parse_word("together|eager|failure", "--close", text, &plan->closing, error);
    case 'F': return unit_parse_word("text|json|csv", "--format", text, &plan->format, error);
    case 's': return add_assignment(plan->settings, &plan->setting_count, text, error);
    case 'S': return add_assignment(plan->model, &plan->model_count, text, error);
    case 'm': return add_model(parser, "model", text);
    case 'p': return add_model(parser, "per_host", text);
    case 'w': return add_model(parser, "wireup", text);
    case 'f':
        if (parser->fault_count == FAULTS_MAX)
            return error_set(error, CONVENE_ELIMIT, "more than %d faults", FAULTS_MAX);
        parser->faults[parser->fault_count++] = text;
        break;
    case 'u': parser->defaults.uneven = true; break;
    case 'c': plan->cold = true; break;
    case 't': plan->trace = text; break;
    case 'v': plan->verbose = true; break;
    case 'h': plan->wants_help = true; break;
    default: plan->wants_version = true; break;
    }
    return status;
}

/* Reads the settings that the steps and the oracle must know too. */
static int read_pairs(struct parser *parser) {
    struct plan *plan = parser->plan;
    struct step *step = &parser->defaults;
    int status = CONVENE_OK;
    for (const struct pair *pair = plan->settings;
         pair < plan->settings + plan->setting_count && !status; pair++) {
        if (strcasecmp(pair->key, "timeout") == 0)
            status = unit_parse(UNIT_TIME, "timeout", pair->value, MILLISECOND, INT64_MAX,
                                &plan->timeout, parser->error);
        if (strcasecmp(pair->key, "grace") == 0)
            status = unit_parse(UNIT_TIME, "grace", pair->value, 0, INT64_MAX, &plan->grace,
                                parser->error);
        if (strcasecmp(pair->key, "dead_after") == 0)
            status = unit_parse(UNIT_TIME, "dead_after", pair->value, 0, INT64_MAX,
                                &plan->dead_after, parser->error);
        if (strcasecmp(pair->key, "quorum") == 0)
            status = unit_parse_word("off|on", "quorum", pair->value, &plan->quorum, parser->error);
        if (strcasecmp(pair->key, "algorithm") == 0)
            snprintf(step->algorithm, sizeof step->algorithm, "%s", pair->value);
        if (strcasecmp(pair->key, "fanout") == 0)
            snprintf(step->fanout, sizeof step->fanout, "%s", pair->value);
    }
    for (const struct pair *pair = plan->model; pair < plan->model + plan->model_count; pair++) {
        if (strcmp(pair->key, "conditions") == 0) plan->blind = strcasecmp(pair->value, "on") != 0;
        if (strcmp(pair->key, "reset_every") == 0) plan->resets = strcmp(pair->value, "0") != 0;
        if (strcmp(pair->key, "wireup") == 0) plan->by_root = strcasecmp(pair->value, "root") == 0;
    }
    step->timeout = plan->timeout;
    return status;
}

static bool share_group(const struct step *a, const struct step *b) {
    return a->reverse == b->reverse && ranksets_are_equal(&a->on, &b->on);
}

static int add_step(struct parser *parser, const char *text) {
    struct plan *plan = parser->plan;
    if (plan->step_count == STEPS_MAX)
        return error_set(parser->error, CONVENE_ELIMIT, "more than %d operations", STEPS_MAX);
    struct step *step = &plan->steps[plan->step_count++];
    *step = parser->defaults;
    int status = step_parse(plan, text, step, parser->error);
    while (!share_group(&plan->steps[step->slot], step)) step->slot++;
    return status;
}

static int read_options(struct parser *parser, int count, char **words) {
    int status = CONVENE_OK;
    optind = opterr = 0;
    for (int letter;
         !status && (letter = getopt_long(count, words, ":n:vh", options, NULL)) >= 0;) {
        if (letter == '?' || letter == ':')
            return error_set(parser->error, CONVENE_EINVAL, "%s: %s", words[optind - 1],
                             letter == ':' ? "needs a value" : "no such option");
        status = take_option(parser, letter, optarg);
    }
    return status ? status : read_pairs(parser);
}

int plan_parse(struct plan *plan, int count, char **words, convene_error *error) {
    *plan = (struct plan){.seed = 1,
                          .warmups = -1,
                          .repeats = 1,
                          .timeout = 30 * SECOND,
                          .grace = SECOND,
                          .dead_after = 5 * SECOND,
                          .quorum = true};
    plan->pool = pool_new(NULL, 0);
    if (!plan->pool) return error_no_memory(error);
    struct parser parser = {
        .plan = plan,
        .defaults = {.size = 64, .algorithm = "auto", .fanout = "auto", .on.pool = plan->pool},
        .error = error};
    int status = read_options(&parser, count, words);
    if (status || plan->wants_help || plan->wants_version) return status;
    if (optind == count) return error_set(error, CONVENE_EINVAL, "name an operation");
    if (!plan->members) return error_set(error, CONVENE_EINVAL, "--members is missing");
    for (int i = optind; i < count && !status; i++) status = add_step(&parser, words[i]);
    for (int i = 0; i < parser.fault_count && !status; i++) {
        struct fault *fault = &plan->faults[plan->fault_count++];
        status = fault_parse(plan, parser.faults[i], fault, error);
        plan->cold |= fault->kind == FAULT_ABSENT;
    }
    if (status) return status;
    if (plan->cold && plan->warmups > 0)
        return error_set(error, CONVENE_EINVAL, "--warmup: a cold run has none");
    if (plan->warmups < 0) plan->warmups = !plan->cold;
    if (plan->repeats * plan->step_count * plan->members > RECORDS_MAX)
        return error_set(error, CONVENE_ELIMIT, "more than 2^26 calls in all: lower --repeat");
    return CONVENE_OK;
}

void plan_free(struct plan *plan) {
    for (int i = 0; i < plan->step_count; i++) rankset_clear(&plan->steps[i].on);
    for (int i = 0; i < plan->fault_count; i++) {
        rankset_clear(&plan->faults[i].ranks);
        rankset_clear(&plan->faults[i].to);
    }
    if (plan->pool) pool_close(plan->pool);
}
