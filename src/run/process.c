#include "run/process.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { FLAG_EXITING = 4 }; /* the kernel's PF_EXITING */

struct process process_look_up(pid_t pid) {
    char text[512];
    snprintf(text, sizeof text, "/proc/%d/stat", (int)pid);
    int fd = open(text, O_RDONLY | O_CLOEXEC);
    if (fd < 0) return (struct process){0};
    ssize_t size = read(fd, text, sizeof text - 1);
    close(fd);
    /* The line is "PID (NAME) STATE PARENT GROUP SESSION TERMINAL FOREGROUND FLAGS ...", where NAME
     * may hold anything. */
    char *after = size > 0 ? memrchr(text, ')', (size_t)size) : NULL;
    if (!after || after + 4 >= text + size) return (struct process){0};
    text[size] = '\0';
    char *at = after + 4;
    long long parent = strtoll(at, &at, 10), flags = 0;
    for (int field = 0; field < 5; field++) flags = strtoll(at, &at, 10);
    return (struct process){(pid_t)parent, after[2] == 'Z' || flags & FLAG_EXITING};
}
