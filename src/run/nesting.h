/* A launcher inside a task makes a job of its own, so no task may inherit a rank in another job.
 *
 * convene-run removes such variables when it starts. Other launchers would pass ours on. So a
 * task's PATH begins with a folder of links that have their names and lead to convene-run. When it
 * is called by such a link, it removes the variables and execs the real launcher. */
#ifndef RUN_NESTING_H
#define RUN_NESTING_H

#include "run/program.h"

/* Removes a task's rank from an environment, with all else that its launcher added. */
void nesting_forget(struct strings *environment);
/* Does the same for this process, and also closes its PMI socket. */
void nesting_leave(void);
/* Notes for nesting_forget that the variables from `first` on are ours. */
void nesting_note_added(struct strings *environment, int first);

/* Tells whether a path or a bare name is that of another launcher. */
bool nesting_is_launcher(const char *program);
/* Makes links in `folder` for the launchers in the environment's PATH, and puts `folder` first
 * there. */
void nesting_make_links(struct strings *environment, const char *folder);
/* Returns the name of the link by which this process was started, or NULL. */
const char *nesting_link_name(void);

#endif
