/* Serves a task's requests whose answers come from the name service, from a member that serves
 * another job, or from the host. A task has at most one of them pending. */
#include "pmi/server.h"

static const char names_topic[] = "pmi.names", get_topic[] = "pmi.get";

static void finish(struct pmi_task *task, const char *refusal, const char *value) {
    (task->version == 2 ? pmi2_end_request : pmi1_end_request)(task, refusal, value);
    task->pending = PMI_NO_REQUEST;
}

static bool begin(struct pmi_task *task, enum pmi_pending pending) {
    if (task->pending) {
        pmi_task_reject(task, "a request came while another was waiting");
        return false;
    }
    task->pending = pending;
    return true;
}

/* Texts travel with their NUL. */
static const char *text_of(const char *data, size_t size) {
    return data && size && !data[size - 1] ? data : NULL;
}

static void end_name(struct pmi_task *task, int code, struct reader reply) {
    struct pmi_name_item item = {0};
    if (code == PMI_NAME_OK && task->pending == PMI_LOOKUP) pmi_name_read_item(&reply, &item);
    const char *port = text_of(item.value, item.size);
    if (code == PMI_NAME_OK && (port || task->pending != PMI_LOOKUP))
        finish(task, NULL, port);
    else if (code == PMI_NAME_TAKEN)
        finish(task, "service_already_published", NULL);
    else
        finish(task, code == PMI_NAME_FULL ? "store_is_full" : "service_not_found", NULL);
}

static void on_reply(convene_op *op, void *arg) {
    struct pmi_task *task = arg;
    convene_pmi *server = task->server;
    pmi_hold(server);
    int code;
    size_t size = 0;
    const void *reply = convene_result(op, task->asked, &size);
    if (convene_op_code(op, task->asked, &code) != CONVENE_OK)
        finish(task, "no_answer_from_another_node", NULL);
    else if (task->pending == PMI_FOREIGN_GET)
        finish(task, NULL, text_of(reply, size));
    else
        end_name(task, code, reader_of(reply, size));
    task->op = NULL;
    convene_op_free(op);
    pmi_task_flush(task);
    pmi_release(server);
}

/* Drops `request`. */
static void ask(struct pmi_task *task, int member, const char *topic, struct writer *request) {
    task->asked = member;
    int status = request->failed ? CONVENE_ENOMEM
                                 : pmi_call(task->server->group, member, topic, request->bytes.data,
                                            request->bytes.size, &task->op);
    slice_drop(&request->bytes);
    if (status == CONVENE_OK)
        convene_then(task->op, on_reply, task);
    else
        finish(task, status == CONVENE_ENOMEM ? "out_of_memory" : "cannot_ask_another_node", NULL);
}

void pmi_request_name(struct pmi_task *task, enum pmi_pending verb, const char *name,
                      const char *port) {
    if (!begin(task, verb)) return;
    if (!name || !*name || !port) {
        finish(task, "service_or_port_missing", NULL);
        return;
    }
    struct pmi_name_query query = {.task = task->number, .scope = PMI_NAME_EVERYONE};
    query.verb = verb == PMI_PUBLISH  ? PMI_NAME_PUBLISH
                 : verb == PMI_LOOKUP ? PMI_NAME_LOOKUP
                                      : PMI_NAME_DELETE;
    struct writer request = {.pool = task->server->pool};
    pmi_name_write_query(&request, &query);
    pmi_name_write_item(&request, &(struct pmi_name_item){name, port, strlen(port) + 1, 0});
    ask(task, PMI_NAME_KEEPER, names_topic, &request);
}

void pmi_request_get(struct pmi_task *task, const struct pmi_world *world, const char *key) {
    if (!begin(task, PMI_FOREIGN_GET)) return;
    struct writer request = {.pool = task->server->pool};
    write_u32(&request, (uint32_t)world->first);
    write_raw(&request, key, strlen(key) + 1);
    ask(task, world->keeper, get_topic, &request);
}

static void on_get(convene_request *request, void *arg) {
    size_t size;
    const void *data = convene_request_data(request, &size);
    struct reader reader = reader_of(data, size);
    const struct pmi_world *world = pmi_world_of(arg, read_below(&reader, CONVENE_MEMBERS_MAX));
    const char *key = reader.failed ? NULL : text_of((const char *)reader.at, reader.left);
    const char *value = world && key ? pmi_get(world, key) : NULL;
    convene_reply(request, 0, value, value ? strlen(value) + 1 : 0);
}

void pmi_request_spawn(struct pmi_task *task) {
    convene_pmi *server = task->server;
    const struct writer *request = &task->draft.bytes;
    if (begin(task, PMI_SPAWN)) {
        if (!server->job.spawn)
            finish(task, "not_supported", NULL);
        else if (request->failed || !pmi_spawn_is_sound(request->bytes.data, request->bytes.size))
            finish(task, "malformed_or_too_large", NULL);
        else if (!server->closed)
            server->job.spawn(request->bytes.data, request->bytes.size, server->job.arg);
    }
    pmi_spawn_discard(&task->draft);
}

int convene_pmi_spawned(convene_pmi *server, const convene_pmi_spawn *spawn, int first) {
    if (!server || !spawn) return CONVENE_EINVAL;
    const struct pmi_world *world = pmi_world_of(server, first);
    if (first >= 0 && (!world || world->first != first)) return CONVENE_EINVAL;
    struct pmi_task *task = pmi_task_find(server, spawn->parent);
    if (!task || task->pending != PMI_SPAWN || pmi_spawn_inside(spawn)->ticket) return CONVENE_OK;
    pmi_hold(server);
    finish(task, world ? NULL : "cannot_start_the_job", world ? world->name : NULL);
    pmi_task_flush(task);
    pmi_release(server);
    return CONVENE_OK;
}

int pmi_requests_open(convene_pmi *server) {
    int status = pmi_names_open(&server->names, server->pool, server->job.memory_limit,
                                server->group, names_topic);
    return status == CONVENE_OK ? convene_serve(server->group, get_topic, on_get, server) : status;
}

void pmi_requests_close(convene_pmi *server) {
    if (!server->names.group) return;
    convene_serve(server->group, get_topic, NULL, NULL);
    pmi_names_close(&server->names);
}
