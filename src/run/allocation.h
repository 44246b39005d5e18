/* Reads the hosts that a scheduler has given to the job in which the launcher runs. */
#ifndef RUN_ALLOCATION_H
#define RUN_ALLOCATION_H

#include "run/hosts.h"

enum allocation { ALLOCATION_NONE, ALLOCATION_SLURM, ALLOCATION_OTHER };

/* Fills `hosts`, with one entry for each node. */
enum allocation allocation_read(struct hosts *hosts);
/* Does the same, for Slurm alone. */
bool allocation_read_slurm(struct hosts *hosts);

#endif
