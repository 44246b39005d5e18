/* Names the tasks that a fence or a ring lacks. An operation between the members blames only
 * members, and none runs before a node's last task has entered.
 *
 * So from the first local task to the last, a member has a call to itself open, the muster, which
 * puts that wait under the group's timeout. And a member whose operation has failed makes an
 * inquiry: it asks those that were late which of their tasks are missing. */
#include <stdio.h>

#include "base/util.h"
#include "pmi/blame.h"
#include "pmi/server.h"

enum { INQUIRY_MS = 1000, RANK_DIGITS = sizeof "16777216," };

static const char muster_topic[] = "pmi.muster", inquiry_topic[] = "pmi.absent";

static const char *name_of(const convene_pmi *server) {
    return server->collective == PMI_FENCE ? "a PMI fence" : "a PMI ring";
}

void absence_fail(convene_pmi *server, int status, const char *cause) {
    convene_error error;
    error_set(&error, status, "%s failed: %s", name_of(server), cause);
    pmi_fail(server, status, error.text);
}

static void add_absent(const convene_pmi *server, struct rankset *tasks) {
    for (int i = 0; i < server->count; i++)
        if (!server->tasks[i].entered) rankset_add(tasks, server->tasks[i].rank);
}

static void dismiss_muster(convene_pmi *server) {
    if (server->muster_request) convene_reply(server->muster_request, 0, NULL, 0);
    server->muster_request = NULL;
}

/* An earlier muster may reach its handler only now. */
static void on_muster(convene_request *request, void *arg) {
    convene_pmi *server = arg;
    size_t size;
    const void *number = convene_request_data(request, &size);
    if (server->muster && !server->muster_request && size == sizeof server->musters &&
        memcmp(number, &server->musters, size) == 0)
        server->muster_request = request;
    else
        convene_reply(request, 0, NULL, 0);
}

static void on_muster_failed(convene_op *op, void *arg) {
    convene_pmi *server = arg;
    struct rankset absent = {.pool = server->pool};
    char cause[256];
    struct text text = text_in(cause, sizeof cause);
    add_absent(server, &absent);
    blame_tasks(&absent, &text);
    text_add(&text, " did not enter it in time");
    bool is_named = convene_op_status(op) == CONVENE_ETIMEDOUT && !absent.failed;
    rankset_clear(&absent);
    pmi_hold(server);
    absence_fail(server, convene_op_status(op), is_named ? cause : convene_op_message(op));
    pmi_release(server);
}

int absence_begin_muster(convene_pmi *server) {
    char own[RANK_DIGITS];
    snprintf(own, sizeof own, "%d", convene_rank(server->group));
    server->musters++;
    int status = convene_call(server->group, own, muster_topic, &server->musters,
                              sizeof server->musters, &server->muster);
    return status == CONVENE_OK ? convene_then(server->muster, on_muster_failed, server) : status;
}

void absence_end_muster(convene_pmi *server) {
    convene_op_free(server->muster);
    server->muster = NULL;
    dismiss_muster(server);
}

static void on_inquiry(convene_request *request, void *arg) {
    const convene_pmi *server = arg;
    struct rankset absent = {.pool = server->pool};
    struct writer reply = {.pool = server->pool};
    add_absent(server, &absent);
    write_rankset(&reply, &absent);
    convene_reply(request, 0, reply.bytes.data,
                  absent.failed || reply.failed ? 0 : reply.bytes.size);
    rankset_clear(&absent);
    slice_drop(&reply.bytes);
}

/* A member that does not name any of its tasks has them all blamed. */
static void add_blamed(const convene_pmi *server, struct rankset *tasks) {
    struct rankset silent = {.pool = server->pool}, named = {.pool = server->pool};
    for (int member = 0; member < convene_size(server->group); member++) {
        if (convene_op_fate(server->op, member) == CONVENE_PRESENT) continue;
        size_t size;
        const void *reply = convene_result(server->inquiry, member, &size);
        struct reader reader = reader_of(reply, size);
        read_rankset(&reader, &named, server->job.tasks);
        if (reader.failed || rankset_is_empty(&named))
            rankset_add(&silent, member);
        else
            rankset_add_all(tasks, &named);
        rankset_clear(&named);
    }
    for (int task = 0; task < server->job.tasks; task++)
        if (rankset_has(&silent, server->job.members[task])) rankset_add(tasks, task);
    tasks->failed |= silent.failed;
    rankset_clear(&silent);
}

static void conclude(convene_op *inquiry, void *arg) {
    (void)inquiry;
    convene_pmi *server = arg;
    struct rankset tasks = {.pool = server->pool};
    convene_error error;
    struct text text = text_in(error.text, sizeof error.text);
    add_blamed(server, &tasks);
    blame_failure(name_of(server), "", &tasks, convene_op_message(server->op), &text);
    rankset_clear(&tasks);
    pmi_hold(server);
    pmi_fail(server, convene_op_status(server->op), error.text);
    pmi_release(server);
}

void absence_explain(convene_pmi *server) {
    int members = convene_size(server->group);
    size_t capacity = (size_t)members * RANK_DIGITS;
    char *late = pool_alloc(server->pool, capacity);
    struct text text = text_in(late, late ? capacity : 0);
    for (int member = 0; late && member < members; member++)
        if (convene_op_fate(server->op, member) == CONVENE_LATE)
            text_add(&text, "%s%d", text.length ? "," : "", member);
    if (text.length) convene_call(server->group, late, inquiry_topic, NULL, 0, &server->inquiry);
    pool_free(late);
    convene_op_set_timeout(server->inquiry, INQUIRY_MS);
    if (convene_then(server->inquiry, conclude, server) != CONVENE_OK) conclude(NULL, server);
}

int absence_open(convene_pmi *server) {
    int status = convene_serve(server->group, muster_topic, on_muster, server);
    return status == CONVENE_OK ? convene_serve(server->group, inquiry_topic, on_inquiry, server)
                                : status;
}

void absence_close(convene_pmi *server) {
    absence_end_muster(server);
    convene_op_free(server->inquiry);
    convene_serve(server->group, muster_topic, NULL, NULL);
    convene_serve(server->group, inquiry_topic, NULL, NULL);
}
