#include "pmi/layout.h"

#include <stdio.h>

static bool programs_add_up(const struct pmi_layout *layout) {
    int64_t sum = 0;
    for (int i = 0; layout->programs && i < layout->program_count; i++) {
        if (layout->programs[i].tasks < 1) return false;
        sum += layout->programs[i].tasks;
    }
    return !layout->program_count || sum == layout->tasks;
}

int pmi_layout_check(const struct pmi_layout *layout, int first, const convene_group *group,
                     convene_error *error) {
    if (layout->tasks < 1)
        return error_set(error, CONVENE_EINVAL, "a job cannot have %d tasks", layout->tasks);
    if (layout->tasks > CONVENE_MEMBERS_MAX - first)
        return error_set(error, CONVENE_ELIMIT,
                         "a job and those that it spawns cannot have more than %d tasks",
                         CONVENE_MEMBERS_MAX);
    if (!programs_add_up(layout))
        return error_set(error, CONVENE_EINVAL,
                         "each program needs a task, and together they need the job's %d",
                         layout->tasks);
    for (int rank = 0, size = convene_size(group); rank < layout->tasks; rank++)
        if (layout->members[rank] < 0 || layout->members[rank] >= size)
            return error_set(error, CONVENE_EINVAL, "task %d is on member %d of a group of %d",
                             first + rank, layout->members[rank], size);
    return CONVENE_OK;
}

int pmi_subgroup(convene_group *group, const struct rankset *members, uint32_t tag,
                 convene_group **subgroup) {
    int count = 0;
    int *ranks = pool_alloc(members->pool, (size_t)rankset_count(members) * sizeof *ranks);
    int status = CONVENE_ENOMEM;
    if (ranks && !members->failed) {
        RANKSET_EACH (member, members) ranks[count++] = member;
        status = convene_subgroup_of(group, ranks, count, tag, subgroup);
    }
    pool_free(ranks);
    return status;
}

int pmi_call(convene_group *group, int member, const char *topic, const void *data, size_t size,
             convene_op **op) {
    char rank[16];
    snprintf(rank, sizeof rank, "%d", member);
    return convene_call(group, rank, topic, data, size, op);
}

/* Open MPI 5 uses a number after "@" unchanged. It hashes any other name to 16 bits, and then
 * confuses two jobs among a few hundred. */
int pmi_name_spawned(char name[PMI_NAME_MAX + 1], const char *first_name, int index,
                     convene_error *error) {
    if (snprintf(name, PMI_NAME_MAX + 1, "%s@%d", first_name, index) <= PMI_NAME_MAX)
        return CONVENE_OK;
    return error_set(error, CONVENE_ELIMIT, "the job's name leaves no room for a spawned job's");
}
