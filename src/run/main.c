#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "run/daemon.h"
#include "run/launcher.h"

/* Otherwise a pipe of ours could take the place of one that is closed. */
static void fill_standard_descriptors(void) {
    for (int fd = 0; fd < 3; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd) _exit(STATUS_LAUNCHER);
}

int main(int argc, char **argv) {
    fill_standard_descriptors();
    if (argc == 3 && strcmp(argv[1], "--daemon") == 0) {
        int node;
        signal(SIGCHLD, SIG_DFL);
        daemon_run(parse_number(argv[2], 0, INT_MAX, &node) ? node : NODE_FROM_SLURM, -1);
    }
    static struct options options;
    static struct plan plan;
    options_parse(&options, argc, argv);
    plan_make(&plan, &options);
    if (!options.dry_run) return launcher_run(&plan, &options);
    plan_print(&plan);
    return fflush(stdout) != 0 ? STATUS_LAUNCHER : 0;
}
