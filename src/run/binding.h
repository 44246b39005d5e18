/* Decides which processors each task of a machine may use. */
#ifndef RUN_BINDING_H
#define RUN_BINDING_H

#include <sched.h>

#include "run/program.h"

/* These are the parts of a machine, from the smallest. */
enum level {
    LEVEL_DEFAULT,
    LEVEL_NONE,
    LEVEL_HWTHREAD,
    LEVEL_CORE,
    LEVEL_L1,
    LEVEL_L2,
    LEVEL_L3,
    LEVEL_NUMA,
    LEVEL_SOCKET,
    LEVEL_MACHINE,
    LEVEL_COUNT
};

/* Tasks go to the parts of level `map` in turn, and each takes the next free cores there. It is
 * then bound to the parts of level `bind` that hold those cores. This starts zeroed. */
struct binding {
    enum level map, bind;
    int run;         /* how many tasks in a row go to one part; 0 means 1 */
    int width;       /* how many cores each task takes; 0 means 1 */
    bool shares_all; /* by default, each takes an equal share of the cores */
    bool report;
};

struct affinity {
    cpu_set_t *set; /* is NULL if there is nothing to apply */
    size_t size;
    char *cpus;     /* is like "0-3,8"; all three texts are NULL if the task is not bound */
    char *locality; /* is PMIx's form, like "SK0:CR0-3:HT0-7" */
    char *parts;    /* is like "socket 0, cores 0-3" */
};

/* Returns the level of a name such as "core", or LEVEL_DEFAULT. */
enum level level_named(const char *name);
/* Returns how many such parts this process may use. */
int binding_count(enum level level);
/* Returns an affinity for each of a machine's `tasks`, inside this process's own CPU set, or NULL
 * after an error. */
struct affinity *binding_plan(const struct binding *wanted, int job_tasks, int tasks,
                              convene_error *error);

#endif
