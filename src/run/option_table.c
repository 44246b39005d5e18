#include "run/option_table.h"

#include <stdbool.h>
#include <string.h>

#include "base/util.h"

const char option_help[] =
    "usage: convene-run [OPTION]... PROGRAM [ARGUMENT]... [: [OPTION]... PROGRAM ...]...\n"
    "Starts tasks that can call convene_open or MPI_Init: on this machine, on the nodes of the\n"
    "allocation that it runs in, or on hosts reached by ssh.\n"
    "\n"
    "  -n, --tasks N            how many tasks (default: one for each slot)\n"
    "  -N, --nodes K            use K nodes of the allocation, or make K on this machine\n"
    "  -H, --hosts LIST         hosts, such as a,b:4,node[1-8]:2\n"
    "  -f, --hostfile FILE      hosts, one on a line: 'a', 'a:4' or 'a slots=4 port=2222'\n"
    "      --per-node N         N slots on every node\n"
    "      --universe N|all     room for spawned tasks, also on hosts that begin without a task\n"
    "      --cyclic             deal ranks to the nodes in turn, not in blocks\n"
    "      --map-by WHAT        slot, node, core, numa, socket or ppr:N:WHAT, then perhaps :PE=N\n"
    "      --bind-to WHAT       none, hwthread, core, l3cache, numa or socket\n"
    "      --report-bindings    print the processors of each task\n"
    "      --dry-run            print where each rank would run, and start nothing\n"
    "  -v, --verbose            print that too, and go on\n"
    "      --ssh COMMAND        what reaches a host (default: ssh)\n"
    "      --ssh-fanout N       how many hosts each host logs in to (default: 64)\n"
    "      --remote-program PATH  convene-run on the hosts (default: the path it has here)\n"
    "      --root-host HOST     how the other nodes reach the first\n"
    "      --start-timeout TIME  how long nodes may take to answer (default: 60s)\n"
    "\n"
    "      --set KEY=VALUE      a convene setting for the tasks\n"
    "  -x, --env NAME[=VALUE]   a variable for the tasks\n"
    "      --mca NAME VALUE     a parameter of Open MPI\n"
    "  -C, --chdir FOLDER       where the tasks start (default: here)\n"
    "      --pset NAME          a process set of this program's tasks, for MPI sessions\n"
    "      --mpi KIND           serve only pmi1, pmi2, pmix or none (default: all)\n"
    "  -l, --label              begin each line of output with its rank\n"
    "      --outfile-pattern FILE  send output to files; %r is the rank and %h the host\n"
    "      --errfile-pattern FILE  the same for errors\n"
    "\n"
    "  -k, --keep-going         let the others go on when a task fails\n"
    "      --grace TIME         from a failure to SIGTERM for the others (default: 1s)\n"
    "      --kill-after TIME    from that signal, or a forwarded one, to SIGKILL (default: 3s)\n"
    "      --time-limit TIME    end the job after this long, with status 124\n"
    "  -h, --help\n"
    "  -V, --version\n"
    "\n"
    "The common options of mpirun and mpiexec work too; convene-run(1) lists them.\n"
    "The status is 0, or that of the first task that failed (128 + N for signal N).\n";

/* Each option has convene-run's own names first, and then those of mpirun, mpiexec and srun. */
static const char *const names[] = {
    [OPTION_UNKNOWN] = "",
    [OPTION_CYCLIC] = "cyclic bynode",
    [OPTION_REPORT_BINDINGS] = "report-bindings",
    [OPTION_DRY_RUN] = "dry-run",
    [OPTION_VERBOSE] = "v verbose display-map",
    [OPTION_LABEL] = "l label",
    [OPTION_PREPEND_RANK] = "prepend-rank",
    [OPTION_TAG_OUTPUT] = "tag-output",
    [OPTION_KEEP_GOING] = "k keep-going disable-auto-cleanup",
    [OPTION_HELP] = "h help",
    [OPTION_VERSION] = "V version",
    [OPTION_ALWAYS_SO] = "oversubscribe allow-run-as-root envall genvall",
    [OPTION_TASKS] = "n tasks np ntasks",
    [OPTION_NODES] = "N nodes",
    [OPTION_HOSTS] = "H hosts host",
    [OPTION_HOSTFILE] = "f hostfile machinefile",
    [OPTION_PER_NODE] = "per-node ppn npernode perhost ntasks-per-node",
    [OPTION_UNIVERSE] = "universe usize",
    [OPTION_MAP_BY] = "map-by",
    [OPTION_BIND_TO] = "bind-to",
    [OPTION_SSH] = "ssh launcher-exec",
    [OPTION_SSH_FANOUT] = "ssh-fanout",
    [OPTION_REMOTE_PROGRAM] = "remote-program",
    [OPTION_ROOT_HOST] = "root-host",
    [OPTION_START_TIMEOUT] = "start-timeout",
    [OPTION_SET] = "set",
    [OPTION_INTERFACE] = "iface",
    [OPTION_EXPORT] = "x",
    [OPTION_PSET] = "pset",
    [OPTION_CHDIR] = "C chdir wdir wd",
    [OPTION_MPI] = "mpi",
    [OPTION_OUTFILE] = "outfile-pattern",
    [OPTION_ERRFILE] = "errfile-pattern",
    [OPTION_OUTPUT_FOLDER] = "output-filename",
    [OPTION_GRACE] = "grace",
    [OPTION_KILL_AFTER] = "kill-after",
    [OPTION_TIME_LIMIT] = "time-limit timeout",
    [OPTION_ENV] = "env",
    [OPTION_GENV] = "genv",
    [OPTION_MCA] = "mca gmca omca",
    [OPTION_PMIX_MCA] = "pmixmca"};

enum option option_named(const char *word) {
    bool is_long = word[1] == '-';
    const char *name = word + 1 + is_long;
    size_t length = strcspn(name, "=");
    for (size_t option = 0; option < LENGTH_OF(names); option++) {
        for (const char *at = names[option]; *at; at += strspn(at, " ")) {
            size_t size = strcspn(at, " ");
            /* --env is convene-run's, and takes one value. -env is MPICH's, and takes two. */
            if (size == length && !strncmp(at, name, length))
                return option == OPTION_ENV && is_long ? OPTION_EXPORT : (enum option)option;
            at += size;
        }
    }
    return OPTION_UNKNOWN;
}
