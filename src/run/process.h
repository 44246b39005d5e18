/* Reads what /proc says of a process. */
#ifndef RUN_PROCESS_H
#define RUN_PROCESS_H

#include <stdbool.h>
#include <sys/types.h>

struct process {
    pid_t parent;
    bool is_exiting; /* is set from before its descriptors close until it is reaped */
};

/* Returns zeros if nothing is known. */
struct process process_look_up(pid_t pid);

#endif
