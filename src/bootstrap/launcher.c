#include "bootstrap/launcher.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/hostlist.h"
#include "base/util.h"
#include "bootstrap/ancestry.h"
#include "bootstrap/host_mpi.h"
#include "bootstrap/launcher_kinds.h"
#include "bootstrap/pmi_connection.h"

/* Slurm numbers its batch, extern and interactive steps from here on. None is a parallel job. */
#define SLURM_SPECIAL_STEPS 0xfffffff0ULL

/* Returns "" if the variable is unset. */
static const char *variable(const char *name) {
    const char *value = getenv(name);
    return value ? value : "";
}

static bool is_set(const char *name) { return *variable(name); }

static bool has_number(const char *name, int expected) {
    int number;
    return launcher_variable(name, expected, expected, &number, NULL) == CONVENE_OK;
}

static void add_to_job(struct launcher *launcher, const char *prefix, const char *part) {
    char shown[96];
    size_t length = strlen(launcher->job);
    struct text job = text_in(launcher->job + length, sizeof launcher->job - length);
    error_printable(shown, sizeof shown, part, strlen(part));
    if (*part) text_add(&job, "%s%s", prefix, shown);
}

static void set_root(struct launcher *launcher, const char *host) {
    char shown[256];
    struct text root = text_in(launcher->root, sizeof launcher->root);
    error_printable(shown, sizeof shown, host, strlen(host));
    text_add(&root, strchr(host, ':') && *host != '[' ? "[%s]:0" : "%s:0", shown);
}

static void set_local_if(struct launcher *launcher, bool is_local) {
    launcher->is_local = is_local;
    if (is_local) set_root(launcher, "127.0.0.1");
}

bool launcher_own_is_present(void) {
    return is_set("CONVENE_LOCAL_RANK") && is_set("CONVENE_RANK");
}

static int read_own(struct launcher *launcher, convene_error *error) {
    (void)error;
    launcher->has_pmi = is_set("PMI_FD");
    return CONVENE_OK;
}

static bool is_open_mpi(void) { return getenv("OMPI_COMM_WORLD_RANK"); }

/* Open MPI 5 fails in MPI_Init if PMIx is connected already. Open MPI 4 fails if PMIx was connected
 * and has been finalized. */
static int read_open_mpi(struct launcher *launcher, convene_error *error) {
    (void)error;
    add_to_job(launcher, "", variable("PMIX_NAMESPACE"));
    set_local_if(launcher, has_number("OMPI_COMM_WORLD_LOCAL_SIZE", launcher->size));
    launcher->has_pmix = is_set("PMIX_NAMESPACE");
    launcher->store_reconnects = is_set("PRTE_LAUNCHED");
    return CONVENE_OK;
}

static bool is_slurm_step(void) {
    return is_set("SLURM_STEP_ID") && is_set("SLURM_STEP_NUM_TASKS") &&
           strtoull(variable("SLURM_STEP_ID"), NULL, 10) < SLURM_SPECIAL_STEPS;
}

/* srun passes on an outer launcher's PMI and PMIx variables. Only its own name the step. */
static bool names_slurm_step(const char *name, const char *prefix) {
    char step[96];
    struct text text = text_in(step, sizeof step);
    text_add(&text, "%s%s.%s", prefix, variable("SLURM_JOB_ID"), variable("SLURM_STEP_ID"));
    return is_slurm_step() && strcmp(variable(name), step) == 0;
}

static bool is_slurms_pmi(void) {
    return names_slurm_step("PMI_JOBID", "") && !is_set("MPI_LOCALRANKID");
}

/* A SPANK plugin serves PMI from inside the step's daemon, and need not name the step. */
static bool is_plugins_pmi(void) {
    char program[64];
    process_program(pmi_server_process(), program, sizeof program);
    return strncmp(program, "slurmstepd", strlen("slurmstepd")) == 0;
}

static int read_first_node(struct launcher *launcher, const char *nodes, convene_error *error) {
    struct pool *pool = pool_new(NULL, 0);
    if (!pool) return error_no_memory(error);
    struct hostlist *list;
    int status = hostlist_parse(pool, nodes, CONVENE_MEMBERS_MAX, &list, NULL);
    if (status == CONVENE_OK) {
        char host[CONVENE_ADDRESS_MAX];
        struct text text = text_in(host, sizeof host);
        hostlist_nth(list, 0, &text);
        set_root(launcher, host);
        hostlist_free(list);
    }
    pool_close(pool);
    return status == CONVENE_ENOMEM ? error_no_memory(error) : CONVENE_OK;
}

/* Slurm's PMI server accepts one init from a task, and one version from a node. So a process that
 * may use MPI leaves PMI to it. PMIx can be shared once MPI has connected. */
static int read_slurm(struct launcher *launcher, convene_error *error) {
    const char *nodes = variable("SLURM_STEP_NODELIST");
    add_to_job(launcher, "slurm-", variable("SLURM_JOB_ID"));
    add_to_job(launcher, ".", variable("SLURM_STEP_ID"));
    add_to_job(launcher, "-restart-", variable("SLURM_RESTART_COUNT"));
    launcher->has_pmi =
        is_set("PMI_FD") && (is_slurms_pmi() || is_plugins_pmi()) && !host_mpi_is_possible();
    launcher->has_pmix = names_slurm_step("PMIX_NAMESPACE", "slurm.pmix.") &&
                         (!host_mpi_is_possible() || host_mpi_is_initialized());
    set_local_if(launcher, has_number("SLURM_STEP_NUM_NODES", 1));
    return launcher->is_local || *nodes == '@' ? CONVENE_OK
                                               : read_first_node(launcher, nodes, error);
}

static bool is_pmi(void) {
    return (getenv("PMI_FD") || getenv("PMI_PORT") || getenv("PMI_RANK")) && !is_slurms_pmi();
}

/* MPICH's mpiexec puts no job name into the environment, so the address on its proxy's command line
 * serves as one. */
static int read_pmi(struct launcher *launcher, convene_error *error) {
    (void)error;
    char address[96];
    if (process_option(pmi_server_process(), "--control-port", address, sizeof address))
        add_to_job(launcher, "mpiexec-", address);
    else
        add_to_job(launcher, "flux-", variable("FLUX_JOB_ID"));
    set_local_if(launcher, has_number("MPI_LOCALNRANKS", launcher->size));
    launcher->has_pmi = getenv("PMI_FD") || pmi_is_by_port();
    return CONVENE_OK;
}

static bool is_torch(void) {
    return is_set("RANK") && is_set("WORLD_SIZE") && is_set("MASTER_ADDR") && is_set("MASTER_PORT");
}

/* The folder of torchrun's error files has a random name and counts the attempts. */
static void add_attempt(struct launcher *launcher) {
    const char *file = variable("TORCHELASTIC_ERROR_FILE"), *end = strstr(file, "/attempt_");
    uint64_t hash = 0;
    for (; end && file < end; file++) hash = hash_mix(hash, (unsigned char)*file);
    char agent[20];
    struct text text = text_in(agent, sizeof agent);
    if (end) text_add(&text, "%08" PRIx32, (uint32_t)hash);
    add_to_job(launcher, "-", agent);
    add_to_job(launcher, "-restart-", variable("TORCHELASTIC_RESTART_COUNT"));
}

/* Each node spells the address and counts restarts in its own way, so neither can be part of the
 * name of a job on several nodes. There, only the new key tells one attempt from another. */
static int read_torch(struct launcher *launcher, convene_error *error) {
    int port;
    int status = launcher_variable("MASTER_PORT", 0, UINT16_MAX, &port, error);
    if (status != CONVENE_OK) return status;
    add_to_job(launcher, "torch-", variable("MASTER_PORT"));
    add_to_job(launcher, "-", variable("TORCHELASTIC_RUN_ID"));
    set_root(launcher, variable("MASTER_ADDR"));
    set_local_if(launcher,
                 is_set("TORCHELASTIC_RUN_ID") && has_number("LOCAL_WORLD_SIZE", launcher->size));
    if (launcher->is_local) add_attempt(launcher);
    return CONVENE_OK;
}

const struct launcher_row launcher_rows[LAUNCHER_NONE] = {
    [LAUNCHER_OWN] = {"convene-run",
                      launcher_own_is_present,
                      "CONVENE_RANK",
                      "CONVENE_SIZE",
                      {"CONVENE_RANK", "CONVENE_SIZE", "CONVENE_LOCAL_RANK", "CONVENE_ROOT"},
                      {"convene-run"},
                      read_own,
                      "convene-run sets them, and convene_config_from_env reads them"},
    [LAUNCHER_OPEN_MPI] = {"Open MPI's mpirun",
                           is_open_mpi,
                           "OMPI_COMM_WORLD_RANK",
                           "OMPI_COMM_WORLD_SIZE",
                           {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "PMIX_NAMESPACE"},
                           {"orte", "prte"},
                           read_open_mpi,
                           "Open MPI's mpirun tells the rest only by PMIx, and not after "
                           "MPI_Finalize"},
    [LAUNCHER_PMI] = {"a PMI launcher such as mpiexec",
                      is_pmi,
                      "PMI_RANK",
                      "PMI_SIZE",
                      {"PMI_RANK", "PMI_SIZE", "PMI_FD", "PMI_PORT", "PMI_ID", "MPI_LOCALRANKID",
                       "MPIR_CVAR_CH3_INTERFACE_HOSTNAME"},
                      {"hydra_pmi_proxy", "flux-shell"},
                      read_pmi,
                      "the launcher tells the rest only by PMI_FD or PMI_PORT, and not after "
                      "MPI_Finalize"},
    [LAUNCHER_SLURM] = {"srun",
                        is_slurm_step,
                        "SLURM_PROCID",
                        "SLURM_STEP_NUM_TASKS",
                        {"SLURM_PROCID", "SLURM_JOB_ID", "SLURM_STEP_ID"},
                        {"slurmstepd"},
                        read_slurm,
                        "srun's SLURM_STEP_NODELIST names no host"},
    [LAUNCHER_TORCH] = {"torchrun or the like",
                        is_torch,
                        "RANK",
                        "WORLD_SIZE",
                        {"RANK", "WORLD_SIZE", "MASTER_PORT", "TORCHELASTIC_RUN_ID"},
                        {NULL},
                        read_torch,
                        "the launcher's variables do not fit the other settings"},
};

int launcher_read_place(enum launcher_kind kind, struct launcher *launcher, convene_error *error) {
    const struct launcher_row *row = &launcher_rows[kind];
    int status = launcher_variable(row->size, 1, CONVENE_MEMBERS_MAX, &launcher->size, error);
    if (status != CONVENE_OK) return status;
    return launcher_variable(row->rank, 0, launcher->size - 1, &launcher->rank, error);
}

int launcher_read(enum launcher_kind kind, struct launcher *launcher, convene_error *error) {
    *launcher = (struct launcher){.kind = kind};
    if (kind == LAUNCHER_NONE) {
        launcher->advice = "no launcher was found: convene-run, srun, mpiexec, mpirun and torchrun "
                           "need no setting, and size=1 runs alone";
        return CONVENE_OK;
    }
    launcher->advice = launcher_rows[kind].advice;
    int status = kind == LAUNCHER_PMI && pmi_is_by_port()
                     ? pmi_ask_place(&launcher->rank, &launcher->size, error)
                     : launcher_read_place(kind, launcher, error);
    return status == CONVENE_OK ? launcher_rows[kind].read(launcher, error) : status;
}
