#include "run/allocation.h"

#include <stdlib.h>

#include "run/hostfile.h"

enum { MOST_COMPONENTS = 128 };

static const char *value_of(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

/* Slurm writes one count for each node, as in "2(x3),1". */
static bool take_slurm_counts(struct host *hosts, int count, const char *text) {
    for (int node = 0; text && *text;) {
        char *end;
        long slots = strtol(text, &end, 10), times = 1;
        if (!strncmp(end, "(x", 2)) times = strtol(end + 2, &end, 10);
        if (slots < 1 || slots > CONVENE_MEMBERS_MAX || times > count - node) return false;
        while (times-- > 0) hosts[node++].slots = (int)slots;
        text = end + strspn(end, "),");
        if (!*text) return node == count;
    }
    return false;
}

static bool add_component(struct hosts *hosts, int component) {
    char *suffix =
        component == NO_COMPONENT ? format_text("%s", "") : format_text("_HET_GROUP_%d", component);
    char *nodes = format_text("SLURM_JOB_NODELIST%s", suffix);
    char *counts = format_text("SLURM_TASKS_PER_NODE%s", suffix);
    int first = hosts->count;
    if (value_of(nodes)) hosts_add_list(hosts, nodes, value_of(nodes), (struct attributes){0});
    int count = hosts->count - first;
    bool has_counts = count && take_slurm_counts(hosts->items + first, count, getenv(counts));
    for (int i = first; i < hosts->count; i++) {
        hosts->items[i].route.component = component;
        if (!has_counts) hosts->items[i].slots = 0;
    }
    free(counts);
    free(nodes);
    free(suffix);
    return count;
}

/* For a heterogeneous allocation, salloc sets only variables that name a component. */
bool allocation_read_slurm(struct hosts *hosts) {
    int component = 0;
    while (component < MOST_COMPONENTS && add_component(hosts, component)) component++;
    return component || (value_of("SLURM_JOB_ID") && add_component(hosts, NO_COMPONENT));
}

/* LSF writes each host and then its slots, as in "a 4 b 2". */
static void add_pairs(struct hosts *hosts, const char *name) {
    struct strings words = {0};
    strings_split(&words, getenv(name), " ");
    if (words.count % 2) die(STATUS_USAGE, "%s: the last host has no number of slots", name);
    for (int i = 0; i < words.count; i += 2)
        hosts_add_list(hosts, name, words.items[i],
                       (struct attributes){.slots = host_slots_of(name, words.items[i + 1])});
    strings_clear(&words);
    hosts_settle(hosts, name);
}

enum allocation allocation_read(struct hosts *hosts) {
    if (allocation_read_slurm(hosts)) return ALLOCATION_SLURM;
    static const char *const files[] = {"PBS_NODEFILE", "PE_HOSTFILE", "LSB_DJOB_HOSTFILE", NULL};
    const char *const *file = files;
    while (*file && !value_of(*file)) file++;
    if (value_of("LSB_MCPU_HOSTS"))
        add_pairs(hosts, "LSB_MCPU_HOSTS");
    else if (*file)
        hostfile_read(hosts, *file, value_of(*file));
    hosts_merge(hosts);
    return hosts->count ? ALLOCATION_OTHER : ALLOCATION_NONE;
}
