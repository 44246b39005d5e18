/* No process outlives its job. A daemon runs under a parent process, its guard, and both adopt
 * orphans. So if either is killed, the other finds all that the tasks started, in any session. */
#ifndef RUN_GUARD_H
#define RUN_GUARD_H

/* Returns in a child, which gets SIGTERM if the guard dies. The guard waits for it, cleans up,
 * tells the launcher through the descriptor `up`, and exits. */
void guard_start(int node, int up, const char *folder);
/* Kills and reaps every descendant, and removes `folder` unless it is NULL. */
void guard_clean_up(const char *folder);

#endif
