#include "run/binding.h"

#include <errno.h>
#include <hwloc.h>
#include <hwloc/glibc-sched.h>
#include <strings.h>
#include <sys/sysinfo.h>

#include "base/util.h"

static const struct {
    const char *name, *alias;
    hwloc_obj_type_t type;
} levels[LEVEL_COUNT] = {[LEVEL_NONE] = {"none", "none", HWLOC_OBJ_MACHINE},
                         [LEVEL_HWTHREAD] = {"hwthread", "thread", HWLOC_OBJ_PU},
                         [LEVEL_CORE] = {"core", "cores", HWLOC_OBJ_CORE},
                         [LEVEL_L1] = {"l1cache", "l1dcache", HWLOC_OBJ_L1CACHE},
                         [LEVEL_L2] = {"l2cache", "l2ucache", HWLOC_OBJ_L2CACHE},
                         [LEVEL_L3] = {"l3cache", "l3ucache", HWLOC_OBJ_L3CACHE},
                         [LEVEL_NUMA] = {"numa", "numanode", HWLOC_OBJ_NUMANODE},
                         [LEVEL_SOCKET] = {"socket", "package", HWLOC_OBJ_PACKAGE},
                         [LEVEL_MACHINE] = {"machine", "board", HWLOC_OBJ_MACHINE}};

struct machine {
    hwloc_topology_t topology;
    hwloc_bitmap_t allowed;
};

struct part {
    hwloc_bitmap_t cpus; /* are its allowed CPUs, and never empty */
    unsigned number;
    int first, units, taken; /* its cores or hardware threads, once tasks are mapped to it */
};

struct parts {
    struct part *items;
    int count;
};

enum level level_named(const char *name) {
    for (int level = LEVEL_NONE; level < LEVEL_COUNT; level++)
        if (!strcasecmp(name, levels[level].name) || !strcasecmp(name, levels[level].alias))
            return (enum level)level;
    return LEVEL_DEFAULT;
}

/* Turns off hwloc's plugins, which find only devices, and its x86 component, which runs on each
 * processor in turn for details. Either would take longer than the whole launch. */
static void open_machine(struct machine *machine) {
    bool is_ours = !getenv("HWLOC_PLUGINS_PATH") && setenv("HWLOC_PLUGINS_PATH", "", 1) == 0;
    machine->allowed = must(hwloc_bitmap_alloc());
    must(hwloc_topology_init(&machine->topology) == 0 ? machine : NULL);
    hwloc_topology_set_components(machine->topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST,
                                  "x86");
    if (hwloc_topology_load(machine->topology) != 0 ||
        hwloc_get_cpubind(machine->topology, machine->allowed, HWLOC_CPUBIND_THREAD) != 0)
        die(STATUS_LAUNCHER, "cannot list the processors of %s: %s; --bind-to none does without",
            own_host_name(), strerror(errno));
    if (is_ours) unsetenv("HWLOC_PLUGINS_PATH");
}

static void close_machine(struct machine *machine) {
    hwloc_bitmap_free(machine->allowed);
    hwloc_topology_destroy(machine->topology);
}

/* Two kinds of memory beside the same cores are two NUMA nodes to hwloc, but count as one part
 * here. */
static struct parts list_parts(const struct machine *machine, enum level level) {
    int count = MAX(hwloc_get_nbobjs_by_type(machine->topology, levels[level].type), 0);
    if (!count && level == LEVEL_CORE) return list_parts(machine, LEVEL_HWTHREAD);
    struct parts parts = {must(calloc((size_t)count + 1, sizeof *parts.items)), 0};
    hwloc_bitmap_t left = must(hwloc_bitmap_dup(machine->allowed));
    for (unsigned i = 0; i < (unsigned)count; i++) {
        hwloc_obj_t object = hwloc_get_obj_by_type(machine->topology, levels[level].type, i);
        if (!hwloc_bitmap_intersects(object->cpuset, left)) continue;
        struct part *part = &parts.items[parts.count++];
        *part = (struct part){must(hwloc_bitmap_alloc()), .number = i};
        hwloc_bitmap_and(part->cpus, object->cpuset, left);
        hwloc_bitmap_andnot(left, left, part->cpus);
    }
    hwloc_bitmap_free(left);
    return parts;
}

static void free_parts(struct parts parts) {
    for (int i = 0; i < parts.count; i++) hwloc_bitmap_free(parts.items[i].cpus);
    free(parts.items);
}

static int count_parts(const struct machine *machine, enum level level) {
    struct parts parts = list_parts(machine, level);
    free_parts(parts);
    return parts.count;
}

int binding_count(enum level level) {
    struct machine machine;
    open_machine(&machine);
    int count = count_parts(&machine, level);
    close_machine(&machine);
    return count;
}

static char *list_text(hwloc_const_bitmap_t set) {
    char *text;
    return must(hwloc_bitmap_list_asprintf(&text, set) < 0 ? NULL : text);
}

/* Returns a text such as "cores 0-3". */
static char *name_parts(const struct machine *machine, enum level level, hwloc_bitmap_t cpus) {
    struct parts parts = list_parts(machine, level);
    hwloc_bitmap_t numbers = must(hwloc_bitmap_alloc());
    for (int i = 0; i < parts.count; i++)
        if (hwloc_bitmap_intersects(parts.items[i].cpus, cpus))
            hwloc_bitmap_set(numbers, parts.items[i].number);
    char *list = list_text(numbers);
    char *text = format_text("%s%s %s", levels[level].name,
                             hwloc_bitmap_weight(numbers) > 1 ? "s" : "", list);
    free(list);
    hwloc_bitmap_free(numbers);
    free_parts(parts);
    return text;
}

static char *describe_locality(const struct machine *machine, hwloc_const_bitmap_t cpus) {
    static const char *const tags[LEVEL_COUNT] = {
        [LEVEL_HWTHREAD] = "HT", [LEVEL_CORE] = "CR", [LEVEL_L1] = "L1",    [LEVEL_L2] = "L2",
        [LEVEL_L3] = "L3",       [LEVEL_NUMA] = "NM", [LEVEL_SOCKET] = "SK"};
    char *text = NULL;
    for (int level = LEVEL_SOCKET; level >= LEVEL_HWTHREAD; level--) {
        hwloc_bitmap_t numbers = must(hwloc_bitmap_alloc());
        for (hwloc_obj_t part = NULL; (part = hwloc_get_next_obj_covering_cpuset_by_type(
                                           machine->topology, cpus, levels[level].type, part));)
            hwloc_bitmap_set(numbers, part->logical_index);
        char *list = list_text(numbers), *before = text;
        if (*list) {
            text = format_text("%s%s%s%s", text ? text : "", text ? ":" : "", tags[level], list);
            free(before);
        }
        free(list);
        hwloc_bitmap_free(numbers);
    }
    return text;
}

static void fill_affinity(const struct machine *machine, hwloc_bitmap_t cpus, bool describes,
                          struct affinity *affinity) {
    affinity->cpus = list_text(cpus);
    affinity->locality = describe_locality(machine, cpus);
    if (describes) {
        char *sockets = name_parts(machine, LEVEL_SOCKET, cpus);
        char *cores = name_parts(machine, LEVEL_CORE, cpus);
        affinity->parts = format_text("%s, %s", sockets, cores);
        free(sockets);
        free(cores);
    }
    if (!hwloc_topology_is_thissystem(machine->topology)) return; /* as with HWLOC_SYNTHETIC */
    size_t count = (size_t)hwloc_bitmap_last(cpus) + 1;
    affinity->set = must(CPU_ALLOC(count));
    affinity->size = CPU_ALLOC_SIZE(count);
    hwloc_cpuset_to_glibc_sched_affinity(machine->topology, cpus, affinity->set, affinity->size);
}

/* A part's cores or hardware threads are consecutive in hwloc's order. */
static void find_units(struct parts *parts, const struct parts *units) {
    for (struct part *part = parts->items; part < parts->items + parts->count; part++)
        for (int i = 0; i < units->count; i++)
            if (hwloc_bitmap_intersects(part->cpus, units->items[i].cpus) && !part->units++)
                part->first = i;
}

/* Returns the first part from `index` on that has room, or else `index` itself. */
static int next_with_room(const struct parts *parts, int index, int width) {
    for (int i = 0; i < parts->count; i++) {
        const struct part *part = &parts->items[(index + i) % parts->count];
        if (part->taken + width <= part->units) return (index + i) % parts->count;
    }
    return index % parts->count;
}

static void take_units(struct part *part, const struct parts *units, int width,
                       const struct parts *bound, hwloc_bitmap_t cpus) {
    hwloc_bitmap_zero(cpus);
    for (int i = 0; i < width; i++)
        hwloc_bitmap_or(cpus, cpus, units->items[part->first + part->taken++ % part->units].cpus);
    for (int i = 0; i < bound->count; i++)
        if (hwloc_bitmap_intersects(cpus, bound->items[i].cpus))
            hwloc_bitmap_or(cpus, cpus, bound->items[i].cpus);
}

static enum level unit_of(const struct binding *binding) {
    bool threads = binding->map == LEVEL_HWTHREAD || binding->bind == LEVEL_HWTHREAD;
    return threads ? LEVEL_HWTHREAD : LEVEL_CORE;
}

/* Applies Open MPI's defaults. One or two tasks get a core each, and more get the NUMA nodes in
 * turn. */
static void settle(struct binding *binding, int job_tasks, int tasks, int units) {
    enum level unit = unit_of(binding);
    if (binding->shares_all && !binding->map && !binding->bind && !binding->width)
        binding->width = MAX(units / tasks, 1);
    if (!binding->bind && binding->width) binding->bind = unit;
    if (!binding->bind && binding->map != LEVEL_MACHINE) binding->bind = binding->map;
    if (!binding->bind) binding->bind = job_tasks <= 2 ? LEVEL_CORE : LEVEL_NUMA;
    if (!binding->map) binding->map = binding->bind;
    if (binding->map <= unit) binding->map = LEVEL_MACHINE;
    binding->run = MAX(binding->run, 1);
    binding->width = MAX(binding->width, 1);
}

static int assign(const struct machine *machine, const struct binding *binding,
                  const struct parts *units, struct affinity *affinities, int tasks,
                  convene_error *error) {
    struct parts mapped = list_parts(machine, binding->map);
    struct parts bound = list_parts(machine, binding->bind);
    find_units(&mapped, units);
    int status = CONVENE_OK;
    if (!mapped.count || !bound.count)
        status = error_set(error, CONVENE_EINVAL, "this machine has no %s",
                           levels[mapped.count ? binding->bind : binding->map].name);
    hwloc_bitmap_t cpus = must(hwloc_bitmap_alloc());
    for (int task = 0, index = -1; status == CONVENE_OK && task < tasks; task++) {
        if (task % binding->run == 0) index = next_with_room(&mapped, index + 1, binding->width);
        struct part *part = &mapped.items[index];
        if (binding->width > part->units)
            status = error_set(error, CONVENE_EINVAL, "each is to have %d %ss, and the %s has %d",
                               binding->width, levels[unit_of(binding)].name,
                               levels[binding->map].name, part->units);
        if (status != CONVENE_OK) break;
        take_units(part, units, binding->width, &bound, cpus);
        fill_affinity(machine, cpus, binding->report, &affinities[task]);
    }
    hwloc_bitmap_free(cpus);
    free_parts(mapped);
    free_parts(bound);
    return status;
}

struct affinity *binding_plan(const struct binding *wanted, int job_tasks, int tasks,
                              convene_error *error) {
    struct affinity *affinities = must(calloc((size_t)tasks, sizeof *affinities));
    bool is_asked_for = wanted->bind || wanted->width;
    if (wanted->bind == LEVEL_NONE || (!is_asked_for && !wanted->report && tasks > get_nprocs()))
        return affinities;
    struct machine machine;
    open_machine(&machine);
    struct parts units = list_parts(&machine, unit_of(wanted));
    struct binding binding = *wanted;
    settle(&binding, job_tasks, tasks, units.count);
    int status = CONVENE_OK;
    if (is_asked_for || tasks <= units.count)
        status = assign(&machine, &binding, &units, affinities, tasks, error);
    free_parts(units);
    close_machine(&machine);
    if (status == CONVENE_OK) return affinities;
    free(affinities);
    return NULL;
}
