#include "run/options.h"

#include <ctype.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/amount.h"
#include "base/util.h"

#define LONGEST_TIME (SECOND * 3600 * 24 * 365)

static const char usage[] =
    "usage: convene-run [-n TASKS] [OPTION]... PROGRAM [ARGUMENT]...\n"
    "Starts tasks that can call convene_open or MPI_Init: on this machine, on the nodes of the\n"
    "Slurm allocation that it runs in, or on hosts reached by ssh.\n"
    "\n"
    "  -n, --tasks N            how many tasks (default: one for each slot)\n"
    "  -N, --nodes K            make K nodes on this machine\n"
    "  -H, --hosts LIST         hosts, such as a,b:4,node[1-8]:2\n"
    "      --hostfile FILE      hosts, one on a line: 'a', 'a:4' or 'a slots=4'\n"
    "      --per-node N         N slots on every node\n"
    "      --cyclic             deal ranks to the nodes in turn, not in blocks\n"
    "      --dry-run            print where each rank would run, and start nothing\n"
    "      --ssh COMMAND        what reaches a host (default: ssh)\n"
    "      --remote-program PATH  convene-run on the hosts (default: the path it has here)\n"
    "      --root-host HOST     how the other nodes reach the first\n"
    "      --start-timeout TIME  how long nodes may take to answer (default: 60s)\n"
    "\n"
    "      --set KEY=VALUE      a convene setting for the tasks\n"
    "  -x, --env NAME[=VALUE]   a variable for the tasks\n"
    "  -C, --chdir FOLDER       where the tasks start (default: here)\n"
    "      --mpi KIND           serve only pmi1, pmi2, pmix or none (default: all)\n"
    "  -l, --label              begin each line of output with its rank\n"
    "\n"
    "  -k, --keep-going         let the others go on when a task fails\n"
    "      --grace TIME         from a failure to SIGTERM for the others (default: 1s)\n"
    "      --kill-after TIME    from that signal, or a forwarded one, to SIGKILL (default: 3s)\n"
    "      --time-limit TIME    end the job after this long, with status 124\n"
    "  -h, --help\n"
    "  -V, --version\n"
    "\n"
    "The status is 0, or that of the first task that failed (128 + N for signal N).\n";

enum {
    OPTION_HOSTFILE = 256,
    OPTION_PER_NODE,
    OPTION_CYCLIC,
    OPTION_DRY_RUN,
    OPTION_SSH,
    OPTION_REMOTE_PROGRAM,
    OPTION_ROOT_HOST,
    OPTION_START_TIMEOUT,
    OPTION_SET,
    OPTION_MPI,
    OPTION_GRACE,
    OPTION_KILL_AFTER,
    OPTION_TIME_LIMIT
};

static const struct option long_options[] = {
    {"tasks", required_argument, NULL, 'n'},
    {"nodes", required_argument, NULL, 'N'},
    {"hosts", required_argument, NULL, 'H'},
    {"hostfile", required_argument, NULL, OPTION_HOSTFILE},
    {"per-node", required_argument, NULL, OPTION_PER_NODE},
    {"cyclic", no_argument, NULL, OPTION_CYCLIC},
    {"dry-run", no_argument, NULL, OPTION_DRY_RUN},
    {"ssh", required_argument, NULL, OPTION_SSH},
    {"remote-program", required_argument, NULL, OPTION_REMOTE_PROGRAM},
    {"root-host", required_argument, NULL, OPTION_ROOT_HOST},
    {"start-timeout", required_argument, NULL, OPTION_START_TIMEOUT},
    {"set", required_argument, NULL, OPTION_SET},
    {"env", required_argument, NULL, 'x'},
    {"chdir", required_argument, NULL, 'C'},
    {"mpi", required_argument, NULL, OPTION_MPI},
    {"label", no_argument, NULL, 'l'},
    {"keep-going", no_argument, NULL, 'k'},
    {"grace", required_argument, NULL, OPTION_GRACE},
    {"kill-after", required_argument, NULL, OPTION_KILL_AFTER},
    {"time-limit", required_argument, NULL, OPTION_TIME_LIMIT},
    {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, 'V'},
    /* As mpirun and mpiexec spell them. */
    {"np", required_argument, NULL, 'n'},
    {"host", required_argument, NULL, 'H'},
    {"machinefile", required_argument, NULL, OPTION_HOSTFILE},
    {"ppn", required_argument, NULL, OPTION_PER_NODE},
    {"wdir", required_argument, NULL, 'C'},
    {0}};

static int count_of(const char *option, const char *text) {
    int count;
    if (!parse_number(text, 1, CONVENE_MEMBERS_MAX, &count))
        die(STATUS_USAGE, "%s takes a number from 1 to %d, not '%s'", option, CONVENE_MEMBERS_MAX,
            text);
    return count;
}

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

static void add_setting(struct options *options, const char *text) {
    const char *equals = strchr(text, '=');
    if (!equals) die(STATUS_USAGE, "--set takes KEY=VALUE, not '%s'", text);
    char *key = must(strndup(text, (size_t)(equals - text)));
    if (!strcmp(key, "rank") || !strcmp(key, "size"))
        die(STATUS_USAGE, "--set %s: the launcher gives each task its rank and size; use -n", key);
    convene_config *config = must(convene_config_new());
    convene_error error;
    if (convene_config_set(config, key, equals + 1, &error) != CONVENE_OK)
        die(STATUS_USAGE, "--set: %s", error.text);
    convene_config_free(config);

    char *name = format_text("CONVENE_%s", key);
    for (char *at = name; *at; at++) *at = (char)toupper((unsigned char)*at);
    environment_set(&options->environment, name, "%s", equals + 1);
    free(name);
    free(key);
}

static void add_variable(struct options *options, const char *text) {
    const char *value = getenv(text);
    if (*text == '=' || !*text) die(STATUS_USAGE, "--env takes NAME or NAME=VALUE, not '%s'", text);
    if (strchr(text, '='))
        environment_put(&options->environment, text);
    else if (value)
        environment_set(&options->environment, text, "%s", value);
    else
        die(STATUS_USAGE, "--env %s: no such variable is set", text);
}

static _Noreturn void print_and_exit(const char *text) {
    exit(fputs(text, stdout) < 0 || fflush(stdout) != 0);
}

static void take(struct options *options, int option, const char *value, const char *word) {
    struct policy *policy = &options->policy;
    switch (option) {
    case 'n': options->tasks = count_of("-n", value); break;
    case 'N': options->nodes = count_of("--nodes", value); break;
    case 'H': options->hosts = value; break;
    case OPTION_HOSTFILE: options->hostfile = value; break;
    case OPTION_PER_NODE: options->per_node = count_of("--per-node", value); break;
    case OPTION_CYCLIC: options->cyclic = true; break;
    case OPTION_DRY_RUN: options->dry_run = true; break;
    case OPTION_SSH: options->ssh = value; break;
    case OPTION_REMOTE_PROGRAM: options->remote_program = value; break;
    case OPTION_ROOT_HOST: options->root_host = value; break;
    case OPTION_START_TIMEOUT:
        options->start_timeout = duration_of("--start-timeout", value);
        break;
    case OPTION_SET: add_setting(options, value); break;
    case 'x': add_variable(options, value); break;
    case 'C': options->directory = value; break;
    case OPTION_MPI: options->mpi = mpi_of(value); break;
    case 'l': options->label = true; break;
    case 'k': policy->keep_going = true; break;
    case OPTION_GRACE: policy->grace = duration_of("--grace", value); break;
    case OPTION_KILL_AFTER: policy->kill_after = duration_of("--kill-after", value); break;
    case OPTION_TIME_LIMIT: policy->time_limit = duration_of("--time-limit", value); break;
    case 'h': print_and_exit(usage);
    case 'V': print_and_exit("convene-run " CONVENE_VERSION "\n");
    case ':': die(STATUS_USAGE, "%s needs a value; see convene-run --help", word);
    default: die(STATUS_USAGE, "unknown option %s; see convene-run --help", word);
    }
}

void options_parse(struct options *options, int argc, char **argv) {
    *options = (struct options){.mpi = MPI_BOTH,
                                .start_timeout = 60 * SECOND,
                                .policy = {.grace = SECOND, .kill_after = 3 * SECOND}};
    for (;;) {
        const char *word = argv[optind];
        int option = getopt_long_only(argc, argv, "+:n:N:H:x:C:lkhV", long_options, NULL);
        if (option == -1) break;
        take(options, option, optarg, word);
    }
    options->command = argv + optind;
    if (!*options->command && !options->dry_run)
        die(STATUS_USAGE, "no program was given; see convene-run --help");
    if (!!options->nodes + !!options->hosts + !!options->hostfile > 1)
        die(STATUS_USAGE, "--nodes, --hosts and --hostfile exclude each other");
    if (!options->start_timeout) die(STATUS_USAGE, "--start-timeout must be above 0");
    if (options->ssh && !options->ssh[strspn(options->ssh, " \t")])
        die(STATUS_USAGE, "--ssh needs a command");

    const char *timeout = environment_get(&options->environment, "CONVENE_TIMEOUT");
    if (!timeout) timeout = getenv("CONVENE_TIMEOUT");
    if (timeout && *timeout && !is_word(timeout, "auto"))
        options->policy.join_timeout = duration_of("CONVENE_TIMEOUT", timeout);
}
