/* Names the tasks that a fence or a ring lacks. An operation between the members can blame only
 * members, and a member starts it only when its last task has entered.
 *
 * So from the first local task to the last, a member keeps a call to itself open, the local wait.
 * That puts this time under the group's timeout. And when its operation has failed, a member asks
 * the late members which of their tasks are missing. */
#include "base/util.h"
#include "pmi/blame.h"
#include "pmi/server.h"

enum { QUESTION_MS = 1000, RANK_DIGITS = sizeof "16777216," };

static const char local_wait_topic[] = "pmi.wait", question_topic[] = "pmi.absent";

static const char *name_of(const struct pmi_world *world) {
    return world->collective == PMI_FENCE ? "a PMI fence" : "a PMI ring";
}

void absence_fail(struct pmi_world *world, int status, const char *cause) {
    convene_error error;
    error_set(&error, status, "%s failed: %s", name_of(world), cause);
    pmi_fail(world, status, error.text);
}

static void add_absent(const struct pmi_world *world, struct rankset *tasks) {
    for (int i = 0; i < world->count; i++)
        if (!world->tasks[i].entered) rankset_add(tasks, world->tasks[i].number);
}

static void answer_local_wait(struct pmi_world *world) {
    if (world->local_wait_request) convene_reply(world->local_wait_request, 0, NULL, 0);
    world->local_wait_request = NULL;
}

/* The call of an earlier local wait may reach this handler only now. */
static void on_local_wait(convene_request *request, void *arg) {
    struct pmi_world *world = arg;
    size_t size;
    const void *number = convene_request_data(request, &size);
    if (world->local_wait && !world->local_wait_request && size == sizeof world->local_waits &&
        memcmp(number, &world->local_waits, size) == 0)
        world->local_wait_request = request;
    else
        convene_reply(request, 0, NULL, 0);
}

static void on_local_wait_failed(convene_op *op, void *arg) {
    struct pmi_world *world = arg;
    struct rankset absent = {.pool = world->server->pool};
    char cause[256];
    struct text text = text_in(cause, sizeof cause);
    add_absent(world, &absent);
    blame_tasks(&absent, &text);
    text_add(&text, " did not enter it in time");
    bool is_named = convene_op_status(op) == CONVENE_ETIMEDOUT && !absent.failed;
    rankset_clear(&absent);
    pmi_hold(world->server);
    absence_fail(world, convene_op_status(op), is_named ? cause : convene_op_message(op));
    pmi_release(world->server);
}

int absence_begin_local_wait(struct pmi_world *world) {
    world->local_waits++;
    int status = pmi_call(world->group, convene_rank(world->group), local_wait_topic,
                          &world->local_waits, sizeof world->local_waits, &world->local_wait);
    return status == CONVENE_OK ? convene_then(world->local_wait, on_local_wait_failed, world)
                                : status;
}

void absence_end_local_wait(struct pmi_world *world) {
    convene_op_free(world->local_wait);
    world->local_wait = NULL;
    answer_local_wait(world);
}

static void on_question(convene_request *request, void *arg) {
    const struct pmi_world *world = arg;
    struct rankset absent = {.pool = world->server->pool};
    struct writer reply = {.pool = world->server->pool};
    add_absent(world, &absent);
    write_rankset(&reply, &absent);
    convene_reply(request, 0, reply.bytes.data,
                  absent.failed || reply.failed ? 0 : reply.bytes.size);
    rankset_clear(&absent);
    slice_drop(&reply.bytes);
}

/* A member that does not name any of its tasks has them all blamed. */
static void add_blamed(const struct pmi_world *world, struct rankset *tasks) {
    struct rankset silent = {.pool = world->server->pool}, named = {.pool = world->server->pool};
    for (int member = 0; member < convene_size(world->group); member++) {
        if (convene_op_fate(world->op, member) == CONVENE_PRESENT) continue;
        size_t size;
        const void *reply = convene_result(world->question, member, &size);
        struct reader reader = reader_of(reply, size);
        read_rankset(&reader, &named, world->first + world->size);
        if (reader.failed || rankset_is_empty(&named))
            rankset_add(&silent, member);
        else
            rankset_add_all(tasks, &named);
        rankset_clear(&named);
    }
    for (int task = 0; task < world->size; task++)
        if (rankset_has(&silent, world->members[task])) rankset_add(tasks, world->first + task);
    tasks->failed |= silent.failed;
    rankset_clear(&silent);
}

static void conclude(convene_op *question, void *arg) {
    (void)question;
    struct pmi_world *world = arg;
    struct rankset tasks = {.pool = world->server->pool};
    convene_error error;
    struct text text = text_in(error.text, sizeof error.text);
    add_blamed(world, &tasks);
    blame_failure(name_of(world), "", &tasks, convene_op_message(world->op), &text);
    rankset_clear(&tasks);
    pmi_hold(world->server);
    pmi_fail(world, convene_op_status(world->op), error.text);
    pmi_release(world->server);
}

void absence_explain(struct pmi_world *world) {
    int members = convene_size(world->group);
    size_t capacity = (size_t)members * RANK_DIGITS;
    char *late = pool_alloc(world->server->pool, capacity);
    struct text text = text_in(late, late ? capacity : 0);
    for (int member = 0; late && member < members; member++)
        if (convene_op_fate(world->op, member) == CONVENE_LATE)
            text_add(&text, "%s%d", text.length ? "," : "", member);
    if (text.length) convene_call(world->group, late, question_topic, NULL, 0, &world->question);
    pool_free(late);
    convene_op_set_timeout(world->question, QUESTION_MS);
    if (convene_then(world->question, conclude, world) != CONVENE_OK) conclude(NULL, world);
}

int absence_open(struct pmi_world *world) {
    int status = convene_serve(world->group, local_wait_topic, on_local_wait, world);
    return status == CONVENE_OK ? convene_serve(world->group, question_topic, on_question, world)
                                : status;
}

void absence_close(struct pmi_world *world) {
    absence_end_local_wait(world);
    convene_op_free(world->question);
    convene_serve(world->group, local_wait_topic, NULL, NULL);
    convene_serve(world->group, question_topic, NULL, NULL);
}
