/* Reads from /proc about the processes that started this one. */
#ifndef BOOTSTRAP_ANCESTRY_H
#define BOOTSTRAP_ANCESTRY_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

/* Returns 0 if there is no parent, or if it cannot be read. */
pid_t process_parent(pid_t pid);
/* Tells whether that process started with the values that this one now has for all these variables.
 * It is false if its environment cannot be read. `names` ends with NULL. */
bool process_shares_variables(pid_t pid, const char *const *names);
/* Writes the file name of its program, or "". */
void process_program(pid_t pid, char *name, size_t capacity);
/* Writes the argument that follows `option` on its command line, made printable. */
bool process_option(pid_t pid, const char *option, char *value, size_t capacity);

#endif
