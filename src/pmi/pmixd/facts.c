/* Tells libpmix what the PMIx standard requires about a session, a job, its programs, its nodes and
 * its tasks. Some releases of libpmix derive part of it from the node and process maps, and others
 * do not. */
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "pmi/pmixd/pmixd.h"

/* This holds a job's ranks, sorted by member and then by rank. */
struct layout {
    const struct job *job;
    int *starts; /* says where each member's ranks begin, and then where all end */
    int *ranks;
    int *places; /* gives each rank's index among those of its member */
};

/* This counts the tasks that the earlier jobs have on each member. */
static int *earlier;

static struct layout make_layout(const struct job *job) {
    struct layout layout = {job, must(calloc((size_t)setup.members + 2, sizeof(int))),
                            must(calloc((size_t)job->size, sizeof(int))),
                            must(calloc((size_t)job->size, sizeof(int)))};
    for (int rank = 0; rank < job->size; rank++)
        layout.places[rank] = layout.starts[job->members[rank] + 2]++;
    for (int member = 2; member <= setup.members; member++)
        layout.starts[member] += layout.starts[member - 1];
    for (int rank = 0; rank < job->size; rank++)
        layout.ranks[layout.starts[job->members[rank] + 1]++] = rank;
    return layout;
}

static int count_on(const struct layout *layout, int member) {
    return layout->starts[member + 1] - layout->starts[member];
}

static void write_item(struct writer *text, bool is_first, char separator, const char *item) {
    if (!is_first) write_u8(text, (uint8_t)separator);
    write_raw(text, item, strlen(item));
}

static void write_ranks(struct writer *text, const struct layout *layout, int member) {
    for (int i = 0; i < count_on(layout, member); i++) {
        char rank[16];
        snprintf(rank, sizeof rank, "%d", layout->ranks[layout->starts[member] + i]);
        write_item(text, i == 0, ',', rank);
    }
}

static const char *end_text(struct writer *text) {
    write_u8(text, 0);
    return must(text->failed ? NULL : text->bytes.data);
}

static void add_written(struct list *list, const char *key, struct writer *text) {
    list_add(list, key, end_text(text), PMIX_STRING);
    slice_drop(&text->bytes);
}

static void add_map(struct list *list, const char *key, struct writer *text,
                    pmix_status_t (*generate)(const char *, char **)) {
    char *map = NULL;
    generate(end_text(text), &map);
    list_add(list, key, must(map), PMIX_REGEX);
    free(map);
    slice_drop(&text->bytes);
}

static void add_maps(struct list *list, const struct layout *layout) {
    struct writer hosts = scratch(), ranks = scratch();
    int nodes = 0;
    for (int member = 0; member < setup.members; member++) {
        if (!count_on(layout, member)) continue;
        write_item(&hosts, nodes == 0, ',', setup.hosts[member]);
        write_item(&ranks, nodes++ == 0, ';', "");
        write_ranks(&ranks, layout, member);
    }
    list_add_number(list, PMIX_NUM_NODES, nodes, PMIX_UINT32);
    add_map(list, PMIX_NODE_MAP, &hosts, PMIx_generate_regex);
    add_map(list, PMIX_PROC_MAP, &ranks, PMIx_generate_ppn);
}

static void add_folder(struct list *list, const char *key, const char *kind, int number) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s.%d", setup.folder, kind, number);
    mkdir(path, 0700);
    list_add(list, key, path, PMIX_STRING);
}

static void add_job(struct list *list, const struct job *job) {
    list_add_number(list, PMIX_SESSION_ID, 0, PMIX_UINT32);
    list_add_number(list, PMIX_UNIV_SIZE, MAX(setup.universe, job->size), PMIX_UINT32);
    list_add(list, PMIX_TMPDIR, setup.folder, PMIX_STRING);
    list_add(list, PMIX_TDIR_RMCLEAN, &(bool){true}, PMIX_BOOL);
    list_add(list, PMIX_SERVER_NSPACE, SERVER_NAME, PMIX_STRING);
    list_add_number(list, PMIX_SERVER_RANK, setup.own, PMIX_PROC_RANK);
    list_add(list, PMIX_NSPACE, job->name, PMIX_STRING);
    list_add(list, PMIX_JOBID, job->name, PMIX_STRING);
    list_add_number(list, PMIX_JOB_SIZE, job->size, PMIX_UINT32);
    list_add_number(list, PMIX_MAX_PROCS, job->size, PMIX_UINT32);
    list_add_number(list, PMIX_JOB_NUM_APPS, job->programs->program_count, PMIX_UINT32);
    list_add_number(list, PMIX_NPROC_OFFSET, job->first, PMIX_PROC_RANK);
    add_folder(list, PMIX_NSDIR, "job", job->first);
    if (job->parent < 0) return;
    pmix_proc_t parent = jobs_proc(job->parent);
    list_add(list, PMIX_PARENT_ID, &parent, PMIX_PROC);
    list_add(list, PMIX_SPAWNED, &(bool){true}, PMIX_BOOL);
}

static void add_program(struct list *job_list, const convene_pmi_program *program, int index,
                        int first) {
    struct list *list = list_new();
    list_add_number(list, PMIX_APPNUM, index, PMIX_UINT32);
    list_add_number(list, PMIX_APP_SIZE, program->tasks, PMIX_UINT32);
    list_add_number(list, PMIX_MAX_PROCS, program->tasks, PMIX_UINT32);
    list_add_number(list, PMIX_APPLDR, first, PMIX_PROC_RANK);
    if (program->directory) list_add(list, PMIX_WDIR, program->directory, PMIX_STRING);
    if (program->set) list_add(list, PMIX_PSET_NAME, program->set, PMIX_STRING);
    struct writer words = scratch();
    for (int i = 0; program->command[i]; i++) write_item(&words, i == 0, ' ', program->command[i]);
    if (program->command[0]) add_written(list, PMIX_APP_ARGV, &words);
    list_add_list(job_list, PMIX_APP_INFO_ARRAY, list);
}

/* Lists this member's tasks of all jobs that have not exited. */
static void add_neighbours(struct list *list) {
    struct writer procs = scratch();
    for (const struct job *job = jobs_newest(); job; job = job->older) {
        for (int i = 0; i < job->local_count; i++) {
            if (job->locals[i].has_exited) continue;
            pmix_proc_t proc = job_proc(job, (pmix_rank_t)(job->locals[i].number - job->first));
            write_raw(&procs, &proc, sizeof proc);
        }
    }
    size_t count = procs.bytes.size / sizeof(pmix_proc_t);
    list_add_procs(list, PMIX_LOCAL_PROCS, must(procs.failed ? NULL : procs.bytes.data), count);
    slice_drop(&procs.bytes);
    cpu_set_t cpus;
    if (sched_getaffinity(0, sizeof cpus, &cpus) == 0 && count > (size_t)CPU_COUNT(&cpus))
        list_add(list, "pmix.ndosub", &(bool){true}, PMIX_BOOL); /* PMIX_NODE_OVERSUBSCRIBED */
}

static void add_node(struct list *job_list, const struct layout *layout, int member) {
    struct list *list = list_new();
    list_add(list, PMIX_HOSTNAME, setup.hosts[member], PMIX_STRING);
    list_add_number(list, PMIX_NODEID, member, PMIX_UINT32);
    list_add_number(list, PMIX_LOCAL_SIZE, count_on(layout, member), PMIX_UINT32);
    list_add_number(list, PMIX_NODE_SIZE, earlier[member] + count_on(layout, member), PMIX_UINT32);
    list_add_number(list, PMIX_LOCALLDR, layout->ranks[layout->starts[member]], PMIX_PROC_RANK);
    struct writer peers = scratch();
    write_ranks(&peers, layout, member);
    add_written(list, PMIX_LOCAL_PEERS, &peers);
    if (member == setup.own) add_neighbours(list);
    list_add_list(job_list, PMIX_NODE_INFO_ARRAY, list);
}

/* A locality begins with the task's packages. */
static bool share_package(const char *locality, const char *other) {
    size_t size = strcspn(locality, ":");
    return size == strcspn(other, ":") && memcmp(locality, other, size) == 0;
}

static void add_local(struct list *list, const struct job *job, int index) {
    const struct local *local = &job->locals[index];
    int package_rank = 0;
    for (int i = 0; i < index; i++)
        package_rank += share_package(job->locals[i].locality, local->locality);
    list_add_number(list, PMIX_PACKAGE_RANK, package_rank, PMIX_UINT16);
    list_add(list, PMIX_LOCALITY_STRING, *local->locality ? local->locality : NULL, PMIX_STRING);
    add_folder(list, PMIX_PROCDIR, "task", local->number);
    if (!*local->cpus) return;
    struct writer cpus = scratch();
    write_item(&cpus, true, 0, "hwloc");
    write_item(&cpus, false, ':', local->cpus);
    add_written(list, PMIX_CPUSET, &cpus);
}

static void add_task(struct list *list, const struct layout *layout, int rank, int program,
                     int first) {
    const struct job *job = layout->job;
    int member = job->members[rank];
    list_add_number(list, PMIX_RANK, rank, PMIX_PROC_RANK);
    list_add_number(list, PMIX_GLOBAL_RANK, job->first + rank, PMIX_PROC_RANK);
    list_add_number(list, PMIX_APPNUM, program, PMIX_UINT32);
    list_add_number(list, PMIX_APP_RANK, rank - first, PMIX_PROC_RANK);
    list_add_number(list, PMIX_NODEID, member, PMIX_UINT32);
    list_add(list, PMIX_HOSTNAME, setup.hosts[member], PMIX_STRING);
    list_add_number(list, PMIX_LOCAL_RANK, layout->places[rank], PMIX_UINT16);
    list_add_number(list, PMIX_NODE_RANK, earlier[member] + layout->places[rank], PMIX_UINT16);
    list_add_number(list, PMIX_REINCARNATION, 0, PMIX_UINT32);
    list_add(list, PMIX_SPAWNED, &(bool){job->parent >= 0}, PMIX_BOOL);
    const char *set = job->programs->programs[program].set;
    if (set) list_add(list, PMIX_PSET_NAMES, set, PMIX_STRING);
    if (job->parent < 0) return;
    pmix_proc_t parent = jobs_proc(job->parent);
    list_add(list, PMIX_PARENT_ID, &parent, PMIX_PROC);
}

static void add_programs(struct list *job_list, const struct layout *layout) {
    const struct job *job = layout->job;
    for (int index = 0, rank = 0; index < job->programs->program_count; index++) {
        const convene_pmi_program *program = &job->programs->programs[index];
        add_program(job_list, program, index, rank);
        for (int first = rank; rank < first + program->tasks; rank++) {
            struct list *list = list_new();
            add_task(list, layout, rank, index, first);
            if (job->members[rank] == setup.own) add_local(list, job, layout->places[rank]);
            list_add_list(job_list, PMIX_PROC_DATA, list);
        }
    }
}

static pmix_status_t plain(pmix_status_t status) {
    return status == PMIX_OPERATION_SUCCEEDED ? PMIX_SUCCESS : status;
}

pmix_status_t facts_register(const struct job *job) {
    if (!earlier) earlier = must(calloc((size_t)setup.members, sizeof *earlier));
    struct layout layout = make_layout(job);
    struct list *list = list_new();
    add_job(list, job);
    add_maps(list, &layout);
    for (int member = 0; member < setup.members; member++)
        if (count_on(&layout, member)) add_node(list, &layout, member);
    add_programs(list, &layout);
    for (int member = 0; member < setup.members; member++)
        earlier[member] += count_on(&layout, member);
    free(layout.starts);
    free(layout.ranks);
    free(layout.places);

    pmix_proc_t proc = job_proc(job, 0);
    pmix_status_t status = plain(PMIx_server_register_nspace(proc.nspace, job->local_count,
                                                             list->items, list->count, NULL, NULL));
    list_free(list);
    for (int i = 0; status == PMIX_SUCCESS && i < job->local_count; i++) {
        proc.rank = (pmix_rank_t)(job->locals[i].number - job->first);
        status = plain(PMIx_server_register_client(&proc, setup.uid, setup.gid, NULL, NULL, NULL));
    }
    return status;
}
