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
    static const char *const prefixes[] = {"SLURM_CPUS_PER_",      "SRUN_CPUS_PER_TASK",
                                           "SLURM_TRES_",          "SLURM_GPUS_PER_TASK",
                                           "SLURM_GPU_BIND",       "SLURM_GPUS=",
                                           "SLURM_GPUS_HET_",      "SLURM_NTASKS",
                                           "SLURM_NPROCS",         "SLURM_CPU_BIND",
                                           "SLURM_MEM_BIND",       "SLURM_HINT",
                                           "SLURM_EXACT",          "SLURM_EXCLUSIVE",
                                           "SLURM_DISTRIBUTION",   "SLURM_DIST_PLANESIZE",
                                           "SLURM_HOSTFILE",       "SLURM_WAIT",
                                           "SLURM_LABELIO",        "SLURM_UNBUFFEREDIO",
                                           "SLURM_STDOUTMODE",     "SLURM_STDERRMODE",
                                           "SRUN_OUTPUT",          "SRUN_ERROR",
                                           "SLURM_BCAST",          "SLURM_SRUN_MULTI",
                                           "SLURM_MPI_TYPE",       "SLURM_EXTERNAL_LAUNCHER",
                                           "SLURM_TASKS_PER_NODE", "SLURM_NNODES",
                                           "SLURM_JOB_NUM_NODES",  NULL};
    return begins_with_any(variable, prefixes);
}

/* Returns the number that ends a text such as "2" or "volta:2", or 0. */
static int count_in(const char *text) {
    if (!text) return 0;
    const char *end = text + strcspn(text, ","), *start = end;
    while (start > text && start[-1] >= '0' && start[-1] <= '9') start--;
    return start < end ? (int)MIN(strtol(start, NULL, 10), INT16_MAX) : 0;
}

static const char *for_component(const struct strings *environment, const char *name,
                                 int component) {
    if (component == NO_COMPONENT) return environment_get(environment, name);
    char *full = format_text("%s_HET_GROUP_%d", name, component);
    const char *value = environment_get(environment, full);
    free(full);
    return value;
}

int slurm_cpus_per_task(const struct strings *environment, int component) {
    return count_in(for_component(environment, "SLURM_CPUS_PER_TASK", component));
}

static int gpus_per_task(const struct strings *environment, int component) {
    const char *resources = for_component(environment, "SLURM_TRES_PER_TASK", component);
    int count = count_in(for_component(environment, "SLURM_GPUS_PER_TASK", component));
    return count || !resources ? count : count_in(strstr(resources, "gpu"));
}

static int tasks_per_gpu(const struct strings *environment, int component) {
    return count_in(for_component(environment, "SLURM_NTASKS_PER_GPU", component));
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

/* From Slurm 23.11 on, a step for an external launcher gets all that the job has on its nodes. In
 * earlier releases a step inherits the job's GPU counts unless it names a count itself, and a count
 * by socket gives it every GPU. */
void slurm_become_srun(const struct job *job, const struct rankset *nodes) {
    int component = job->routes[rankset_next(nodes, -1)].component;
    struct strings given = environment_of_process(), environment = {0}, command = {0};
    for (int i = 0; i < given.count; i++)
        if (!slurm_changes(given.items[i])) strings_add(&environment, "%s", given.items[i]);
    environment_put(&environment, "SLURM_EXTERNAL_LAUNCHER=1");
    environment_adopt(&environment);
    strings_split(&command,
                  "srun --ntasks-per-node=1 --overlap --cpu-bind=none --mpi=none --input=all "
                  "--export=ALL --quiet --kill-on-bad-exit=1",
                  " ");
    if (gpus_per_task(&given, component) || tasks_per_gpu(&given, component) ||
        count_in(for_component(&given, "SLURM_GPUS", component)))
        strings_add(&command, "--gpus-per-socket=1");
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

/* srun prints this even for --cpu-bind=none, and before --quiet takes effect. */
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

/* If there are more tasks than GPUs, the assignment wraps around. */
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
    int each = gpus_per_task(environment, component),
        sharing = tasks_per_gpu(environment, component);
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
