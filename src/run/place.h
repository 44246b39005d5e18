/* Chooses a job's nodes, and the ranks of each. */
#ifndef RUN_PLACE_H
#define RUN_PLACE_H

#include <stdio.h>

#include "run/name_index.h"
#include "run/options.h"

/* The survey says how many sockets, or other parts that --map-by ppr: counts, each host has. It
 * starts zeroed. */
struct survey {
    struct name_index nodes; /* by host_key */
    int *parts;              /* by node */
};

/* Fills in the job's nodes, and the ranks of its programs. `survey` is NULL unless the mapping
 * needs one. Exits on a mistake. */
void place(struct job *job, const struct options *options, const struct survey *survey);
/* Makes a job of one program with one task on every host that `place` may use, and fills `nodes`.
 */
void place_everywhere(struct job *job, const struct options *options, struct name_index *nodes);
/* Prints a line for each node. */
void place_print(const struct job *job, FILE *stream);

#endif
