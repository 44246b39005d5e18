/* Finds this process's MPI library, if it has one. That library talks to the launcher too. */
#ifndef BOOTSTRAP_HOST_MPI_H
#define BOOTSTRAP_HOST_MPI_H

#include <stdbool.h>

/* Tells whether MPI is loaded, or the process is an interpreter that may load it at any time. */
bool host_mpi_is_possible(void);
/* This stays true after MPI_Finalize. */
bool host_mpi_is_initialized(void);
bool host_mpi_is_finalized(void);

#endif
