/* usage: soak FIRST COUNT [MOST]
 * Runs COUNT seeded schedules, or until MOST have gone wrong, and counts those by promise. */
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
        fputs("usage: soak FIRST COUNT [MOST]\n", stderr);
        return 2;
    }
    unsigned long long first = strtoull(argv[1], NULL, 10), count = strtoull(argv[2], NULL, 10);
    unsigned long long most = argc > 3 ? strtoull(argv[3], NULL, 10) : count;
    unsigned long long failed = 0, done = 0, by_promise[PROMISES] = {0};
    const struct sigaction action = {.sa_handler = on_crash, .sa_flags = (int)SA_RESETHAND};
    sigaction(SIGABRT, &action, NULL);
    sigaction(SIGSEGV, &action, NULL);
    setvbuf(stdout, NULL, _IOLBF, 0);
    for (; done < count && failed < most; done++) {
        char command[COMMAND_MAX];
        schedule_make(first + done, command, sizeof command);
        snprintf(running, sizeof running, "seed %llu: crashed | convene-sim %s\n", first + done,
                 command);
        enum promise broken;
        if (!schedule_passes(first + done, stdout, &broken)) {
            failed++;
            by_promise[broken]++;
        }
        if (done % 256 == 0 && isatty(STDERR_FILENO))
            fprintf(stderr, "%llu of %llu\r", done, count);
    }
    for (enum promise promise = 0; promise < PROMISES; promise++)
        if (by_promise[promise])
            printf("%8llu broke \"%s\"\n", by_promise[promise], promise_name(promise));
    printf("%llu schedules, %llu went wrong\n", done, failed);
    return failed > 0;
}
