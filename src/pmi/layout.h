/* Both servers use this to know where a job's tasks are, and to reach their members. */
#ifndef PMI_LAYOUT_H
#define PMI_LAYOUT_H

#include <convene/pmi.h>

#include "base/rankset.h"

enum { PMI_NAME_MAX = 255 };

struct pmi_layout {
    int tasks;
    const int *members; /* by rank */
    const convene_pmi_program *programs;
    int program_count; /* 0 stands for one program of which nothing is known */
};

/* `first` is the number of the job's rank 0. */
int pmi_layout_check(const struct pmi_layout *layout, int first, const convene_group *group,
                     convene_error *error);
/* Makes the subgroup of those members, which include this one. */
int pmi_subgroup(convene_group *group, const struct rankset *members, uint32_t tag,
                 convene_group **subgroup);
/* Calls one member. */
int pmi_call(convene_group *group, int member, const char *topic, const void *data, size_t size,
             convene_op **op);
/* Writes the name of a server's index-th job. */
int pmi_name_spawned(char name[PMI_NAME_MAX + 1], const char *first_name, int index,
                     convene_error *error);

/* Copies the context's last error, after a call on the group has failed. */
static inline int pmi_context_error(const convene_group *group, int status, convene_error *error) {
    return error_set(error, status, "%s", convene_last_error(convene_group_context(group)));
}

#endif
