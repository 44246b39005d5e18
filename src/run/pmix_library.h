/* Finds the libpmix that a job's programs bring along. From release 5 on, a client can build
 * groups, and so MPI sessions, only with a server of such a release. */
#ifndef RUN_PMIX_LIBRARY_H
#define RUN_PMIX_LIBRARY_H

#include "run/job.h"

/* Returns its folder, which the caller frees, or NULL. It searches the run paths of the programs on
 * the command line, and then that of Open MPI 5's launcher in PATH. */
char *pmix_library_folder(const struct job *job);

#endif
