/* Lists the variables by which launchers tell a process its place. Those that describe an
 * allocation or tune a library are not among them. */
#include <convene/pmi.h>
#include <string.h>

#include "base/util.h"

static bool begins_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

bool convene_pmi_withholds(const char *variable) {
    static const char *const starts[] = {
        /* PMI and MPICH's mpiexec */
        "PMI_", "MPI_LOCALRANKID=", "MPI_LOCALNRANKS=", "HYDI_CONTROL_FD=",
        /* a PMIx server */
        "PMIX_NAMESPACE=", "PMIX_RANK=", "PMIX_ID=", "PMIX_SERVER_", "PMIX_SYSTEM_TMPDIR=",
        "PMIX_HOSTNAME=", "PMIX_VERSION=", "PMIX_SECURITY_MODE=", "PMIX_GDS_", "PMIX_DSTORE_",
        "PMIX_BFROP_", "PMIX_PTL_", "PMIX_LAUNCHER_",
        "PMIX_KEEPALIVE_PIPE=", "PMIX_PARAM_FILE_PASSED=",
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
        "CONVENE_HOST=", "CONVENE_STATUS_DIR="};
    if (!variable) return false;
    for (size_t i = 0; i < LENGTH_OF(starts); i++)
        if (begins_with(variable, starts[i])) return true;
    return false;
}
