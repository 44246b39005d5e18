/* convene-status: shows the state of running jobs. */
#include <getopt.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#include "base/amount.h"
#include "status/ask.h"
#include "status/screen.h"

enum { EXIT_NO_ANSWER = 1, EXIT_USAGE = 2 };
/* Output that does not go to a terminal is cut to a screen of this size. */
enum { PLAIN_ROWS = 24, PLAIN_COLUMNS = 100 };

static const char usage[] =
    "usage: convene-status [OPTION...]\n"
    "Shows what a running job waits for, and who is to blame. With no option and no\n"
    "setting in the environment, it shows your convene-run jobs on this host.\n"
    "\n"
    "  --root HOST:PORT    any member's address, or a list such as node[1-4]:7000\n"
    "  --key-file FILE     the job's key (default: CONVENE_KEY_FILE or CONVENE_KEY)\n"
    "  --status-dir DIR    the jobs whose setting status_dir names this folder\n"
    "  --rank RANK         also show that member's links\n"
    "  --json              print one line of JSON for each job\n"
    "  --watch[=TIME]      ask again every 2 s, or that often, until the job ends\n"
    "  --help, --version\n";

struct options {
    const char *root, *key_file, *folder;
    int rank;
    bool as_json;
    int64_t interval; /* is 0 without --watch */
};

static volatile sig_atomic_t has_answer;

static void complain(const char *subject, const char *text) {
    fflush(stdout);
    fputs("convene-status: ", stderr);
    print_safely(stderr, subject, strlen(subject));
    fputs(*subject ? ": " : "", stderr);
    print_safely(stderr, text, strlen(text));
    fputc('\n', stderr);
}

static _Noreturn void refuse(const char *subject, const char *text) {
    complain(subject, text);
    exit(EXIT_USAGE);
}

static void take_option(struct options *options, int option, const char *given) {
    int64_t rank;
    switch (option) {
    case 'r': options->root = optarg; break;
    case 'k': options->key_file = optarg; break;
    case 'd': options->folder = optarg; break;
    case 'j': options->as_json = true; break;
    case 'n':
        if (!parse_count(optarg, &rank) || rank >= CONVENE_MEMBERS_MAX)
            refuse("--rank", "expected a rank, such as 0");
        options->rank = (int)rank;
        break;
    case 'w':
        if (!parse_duration(optarg ? optarg : "2", &options->interval) ||
            options->interval < 100 * MILLISECOND)
            refuse("--watch", "expected a time of at least 100ms, such as 5s");
        break;
    case 'h': fputs(usage, stdout); exit(EXIT_SUCCESS);
    case 'V': puts("convene-status " CONVENE_VERSION); exit(EXIT_SUCCESS);
    case ':': refuse(given, "it needs a value");
    default: refuse(given, "no such option; see --help");
    }
}

static struct options read_options(int argc, char **argv) {
    static const struct option known[] = {{"root", required_argument, NULL, 'r'},
                                          {"key-file", required_argument, NULL, 'k'},
                                          {"status-dir", required_argument, NULL, 'd'},
                                          {"rank", required_argument, NULL, 'n'},
                                          {"json", no_argument, NULL, 'j'},
                                          {"watch", optional_argument, NULL, 'w'},
                                          {"help", no_argument, NULL, 'h'},
                                          {"version", no_argument, NULL, 'V'},
                                          {0}};
    struct options options = {.rank = -1};
    for (int option, at = optind; (option = getopt_long(argc, argv, "+:h", known, NULL)) != -1;
         at = optind)
        take_option(&options, option, argv[at]);
    if (optind < argc) refuse(argv[optind], "no such option; see --help");
    if (options.folder && (options.root || options.key_file))
        refuse("--status-dir", "it takes the place of --root and --key-file");
    return options;
}

/* Options take precedence over the environment, and that over convene-run's jobs. */
static int find_jobs(struct pool *pool, const struct options *options, const convene_config *config,
                     struct job **jobs, convene_error *error) {
    const char *folder = config->texts[SETTING_STATUS_DIR];
    if (options->folder) return jobs_from_folder(pool, options->folder, jobs, error);
    if (folder && !options->root && !options->key_file) jobs_from_folder(pool, folder, jobs, NULL);
    int status = *jobs ? CONVENE_OK : jobs_from_settings(pool, config, options->root, jobs, error);
    if (status != CONVENE_OK || *jobs) return status;
    if (options->key_file)
        return error_set(error, CONVENE_EINVAL, "--key-file needs --root, or CONVENE_ROOT");
    return jobs_from_launchers(pool, jobs, error);
}

static struct screen screen_for(const struct options *options) {
    struct screen screen = {stdout, PLAIN_ROWS, PLAIN_COLUMNS, options->rank >= 0};
    struct winsize size;
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row && size.ws_col) {
        screen.rows = size.ws_row - 1;
        screen.columns = size.ws_col;
    }
    return screen;
}

static bool show(const struct options *options, const struct job *job, bool is_first) {
    json_error_t error;
    json_t *document = json_loadb((const char *)job->document.data, job->document.size, 0, &error);
    if (!document) {
        complain("the answer is no JSON", error.text);
        return false;
    }
    if (options->as_json) {
        json_dumpf(document, stdout, JSON_COMPACT | JSON_ENSURE_ASCII);
        putchar('\n');
    } else {
        struct screen screen = screen_for(options);
        if (!is_first) putchar('\n');
        screen_show(&screen, document, job->listing.program);
    }
    json_decref(document);
    return true;
}

/* Returns whether some job may still be running. A listing where nobody listens is a leftover. */
static bool show_all(const struct options *options, const struct job *jobs) {
    bool is_running = false, has_spoken = has_answer;
    bool redraws = options->interval && !options->as_json && isatty(STDOUT_FILENO);
    bool is_first = redraws || !has_answer;
    for (const struct job *job = jobs; job; job = job->next) is_running |= !job->is_gone;
    if (redraws && is_running) fputs("\033[H\033[2J", stdout);
    for (const struct job *job = jobs; job; job = job->next) {
        if (job->is_gone && (job->listing.size || has_answer)) continue;
        has_spoken = true;
        if (job->error.status)
            complain(job->listing.program, job->error.text);
        else if (show(options, job, is_first))
            has_answer = true;
        is_first = false;
    }
    if (!has_spoken)
        complain("", "found no job of yours that has a member on this host; for another, give "
                     "--root and --key-file");
    return is_running;
}

static void on_interrupt(int number) {
    (void)number;
    _exit(has_answer ? EXIT_SUCCESS : EXIT_NO_ANSWER);
}

static int run(struct pool *pool, const struct options *options, const convene_config *config) {
    for (;;) {
        struct job *jobs = NULL;
        convene_error error;
        int status = find_jobs(pool, options, config, &jobs, &error);
        if (status == CONVENE_OK && jobs) status = ask_jobs(pool, jobs, options->rank, &error);
        bool is_running = status == CONVENE_OK && show_all(options, jobs);
        jobs_free(jobs);
        if (fflush(stdout) != 0) {
            perror("convene-status: cannot write");
            return EXIT_NO_ANSWER;
        }
        if (status != CONVENE_OK && !has_answer) {
            complain("", error.text);
            return status == CONVENE_EINVAL ? EXIT_USAGE : EXIT_NO_ANSWER;
        }
        if (!options->interval || !is_running) return has_answer ? EXIT_SUCCESS : EXIT_NO_ANSWER;
        nanosleep(&(struct timespec){options->interval / SECOND, options->interval % SECOND}, NULL);
    }
}

int main(int argc, char **argv) {
    struct options options = read_options(argc, argv);
    convene_error error;
    convene_config *config = convene_config_new();
    struct pool *pool = pool_new(NULL, 0);
    int status = config && pool ? convene_config_from_env(config, &error) : error_no_memory(&error);
    if (status == CONVENE_OK && options.key_file)
        status = convene_config_set(config, "key_file", options.key_file, &error);
    if (options.interval) {
        signal(SIGINT, on_interrupt);
        signal(SIGTERM, on_interrupt);
    }
    if (status != CONVENE_OK) complain("", error.text);
    status = status == CONVENE_OK ? run(pool, &options, config) : EXIT_USAGE;
    convene_config_free(config);
    if (pool) pool_close(pool);
    return status;
}
