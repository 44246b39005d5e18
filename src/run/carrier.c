#include "run/carrier.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/hostlist.h"
#include "base/util.h"
#include "run/daemon.h"

static char *find_program(const struct options *options) {
    const char *given = options->remote_program;
    char *path = given ? strdup(given) : realpath("/proc/self/exe", NULL);
    if (!path)
        die(STATUS_LAUNCHER, "cannot find this program's path: %s; give --remote-program",
            strerror(errno));
    return path;
}

static _Noreturn void execute(const struct strings *command) {
    execvp(command->items[0], command->items);
    die(STATUS_NOT_FOUND, "cannot run %s: %s", command->items[0], strerror(errno));
}

/* The remote shell sees only this program's path and a number. All else goes by standard input. */
static _Noreturn void become_ssh(const struct options *options, const char *login, int node) {
    struct strings command = {0};
    char *words = must(strdup(options->ssh ? options->ssh : "ssh -T -x -o ServerAliveInterval=15"));
    for (char *word; (word = strtok_r(words, " \t", &words));) strings_add(&command, "%s", word);
    strings_add(&command, "%s", login);
    struct queue quoted = {0};
    for (const char *at = find_program(options); *at; at++)
        queue_add(&quoted, *at == '\'' ? "'\\''" : at, *at == '\'' ? 4 : 1);
    strings_add(&command, "exec '%.*s' --daemon %d", (int)quoted.size, quoted.data, node);

    /* It stays at the terminal, to ask for a password, but the launcher answers the keyboard. */
    restore_signals();
    static const int ignored[] = {SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGTSTP};
    for (size_t i = 0; i < LENGTH_OF(ignored); i++) signal(ignored[i], SIG_IGN);
    execute(&command);
}

static char *fold_hosts(const struct strings *hosts) {
    size_t capacity = 1;
    for (int i = 0; i < hosts->count; i++) capacity += strlen(hosts->items[i]) + 3;
    struct text text = text_in(must(malloc(capacity)), capacity);
    hostlist_fold((const char *const *)hosts->items, hosts->count, &text);
    return text.data;
}

static _Noreturn void become_srun(const struct options *options, const struct strings *hosts) {
    /* srun reads these as options, which would be meant for tasks rather than daemons. */
    static const char *const variables[] = {
        "SLURM_CPUS_PER_TASK", "SRUN_CPUS_PER_TASK", "SLURM_TRES_PER_TASK", "SLURM_EXACT",
        "SLURM_LABELIO",       "SLURM_UNBUFFEREDIO", "SLURM_STDOUTMODE",    "SLURM_STDERRMODE",
        "SLURM_DISTRIBUTION",  "SLURM_HOSTFILE",     "SLURM_WAIT",          "SLURM_CPU_BIND"};
    for (size_t i = 0; i < LENGTH_OF(variables); i++) unsetenv(variables[i]);
    static const char *const words[] = {"srun",       "--ntasks-per-node=1", "--overlap",
                                        "--mpi=none", "--input=all",         "--export=ALL",
                                        "--quiet",    "--kill-on-bad-exit=1"};
    struct strings command = {0};
    for (size_t i = 0; i < LENGTH_OF(words); i++) strings_add(&command, "%s", words[i]);
    strings_add(&command, "--nodes=%d", hosts->count);
    strings_add(&command, "--ntasks=%d", hosts->count);
    strings_add(&command, "--nodelist=%s", fold_hosts(hosts));
    strings_add(&command, "%s", find_program(options));
    strings_add(&command, "--daemon");
    strings_add(&command, "slurm");
    setsid();
    restore_signals();
    execute(&command);
}

struct start {
    const struct plan *plan;
    const struct options *options;
    bool share_input;
    struct rlimit files;
    struct carrier *carriers;
};

static _Noreturn void become_carrier(const struct start *start, int index, int down, int up) {
    const struct carrier *carrier = &start->carriers[index];
    int input = index == 0 && start->share_input ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3) : -1;
    dup2(down, STDIN_FILENO);
    dup2(up, STDOUT_FILENO);
    close(down);
    close(up);
    for (int i = 0; i <= index; i++) {
        close(start->carriers[i].down);
        close(start->carriers[i].up);
    }
    setrlimit(RLIMIT_NOFILE, &start->files);
    if (carrier->node == EVERY_NODE) become_srun(start->options, &start->plan->job.hosts);
    const char *login = start->plan->logins.items[carrier->node];
    if (*login) become_ssh(start->options, login, carrier->node);
    daemon_run(carrier->node, input);
}

static void start_one(const struct start *start, int index) {
    const struct plan *plan = start->plan;
    struct carrier *carrier = &start->carriers[index];
    int down[2], up[2];
    if (pipe2(down, O_CLOEXEC) != 0 || pipe2(up, O_CLOEXEC) != 0)
        die(STATUS_LAUNCHER, "cannot make pipes for node %d: %s", index, strerror(errno));
    *carrier = (struct carrier){.node = index, .name = "its guard", .down = down[1], .up = up[0]};
    if (*plan->logins.items[index]) carrier->name = "ssh";
    if (plan->by_slurm) {
        carrier->name = "srun";
        carrier->node = EVERY_NODE;
    }
    carrier->pid = fork();
    if (carrier->pid == 0) become_carrier(start, index, down[0], up[1]);
    if (carrier->pid < 0) die(STATUS_LAUNCHER, "cannot start node %d: %s", index, strerror(errno));
    close(down[0]);
    close(up[1]);
    set_nonblocking(carrier->down);
    set_nonblocking(carrier->up);
}

int carriers_start(const struct plan *plan, const struct options *options, bool share_input,
                   struct carrier **carriers) {
    int count = plan->by_slurm ? 1 : plan->job.hosts.count;
    *carriers = must(calloc((size_t)count, sizeof **carriers));
    struct start start = {plan, options, share_input, .carriers = *carriers};
    start.files = raise_file_limit();
    for (int index = 0; index < count; index++) start_one(&start, index);
    return count;
}
