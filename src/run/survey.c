#include "run/survey.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "run/launcher.h"
#include "run/plan.h"

int survey_answer(const char *level) {
    int number;
    if (!parse_number(level, LEVEL_HWTHREAD, LEVEL_COUNT - 1, &number)) return STATUS_USAGE;
    return printf("%d\n", binding_count((enum level)number)) < 0 || fflush(stdout) != 0;
}

static _Noreturn void become_launcher(struct job *job, const struct options *given, int answers) {
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    dup2(answers, STDOUT_FILENO);
    struct section section = {.directory = "/"};
    strings_split(&section.command, "/proc/self/exe --survey", " ");
    strings_add(&section.command, "%d", (int)given->mapping.binding.map);
    struct options options = *given;
    options.sections = &section;
    options.mapping = (struct mapping){.binding = {.bind = LEVEL_NONE}};
    options.mpi = 0;
    options.style = (struct output_style){.label = LABEL_RANK};
    plan_complete(job, &options);
    _exit(launcher_run(job, &options));
}

static void read_answers(struct survey *survey, int nodes, FILE *answers) {
    survey->parts = must(calloc((size_t)nodes, sizeof *survey->parts));
    for (char line[64], *end; fgets(line, sizeof line, answers);) {
        long node = strtol(line, &end, 10);
        if (node >= 0 && node < nodes && *end == ':')
            survey->parts[node] = (int)strtol(end + 1, NULL, 10);
    }
    fclose(answers);
}

void survey_take(struct survey *survey, const struct options *options) {
    static struct job job;
    place_everywhere(&job, options, &survey->nodes);
    int ends[2], status = 0;
    pid_t pid = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
    if (pid < 0)
        die(STATUS_LAUNCHER, "cannot ask the hosts for their processors: %s", strerror(errno));
    if (pid == 0) become_launcher(&job, options, ends[1]);
    close(ends[1]);
    read_answers(survey, job.hosts.count, must(fdopen(ends[0], "r")));
    waitpid(pid, &status, 0);
    if (status != 0) _exit(WIFEXITED(status) ? WEXITSTATUS(status) : STATUS_LAUNCHER);
    for (int node = 0; node < job.hosts.count; node++)
        if (survey->parts[node] < 1)
            die(STATUS_USAGE, "--map-by: %s has none of the parts that ppr: counts",
                job.hosts.items[node]);
}
