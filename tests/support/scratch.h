/* Files that last as long as the test's process, and an environment without a launcher. */
#ifndef SUPPORT_SCRATCH_H
#define SUPPORT_SCRATCH_H

#include <stddef.h>

/* Returns the path of a file with those bytes, which is valid until the next call. */
const char *scratch_file(const void *data, size_t size);
#define SCRATCH_TEXT(literal) scratch_file(literal, sizeof(literal) - 1)

/* Unsets the variables of convene and of every launcher, then sets "NAME=VALUE" words. */
void scratch_environment(const char *assignments);

#endif
