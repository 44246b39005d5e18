/* Serves the commands of PMI-2. A threaded client may send more while a reply is held, and tells
 * the replies apart by their "thrid". */
#include <stdio.h>

#include "pmi/server.h"

static const char *thread_of(const struct pmi_request *request) {
    const char *thread = pmi_wire_field(request, "thrid");
    return thread ? thread : "";
}

static struct pmi_reply begin_for(struct pmi_task *task, const char *command, const char *thread,
                                  const char *refusal) {
    struct pmi_reply reply = pmi_reply_begin(&task->output, 2, command, refusal);
    if (*thread) pmi_reply_text(&reply, "thrid", thread);
    if (refusal) pmi_reply_text(&reply, "errmsg", refusal);
    return reply;
}

static struct pmi_reply begin(struct pmi_task *task, const struct pmi_request *request,
                              const char *refusal) {
    return begin_for(task, pmi_wire_field(request, "cmd"), thread_of(request), refusal);
}

static void answer(struct pmi_task *task, const struct pmi_request *request, const char *refusal) {
    struct pmi_reply reply = begin(task, request, refusal);
    pmi_reply_end(&reply);
}

static void end_with_value(struct pmi_reply reply, const char *value) {
    pmi_reply_text(&reply, "found", value ? "TRUE" : "FALSE");
    if (value) pmi_reply_text(&reply, "value", value);
    pmi_reply_end(&reply);
}

static const char *key_of(const struct pmi_request *request) {
    const char *key = pmi_wire_field(request, "key");
    return key ? key : "";
}

static void on_fullinit(struct pmi_task *task, const struct pmi_request *request) {
    struct pmi_reply reply = begin(task, request, NULL);
    pmi_reply_text(&reply, "pmi-version", "2");
    pmi_reply_text(&reply, "pmi-subversion", "0");
    pmi_reply_number(&reply, "rank", task->number - task->world->first);
    pmi_reply_number(&reply, "size", task->world->size);
    pmi_reply_number(&reply, "appnum", task->program);
    if (task->world->parent) pmi_reply_text(&reply, "spawner-jobid", task->world->parent->name);
    pmi_reply_text(&reply, "debugged", "FALSE");
    pmi_reply_text(&reply, "pmiverbose", "FALSE");
    pmi_reply_end(&reply);
}

static void on_job_getid(struct pmi_task *task, const struct pmi_request *request) {
    struct pmi_reply reply = begin(task, request, NULL);
    pmi_reply_text(&reply, "jobid", task->world->name);
    pmi_reply_end(&reply);
}

static void on_kvs_put(struct pmi_task *task, const struct pmi_request *request) {
    answer(task, request, pmi_put(task->world, key_of(request), pmi_wire_field(request, "value")));
}

/* Remembers the thread of a request that has to wait. Refuses it if another is waiting. */
static bool may_wait(struct pmi_task *task, const struct pmi_request *request) {
    if (task->pending)
        answer(task, request, "another_request_is_waiting");
    else
        snprintf(task->pending_thread, sizeof task->pending_thread, "%s", thread_of(request));
    return !task->pending;
}

static void on_kvs_get(struct pmi_task *task, const struct pmi_request *request) {
    const char *job = pmi_wire_field(request, "jobid");
    const struct pmi_world *world = job && *job ? pmi_world_named(task->server, job) : task->world;
    if (!world || world->count)
        end_with_value(begin(task, request, NULL), world ? pmi_get(world, key_of(request)) : NULL);
    else if (may_wait(task, request))
        pmi_request_get(task, world, key_of(request));
}

static void enter(struct pmi_task *task, const struct pmi_request *request,
                  enum pmi_collective collective) {
    snprintf(task->entered_thread, sizeof task->entered_thread, "%s", thread_of(request));
    pmi_enter(task, collective);
}

static void on_kvs_fence(struct pmi_task *task, const struct pmi_request *request) {
    enter(task, request, PMI_FENCE);
}

void pmi2_end_fence(struct pmi_task *task) {
    struct pmi_reply reply = begin_for(task, "kvs-fence", task->entered_thread, NULL);
    pmi_reply_end(&reply);
}

static bool keep(struct pmi_task *task, char **kept, const char *value) {
    char *copy = pool_strdup(task->server->pool, value);
    if (!copy) return false;
    pool_free(*kept);
    *kept = copy;
    return true;
}

static void on_ring(struct pmi_task *task, const struct pmi_request *request) {
    const char *count = pmi_wire_field(request, "ring-count");
    const char *left = pmi_wire_field(request, "ring-left");
    const char *right = pmi_wire_field(request, "ring-right");
    if (!count || strcmp(count, "1") != 0 || !left || !right || strlen(left) > PMI_VALUE_MAX ||
        strlen(right) > PMI_VALUE_MAX)
        pmi_task_reject(task, "a ring needs a count of 1 and two values of at most 1024 bytes");
    else if (keep(task, &task->left, left) && keep(task, &task->right, right))
        enter(task, request, PMI_RING);
    else
        answer(task, request, "out_of_memory");
}

void pmi2_end_ring(struct pmi_task *task, int64_t position, const char *left, const char *right) {
    struct pmi_reply reply = begin_for(task, "ring", task->entered_thread, NULL);
    pmi_reply_number(&reply, "ring-count", position);
    pmi_reply_text(&reply, "ring-left", left);
    pmi_reply_text(&reply, "ring-right", right);
    pmi_reply_end(&reply);
}

static void on_info_getjobattr(struct pmi_task *task, const struct pmi_request *request) {
    const struct pmi_world *world = task->world;
    const char *key = key_of(request), *value = NULL;
    char size[16];
    snprintf(size, sizeof size, "%d", task->server->job.universe);
    if (strcmp(key, "universeSize") == 0) value = size;
    if (strcmp(key, PMI_MAPPING_KEY) == 0 && *world->mapping) value = world->mapping;
    end_with_value(begin(task, request, NULL), value);
}

static void on_info_putnodeattr(struct pmi_task *task, const struct pmi_request *request) {
    struct pmi_world *world = task->world;
    const char *key = key_of(request), *value = pmi_wire_field(request, "value");
    const char *refusal = pmi_put_attribute(world, key, value);
    answer(task, request, refusal);
    for (int i = 0; i < world->count && !refusal; i++) {
        struct pmi_task *other = &world->tasks[i];
        if (!other->wants_attribute || strcmp(other->attribute, key) != 0) continue;
        other->wants_attribute = false;
        end_with_value(begin_for(other, "info-getnodeattr", other->attribute_thread, NULL), value);
        pmi_task_flush(other);
    }
}

static void on_info_getnodeattr(struct pmi_task *task, const struct pmi_request *request) {
    const char *key = key_of(request), *wait = pmi_wire_field(request, "wait");
    const char *value = dictionary_get(task->world->attributes, key);
    bool can_come = *key && strlen(key) <= PMI_KEY_MAX;
    if (value || !can_come || !wait || strcmp(wait, "TRUE") != 0) {
        end_with_value(begin(task, request, NULL), value);
    } else if (task->wants_attribute) {
        answer(task, request, "already_waiting_for_an_attribute");
    } else {
        task->wants_attribute = true;
        snprintf(task->attribute, sizeof task->attribute, "%s", key);
        snprintf(task->attribute_thread, sizeof task->attribute_thread, "%s", thread_of(request));
    }
}

static void on_name_publish(struct pmi_task *task, const struct pmi_request *request) {
    if (may_wait(task, request))
        pmi_request_name(task, PMI_PUBLISH, pmi_wire_field(request, "name"),
                         pmi_wire_field(request, "port"));
}

static void on_name_unpublish(struct pmi_task *task, const struct pmi_request *request) {
    if (may_wait(task, request))
        pmi_request_name(task, PMI_UNPUBLISH, pmi_wire_field(request, "name"), "");
}

static void on_name_lookup(struct pmi_task *task, const struct pmi_request *request) {
    if (may_wait(task, request))
        pmi_request_name(task, PMI_LOOKUP, pmi_wire_field(request, "name"), "");
}

/* A server's jobs can always read each other's stores, so there is nothing to copy. */
static void on_job_connect(struct pmi_task *task, const struct pmi_request *request) {
    const char *job = pmi_wire_field(request, "jobid");
    bool is_known = job && pmi_world_named(task->server, job);
    struct pmi_reply reply = begin(task, request, is_known ? NULL : "unknown_jobid");
    pmi_reply_text(&reply, "kvscopy", "FALSE");
    pmi_reply_end(&reply);
}

/* A spawn is parsed here, since it has more fields than a pmi_request holds, and their order
 * matters. */
bool pmi2_serve_spawn(struct pmi_task *task, char *frame, size_t length) {
    static const char opening[] = "cmd=spawn;";
    char *at = frame + PMI_FRAME_HEADER, *end = frame + length;
    if (end - at < (ptrdiff_t)strlen(opening) || memcmp(at, opening, strlen(opening)) != 0)
        return false;
    struct pmi_request request = {2, {{"cmd", "spawn"}, {"thrid", ""}}};
    const char *wrong = NULL;
    for (struct pmi_field field; at < end && !(wrong = pmi_wire_cut_field(&at, end, &field));) {
        if (strcmp(field.key, "thrid") == 0) request.fields[1] = field;
        pmi_spawn_take_field(&task->draft, task->number, field.key, field.value);
    }
    if (wrong)
        pmi_task_reject(task, "%s, in a spawn", wrong);
    else if (may_wait(task, &request))
        pmi_request_spawn(task);
    pmi_spawn_discard(&task->draft);
    return true;
}

void pmi2_end_request(struct pmi_task *task, const char *refusal, const char *value) {
    static const char *const commands[] = {[PMI_PUBLISH] = "name-publish",
                                           [PMI_UNPUBLISH] = "name-unpublish",
                                           [PMI_LOOKUP] = "name-lookup",
                                           [PMI_FOREIGN_GET] = "kvs-get",
                                           [PMI_SPAWN] = "spawn"};
    struct pmi_reply reply =
        begin_for(task, commands[task->pending], task->pending_thread, refusal);
    if (value && task->pending == PMI_SPAWN) pmi_reply_text(&reply, "jobid", value);
    /* MPICH reads a port from "port", and Slurm's libpmi2 from "value". */
    if (value && task->pending == PMI_LOOKUP) pmi_reply_text(&reply, "port", value);
    if (task->pending == PMI_LOOKUP || task->pending == PMI_FOREIGN_GET)
        end_with_value(reply, value);
    else
        pmi_reply_end(&reply);
}

/* A PMI-2 abort has no exit code. The client exits whatever its "isworld" says, so the job must
 * end. */
static void on_abort(struct pmi_task *task, const struct pmi_request *request) {
    pmi_task_abort(task, 1, pmi_wire_field(request, "msg"));
}

static void on_finalize(struct pmi_task *task, const struct pmi_request *request) {
    pmi_task_finalize(task);
    answer(task, request, NULL);
}

void pmi2_serve(struct pmi_task *task, const char *command, const struct pmi_request *request) {
    static const struct pmi_command commands[] = {{"kvs-get", on_kvs_get},
                                                  {"kvs-put", on_kvs_put},
                                                  {"kvs-fence", on_kvs_fence},
                                                  {"ring", on_ring},
                                                  {"fullinit", on_fullinit},
                                                  {"job-getid", on_job_getid},
                                                  {"info-getjobattr", on_info_getjobattr},
                                                  {"info-putnodeattr", on_info_putnodeattr},
                                                  {"info-getnodeattr", on_info_getnodeattr},
                                                  {"name-publish", on_name_publish},
                                                  {"name-unpublish", on_name_unpublish},
                                                  {"name-lookup", on_name_lookup},
                                                  {"job-connect", on_job_connect},
                                                  {"job-disconnect", on_job_connect},
                                                  {"abort", on_abort},
                                                  {"finalize", on_finalize},
                                                  {0}};
    pmi_command_fn *serve = pmi_command_find(commands, command);
    if (strlen(thread_of(request)) > PMI_THREAD_MAX || strlen(command) > PMI_KEY_MAX)
        pmi_task_reject(task, "a cmd or a thrid is too long");
    else if (serve)
        serve(task, request);
    else
        answer(task, request, "not supported");
}
