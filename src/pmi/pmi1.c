/* Serves the commands of PMI-1. A refusal's text has no blanks, since clients would cut it
 * there. */
#include <stdio.h>
#include <stdlib.h>

#include "pmi/server.h"

static struct pmi_reply begin(struct pmi_task *task, const char *command) {
    return pmi_reply_begin(&task->output, 1, command, false);
}

static void answer(struct pmi_task *task, const char *command, const char *refusal) {
    struct pmi_reply reply = pmi_reply_begin(&task->output, 1, command, refusal);
    if (refusal) pmi_reply_text(&reply, "msg", refusal);
    pmi_reply_end(&reply);
}

static void answer_text(struct pmi_task *task, const char *command, const char *key,
                        const char *value) {
    struct pmi_reply reply = begin(task, command);
    pmi_reply_text(&reply, key, value);
    pmi_reply_end(&reply);
}

/* The server offers subversion 1, since with 2 MPICH 5 would send barriers over groups. */
static void on_init(struct pmi_task *task, const struct pmi_request *request) {
    const char *text = pmi_wire_field(request, "pmi_version");
    int version = !text ? 0 : strcmp(text, "1") == 0 ? 1 : strcmp(text, "2") == 0 ? 2 : 0;
    if (task->version && version != task->version) {
        pmi_task_reject(task, "a second init, of another version, came without a finalize");
        return;
    }
    struct pmi_reply reply = pmi_reply_begin(&task->output, 1, "response_to_init", !version);
    pmi_reply_text(&reply, "pmi_version", version == 2 ? "2" : "1");
    pmi_reply_text(&reply, "pmi_subversion", version == 2 ? "0" : "1");
    pmi_reply_end(&reply);
    /* MPICH 5 sends an init for each session, and finalizes once. */
    if (version == task->version) return;
    task->version = version;
    pmi_notify(task->server, CONVENE_PMI_INIT, task->number, 0, "");
}

static void on_get_maxes(struct pmi_task *task, const struct pmi_request *request) {
    (void)request;
    struct pmi_reply reply = begin(task, "maxes");
    pmi_reply_number(&reply, "kvsname_max", PMI_NAME_MAX + 1);
    pmi_reply_number(&reply, "keylen_max", PMI_KEY_MAX);
    pmi_reply_number(&reply, "vallen_max", PMI_VALUE_MAX);
    pmi_reply_end(&reply);
}

static void on_get_appnum(struct pmi_task *task, const struct pmi_request *request) {
    (void)request;
    struct pmi_reply reply = begin(task, "appnum");
    pmi_reply_number(&reply, "appnum", task->program);
    pmi_reply_end(&reply);
}

static void on_get_my_kvsname(struct pmi_task *task, const struct pmi_request *request) {
    (void)request;
    answer_text(task, "my_kvsname", "kvsname", task->world->name);
}

static void on_get_universe_size(struct pmi_task *task, const struct pmi_request *request) {
    (void)request;
    struct pmi_reply reply = begin(task, "universe_size");
    pmi_reply_number(&reply, "size", task->server->job.universe);
    pmi_reply_end(&reply);
}

static bool is_own_store(const struct pmi_task *task, const struct pmi_request *request) {
    const char *name = pmi_wire_field(request, "kvsname");
    return !name || strcmp(name, task->world->name) == 0;
}

static void on_put(struct pmi_task *task, const struct pmi_request *request) {
    const char *key = pmi_wire_field(request, "key"), *value = pmi_wire_field(request, "value");
    answer(task, "put_result",
           is_own_store(task, request) ? pmi_put(task->world, key, value) : "unknown_kvsname");
}

static void on_get(struct pmi_task *task, const struct pmi_request *request) {
    const char *key = pmi_wire_field(request, "key");
    const char *value = key && is_own_store(task, request) ? pmi_get(task->world, key) : NULL;
    if (!value)
        answer(task, "get_result", "key_not_found");
    else if (strchr(value, '\n')) /* a PMI-2 task put it */
        answer(task, "get_result", "value_has_a_newline");
    else
        answer_text(task, "get_result", "value", value);
}

static void on_barrier_in(struct pmi_task *task, const struct pmi_request *request) {
    (void)request;
    pmi_enter(task, PMI_FENCE);
}

void pmi1_end_fence(struct pmi_task *task) { answer(task, "barrier_out", NULL); }

static void on_abort(struct pmi_task *task, const struct pmi_request *request) {
    const char *text = pmi_wire_field(request, "exitcode");
    char *end = NULL;
    long code = text ? strtol(text, &end, 10) : 1;
    if (end == text || code != (int)code) code = 1;
    const char *message = pmi_wire_field(request, "message");
    pmi_task_abort(task, (int)code, message ? message : pmi_wire_field(request, "error_msg"));
}

static void on_finalize(struct pmi_task *task, const struct pmi_request *request) {
    (void)request;
    pmi_task_finalize(task);
    answer(task, "finalize_ack", NULL);
}

static void on_publish_name(struct pmi_task *task, const struct pmi_request *request) {
    pmi_request_name(task, PMI_PUBLISH, pmi_wire_field(request, "service"),
                     pmi_wire_field(request, "port"));
}

static void on_unpublish_name(struct pmi_task *task, const struct pmi_request *request) {
    pmi_request_name(task, PMI_UNPUBLISH, pmi_wire_field(request, "service"), "");
}

static void on_lookup_name(struct pmi_task *task, const struct pmi_request *request) {
    pmi_request_name(task, PMI_LOOKUP, pmi_wire_field(request, "service"), "");
}

void pmi1_end_request(struct pmi_task *task, const char *refusal, const char *value) {
    static const char *const replies[] = {[PMI_PUBLISH] = "publish_result",
                                          [PMI_UNPUBLISH] = "unpublish_result",
                                          [PMI_LOOKUP] = "lookup_result",
                                          [PMI_SPAWN] = "spawn_result"};
    if (task->pending != PMI_LOOKUP || refusal)
        answer(task, replies[task->pending], refusal);
    else if (strchr(value, '\n'))
        answer(task, replies[PMI_LOOKUP], "port_has_a_newline");
    else
        answer_text(task, replies[PMI_LOOKUP], "port", value);
}

static void refuse_unknown(struct pmi_task *task, const char *command) {
    char reply[48];
    snprintf(reply, sizeof reply, "%.32s_result", command);
    answer(task, reply, "not_supported");
}

void pmi1_serve(struct pmi_task *task, const char *command, const struct pmi_request *request) {
    static const struct pmi_command commands[] = {{"get", on_get},
                                                  {"put", on_put},
                                                  {"barrier_in", on_barrier_in},
                                                  {"init", on_init},
                                                  {"get_maxes", on_get_maxes},
                                                  {"get_appnum", on_get_appnum},
                                                  {"get_my_kvsname", on_get_my_kvsname},
                                                  {"get_universe_size", on_get_universe_size},
                                                  {"publish_name", on_publish_name},
                                                  {"unpublish_name", on_unpublish_name},
                                                  {"lookup_name", on_lookup_name},
                                                  {"abort", on_abort},
                                                  {"finalize", on_finalize},
                                                  {0}};
    pmi_command_fn *serve = pmi_command_find(commands, command);
    if (!task->version && serve != on_init && serve != on_abort)
        pmi_task_reject(task, "\"%.32s\" came before init", command);
    else if (serve)
        serve(task, request);
    else
        refuse_unknown(task, command);
}

/* Each program of a spawn is a block of lines, and only the last block gets a reply. */
bool pmi1_serve_spawn(struct pmi_task *task, char *line, size_t length) {
    static const char opening[] = "mcmd=spawn\n";
    if (!task->in_spawn) {
        task->in_spawn = length == strlen(opening) && memcmp(line, opening, length) == 0;
        if (!task->in_spawn) return false;
        task->spawns = task->spawns_so_far = 0;
    }
    line[length - 1] = '\0';
    char *value = line + strcspn(line, "=");
    if (*value) *value++ = '\0';
    if (strcmp(line, "totspawns") == 0) task->spawns = strtol(value, NULL, 10);
    if (strcmp(line, "spawnssofar") == 0) task->spawns_so_far = strtol(value, NULL, 10);
    task->in_spawn = strcmp(line, "endcmd") != 0;
    pmi_spawn_take_field(&task->draft, task->number, line, value);
    if (!task->in_spawn && task->spawns_so_far >= task->spawns) pmi_request_spawn(task);
    return true;
}
