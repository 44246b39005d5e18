/* The line that shows a slow launch's progress on a terminal. It stands below the cursor, which
 * stays where it is, so that a question from ssh remains readable. */
#ifndef RUN_PROGRESS_H
#define RUN_PROGRESS_H

#include <stdbool.h>

/* Starts zeroed. */
struct progress {
    char shown[256];
};

/* Whether the standard error is a terminal on which this process may draw. */
bool progress_is_visible(void);
void progress_show(struct progress *progress, const char *text);
/* Before anything else is printed. */
void progress_hide(struct progress *progress);

#endif
