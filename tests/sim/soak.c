/* usage: soak FIRST COUNT [SHOWN]
 * Runs COUNT seeded schedules, and stops after SHOWN have gone wrong. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "sim/scenario.h"

static char running[COMMAND_MAX + 64];

static void on_crash(int number) {
    if (write(STDOUT_FILENO, running, strlen(running)) < 0) _exit(2);
    raise(number);
}

int main(int argc, char **argv) {
    if (argc < 3) {
        fputs("usage: soak FIRST COUNT [SHOWN]\n", stderr);
        return 2;
    }
    unsigned long long first = strtoull(argv[1], NULL, 10), count = strtoull(argv[2], NULL, 10);
    unsigned long long shown = argc > 3 ? strtoull(argv[3], NULL, 10) : 10, failed = 0, done = 0;
    const struct sigaction action = {.sa_handler = on_crash, .sa_flags = (int)SA_RESETHAND};
    sigaction(SIGABRT, &action, NULL);
    sigaction(SIGSEGV, &action, NULL);
    setvbuf(stdout, NULL, _IOLBF, 0);
    for (; done < count && failed < shown; done++) {
        char command[COMMAND_MAX];
        schedule_make(first + done, command, sizeof command);
        snprintf(running, sizeof running, "schedule %llu: crashed\n    convene-sim %s\n",
                 first + done, command);
        failed += !schedule_passes(first + done, stdout);
        if (done % 256 == 0 && isatty(STDERR_FILENO))
            fprintf(stderr, "%llu of %llu\r", done, count);
    }
    printf("%llu schedules, %llu went wrong\n", done, failed);
    return failed > 0;
}
