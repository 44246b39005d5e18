/* Assertions on a scenario, for cmocka. */
#ifndef SIM_EXPECT_H
#define SIM_EXPECT_H

#include "sim/scenario.h"
#include "support/test.h"

/* Runs it, and fails the test on any violation. The result lives until the next run. */
const struct play *simulate(const char *format, ...) PRINTF_LIKE(1);

/* Every member that ended that call, and that `culprits` (may be NULL) does not name, got that
 * status and those fates, written like "late 8-9; dead 5"; and `count` did, if that is not -1. */
void expect_report(int call, const char *culprits, int count, int status, const char *fates, ...)
    PRINTF_LIKE(5);
#define NOBODY "%s", ""
/* Every such member's message contains that. */
void expect_message(int call, const char *culprits, const char *part);
/* How long that call took on the slowest member. */
int64_t longest(int call);

#endif
