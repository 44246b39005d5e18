#include "bootstrap/ancestry.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"

/* Reads a file of /proc/PID, one entry at a time. */
struct entries {
    FILE *file;
    char *entry;
    size_t capacity;
};

static struct entries entries_open(pid_t pid, const char *name) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", (int)pid, name);
    return (struct entries){.file = fopen(path, "re")};
}

static const char *entries_next(struct entries *entries, char end) {
    bool has_one =
        entries->file && getdelim(&entries->entry, &entries->capacity, end, entries->file) > 0;
    return has_one ? entries->entry : NULL;
}

/* Wipes the entry, since an environment may hold a key. */
static void entries_close(struct entries *entries) {
    if (entries->file) fclose(entries->file);
    if (entries->entry) explicit_bzero(entries->entry, entries->capacity);
    free(entries->entry);
}

pid_t process_parent(pid_t pid) {
    struct entries lines = entries_open(pid, "status");
    long parent = 0;
    for (const char *line; !parent && (line = entries_next(&lines, '\n'));)
        if (strncmp(line, "PPid:", 5) == 0) parent = strtol(line + 5, NULL, 10);
    entries_close(&lines);
    return (pid_t)parent;
}

bool process_shares_variables(pid_t pid, const char *const *names) {
    struct entries variables = entries_open(pid, "environ");
    int missing = 0;
    bool differs = !variables.file;
    for (const char *const *name = names; *name; name++) missing += getenv(*name) != NULL;
    for (const char *variable; !differs && (variable = entries_next(&variables, '\0'));) {
        for (const char *const *name = names; *name; name++) {
            size_t length = strlen(*name);
            if (strncmp(variable, *name, length) != 0 || variable[length] != '=') continue;
            const char *own = getenv(*name);
            differs = !own || strcmp(own, variable + length + 1) != 0;
            missing--;
        }
    }
    entries_close(&variables);
    return !differs && missing <= 0;
}

/* /proc/PID/exe gives the true name, even if the program was started through a link. Of another
 * user's process, only the short name in `comm` can be read. */
void process_program(pid_t pid, char *name, size_t capacity) {
    char path[64], target[PATH_MAX] = {0};
    snprintf(path, sizeof path, "/proc/%d/exe", (int)pid);
    struct entries lines = entries_open(pid, "comm");
    const char *found = readlink(path, target, sizeof target - 1) > 0 ? basename(target)
                                                                      : entries_next(&lines, '\n');
    error_printable(name, capacity, found, found ? strcspn(found, " \n") : 0);
    entries_close(&lines);
}

bool process_option(pid_t pid, const char *option, char *value, size_t capacity) {
    struct entries arguments = entries_open(pid, "cmdline");
    const char *argument;
    do argument = entries_next(&arguments, '\0');
    while (argument && strcmp(argument, option) != 0);
    if (argument) argument = entries_next(&arguments, '\0');
    if (argument) error_printable(value, capacity, argument, strlen(argument));
    entries_close(&arguments);
    return argument;
}
