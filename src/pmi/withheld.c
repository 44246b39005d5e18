/* The variables by which launchers tell a process its place. Those that describe an allocation or
 * tune a library are not among them. */
#include <convene/pmi.h>
#include <string.h>

#include "base/util.h"

static bool begins_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

bool convene_pmi_withholds(const char *variable) {
    static const char *const starts[] = {
        /* PMI, PMIx and MPICH's mpiexec */
        "PMI_", "PMIX_", "MPI_LOCALRANKID=", "MPI_LOCALNRANKS=", "HYDI_CONTROL_FD=",
        /* Open MPI's mpirun */
        "OMPI_COMM_WORLD_", "OMPI_UNIVERSE_SIZE=", "OMPI_APP_CTX_NUM_PROCS=", "OMPI_NUM_APP_CTX=",
        "OMPI_FIRST_RANKS=", "OMPI_PARENT_PORT=", "OMPI_MCA_ess", "OMPI_MCA_orte_",
        /* srun */
        "SLURM_PROCID=", "SLURM_LOCALID=", "SLURM_NODEID=", "SLURM_GTIDS=", "SLURM_TASK_PID=",
        "SLURM_STEPID=", "SLURM_STEP_", "SLURM_PMI", "SLURM_MPI_TYPE=",
        /* Flux */
        "FLUX_TASK_", "FLUX_JOB_SIZE=", "FLUX_PMI_",
        /* torchrun */
        "RANK=", "WORLD_SIZE=", "LOCAL_RANK=", "LOCAL_WORLD_SIZE=", "GROUP_RANK=",
        /* convene */
        "CONVENE_RANK=", "CONVENE_SIZE=", "CONVENE_LOCAL_RANK=", "CONVENE_LOCAL_SIZE=",
        "CONVENE_ROOT=", "CONVENE_PEERS=", "CONVENE_ID=", "CONVENE_KEY=", "CONVENE_KEY_FILE=",
        "CONVENE_HOST="};
    if (!variable || begins_with(variable, "PMIX_MCA_")) return false;
    for (size_t i = 0; i < LENGTH_OF(starts); i++)
        if (begins_with(variable, starts[i])) return true;
    return false;
}
