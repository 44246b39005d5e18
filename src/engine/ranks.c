/* Converts between a group's ranks and the world's. */
#include "engine/group.h"

/* Returns the last run that begins at or below `value`, or else the first. */
static const struct rank_run *search(const struct rank_run *runs, int count, int value,
                                     bool by_world) {
    int at;
    BINARY_SEARCH(at, count - 1, (by_world ? runs[at + 1].world : runs[at + 1].rank) > value);
    return &runs[at];
}

const struct rank_run *group_run_of(const convene_group *group, int rank) {
    return search(group->runs, group->run_count, rank, false);
}

int group_to_world(const convene_group *group, int rank) {
    const struct rank_run *run = group_run_of(group, rank);
    return run->world + rank - run->rank;
}

int group_from_world(const convene_group *group, int world) {
    const struct rank_run *run = search(group->runs_by_world, group->run_count, world, true);
    return world >= run->world && world - run->world < run->count ? run->rank + world - run->world
                                                                  : -1;
}

static void translate(const convene_group *group, const struct rankset *from, struct rankset *to,
                      bool from_world) {
    const struct rank_run *runs = from_world ? group->runs_by_world : group->runs;
    to->failed |= from->failed;
    for (int i = 0; i < from->length; i++) {
        struct range range = from->ranges[i];
        const struct rank_run *run = search(runs, group->run_count, range.first, from_world);
        for (; run < runs + group->run_count; run++) {
            int first = from_world ? run->world : run->rank;
            int shift = (from_world ? run->rank : run->world) - first;
            if (first > range.last) break;
            rankset_add_range(to, MAX(first, range.first) + shift,
                              MIN(first + run->count - 1, range.last) + shift);
        }
    }
}

void group_set_to_world(const convene_group *group, const struct rankset *from,
                        struct rankset *to) {
    translate(group, from, to, false);
}

void group_set_from_world(const convene_group *group, const struct rankset *from,
                          struct rankset *to) {
    translate(group, from, to, true);
}

void group_describe(const convene_group *group, struct text *text) {
    if (group->id.base == 0) {
        text_add(text, "world");
        return;
    }
    if (group->name) {
        text_add(text, "group \"%.60s\"", group->name);
        return;
    }
    text_add(text, "the group of ");
    describe_ranks(&group->members, text);
    if (group->id.tag) text_add(text, " (tag %u)", group->id.tag);
}

int convene_world_rank(const convene_group *group, int rank) {
    LOCK_OF(group);
    return group && rank >= 0 && rank < group->size ? group_to_world(group, rank) : CONVENE_EINVAL;
}

int convene_group_rank(const convene_group *group, int world_rank) {
    LOCK_OF(group);
    if (!group) return CONVENE_EINVAL;
    int rank = group_from_world(group, world_rank);
    return rank < 0 ? CONVENE_ENOTFOUND : rank;
}

int convene_rank(const convene_group *group) {
    LOCK_OF(group);
    return group ? group->rank : CONVENE_EINVAL;
}

int convene_size(const convene_group *group) {
    LOCK_OF(group);
    return group ? group->size : CONVENE_EINVAL;
}
