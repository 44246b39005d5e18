#include "run/slurm.h"

#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/hostlist.h"
#include "base/util.h"

/* The kernel takes no argument of more than 128 KiB. */
#define LONGEST_PLAIN_LIST (100 * KIB)

/* srun reads these as options, also with a component's suffix, and sets some for its tasks. They
 * are meant for the job's tasks, whereas a daemon needs all that the job has on its node. */
bool slurm_changes(const char *variable) {
    static const char *const prefixes[] = {"SLURM_CPUS_PER_",
                                           "SRUN_CPUS_PER_TASK",
                                           "SLURM_TRES_",
                                           "SLURM_GPUS_PER_TASK",
                                           "SLURM_GPU_BIND",
                                           "SLURM_NTASKS",
                                           "SLURM_NPROCS",
                                           "SLURM_CPU_BIND",
                                           "SLURM_MEM_BIND",
                                           "SLURM_HINT",
                                           "SLURM_EXACT",
                                           "SLURM_EXCLUSIVE",
                                           "SLURM_DISTRIBUTION",
                                           "SLURM_DIST_PLANESIZE",
                                           "SLURM_HOSTFILE",
                                           "SLURM_WAIT",
                                           "SLURM_LABELIO",
                                           "SLURM_UNBUFFEREDIO",
                                           "SLURM_STDOUTMODE",
                                           "SLURM_STDERRMODE",
                                           "SRUN_OUTPUT",
                                           "SRUN_ERROR",
                                           "SLURM_BCAST",
                                           "SLURM_SRUN_MULTI",
                                           "SLURM_MPI_TYPE",
                                           "SLURM_TASKS_PER_NODE",
                                           "SLURM_NNODES",
                                           "SLURM_JOB_NUM_NODES",
                                           NULL};
    return begins_with_any(variable, prefixes);
}

/* Before release 23.11, Slurm cannot read a range in the middle of a name, as in n[1-2]-ib. */
static char *list_nodes(const struct job *job, const struct rankset *nodes) {
    struct strings names = {0};
    struct queue plain = {0};
    RANKSET_EACH (node, nodes) {
        const char *name = job->routes[node].login;
        strings_add(&names, "%s", name);
        queue_add(&plain, name, strlen(name));
        queue_add(&plain, ",", 1);
    }
    plain.data[plain.size - 1] = '\0';
    if (plain.size <= LONGEST_PLAIN_LIST) return plain.data;
    struct text folded = text_in(must(malloc(3 * plain.size)), 3 * plain.size);
    hostlist_fold((const char *const *)names.items, names.count, &folded);
    return folded.data;
}

void slurm_become_srun(const struct job *job, const struct rankset *nodes) {
    struct strings environment = {0}, command = {0};
    for (char **variable = environ; *variable; variable++)
        if (!slurm_changes(*variable)) strings_add(&environment, "%s", *variable);
    environ = environment.items;
    strings_split(&command,
                  "srun --ntasks-per-node=1 --overlap --cpu-bind=none --mpi=none --input=all "
                  "--export=ALL --quiet --kill-on-bad-exit=1",
                  " ");
    int component = job->routes[rankset_next(nodes, -1)].component;
    if (component != NO_COMPONENT) strings_add(&command, "--het-group=%d", component);
    strings_add(&command, "--nodes=%d", rankset_count(nodes));
    strings_add(&command, "--ntasks=%d", rankset_count(nodes));
    strings_add(&command, "--nodelist=%s", list_nodes(job, nodes));
    strings_add(&command, "%s", job->remote_program);
    strings_add(&command, "--daemon");
    strings_add(&command, "slurm%d", component);
    setsid();
    restore_signals();
    execute(command.items);
}

/* It says this of --cpu-bind=none too, and before --quiet takes effect. */
bool slurm_is_about_our_step(const char *line, size_t size) {
    static const char remark[] = "srun: cluster configuration lacks support for cpu binding\n";
    return size == strlen(remark) && !memcmp(line, remark, size);
}

int slurm_find_node(const struct job *job, const char *text) {
    const char *name = getenv("SLURMD_NODENAME");
    if (!name || strncmp(text, "slurm", strlen("slurm")) != 0) return -1;
    long component = strtol(text + strlen("slurm"), NULL, 10);
    for (int node = 0; node < job->hosts.count; node++)
        if (job->routes[node].component == component && !strcmp(job->routes[node].login, name))
            return node;
    return -1;
}

/* The number that ends a text such as "2" or "volta:2", or 0. */
static int count_in(const char *text) {
    if (!text) return 0;
    const char *end = text + strcspn(text, ","), *start = end;
    while (start > text && start[-1] >= '0' && start[-1] <= '9') start--;
    return start < end ? (int)MIN(strtol(start, NULL, 10), INT16_MAX) : 0;
}

int slurm_cpus_per_task(void) { return count_in(getenv("SLURM_CPUS_PER_TASK")); }

static const char *for_component(const struct strings *environment, const char *name,
                                 int component) {
    if (component == NO_COMPONENT) return environment_get(environment, name);
    char *full = format_text("%s_HET_GROUP_%d", name, component);
    const char *value = environment_get(environment, full);
    free(full);
    return value;
}

/* Tasks beyond the GPUs begin again at the first. */
static void narrow_devices(struct strings *environment, const char *name, int first, int count) {
    const char *all = environment_get(environment, name);
    struct strings devices = {0};
    strings_split(&devices, all ? all : "", ",");
    struct queue own = {0};
    for (int i = 0; i < MIN(count, devices.count); i++) {
        const char *device = devices.items[(first + i) % devices.count];
        queue_add(&own, device, strlen(device));
        queue_add(&own, ",", 1);
    }
    if (own.size) environment_set(environment, name, "%.*s", (int)own.size - 1, own.data);
    queue_clear(&own);
    strings_clear(&devices);
}

static void bind_gpus(struct strings *environment, int component, int local_rank) {
    const char *binding = for_component(environment, "SLURM_GPU_BIND", component);
    if (!binding) binding = for_component(environment, "SLURM_TRES_BIND", component);
    if (binding && strstr(binding, "none")) return;
    const char *resources = for_component(environment, "SLURM_TRES_PER_TASK", component);
    int each = count_in(for_component(environment, "SLURM_GPUS_PER_TASK", component));
    if (!each && resources) each = count_in(strstr(resources, "gpu"));
    int sharing = count_in(for_component(environment, "SLURM_NTASKS_PER_GPU", component));
    if (!each && !sharing) return;
    static const char *const names[] = {"CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES",
                                        "ZE_AFFINITY_MASK", "GPU_DEVICE_ORDINAL"};
    for (size_t i = 0; i < LENGTH_OF(names); i++)
        narrow_devices(environment, names[i], each ? local_rank * each : local_rank / sharing,
                       MAX(each, 1));
}

void slurm_describe_task(struct strings *environment, const struct job *job, int rank,
                         int local_rank) {
    int component = job->routes[job->node_of[rank]].component;
    const char *cpus = for_component(environment, "SLURM_CPUS_PER_TASK", component);
    if (cpus) environment_set(environment, "SLURM_CPUS_PER_TASK", "%s", cpus);
    environment_set(environment, "SLURM_PROCID", "%d", rank);
    environment_set(environment, "SLURM_LOCALID", "%d", local_rank);
    environment_set(environment, "SLURM_NODEID", "%d", job->node_of[rank]);
    environment_set(environment, "SLURM_NTASKS", "%d", job->tasks);
    environment_set(environment, "SLURM_NPROCS", "%d", job->tasks);
    bind_gpus(environment, component, local_rank);
}
