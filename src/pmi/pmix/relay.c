/* Carries the calls of one member's convene-pmixd to another's, or to the name service. */
#include "base/table.h"
#include "base/util.h"
#include "pmi/pmix/glue.h"

static const char topic[] = "pmix.call", names_topic[] = "pmix.names";

/* A lookup may wait for as long as the job runs, and convene-pmixd withdraws it when it must. */
enum { LOOKUP_SECONDS = 365 * 24 * 3600 };

struct visit {
    uint64_t ticket;
    convene_request *request;
    UT_hash_handle hh;
};

static void fail(struct action *action, int status) {
    struct rankset blamed = {.pool = action->server->pool};
    if (action->task >= 0) rankset_add(&blamed, action->task);
    action_fail(action, status, action->task >= 0 ? "a PMIx request for data" : "a PMIx request",
                &blamed);
}

static void on_reply(convene_op *op, void *arg) {
    struct action *action = arg;
    if (convene_op_status(op) != CONVENE_OK) {
        fail(action, convene_op_status(op));
        return;
    }
    int code = 0;
    size_t size = 0;
    const void *reply = convene_result(op, action->member, &size);
    convene_op_code(op, action->member, &code);
    glue_answer(action->server, action->ticket, OUTCOME_DONE, code, reply, size);
    action_free(action);
}

static void call(convene_pmix *server, uint64_t ticket, int seconds, int task, int member,
                 const char *called, struct reader data) {
    struct action *action = action_new(server, ticket, seconds);
    if (!action) return;
    action->task = task;
    action->member = MAX(member, 0);
    int status = member == EVERY_MEMBER
                     ? convene_call(server->group, NULL, called, data.at, data.left, &action->op)
                     : pmi_call(server->group, member, called, data.at, data.left, &action->op);
    if (status == CONVENE_OK)
        action_await(action, on_reply);
    else
        fail(action, status);
}

bool relay_call(convene_pmix *server, const struct message *message, struct reader data) {
    int task = message->task;
    if (task < EVERY_MEMBER || task >= server->task_count) return false;
    call(server, message->ticket, message->code, task,
         task == EVERY_MEMBER ? EVERY_MEMBER : server->tasks[task].member, topic, data);
    return true;
}

bool relay_name(convene_pmix *server, const struct message *message, struct reader data) {
    struct pmi_name_query query;
    struct reader reader = data;
    pmi_name_read_query(&reader, &query);
    if (reader.failed || query.task >= server->task_count) return false;
    server->tasks[query.task].has_names |=
        query.awaited || query.persistence == PMI_NAME_UNTIL_EXIT;
    call(server, message->ticket, query.awaited ? LOOKUP_SECONDS : 0, -1, PMI_NAME_KEEPER,
         names_topic, data);
    return true;
}

void relay_forget_names(convene_pmix *server, int task) {
    if (!server->tasks[task].has_names) return;
    struct writer request = {.pool = server->pool};
    pmi_name_write_query(&request, &(struct pmi_name_query){PMI_NAME_FORGET, .task = task});
    if (!request.failed)
        call(server, 0, 0, -1, PMI_NAME_KEEPER, names_topic,
             reader_of(request.bytes.data, request.bytes.size));
    slice_drop(&request.bytes);
}

static void on_request(convene_request *request, void *arg) {
    convene_pmix *server = arg;
    struct pool *pool = server->pool;
    struct visit *visit = server->channel.is_broken ? NULL : pool_alloc(pool, sizeof *visit);
    if (visit) {
        *visit = (struct visit){++server->visit_count, .request = request};
        HASH_ADD(hh, server->visits, ticket, sizeof visit->ticket, visit);
    }
    if (!visit || TABLE_ADD_FAILED(visit)) {
        pool_free(visit);
        convene_reply(request, OUTCOME_UNREACHABLE, NULL, 0);
        return;
    }
    size_t size;
    const void *data = convene_request_data(request, &size);
    channel_send(&server->channel, (struct message){.type = DOWN_REQUEST, .ticket = visit->ticket},
                 data, size);
}

static void end_visit(convene_pmix *server, struct visit *visit, int code, struct reader data) {
    convene_reply(visit->request, code, data.at, data.left);
    HASH_DEL(server->visits, visit);
    pool_free(visit);
}

void relay_reply(convene_pmix *server, const struct message *message, struct reader data) {
    struct visit *visit;
    HASH_FIND(hh, server->visits, &message->ticket, sizeof message->ticket, visit);
    if (visit) end_visit(server, visit, message->code, data);
}

int relay_open(convene_pmix *server) {
    int status =
        pmi_names_open(&server->names, server->pool, 1024 * MIB, server->group, names_topic);
    return status == CONVENE_OK ? convene_serve(server->group, topic, on_request, server) : status;
}

void relay_close(convene_pmix *server) {
    if (!server->names.group) return;
    convene_serve(server->group, topic, NULL, NULL);
    pmi_names_close(&server->names);
    struct visit *visit, *next;
    HASH_ITER (hh, server->visits, visit, next)
        end_visit(server, visit, OUTCOME_UNREACHABLE, reader_of(NULL, 0));
}
