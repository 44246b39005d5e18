#include "run/variables.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/port_range.h"
#include "base/util.h"
#include "run/nesting.h"
#include "run/slurm.h"

/* The daemon adopts the tasks' environment, so that libpmix and hwloc are set up alike for both. */
void variables_inherit(struct daemon *daemon) {
    struct strings *list = &daemon->environment;
    for (char **variable = environ; *variable; variable++)
        if (!daemon->job.by_slurm || !slurm_changes(*variable)) strings_add(list, "%s", *variable);
    nesting_forget(list);
    environment_put_all(list, &daemon->job.environment);
    environment_adopt(list);
    daemon->inherited = list->count;
}

/* The user may choose where torch.distributed meets. Its address is the first of a list. */
static void add_torch_store(struct strings *list, const char *addresses) {
    char *address = must(strndup(addresses, strcspn(addresses, ",")));
    char *colon = strrchr(address, ':');
    if (colon) {
        int bracket = *address == '[';
        environment_default(list, "MASTER_ADDR", "%.*s", (int)(colon - address) - 2 * bracket,
                            address + bracket);
        environment_default(list, "MASTER_PORT", "%s", colon + 1);
    }
    free(address);
}

/* A firewall blocks the listeners of MPI libraries too, so they get the same range. */
static void share_ports(struct strings *list) {
    const char *ports = environment_get(list, "CONVENE_PORTS");
    struct port_range range;
    if (!ports || !port_range_parse(ports, &range)) return;
    environment_default(list, "OMPI_MCA_btl_tcp_port_min_v4", "%d", range.first);
    environment_default(list, "OMPI_MCA_btl_tcp_port_range_v4", "%d", range.last - range.first + 1);
    environment_default(list, "MPIR_CVAR_CH3_PORT_RANGE", "%d:%d", range.first, range.last);
    environment_default(list, "UCX_TCP_PORT_RANGE", "%d-%d", range.first, range.last);
    environment_default(list, "FI_TCP_PORT_LOW_RANGE", "%d", range.first);
    environment_default(list, "FI_TCP_PORT_HIGH_RANGE", "%d", range.last);
}

/* Sets each of `names`, unless the user has given it to the launcher. */
static void tell(const struct job *job, struct strings *list, const char *names, int number) {
    struct strings each = {0};
    strings_split(&each, names, " ");
    for (int i = 0; i < each.count; i++)
        if (!environment_get(&job->environment, each.items[i]))
            environment_set(list, each.items[i], "%d", number);
    strings_clear(&each);
}

static void add_sizes(const struct job *job, struct strings *list, int tasks, int local_size) {
    environment_set(list, "CONVENE_SIZE", "%d", tasks);
    tell(job, list, "OMPI_COMM_WORLD_SIZE WORLD_SIZE ROLE_WORLD_SIZE", tasks);
    tell(job, list,
         "CONVENE_LOCAL_SIZE OMPI_COMM_WORLD_LOCAL_SIZE MPI_LOCALNRANKS LOCAL_WORLD_SIZE",
         local_size);
}

void variables_add_job(struct daemon *daemon) {
    const struct job *job = &daemon->job;
    struct strings *list = &daemon->environment;
    add_sizes(job, list, job->tasks, daemon->local_size);
    if (*job->task_key) environment_set(list, "CONVENE_KEY", "%s", job->task_key);
    if (!environment_get(list, "CONVENE_PEERS"))
        environment_default(list, "CONVENE_ROOT", "%s", daemon->roots.tasks);
    if (job->hosts.count > 1)
        environment_default(list, "CONVENE_HOST", "%s", job->hosts.items[daemon->node]);
    tell(job, list, "GROUP_RANK", daemon->node);
    tell(job, list, "GROUP_WORLD_SIZE", job->hosts.count - job->spare_nodes);
    tell(job, list, "TORCHELASTIC_RESTART_COUNT TORCHELASTIC_MAX_RESTARTS", 0);
    environment_default(list, "TORCHELASTIC_RUN_ID", "%s", job->name);
    environment_default(list, "ROLE_NAME", "default");
    add_torch_store(list, daemon->roots.torch);
    share_ports(list);
    /* In a Slurm allocation but outside a step, Open MPI 4 would make each task a world of one. */
    if (job->mpi && environment_get(list, "SLURM_NODELIST"))
        environment_default(list, "OMPI_MCA_schizo", "^orte,slurm");
    if (daemon->folder) environment_default(list, "CONVENE_STATUS_DIR", "%s", daemon->folder);
    if (daemon->folder) nesting_make_links(list, daemon->folder);
}

void variables_add_task(const struct daemon *daemon, int rank, int local_rank,
                        struct strings *environment) {
    const struct job *job = &daemon->job;
    struct world world = job_world_of(job, rank);
    if (world.index) {
        add_sizes(job, environment, world.tasks, job_count_on(job, world, daemon->node));
        /* These would lead to the first job's members. Spawned tasks find each other through
         * PMI. */
        environment_unset(environment, "CONVENE_ROOT");
        environment_unset(environment, "CONVENE_PEERS");
    }
    environment_set(environment, "CONVENE_RANK", "%d", rank - world.first);
    tell(job, environment, "OMPI_COMM_WORLD_RANK RANK ROLE_RANK", rank - world.first);
    tell(job, environment,
         "CONVENE_LOCAL_RANK OMPI_COMM_WORLD_LOCAL_RANK OMPI_COMM_WORLD_NODE_RANK MPI_LOCALRANKID "
         "LOCAL_RANK",
         local_rank);
    if (job->by_slurm && !world.index) slurm_describe_task(environment, job, rank, local_rank);
}
