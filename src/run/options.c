#include "run/options.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/amount.h"
#include "base/util.h"
#include "run/option_table.h"

#define LONGEST_TIME (SECOND * 3600 * 24 * 365)

static int64_t duration_of(const char *option, const char *text) {
    int64_t duration;
    if (!parse_duration(text, &duration) || duration > LONGEST_TIME)
        die(STATUS_USAGE,
            "%s takes a time of up to a year, such as 30, 1.5s, 200ms or 5m, not '%s'", option,
            text);
    return duration;
}

static unsigned mpi_of(const char *text) {
    if (!strcmp(text, "pmi1") || !strcmp(text, "pmi2")) return MPI_PMI;
    if (!strcmp(text, "pmix")) return MPI_PMIX;
    if (!strcmp(text, "none")) return 0;
    die(STATUS_USAGE, "--mpi takes pmi1, pmi2, pmix or none, not '%s'", text);
}

/* SYSTEM and INFINITE are what MPICH's mpiexec takes. */
static int universe_of(const char *option, const char *text) {
    bool is_all = !strcmp(text, "all") || !strcmp(text, "SYSTEM") || !strcmp(text, "INFINITE");
    return is_all ? ALL_SLOTS : count_of(option, text);
}

static void add_setting(struct options *options, const char *key, const char *value) {
    if (!strcmp(key, "rank") || !strcmp(key, "size"))
        die(STATUS_USAGE, "--set %s: the launcher gives each task its rank and size; use -n", key);
    convene_config *config = must(convene_config_new());
    convene_error error;
    if (convene_config_set(config, key, value, &error) != CONVENE_OK)
        die(STATUS_USAGE, "--set: %s", error.text);
    convene_config_free(config);

    char *name = format_text("CONVENE_%s", key);
    for (char *at = name; *at; at++) *at = (char)toupper((unsigned char)*at);
    environment_set(&options->environment, name, "%s", value);
    free(name);
}

static void take_setting(struct options *options, const char *text) {
    const char *equals = strchr(text, '=');
    if (!equals) die(STATUS_USAGE, "--set takes KEY=VALUE, not '%s'", text);
    char *key = must(strndup(text, (size_t)(equals - text)));
    add_setting(options, key, equals + 1);
    free(key);
}

static void add_variable(struct strings *list, const char *option, const char *text) {
    const char *value = getenv(text);
    if (*text == '=' || !*text)
        die(STATUS_USAGE, "%s takes NAME or NAME=VALUE, not '%s'", option, text);
    if (strchr(text, '='))
        environment_put(list, text);
    else if (value)
        environment_set(list, text, "%s", value);
    else
        die(STATUS_USAGE, "%s %s: no such variable is set", option, text);
}

/* Most parameters are for the tasks' library, but some tell mpirun how to log in. */
static void add_parameter(struct options *options, const char *prefix, const char *name,
                          const char *value) {
    if (!strcmp(name, "plm_rsh_agent") || !strcmp(name, "plm_ssh_agent")) options->ssh = value;
    if (!strcmp(name, "plm_rsh_args") || !strcmp(name, "plm_ssh_args"))
        options->ssh_arguments = value;
    char *variable = format_text("%s_MCA_%s", prefix, name);
    environment_set(&options->environment, variable, "%s", value);
    free(variable);
}

static void add_hosts(struct section *section, const char *list) {
    char *earlier = section->hosts;
    section->hosts = format_text("%s%s%s", earlier ? earlier : "", earlier ? "," : "", list);
    free(earlier);
}

static _Noreturn void print_and_exit(const char *text) {
    exit(fputs(text, stdout) < 0 || fflush(stdout) != 0);
}

static void take_flag(struct options *options, enum option option) {
    switch (option) {
    case OPTION_CYCLIC: options->mapping.cyclic = true; break;
    case OPTION_REPORT_BINDINGS: options->mapping.binding.report = true; break;
    case OPTION_DRY_RUN: options->dry_run = true; break;
    case OPTION_VERBOSE: options->verbose = true; break;
    case OPTION_LABEL: options->style.label = LABEL_RANK; break;
    case OPTION_PREPEND_RANK: options->style.label = LABEL_MPICH; break;
    case OPTION_TAG_OUTPUT: options->style.label = LABEL_OPEN_MPI; break;
    case OPTION_KEEP_GOING: options->policy.keep_going = true; break;
    case OPTION_HELP: print_and_exit(option_help);
    case OPTION_VERSION: print_and_exit("convene-run " CONVENE_VERSION "\n");
    default: break;
    }
}

static struct section *last_section(const struct options *options) {
    return &options->sections[options->section_count - 1];
}

static void take_value(struct options *options, enum option option, const char *name,
                       const char *value) {
    struct section *section = last_section(options);
    struct policy *policy = &options->policy;
    bool is_first = section == options->sections;
    switch (option) {
    case OPTION_TASKS: section->tasks = count_of(name, value); break;
    case OPTION_NODES: options->nodes = count_of(name, value); break;
    case OPTION_HOSTS: add_hosts(section, value); break;
    case OPTION_HOSTFILE: section->hostfile = value; break;
    case OPTION_PER_NODE: options->mapping.per_node = count_of(name, value); break;
    case OPTION_UNIVERSE: options->universe = universe_of(name, value); break;
    case OPTION_MAP_BY: mapping_map_by(&options->mapping, value); break;
    case OPTION_BIND_TO: mapping_bind_to(&options->mapping, value); break;
    case OPTION_SSH: options->ssh = value; break;
    case OPTION_SSH_FANOUT: options->ssh_fanout = count_of(name, value); break;
    case OPTION_REMOTE_PROGRAM: options->remote_program = value; break;
    case OPTION_ROOT_HOST: options->root_host = value; break;
    case OPTION_START_TIMEOUT: options->start_timeout = duration_of(name, value); break;
    case OPTION_SET: take_setting(options, value); break;
    case OPTION_INTERFACE:
        add_setting(options, "interface", value);
        environment_set(&options->environment, "MPIR_CVAR_NEMESIS_TCP_NETWORK_IFACE", "%s", value);
        break;
    case OPTION_EXPORT:
        add_variable(is_first ? &options->environment : &section->environment, name, value);
        break;
    case OPTION_ENV: add_variable(&section->environment, name, value); break;
    case OPTION_GENV: add_variable(&options->environment, name, value); break;
    case OPTION_PSET: section->set = value; break;
    case OPTION_CHDIR: section->directory = value; break;
    case OPTION_MPI: options->mpi = mpi_of(value); break;
    case OPTION_OUTFILE: options->style.files.patterns[0] = file_pattern(name, value); break;
    case OPTION_ERRFILE: options->style.files.patterns[1] = file_pattern(name, value); break;
    case OPTION_OUTPUT_FOLDER: file_names_in_folder(&options->style.files, value); break;
    case OPTION_GRACE: policy->grace = duration_of(name, value); break;
    case OPTION_KILL_AFTER: policy->kill_after = duration_of(name, value); break;
    case OPTION_TIME_LIMIT: policy->time_limit = duration_of(name, value); break;
    default: break;
    }
}

static void take_pair(struct options *options, enum option option, const char *name,
                      const char *key, const char *value) {
    if (option == OPTION_MCA || option == OPTION_PMIX_MCA) {
        add_parameter(options, option == OPTION_MCA ? "OMPI" : "PMIX", key, value);
        return;
    }
    char *assignment = format_text("%s=%s", key, value);
    take_value(options, option, name, assignment);
    free(assignment);
}

static const char *next_value(char ***words, const char *name, const char *what) {
    if (!**words) die(STATUS_USAGE, "%s needs %s; see convene-run --help", name, what);
    return *(*words)++;
}

/* Only whole names count, so that no option of another launcher is mistaken for one of ours. */
static void take_option(struct options *options, char ***words) {
    const char *word = *(*words)++;
    bool has_number = strchr("nN", word[1]) && isdigit((unsigned char)word[2]); /* as in -n4 */
    char *name = must(strndup(word, has_number ? 2 : strcspn(word, "=")));
    const char *value = word[strlen(name)] ? word + strlen(name) + !has_number : NULL;
    enum option option = option_named(name);
    if (!option) die(STATUS_USAGE, "unknown option %s; see convene-run --help", name);
    if (option < OPTION_TASKS) {
        if (value) die(STATUS_USAGE, "%s takes no value", name);
        take_flag(options, option);
    } else {
        if (!value) value = next_value(words, name, "a value");
        if (option < OPTION_ENV || (option < OPTION_MCA && strchr(value, '=')))
            take_value(options, option, name, value);
        else
            take_pair(options, option, name, value, next_value(words, name, "a name and a value"));
    }
    free(name);
}

/* Reads one program's section. Returns the colon that ends it, or the end of the words. */
static char **take_section(struct options *options, char **words) {
    struct section *section = &options->sections[options->section_count++];
    while (*words && (*words)[0] == '-' && (*words)[1] && strcmp(*words, "--") != 0)
        take_option(options, &words);
    bool takes_all = *words && !strcmp(*words, "--");
    for (words += takes_all; *words && (takes_all || strcmp(*words, ":") != 0); words++)
        strings_add(&section->command, "%s", *words);
    if (!section->command.count && !options->dry_run)
        die(STATUS_USAGE, "no program was given%s; see convene-run --help",
            section == options->sections ? "" : " after ':', which is an argument only after --");
    if (!!options->nodes + !!section->hosts + !!section->hostfile > 1)
        die(STATUS_USAGE, "--nodes, --hosts and --hostfile exclude each other");
    return words;
}

static const char *option_or_inherited(const struct options *options, const char *variable) {
    const char *value = environment_get(&options->environment, variable);
    return value ? value : getenv(variable);
}

void options_parse(struct options *options, int argc, char **argv) {
    *options = (struct options){.sections = must(calloc((size_t)argc, sizeof *options->sections)),
                                .ssh_fanout = 64,
                                .mpi = MPI_BOTH,
                                .start_timeout = 60 * SECOND,
                                .policy = {.grace = SECOND, .kill_after = 3 * SECOND}};
    const char *limit = getenv("MPIEXEC_TIMEOUT");
    if (limit && *limit && *limit != '-')
        options->policy.time_limit = duration_of("MPIEXEC_TIMEOUT", limit);
    for (char **words = argv; *words;) words = take_section(options, words + 1);
    const char *universe = option_or_inherited(options, "MPIEXEC_UNIVERSE_SIZE");
    if (!options->universe && universe && *universe)
        options->universe = universe_of("MPIEXEC_UNIVERSE_SIZE", universe);
    if (!options->start_timeout) die(STATUS_USAGE, "--start-timeout must be above 0");
    if (options->ssh && !options->ssh[strspn(options->ssh, " \t")])
        die(STATUS_USAGE, "--ssh needs a command");

    const char *timeout = option_or_inherited(options, "CONVENE_TIMEOUT");
    if (timeout && *timeout && !is_word(timeout, "auto"))
        options->policy.join_timeout = duration_of("CONVENE_TIMEOUT", timeout);
}
