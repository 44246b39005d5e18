/* Finds the libpmix that a job's programs bring along. Its releases from 5 on build groups, and so
 * MPI sessions, only with a server of their own kind, so that one serves them best. */
#ifndef RUN_PMIX_LIBRARY_H
#define RUN_PMIX_LIBRARY_H

#include "run/job.h"

/* Its folder, which the caller frees, or NULL. It is in the run path of a program or of an argument
 * that is one, or else beside the launcher of Open MPI 5 in PATH. */
char *pmix_library_folder(const struct job *job);

#endif
