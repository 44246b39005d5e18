/* Keeps a server's jobs. Every member knows them all, also those of which it serves no task. */
#include <stdlib.h>

#include "base/util.h"
#include "pmi/server.h"

void pmi_world_close(struct pmi_world *world) {
    for (int i = 0; i < world->count; i++) {
        struct pmi_task *task = &world->tasks[i];
        pmi_task_hang_up(task);
        convene_op_free(task->op);
        pmi_spawn_discard(&task->draft);
        pool_free(task->input);
        pool_free(task->left);
        pool_free(task->right);
        slice_drop(&task->output.bytes);
    }
    if (world->group) absence_close(world);
    convene_op_free(world->op);
    if (world->group != world->server->group) convene_group_free(world->group);
    dictionary_clear(&world->store);
    dictionary_clear(&world->attributes);
    slice_drop(&world->fresh.bytes);
    pool_free(world);
}

static void add_tasks(struct pmi_world *world, const struct pmi_layout *layout) {
    convene_pmi *server = world->server;
    int own = convene_rank(server->group), program = 0;
    int end = layout->program_count ? layout->programs[0].tasks : layout->tasks;
    for (int rank = 0; rank < layout->tasks; rank++) {
        if (rank == end) end += layout->programs[++program].tasks;
        if (layout->members[rank] != own) continue;
        world->tasks[world->count++] = (struct pmi_task){server,
                                                         world,
                                                         world->first + rank,
                                                         program,
                                                         .fd = -1,
                                                         .output.pool = server->pool,
                                                         .draft.bytes.pool = server->pool};
    }
}

/* `members` lies in memory just after the tasks. The first job's fences run on the host's own group
 * if they can, so that a timeout that the host sets later applies to them. */
static int join_members(struct pmi_world *world, const struct pmi_layout *layout) {
    convene_pmi *server = world->server;
    struct rankset used = {.pool = server->pool};
    for (int rank = 0; rank < layout->tasks; rank++) rankset_add(&used, layout->members[rank]);
    int *members = (int *)(void *)(world->tasks + world->count);
    for (int rank = 0; rank < layout->tasks; rank++)
        members[rank] = rankset_index(&used, layout->members[rank]);
    world->members = members;
    struct text mapping = text_in(world->mapping, sizeof world->mapping);
    if (!pmi_mapping_format(members, layout->tasks, &mapping)) world->mapping[0] = '\0';
    int status = CONVENE_OK;
    if (!world->parent && rankset_count(&used) == convene_size(server->group))
        world->group = server->group;
    else
        status =
            pmi_subgroup(server->group, &used, (uint32_t)hash_text(world->name), &world->group);
    rankset_clear(&used);
    return status == CONVENE_OK ? absence_open(world) : status;
}

/* MPICH passes the parent's port in this way. */
static int preload(struct pmi_world *world, const convene_pmi_spawn *spawn) {
    const char *const *pair = pmi_spawn_inside(spawn)->puts;
    int status = CONVENE_OK;
    for (; pair[0] && pair[1] && status == CONVENE_OK; pair += 2)
        status = dictionary_set(&world->store, world->server->pool, pair[0], strlen(pair[0]),
                                pair[1], strlen(pair[1]));
    return status;
}

static struct pmi_world *new_world(convene_pmi *server, const struct pmi_layout *layout) {
    size_t count = 0;
    for (int rank = 0, own = convene_rank(server->group); rank < layout->tasks; rank++)
        count += layout->members[rank] == own;
    struct pmi_world **worlds =
        pool_grow(server->pool, server->worlds,
                  ((size_t)server->world_count + 1) * sizeof(struct pmi_world *));
    if (!worlds) return NULL;
    server->worlds = worlds;
    return pool_zalloc(server->pool, sizeof(struct pmi_world) + count * sizeof(struct pmi_task) +
                                         (count ? (size_t)layout->tasks * sizeof(int) : 0));
}

int pmi_world_open(convene_pmi *server, const char *name, const struct pmi_layout *layout,
                   const convene_pmi_spawn *spawn, convene_error *error) {
    const struct pmi_world *last = spawn ? server->worlds[server->world_count - 1] : NULL;
    int first = last ? last->first + last->size : 0;
    int status = pmi_layout_check(layout, first, server->group, error);
    if (status != CONVENE_OK) return status;
    if (spawn && spawn->parent >= first)
        return error_set(error, CONVENE_EINVAL, "there is no task %d to spawn", spawn->parent);
    struct pmi_world *world = new_world(server, layout);
    if (!world) return error_no_memory(error);
    world->server = server;
    world->parent = spawn ? pmi_world_of(server, spawn->parent) : NULL;
    memcpy(world->name, name, strlen(name));
    world->first = first;
    world->size = layout->tasks;
    world->keeper = layout->members[0];
    world->fresh.pool = server->pool;
    add_tasks(world, layout);
    if (world->count && spawn) status = preload(world, spawn);
    if (world->count && status == CONVENE_OK) status = join_members(world, layout);
    if (status == CONVENE_OK) {
        server->worlds[server->world_count++] = world;
        return status;
    }
    pmi_world_close(world);
    return status == CONVENE_ENOMEM ? error_no_memory(error)
                                    : pmi_context_error(server->group, status, error);
}

static int compare_world(const void *number, const void *item) {
    const struct pmi_world *world = *(struct pmi_world *const *)item;
    int wanted = *(const int *)number;
    return (wanted >= world->first + world->size) - (wanted < world->first);
}

struct pmi_world *pmi_world_of(const convene_pmi *server, int number) {
    struct pmi_world **found = bsearch(&number, server->worlds, (size_t)server->world_count,
                                       sizeof(struct pmi_world *), compare_world);
    return found ? *found : NULL;
}

struct pmi_world *pmi_world_named(const convene_pmi *server, const char *name) {
    for (int i = 0; i < server->world_count; i++)
        if (strcmp(server->worlds[i]->name, name) == 0) return server->worlds[i];
    return NULL;
}

static int compare_task(const void *number, const void *task) {
    int wanted = *(const int *)number, found = ((const struct pmi_task *)task)->number;
    return (wanted > found) - (wanted < found);
}

struct pmi_task *pmi_task_find(const convene_pmi *server, int number) {
    struct pmi_world *world = server ? pmi_world_of(server, number) : NULL;
    if (!world) return NULL;
    return bsearch(&number, world->tasks, (size_t)world->count, sizeof *world->tasks, compare_task);
}
