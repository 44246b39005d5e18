/* A daemon's tasks: their processes and their standard streams. */
#ifndef RUN_TASKS_H
#define RUN_TASKS_H

#include "run/daemon.h"

/* False after daemon_fail. */
bool tasks_start(struct daemon *daemon);
/* The same for the spawned job with that first task. */
bool tasks_start_world(struct daemon *daemon, int first);
/* To the process group of each task that still runs. */
void tasks_signal(struct daemon *daemon, int number);
/* Tells the launcher which tasks have not begun to exit. */
void tasks_call_roll(struct daemon *daemon, int number);
/* Reports those that have ended, beginning with `first`. */
void tasks_reap(struct daemon *daemon, pid_t first);
/* Rank 0's input; no bytes is its end. */
void tasks_feed(struct daemon *daemon, const char *bytes, size_t size);
void tasks_pause(struct daemon *daemon, bool pause);
/* Forwards what is left of their output. */
void tasks_close(struct daemon *daemon);

#endif
