/* Records how far this member has got on each group, and which calls it made there.
 *
 * Only calls that a member can finish by itself are remembered. Finishing any other proves that all
 * members made the same call. */
#include "engine/group.h"

enum { RUNS_MOST = 64 };

bool history_add(convene_group *group, uint64_t number, const unsigned char *call) {
    convene_slice *runs = &group->history;
    unsigned char *run = runs->size ? runs->data + runs->size - RUN_SIZE : NULL;
    uint32_t count = run ? load32(run + RUN_COUNT) : 0;
    if (run && count < INDEXES / 4 && memcmp(run + RUN_CALL, call, CALL_SIZE) == 0 &&
        index_of((uint64_t)load32(run + RUN_FIRST) + count) == index_of(number)) {
        store32(run + RUN_COUNT, count + 1);
        return true;
    }
    /* Most groups need one run, and no group is to allocate more than twice. */
    unsigned char *data = pool_grow(context_pool(group->context), runs->data,
                                    (size_t)(run ? 2 * RUNS_MOST : 1) * RUN_SIZE);
    if (!data) return false;
    runs->data = data;
    if (runs->size == 2 * RUNS_MOST * RUN_SIZE) {
        runs->size /= 2;
        memcpy(data, data + runs->size, runs->size);
    }
    store32(data + runs->size + RUN_FIRST, (uint32_t)index_of(number));
    store32(data + runs->size + RUN_COUNT, 1);
    memcpy(data + runs->size + RUN_CALL, call, CALL_SIZE);
    runs->size += RUN_SIZE;
    return true;
}

const unsigned char *history_find(convene_slice runs, int index) {
    for (size_t at = runs.size; at > 0; at -= RUN_SIZE) {
        const unsigned char *run = runs.data + at - RUN_SIZE;
        int distance = index_distance(index_of(load32(run + RUN_FIRST)), index);
        if (distance >= 0)
            return (uint32_t)distance < load32(run + RUN_COUNT) ? run + RUN_CALL : NULL;
    }
    return NULL;
}

struct progress group_progress(const convene_group *group) {
    size_t size = MIN(group->history.size, (size_t)RUNS_MOST * RUN_SIZE);
    uint64_t unfinished = MIN(group->cut_short, group->started);
    int decided = group->decision ? report_first_op(group->decision).index : -1;
    return (struct progress){.group = group->id,
                             .unfinished = index_of(unfinished),
                             .finished_again = index_of(MAX(group->cut_short_end, unfinished)),
                             .unstarted = index_of(group->started),
                             .unsuccessful = index_of(group->succeeded),
                             .undecided = index_of((uint64_t)decided + 1),
                             .cut_short = group->cut_short_bits,
                             .runs = slice_part(group->history, group->history.size - size, size)};
}

void history_keep(const convene_group *group) {
    struct progress **freed = group->context->groups.freed;
    struct progress progress = group_progress(group);
    struct progress *kept =
        pool_alloc(context_pool(group->context), sizeof *kept + progress.runs.size);
    if (!kept) return;
    *kept = progress;
    kept->runs.data = (unsigned char *)(kept + 1);
    if (progress.runs.data) memcpy(kept->runs.data, progress.runs.data, progress.runs.size);
    pool_free(freed[RECENT_GROUPS - 1]);
    memmove(freed + 1, freed, (RECENT_GROUPS - 1) * sizeof(struct progress *));
    freed[0] = kept;
}

bool progress_find(const convene_context *context, const struct group_id *id,
                   struct progress *progress) {
    const convene_group *group = group_find(context, id);
    if (group) {
        *progress = group_progress(group);
        return true;
    }
    for (int i = 0; i < RECENT_GROUPS && context->groups.freed[i]; i++) {
        *progress = *context->groups.freed[i];
        if (group_id_equal(&progress->group, id)) return true;
    }
    return false;
}
