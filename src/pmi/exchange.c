/* A put is stored at once, and noted in `fresh`. A fence gathers every node's notes and replays
 * them in the members' order, so all nodes agree also on a key that several tasks put. */
#include "base/util.h"
#include "pmi/server.h"

static const char *set(struct pmi_world *world, struct dictionary **dictionary, const char *key,
                       const char *value) {
    if (!key || !value || !*key) return "key_or_value_missing";
    size_t key_size = strlen(key), value_size = strlen(value);
    if (key_size > PMI_KEY_MAX) return "key_too_long";
    if (value_size > PMI_VALUE_MAX) return "value_too_long";
    if (pool_stats(world->server->pool)->used > world->server->job.memory_limit)
        return "store_is_full";
    int status = dictionary_set(dictionary, world->server->pool, key, key_size, value, value_size);
    return status == CONVENE_OK ? NULL : "out_of_memory";
}

const char *pmi_put(struct pmi_world *world, const char *key, const char *value) {
    const char *refusal = set(world, &world->store, key, value);
    if (refusal) return refusal;
    write_text(&world->fresh, key);
    write_text(&world->fresh, value);
    return world->fresh.failed ? "out_of_memory" : NULL;
}

const char *pmi_put_attribute(struct pmi_world *world, const char *key, const char *value) {
    return set(world, &world->attributes, key, value);
}

const char *pmi_get(const struct pmi_world *world, const char *key) {
    if (strcmp(key, PMI_MAPPING_KEY) == 0 && *world->mapping) return world->mapping;
    return dictionary_get(world->store, key);
}

static int replay(struct pmi_world *world, struct reader notes) {
    int status = CONVENE_OK;
    while (notes.left && status == CONVENE_OK) {
        size_t key_size, value_size;
        const char *key = read_blob(&notes, &key_size);
        const char *value = read_blob(&notes, &value_size);
        if (notes.failed || key_size > PMI_KEY_MAX || value_size > PMI_VALUE_MAX)
            return CONVENE_EPROTOCOL;
        status =
            dictionary_set(&world->store, world->server->pool, key, key_size, value, value_size);
    }
    return status;
}

static int end_fence(struct pmi_world *world, const convene_op *op) {
    for (int member = 0, members = convene_size(world->group); member < members; member++) {
        size_t size = 0;
        const void *notes = convene_result(op, member, &size);
        int status = replay(world, reader_of(notes, size));
        if (status != CONVENE_OK) return status;
    }
    for (int i = 0; i < world->count; i++) {
        struct pmi_task *task = &world->tasks[i];
        (task->version == 2 ? pmi2_end_fence : pmi1_end_fence)(task);
    }
    return CONVENE_OK;
}

/* Ring values travel with their NUL. */
static bool is_value(const char *text, size_t size) {
    return text && size > 0 && size <= PMI_VALUE_MAX + 1 && !text[size - 1];
}

static int end_ring(struct pmi_world *world, const convene_op *op) {
    size_t left_size = 0, right_size = 0;
    const char *left = convene_op_left(op, &left_size), *right = convene_op_right(op, &right_size);
    if (!is_value(left, left_size) || !is_value(right, right_size)) return CONVENE_EPROTOCOL;
    struct pmi_task *tasks = world->tasks;
    for (int i = 0; i < world->count; i++)
        pmi2_end_ring(&tasks[i], convene_op_position(op) + i, i ? tasks[i - 1].right : left,
                      i + 1 < world->count ? tasks[i + 1].left : right);
    return CONVENE_OK;
}

static void let_all_go(struct pmi_world *world) {
    world->collective = PMI_NO_COLLECTIVE;
    world->entered = 0;
    for (int i = 0; i < world->count; i++) {
        world->tasks[i].entered = false;
        pmi_task_flush(&world->tasks[i]);
    }
}

static void on_done(convene_op *op, void *arg) {
    struct pmi_world *world = arg;
    if (convene_op_status(op) != CONVENE_OK) {
        absence_explain(world);
        return;
    }
    pmi_hold(world->server);
    world->op = NULL;
    int status = (world->collective == PMI_FENCE ? end_fence : end_ring)(world, op);
    if (status == CONVENE_OK)
        let_all_go(world);
    else
        absence_fail(world, status, convene_strerror(status));
    convene_op_free(op);
    pmi_release(world->server);
}

static int start_op(struct pmi_world *world) {
    if (world->collective == PMI_RING) {
        const char *first = world->tasks[0].left, *last = world->tasks[world->count - 1].right;
        return convene_neighbours(world->group, world->count, first, strlen(first) + 1, last,
                                  strlen(last) + 1, &world->op);
    }
    convene_slice *notes = &world->fresh.bytes;
    int status = convene_allgather(world->group, notes->data, notes->size, &world->op);
    slice_drop(notes);
    return status;
}

static void check_start(struct pmi_world *world, int status) {
    if (status != CONVENE_OK)
        absence_fail(world, status, convene_last_error(convene_group_context(world->group)));
}

static void start(struct pmi_world *world) {
    absence_end_local_wait(world);
    if (world->fresh.failed) {
        absence_fail(world, CONVENE_ENOMEM, convene_strerror(CONVENE_ENOMEM));
        return;
    }
    int status = start_op(world);
    check_start(world, status == CONVENE_OK ? convene_then(world->op, on_done, world) : status);
}

void pmi_enter(struct pmi_task *task, enum pmi_collective collective) {
    struct pmi_world *world = task->world;
    if (task->entered) {
        pmi_task_reject(task, "a fence or a ring came while another was waiting");
        return;
    }
    if (world->entered && world->collective != collective) {
        pmi_task_reject(task, "a fence and a ring were begun at the same time");
        return;
    }
    world->collective = collective;
    task->entered = true;
    if (++world->entered == 1) {
        pmi_notify(world->server, CONVENE_PMI_WAITING, task->number, 0, "");
        for (int i = 0; i < world->count; i++) pmi_report_if_missed(&world->tasks[i]);
    }
    if (world->server->closed || world->has_failed) return;
    if (world->entered == world->count)
        start(world);
    else if (world->entered == 1)
        check_start(world, absence_begin_local_wait(world));
}
