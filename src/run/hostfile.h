/* Reads hostfiles in the forms of Open MPI, MPICH, PBS, LSF and Grid Engine. */
#ifndef RUN_HOSTFILE_H
#define RUN_HOSTFILE_H

#include "run/hosts.h"

/* Fills and settles `hosts`, or exits. `origin` is the option or variable that named the file. */
void hostfile_read(struct hosts *hosts, const char *origin, const char *path);

#endif
