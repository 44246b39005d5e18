/* Replaces getaddrinfo in each test that calls one of these, so that no lookup leaves the process.
 * A name that was not added does not exist. */
#ifndef SUPPORT_NAMES_H
#define SUPPORT_NAMES_H

#include <stdbool.h>

/* `addresses` are numeric, with commas between them. Both texts must stay. The latest counts. */
void names_add(const char *name, const char *addresses);
/* While held, lookups block. */
void names_hold(bool hold);
/* These count the lookups so far, and those whose thread could have taken a signal. */
int names_lookups(void);
int names_lookups_open_to_signals(void);

#endif
