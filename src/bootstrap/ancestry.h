/* What /proc tells of the processes that started this one. */
#ifndef BOOTSTRAP_ANCESTRY_H
#define BOOTSTRAP_ANCESTRY_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

/* 0 if there is none, or it cannot be told. */
pid_t process_parent(pid_t pid);
/* Whether it started with the values that this process has now for all of these variables. False
 * also if its environment cannot be read. The names end with NULL. */
bool process_shares_variables(pid_t pid, const char *const *names);
/* The file name of its program, or "". */
void process_program(pid_t pid, char *name, size_t capacity);
/* The argument that follows `option` on its command line, made printable. */
bool process_option(pid_t pid, const char *option, char *value, size_t capacity);

#endif
