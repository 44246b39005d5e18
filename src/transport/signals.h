/* libfabric and its providers install signal handlers and start threads. Between signals_enter and
 * signals_leave this thread takes no signal, so such threads inherit a full mask. signals_leave
 * also puts the host's handlers back. */
#ifndef TRANSPORT_SIGNALS_H
#define TRANSPORT_SIGNALS_H

#include <signal.h>

/* Providers leave the real-time signals alone. */
enum { CLASSIC_SIGNALS = 32 };

struct signals {
    sigset_t mask;
    struct sigaction actions[CLASSIC_SIGNALS];
};

static inline void signals_enter(struct signals *saved) {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &saved->mask);
    for (int number = 1; number < CLASSIC_SIGNALS; number++)
        sigaction(number, NULL, &saved->actions[number]);
}

static inline void signals_leave(const struct signals *saved) {
    for (int number = 1; number < CLASSIC_SIGNALS; number++) {
        const struct sigaction *before = &saved->actions[number];
        struct sigaction after;
        if (sigaction(number, NULL, &after) == 0 && after.sa_handler != before->sa_handler)
            sigaction(number, before, NULL);
    }
    pthread_sigmask(SIG_SETMASK, &saved->mask, NULL);
}

#endif
