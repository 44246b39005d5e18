/* Runs a daemon's tasks, and serves their standard streams. */
#ifndef RUN_TASKS_H
#define RUN_TASKS_H

#include "run/daemon.h"

/* Returns false after daemon_fail. */
bool tasks_start(struct daemon *daemon);
/* Does the same for the spawned job with that first task. */
bool tasks_start_world(struct daemon *daemon, int first);
/* Signals the process group of each task that still runs. */
void tasks_signal(struct daemon *daemon, int number);
/* Tells the launcher which tasks have not begun to exit. */
void tasks_call_roll(struct daemon *daemon, int number);
/* Reports the tasks that have ended, beginning with `first`. */
void tasks_reap(struct daemon *daemon, pid_t first);
/* Passes input to rank 0. A size of 0 ends the input. */
void tasks_feed(struct daemon *daemon, const char *bytes, size_t size);
void tasks_pause(struct daemon *daemon, bool pause);
/* Forwards what is left of their output. */
void tasks_close(struct daemon *daemon);

#endif
