#include "base/table.h"
#include "pmi/blame.h"
#include "pmi/pmix/glue.h"

void glue_tell(convene_pmix *server, convene_pmi_event event, int task, int code, const void *text,
               size_t size) {
    if (server->closed) return;
    char line[1020];
    error_printable(line, sizeof line, text, size);
    server->job.notify(event, task, code, line, server->job.arg);
}

void glue_answer(convene_pmix *server, uint64_t ticket, enum outcome outcome, int number,
                 const void *data, size_t size) {
    if (!ticket) return;
    channel_send(&server->channel, (struct message){0, DOWN_ANSWER, number, (int)outcome, ticket},
                 data, size);
}

struct action *action_new(convene_pmix *server, uint64_t ticket, int seconds) {
    struct action *action =
        server->action_count < GLUE_KEPT_MAX ? pool_alloc(server->pool, sizeof *action) : NULL;
    if (!action) {
        glue_answer(server, ticket, OUTCOME_NO_MEMORY, 0, NULL, 0);
        return NULL;
    }
    *action = (struct action){server, ticket, .seconds = seconds, .task = -1};
    DL_APPEND(server->actions, action);
    server->action_count++;
    return action;
}

void action_await(struct action *action, void (*done)(convene_op *op, void *action)) {
    if (action->seconds > 0) convene_op_set_timeout(action->op, INT64_C(1000) * action->seconds);
    convene_then(action->op, done, action);
}

void action_free(struct action *action) {
    DL_DELETE(action->server->actions, action);
    action->server->action_count--;
    convene_op_free(action->op);
    pool_free(action);
}

void action_fail(struct action *action, int status, const char *what, struct rankset *blamed) {
    convene_pmix *server = action->server;
    char line[1020];
    struct text text = text_in(line, sizeof line);
    blame_failure(what, "some of ", blamed,
                  action->op ? convene_op_message(action->op) : convene_strerror(status), &text);
    rankset_clear(blamed);
    bool is_late = status == CONVENE_ETIMEDOUT;
    bool is_news = action->ticket && !(is_late && action->seconds > 0);
    glue_answer(server, action->ticket, is_late ? OUTCOME_TIMED_OUT : OUTCOME_UNREACHABLE, 0, NULL,
                0);
    action_free(action);
    if (is_news) glue_tell(server, CONVENE_PMI_FAILED, -1, status, line, strlen(line));
}
