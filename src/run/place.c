#include "run/place.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "run/allocation.h"
#include "run/elf.h"
#include "run/hostfile.h"

/* A list of hosts serves one program, and those after it that name no hosts of their own. */
struct list {
    struct hosts hosts;
    int first, end;  /* is the range of those programs */
    bool is_made_up; /* its nodes are all on this machine */
    bool spreads;    /* tasks that do not just fill its slots are spread evenly, as by srun */
};

struct placer {
    struct job *job;
    const struct options *options;
    struct list *lists;
    int list_count;
    struct name_index nodes; /* by host_key */
    struct name_index names;
};

static void add_local_nodes(struct hosts *hosts, int count) {
    const char *own = own_host_name();
    if (count == 1) hosts_add(hosts, own, (struct attributes){0});
    for (int node = 0; count > 1 && node < count; node++) {
        char *name = format_text("%.*s-%d", (int)strcspn(own, "."), own, node);
        hosts_add(hosts, name, (struct attributes){0});
        free(name);
    }
}

static void read_default(struct list *list, int nodes) {
    enum allocation allocation = allocation_read(&list->hosts);
    list->is_made_up = allocation == ALLOCATION_NONE;
    list->spreads = allocation == ALLOCATION_SLURM || nodes;
    if (list->is_made_up) add_local_nodes(&list->hosts, MAX(nodes, 1));
    if (nodes > list->hosts.count)
        die(STATUS_USAGE, "%d nodes were asked for, and the allocation has %d", nodes,
            list->hosts.count);
    if (nodes) hosts_truncate(&list->hosts, nodes);
}

static void read_lists(struct placer *placer) {
    const struct options *options = placer->options;
    placer->lists = must(calloc((size_t)options->section_count, sizeof *placer->lists));
    for (int i = 0; i < options->section_count; i++) {
        const struct section *section = &options->sections[i];
        struct list *list = &placer->lists[placer->list_count];
        if (section->hosts) {
            hosts_add_list(&list->hosts, "--hosts", section->hosts, (struct attributes){0});
            hosts_settle(&list->hosts, "--hosts");
        } else if (section->hostfile) {
            hostfile_read(&list->hosts, "--hostfile", section->hostfile);
        } else if (i == 0) {
            read_default(list, options->nodes);
        }
        if (list->hosts.count) placer->lists[placer->list_count++].first = i;
        placer->lists[placer->list_count - 1].end = i + 1;
    }
}

/* srun is preferred even for hosts that the user named, if they all belong to the allocation. Many
 * clusters allow no ssh, and ssh would escape the job's limits. */
static bool prefers_slurm(struct placer *placer) {
    const struct section *first = placer->options->sections;
    bool is_named = first->hosts || first->hostfile || placer->list_count > 1;
    struct hosts allocation = {0};
    struct name_index index = {0};
    bool all = !(is_named && placer->options->ssh) && allocation_read_slurm(&allocation);
    for (int i = 0; i < allocation.count; i++)
        name_enter(&index, allocation.items[i].route.login, i);
    for (struct list *list = placer->lists; list < placer->lists + placer->list_count; list++) {
        for (int i = 0; all && i < list->hosts.count; i++) {
            struct route *route = &list->hosts.items[i].route;
            int found = name_find(&index, route->login);
            all = found >= 0 && !route->port &&
                  !strcmp(route->login, allocation.items[found].route.login);
            if (all && route->component == NO_COMPONENT)
                route->component = allocation.items[found].route.component;
        }
    }
    name_index_clear(&index);
    hosts_clear(&allocation);
    return all;
}

static void open_placer(struct placer *placer, struct job *job, const struct options *options) {
    *placer = (struct placer){job, .options = options};
    read_lists(placer);
    job->by_slurm = prefers_slurm(placer);
    job->one_machine = true;
    size_t entries = 0;
    for (struct list *list = placer->lists; list < placer->lists + placer->list_count; list++) {
        for (int i = 0; !job->by_slurm && i < list->hosts.count; i++)
            list->hosts.items[i].route.component = NO_COMPONENT;
        entries += (size_t)list->hosts.count;
    }
    job->routes = must(calloc(entries + 1, sizeof *job->routes));
    job->slots = must(calloc(entries + 1, sizeof *job->slots));
}

static void close_placer(struct placer *placer) {
    for (int i = 0; i < placer->list_count; i++) hosts_clear(&placer->lists[i].hosts);
    free(placer->lists);
    name_index_clear(&placer->names);
}

/* Entries for the same host make one node. Nodes that differ only in their port or component get
 * a number after the name, since MPI libraries tell nodes apart by name. */
static int node_of(struct placer *placer, const struct list *list, const struct route *route) {
    struct job *job = placer->job;
    char *key = host_key(route);
    int node = name_enter(&placer->nodes, key, job->hosts.count);
    free(key);
    if (node < job->hosts.count) return node;
    bool is_here = !job->by_slurm && host_is_this_machine(route);
    const char *name = is_here ? own_host_name() : host_name_of(route->login);
    char *unique = format_text("%s", name);
    for (int number = node; name_enter(&placer->names, unique, node) != node; number++) {
        free(unique);
        unique = format_text("%s-%d", name, number);
    }
    strings_add(&job->hosts, "%s", unique);
    free(unique);
    job->routes[node] = *route;
    job->routes[node].login = format_text("%s", is_here || list->is_made_up ? "" : route->login);
    job->one_machine &= !*job->routes[node].login;
    return node;
}

/* If any host has slots, each of the others gets one. Returns their total, or 0 if no host has
 * any. */
static int64_t settle_slots(struct hosts *hosts, const struct mapping *mapping,
                            const struct survey *survey) {
    bool any = mapping->per_node || survey;
    if (any) hosts_merge(hosts);
    for (int i = 0; i < hosts->count; i++) any |= hosts->items[i].slots > 0;
    int64_t total = 0;
    for (struct host *host = hosts->items; any && host < hosts->items + hosts->count; host++) {
        host->slots = mapping->per_node ? mapping->per_node : MAX(host->slots, 1);
        char *key = survey ? host_key(&host->route) : NULL;
        int node = survey ? name_find(&survey->nodes, key) : -1;
        if (node >= 0)
            host->slots = (int)MIN((int64_t)mapping->binding.run * survey->parts[node],
                                   CONVENE_MEMBERS_MAX + 1);
        free(key);
        total += host->slots;
    }
    return total;
}

/* Leaves the index of each task's entry in `entries`. */
static void deal(const struct hosts *hosts, bool cyclic, bool by_slots, int *entries, int tasks) {
    int count = hosts->count;
    int *dealt = must(calloc((size_t)count, sizeof *dealt));
    for (int task = 0, round = 0, filled = 0; task < tasks; round++) {
        int before = task;
        bool within_slots = filled < count && by_slots;
        for (int i = 0; i < count && task < tasks; i++) {
            const struct host *host = &hosts->items[i];
            int wanted = by_slots ? host->slots : tasks / count + (i < tasks % count);
            if (cyclic) wanted = !within_slots || round < host->slots;
            if (host->most) wanted = MIN(wanted, host->most - dealt[i]);
            wanted = MIN(wanted, tasks - task);
            dealt[i] += wanted;
            filled += by_slots && round + 1 == host->slots;
            while (wanted-- > 0) entries[task++] = i;
        }
        if (task == before)
            die(STATUS_USAGE, "the hosts' max_slots allow %d tasks, not %d", task, tasks);
    }
    free(dealt);
}

/* A program without -n fills its list of hosts if it has that to itself, and otherwise has one
 * task. */
static void count_tasks(struct placer *placer, const struct list *list, int64_t slots) {
    struct job *job = placer->job;
    for (int i = list->first; i < list->end; i++) {
        int64_t tasks = placer->options->sections[i].tasks;
        if (!tasks) tasks = list->end - list->first > 1 ? 1 : slots ? slots : list->hosts.count;
        if (tasks > CONVENE_MEMBERS_MAX - job->tasks)
            die(STATUS_USAGE, "the job would have more than %d tasks; see -n", CONVENE_MEMBERS_MAX);
        job->apps[i] = (struct app){job->tasks, .tasks = (int)tasks};
        job->tasks += (int)tasks;
    }
}

static void place_list(struct placer *placer, struct list *list, const struct survey *survey) {
    struct job *job = placer->job;
    const struct options *options = placer->options;
    struct hosts *hosts = &list->hosts;
    int64_t slots = settle_slots(hosts, &options->mapping, survey);
    int first = job->tasks;
    count_tasks(placer, list, slots);
    int tasks = job->tasks - first;
    if (first == 0 && options->nodes > tasks)
        die(STATUS_USAGE, "%d nodes need at least as many tasks, not %d", options->nodes, tasks);
    bool spreads = list->spreads && !options->mapping.per_node && !survey && tasks != slots;

    job->node_of = must(reallocarray(job->node_of, (size_t)job->tasks, sizeof *job->node_of));
    int *nodes = job->node_of + first;
    deal(hosts, options->mapping.cyclic, slots && !spreads, nodes, tasks);
    for (int task = 0, last = -1; task < tasks; task++) {
        int entry = nodes[task];
        nodes[task] =
            entry == last ? nodes[task - 1] : node_of(placer, list, &hosts->items[entry].route);
        last = entry;
    }
}

/* A daemon on every host would slow a small job down, and make it depend on hosts that it does not
 * need. So only a job that is known to spawn gets them. */
static bool may_spawn(const struct job *job, const struct options *options) {
    if (!options->mpi) return false;
    if (options->universe) return options->universe == ALL_SLOTS || options->universe > job->tasks;
    struct strings files = {0};
    for (int i = 0; i < options->section_count; i++) {
        const char *directory = options->sections[i].directory;
        if (!directory) directory = options->sections[0].directory;
        elf_find_programs(directory ? directory : "", &options->sections[i].command, &files);
    }
    bool may = false;
    for (int i = 0; i < files.count && !may; i++)
        may = elf_mentions(files.items[i], "MPI_Comm_spawn") ||
              elf_mentions(files.items[i], "PMIx_Spawn");
    strings_clear(&files);
    return may;
}

/* A host has one slot unless it was given more, and this machine has one for each processor. */
static void settle_universe(struct placer *placer) {
    struct job *job = placer->job;
    int busy = job->hosts.count, spawns = -1;
    int64_t total = 0;
    for (struct list *list = placer->lists; list < placer->lists + placer->list_count; list++) {
        for (const struct host *host = list->hosts.items;
             host < list->hosts.items + list->hosts.count; host++) {
            char *key = host_key(&host->route);
            bool is_spare = name_find(&placer->nodes, key) < 0;
            free(key);
            if (is_spare && spawns < 0) spawns = may_spawn(job, placer->options);
            if (is_spare && !spawns) continue;
            int *slots = &job->slots[node_of(placer, list, &host->route)];
            *slots = MIN(*slots + MAX(host->slots, 1), UINT16_MAX);
            total += MAX(host->slots, 1);
        }
    }
    job->spare_nodes = job->hosts.count - busy;
    cpu_set_t cpus;
    if (job->one_machine && !placer->lists->hosts.items->slots &&
        sched_getaffinity(0, sizeof cpus, &cpus) == 0)
        total = MAX(total, CPU_COUNT(&cpus));
    if (placer->options->universe > 0) total = placer->options->universe;
    job->universe = (int)MIN(MAX(total, job->tasks), CONVENE_MEMBERS_MAX);
}

void place(struct job *job, const struct options *options, const struct survey *survey) {
    struct placer placer;
    open_placer(&placer, job, options);
    job->app_count = options->section_count;
    job->apps = must(calloc((size_t)job->app_count, sizeof *job->apps));
    for (int i = 0; i < placer.list_count; i++) place_list(&placer, &placer.lists[i], survey);
    settle_universe(&placer);
    name_index_clear(&placer.nodes);
    close_placer(&placer);
}

void place_everywhere(struct job *job, const struct options *options, struct name_index *nodes) {
    struct placer placer;
    open_placer(&placer, job, options);
    for (struct list *list = placer.lists; list < placer.lists + placer.list_count; list++)
        for (int i = 0; i < list->hosts.count; i++)
            node_of(&placer, list, &list->hosts.items[i].route);
    job->tasks = job->hosts.count;
    job->node_of = must(calloc((size_t)job->tasks + 1, sizeof *job->node_of));
    for (int rank = 0; rank < job->tasks; rank++) job->node_of[rank] = rank;
    job->app_count = 1;
    job->apps = must(calloc(1, sizeof *job->apps));
    job->apps->tasks = job->tasks;
    *nodes = placer.nodes;
    close_placer(&placer);
}

void place_print(const struct job *job, FILE *stream) {
    struct pool *pool = open_pool();
    struct rankset *sets = must(calloc((size_t)job->hosts.count, sizeof *sets));
    for (int node = 0; node < job->hosts.count; node++) sets[node].pool = pool;
    for (int rank = 0; rank < job->tasks; rank++) rankset_add(&sets[job->node_of[rank]], rank);
    for (int node = 0; node < job->hosts.count; node++) {
        const struct route *route = &job->routes[node];
        char *ranks = format_ranks(&sets[node]);
        fputs(*route->login ? route->login : job->hosts.items[node], stream);
        if (route->port) fprintf(stream, " port=%d", route->port);
        fprintf(stream, " %s\n", rankset_is_empty(&sets[node]) ? "spare" : ranks);
        free(ranks);
        rankset_clear(&sets[node]);
    }
    free(sets);
    pool_close(pool);
}
