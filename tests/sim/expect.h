/* Assertions on a scenario, for cmocka. */
#ifndef SIM_EXPECT_H
#define SIM_EXPECT_H

#include "sim/scenario.h"
#include "support/test.h"

/* Runs a scenario, and fails the test on any violation. The result lasts until the next run. */
const struct play *simulate(const char *format, ...) PRINTF_LIKE(1);

/* Checks that every member that ended that call got that status and those fates, written like "late
 * 8-9; dead 5". It skips the members in `culprits`, which may be NULL. Unless `count` is -1, that
 * many must have ended it. */
void expect_report(int call, const char *culprits, int count, int status, const char *fates, ...)
    PRINTF_LIKE(5);
#define NOBODY "%s", ""
/* Checks that every such member's message contains `part`. */
void expect_message(int call, const char *culprits, const char *part);
/* Returns how long that call took on the slowest member. */
int64_t longest(int call);

#endif
