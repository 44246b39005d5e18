/* For the programs that tests launch. */
#ifndef TESTS_LAUNCH_CHECK_H
#define TESTS_LAUNCH_CHECK_H

#include <stdio.h>
#include <unistd.h>

#define CHECK(condition)                                                           \
    do {                                                                           \
        if (!(condition)) {                                                        \
            fprintf(stderr, "%s:%d: false: %s\n", __FILE__, __LINE__, #condition); \
            _exit(99);                                                             \
        }                                                                          \
    } while (0)

/* Exits without the sanitizers' search for leaks, which finds those of libpmix. */
static inline _Noreturn void leave(int status) {
    fflush(NULL);
    _exit(status);
}

#endif
