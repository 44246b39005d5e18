/* A put is stored at once, and noted in `fresh`. A fence gathers every node's notes and replays
 * them in the members' order, so all nodes agree also on a key that several tasks put. */
#include "base/util.h"
#include "pmi/server.h"

static const char *set(convene_pmi *server, struct dictionary **dictionary, const char *key,
                       const char *value) {
    if (!key || !value || !*key) return "key_or_value_missing";
    size_t key_size = strlen(key), value_size = strlen(value);
    if (key_size > PMI_KEY_MAX) return "key_too_long";
    if (value_size > PMI_VALUE_MAX) return "value_too_long";
    if (pool_stats(server->pool)->used > server->job.memory_limit) return "store_is_full";
    int status = dictionary_set(dictionary, server->pool, key, key_size, value, value_size);
    return status == CONVENE_OK ? NULL : "out_of_memory";
}

const char *pmi_put(convene_pmi *server, const char *key, const char *value) {
    const char *refusal = set(server, &server->store, key, value);
    if (refusal) return refusal;
    write_text(&server->fresh, key);
    write_text(&server->fresh, value);
    return server->fresh.failed ? "out_of_memory" : NULL;
}

const char *pmi_put_attribute(convene_pmi *server, const char *key, const char *value) {
    return set(server, &server->attributes, key, value);
}

const char *pmi_get(const convene_pmi *server, const char *key) {
    if (strcmp(key, PMI_MAPPING_KEY) == 0 && *server->mapping) return server->mapping;
    return dictionary_get(server->store, key);
}

static int replay(convene_pmi *server, struct reader notes) {
    int status = CONVENE_OK;
    while (notes.left && status == CONVENE_OK) {
        size_t key_size, value_size;
        const char *key = read_blob(&notes, &key_size);
        const char *value = read_blob(&notes, &value_size);
        if (notes.failed || key_size > PMI_KEY_MAX || value_size > PMI_VALUE_MAX)
            return CONVENE_EPROTOCOL;
        status = dictionary_set(&server->store, server->pool, key, key_size, value, value_size);
    }
    return status;
}

static int end_fence(convene_pmi *server, const convene_op *op) {
    for (int member = 0, members = convene_size(server->group); member < members; member++) {
        size_t size = 0;
        const void *notes = convene_result(op, member, &size);
        int status = replay(server, reader_of(notes, size));
        if (status != CONVENE_OK) return status;
    }
    for (int i = 0; i < server->count; i++) {
        struct pmi_task *task = &server->tasks[i];
        (task->version == 2 ? pmi2_end_fence : pmi1_end_fence)(task);
    }
    return CONVENE_OK;
}

/* Ring values travel with their NUL. */
static bool is_value(const char *text, size_t size) {
    return text && size > 0 && size <= PMI_VALUE_MAX + 1 && !text[size - 1];
}

static int end_ring(convene_pmi *server, const convene_op *op) {
    size_t left_size = 0, right_size = 0;
    const char *left = convene_op_left(op, &left_size), *right = convene_op_right(op, &right_size);
    if (!is_value(left, left_size) || !is_value(right, right_size)) return CONVENE_EPROTOCOL;
    struct pmi_task *tasks = server->tasks;
    for (int i = 0; i < server->count; i++)
        pmi2_end_ring(&tasks[i], convene_op_position(op) + i, i ? tasks[i - 1].right : left,
                      i + 1 < server->count ? tasks[i + 1].left : right);
    return CONVENE_OK;
}

static void let_all_go(convene_pmi *server) {
    server->collective = PMI_NO_COLLECTIVE;
    server->entered = 0;
    for (int i = 0; i < server->count; i++) {
        server->tasks[i].entered = false;
        pmi_task_flush(&server->tasks[i]);
    }
}

static void on_done(convene_op *op, void *arg) {
    convene_pmi *server = arg;
    if (convene_op_status(op) != CONVENE_OK) {
        absence_explain(server);
        return;
    }
    pmi_hold(server);
    server->op = NULL;
    int status = (server->collective == PMI_FENCE ? end_fence : end_ring)(server, op);
    if (status == CONVENE_OK)
        let_all_go(server);
    else
        absence_fail(server, status, convene_strerror(status));
    convene_op_free(op);
    pmi_release(server);
}

static int start_op(convene_pmi *server) {
    if (server->collective == PMI_RING) {
        const char *first = server->tasks[0].left, *last = server->tasks[server->count - 1].right;
        return convene_neighbours(server->group, server->count, first, strlen(first) + 1, last,
                                  strlen(last) + 1, &server->op);
    }
    convene_slice *notes = &server->fresh.bytes;
    int status = convene_allgather(server->group, notes->data, notes->size, &server->op);
    slice_drop(notes);
    return status;
}

static void check_start(convene_pmi *server, int status) {
    if (status != CONVENE_OK)
        absence_fail(server, status, convene_last_error(convene_group_context(server->group)));
}

static void start(convene_pmi *server) {
    absence_end_muster(server);
    if (server->fresh.failed) {
        absence_fail(server, CONVENE_ENOMEM, convene_strerror(CONVENE_ENOMEM));
        return;
    }
    int status = start_op(server);
    check_start(server, status == CONVENE_OK ? convene_then(server->op, on_done, server) : status);
}

void pmi_enter(struct pmi_task *task, enum pmi_collective collective) {
    convene_pmi *server = task->server;
    if (task->entered) {
        pmi_task_reject(task, "a fence or a ring came while another was waiting");
        return;
    }
    if (server->entered && server->collective != collective) {
        pmi_task_reject(task, "a fence and a ring were begun at the same time");
        return;
    }
    server->collective = collective;
    task->entered = true;
    if (++server->entered == 1) {
        pmi_notify(server, CONVENE_PMI_WAITING, task->rank, 0, "");
        for (int i = 0; i < server->count; i++) pmi_report_if_missed(&server->tasks[i]);
    }
    if (server->closed || server->has_failed) return;
    if (server->entered == server->count)
        start(server);
    else if (server->entered == 1)
        check_start(server, absence_begin_muster(server));
}
