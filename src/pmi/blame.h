/* Words a failure for both servers. An operation blames members, but a host wants to know tasks. */
#ifndef PMI_BLAME_H
#define PMI_BLAME_H

#include "base/rankset.h"

static inline void blame_tasks(const struct rankset *tasks, struct text *text) {
    text_add(text, rankset_count(tasks) == 1 ? "task " : "tasks ");
    rankset_format(tasks, 16, text);
}

/* Writes "WHAT failed without SOME tasks 2-3; among the nodes, CAUSE", or less if no task is
 * known. */
static inline void blame_failure(const char *what, const char *some, const struct rankset *tasks,
                                 const char *cause, struct text *text) {
    text_add(text, "%s failed", what);
    if (!rankset_is_empty(tasks) && !tasks->failed) {
        text_add(text, " without %s", rankset_count(tasks) > 1 ? some : "");
        blame_tasks(tasks, text);
    }
    text_add(text, "; among the nodes, %s", cause);
}

#endif
