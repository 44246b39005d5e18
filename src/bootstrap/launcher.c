#include "bootstrap/launcher.h"

#include <stdlib.h>
#include <string.h>

#include "base/hostlist.h"
#include "bootstrap/pmi_connection.h"

/* Slurm numbers its batch, extern and interactive steps from here on. None is a parallel job. */
#define SLURM_SPECIAL_STEPS 0xfffffff0ULL

static int read_place(struct launcher *launcher, const char *rank, const char *size,
                      convene_error *error) {
    int status = launcher_variable(size, 1, CONVENE_MEMBERS_MAX, &launcher->size, error);
    if (status != CONVENE_OK) return status;
    return launcher_variable(rank, 0, launcher->size - 1, &launcher->rank, error);
}

static bool is_slurm_step(void) {
    const char *step = getenv("SLURM_STEP_ID");
    return step && *step && strtoull(step, NULL, 10) < SLURM_SPECIAL_STEPS;
}

static void suggest_root(struct text *advice) {
    const char *nodes = getenv("SLURM_STEP_NODELIST");
    struct pool *pool = nodes && *nodes != '@' ? pool_new(NULL, 0) : NULL;
    if (!pool) return;
    struct hostlist *list;
    if (hostlist_parse(pool, nodes, CONVENE_MEMBERS_MAX, &list, NULL) == CONVENE_OK) {
        text_add(advice, ", or a free port on the first node, as in CONVENE_ROOT=");
        hostlist_nth(list, 0, advice);
        text_add(advice, ":7000");
        hostlist_free(list);
    }
    pool_close(pool);
}

/* The innermost launcher counts: mpirun and mpiexec may start their own daemons with srun, whose
 * variables the tasks then inherit. */
int launcher_detect(struct launcher *launcher, convene_error *error) {
    *launcher = (struct launcher){0};
    struct text job = text_in(launcher->job, sizeof launcher->job);
    struct text advice = text_in(launcher->advice, sizeof launcher->advice);
    if (getenv("OMPI_COMM_WORLD_RANK")) {
        const char *name = getenv("PMIX_NAMESPACE");
        if (name) error_printable(launcher->job, sizeof launcher->job, name, strlen(name));
        text_add(&advice, "Open MPI's mpirun tells only rank and size: pass the rest with -x, as "
                          "in -x CONVENE_ROOT=HOST:PORT with the host of rank 0");
        return read_place(launcher, "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", error);
    }
    launcher->has_pmi = pmi_is_by_port() || getenv("PMI_FD");
    if (pmi_is_by_port()) return pmi_ask_place(&launcher->rank, &launcher->size, error);
    if (launcher->has_pmi || (getenv("PMI_RANK") && !is_slurm_step())) {
        text_add(&advice, "the launcher set PMI_RANK, but neither PMI_FD nor PMI_PORT");
        return read_place(launcher, "PMI_RANK", "PMI_SIZE", error);
    }
    if (is_slurm_step()) {
        const char *id = getenv("SLURM_JOB_ID");
        if (id) text_add(&job, "slurm-%.20s.%.20s", id, getenv("SLURM_STEP_ID"));
        text_add(&advice, "this srun tells only rank and size: use srun --mpi=pmi2");
        suggest_root(&advice);
        return read_place(launcher, "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", error);
    }
    text_add(&advice, "no launcher was found: convene-run, srun --mpi=pmi2 and MPICH's mpiexec "
                      "need no setting, and size=1 runs alone");
    return CONVENE_OK;
}
