/* Draws a line that shows a slow launch's progress on a terminal. The line is below the cursor,
 * which stays where it is, so that a prompt from ssh remains readable. */
#ifndef RUN_PROGRESS_H
#define RUN_PROGRESS_H

#include <stdbool.h>

/* This starts zeroed. */
struct progress {
    char shown[256];
};

/* Tells whether the standard error is a terminal on which this process may draw. */
bool progress_is_visible(void);
void progress_show(struct progress *progress, const char *text);
/* Call this before printing anything else. */
void progress_hide(struct progress *progress);

#endif
