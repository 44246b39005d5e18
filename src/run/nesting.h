/* A launcher inside a task makes a job of its own, so no task may inherit a place in another job.
 *
 * convene-run forgets such a place when it starts. Other launchers would pass ours on, so a task's
 * PATH begins with a folder of links under their names, which lead to convene-run. Called by such
 * a link, it forgets the place and becomes the real launcher. */
#ifndef RUN_NESTING_H
#define RUN_NESTING_H

#include "run/program.h"

/* Removes a task's place from an environment, with all else that its launcher added. */
void nesting_forget(struct strings *environment);
/* The same for this process, which also closes its PMI socket. */
void nesting_leave(void);
/* Notes for nesting_forget that the variables from `first` on are ours. */
void nesting_note_added(struct strings *environment, int first);

/* Whether a path or a bare name is that of another launcher. */
bool nesting_is_launcher(const char *program);
/* Makes links in `folder` for the launchers in the environment's PATH, and puts them before it. */
void nesting_make_links(struct strings *environment, const char *folder);
/* The name of the link by which this process was started, or NULL. */
const char *nesting_link_name(void);

#endif
