#include "support/names.h"

#include <netdb.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "support/test.h"
#include "transport/tcp/address.h"

struct answer {
    struct addrinfo info;
    union address address;
};

static struct { const char *name, *addresses; } table[64];
static atomic_int table_size, lookups, open_to_signals;
static atomic_bool held;

void names_add(const char *name, const char *addresses) {
    assert_true(table_size < (int)LENGTH_OF(table));
    table[table_size].name = name;
    table[table_size].addresses = addresses;
    table_size++;
}

void names_hold(bool hold) { held = hold; }
int names_lookups(void) { return lookups; }
int names_lookups_open_to_signals(void) { return open_to_signals; }

static struct addrinfo *answers_from(const char *list) {
    struct addrinfo *first = NULL, **next = &first;
    for (struct endpoint endpoint; endpoint_next(&list, "", &endpoint, NULL) > 0;) {
        struct answer *answer = calloc(1, sizeof *answer);
        if (!answer) break;
        answer->address = endpoint.address;
        answer->info.ai_addr = &answer->address.any;
        *next = &answer->info;
        next = &answer->info.ai_next;
    }
    return first;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved */
int getaddrinfo(const char *name, const char *service, const struct addrinfo *hints,
                struct addrinfo **found) {
    (void)service;
    (void)hints;
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    open_to_signals += !sigismember(&blocked, SIGTERM) || !sigismember(&blocked, SIGPROF);
    lookups++;
    while (held) usleep(1000);
    for (int i = table_size; i-- > 0;) {
        if (strcmp(table[i].name, name) != 0) continue;
        *found = answers_from(table[i].addresses);
        return 0;
    }
    return EAI_NONAME;
}

void freeaddrinfo(struct addrinfo *found) {
    for (struct addrinfo *next; found; found = next) {
        next = found->ai_next;
        free(found);
    }
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
