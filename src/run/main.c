#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "run/daemon.h"
#include "run/launcher.h"
#include "run/nesting.h"
#include "run/plan.h"
#include "run/relay.h"
#include "run/survey.h"

/* Opens any closed standard descriptor, or one of the launcher's pipes could take its number. */
static void fill_standard_descriptors(void) {
    for (int fd = 0; fd < 3; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd) _exit(STATUS_LAUNCHER);
}

/* The launcher starts this program in these roles. */
static void take_role(const char *role, const char *value) {
    if (!strcmp(role, "--daemon")) daemon_run(value, -1);
    if (!strcmp(role, "--relay")) relay_run(value);
    if (!strcmp(role, "--survey")) _exit(survey_answer(value));
}

int main(int argc, char **argv) {
    const char *launcher = nesting_link_name();
    if (launcher) {
        nesting_leave();
        argv[0] = format_text("%s", launcher);
        execute(argv);
    }
    fill_standard_descriptors();
    signal(SIGCHLD, SIG_DFL);
    if (argc == 3) take_role(argv[1], argv[2]);

    static struct options options;
    static struct survey survey;
    static struct job job;
    options_parse(&options, argc, argv);
    nesting_leave();
    bool needs_survey = options.mapping.binding.run;
    if (needs_survey) survey_take(&survey, &options);
    place(&job, &options, needs_survey ? &survey : NULL);
    if (options.dry_run || options.verbose) place_print(&job, options.dry_run ? stdout : stderr);
    if (options.dry_run) return fflush(stdout) != 0 ? STATUS_LAUNCHER : 0;
    plan_complete(&job, &options);
    return launcher_run(&job, &options);
}
