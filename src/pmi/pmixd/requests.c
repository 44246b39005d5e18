/* Carries requests from one member's libpmix to another's. A request asks for a task's data that no
 * fence has brought, asks whether a job is known there, or delivers an event. It begins with a kind
 * and a task. */
#include <stdlib.h>
#include <utlist.h>

#include "pmi/pmixd/pmixd.h"

enum kind { REQUEST_DATA, REQUEST_JOB, REQUEST_EVENT };

/* libpmix does not tell when a task commits, so a request is retried after an eighth of its age. */
#define PAUSE_MIN MILLISECOND
#define PAUSE_MAX (500 * MILLISECOND)

/* This is a request that cannot be answered yet. */
struct wait {
    uint64_t ticket;
    enum kind kind;
    int task;
    int64_t began, deadline;
    struct wait *prev, *next;
    char key[]; /* is a key that the data must have, or "" */
};

static struct wait *waits;

static struct writer begin(enum kind kind, int task, int seconds, const char *key) {
    struct writer request = scratch();
    write_u8(&request, (uint8_t)kind);
    write_u32(&request, (uint32_t)task);
    write_u32(&request, (uint32_t)MAX(seconds, 0));
    message_write_text(&request, key);
    return request;
}

static void reply(uint64_t ticket, enum outcome outcome, const void *data, size_t size) {
    host_send((struct message){.type = UP_REPLY, .code = (int)outcome, .ticket = ticket}, data,
              size);
}

static void finish_data(struct question *question, struct answer *answer) {
    if (!answer->outcome) answer->outcome = (enum outcome)answer->number;
    host_finish_data(question, answer);
}

/* Waiting for a reserved key or a group's key is useless, since no task commits those. */
static const char *required_key(const pmix_info_t infos[], size_t count) {
    const char *key = info_text(infos, count, PMIX_REQUIRED_KEY);
    bool can_come = key && strncmp(key, "pmix", strlen("pmix")) != 0 &&
                    !info_find(infos, count, PMIX_GROUP_CONTEXT_ID);
    return can_come ? key : "";
}

static pmix_status_t on_modex(const pmix_proc_t *proc, const pmix_info_t infos[], size_t count,
                              pmix_modex_cbfunc_t done, void *arg) {
    struct question question = {finish_data, .done.data = done, .arg = arg};
    int task = jobs_number(proc), seconds = info_number(infos, count, PMIX_TIMEOUT);
    /* A refusal by the callback would make libpmix expect that job, and hold the next request. */
    if (task < 0) return PMIX_ERR_NOT_FOUND;
    struct writer request = begin(REQUEST_DATA, task, seconds, required_key(infos, count));
    host_ask(question, (struct message){0, UP_CALL, task, seconds, 0}, &request);
    return PMIX_SUCCESS;
}

void requests_await_job(struct question question, int number) {
    struct writer request = begin(REQUEST_JOB, number, 0, "");
    host_ask(question, (struct message){.type = UP_CALL, .task = EVERY_MEMBER}, &request);
}

/* libpmix has told the clients of this node already. */
static pmix_status_t on_event(pmix_status_t code, const pmix_proc_t *source,
                              pmix_data_range_t range, pmix_info_t infos[], size_t count,
                              pmix_op_cbfunc_t done, void *arg) {
    (void)done, (void)arg;
    int task = jobs_number(source);
    if (!jobs_local(task) || setup.members == 1 || range == PMIX_RANGE_LOCAL ||
        range == PMIX_RANGE_PROC_LOCAL || range == PMIX_RANGE_RM)
        return PMIX_OPERATION_SUCCEEDED;
    struct writer request = begin(REQUEST_EVENT, task, 0, "");
    write_u32(&request, (uint32_t)code);
    write_u8(&request, range);
    for (size_t i = 0; i < count; i++) {
        pmix_byte_object_t bytes;
        if (value_pack(&infos[i], PMIX_INFO, &bytes)) write_blob(&request, bytes.bytes, bytes.size);
        free(bytes.bytes);
    }
    host_send_written((struct message){.type = UP_CALL, .task = EVERY_MEMBER}, &request);
    return PMIX_OPERATION_SUCCEEDED;
}

static void on_delivered(pmix_status_t status, void *list) {
    (void)status;
    list_free(list);
}

static void deliver_event(int task, struct reader data) {
    pmix_status_t code = (pmix_status_t)read_u32(&data);
    pmix_data_range_t range = read_u8(&data);
    struct list *list = list_new();
    while (data.left && !data.failed) {
        size_t size;
        const void *bytes = read_blob(&data, &size);
        pmix_info_t info = {0};
        if (!data.failed && value_unpack(bytes, size, &info, PMIX_INFO)) *list_append(list) = info;
    }
    pmix_proc_t source = jobs_proc(task);
    if (PMIx_Notify_event(code, &source, range, list->items, list->count, on_delivered, list) !=
        PMIX_SUCCESS)
        list_free(list);
}

static bool has_committed(const pmix_proc_t *proc, const char *key) {
    pmix_info_t at_hand = {PMIX_OPTIONAL, .value = {PMIX_BOOL, .data.flag = true}};
    pmix_value_t *value;
    if (PMIx_Get(proc, key, &at_hand, 1, &value) != PMIX_SUCCESS) return false;
    PMIX_VALUE_RELEASE(value);
    return true;
}

static void on_data(pmix_status_t status, char *data, size_t size, void *ticket) {
    bool is_found = status == PMIX_SUCCESS && size;
    reply(*(uint64_t *)ticket, is_found ? OUTCOME_DONE : OUTCOME_NOT_FOUND, data,
          is_found ? size : 0);
    free(ticket);
}

static bool serve_data(const struct wait *wait) {
    struct local *local = jobs_local(wait->task);
    if (!local) {
        reply(wait->ticket, OUTCOME_NOT_FOUND, NULL, 0);
        return true;
    }
    pmix_proc_t proc = jobs_proc(wait->task);
    bool may_commit = !local->has_exited && local->client != CLIENT_LOST;
    if (*wait->key && may_commit && !has_committed(&proc, wait->key)) return false;
    uint64_t *ticket = must(malloc(sizeof *ticket));
    *ticket = wait->ticket;
    exits_fetch(local, on_data, ticket);
    return true;
}

/* Frees the wait once it is answered. */
static void serve(struct wait *wait) {
    int64_t time = now();
    bool is_known = jobs_of(wait->task);
    if (is_known && wait->kind == REQUEST_JOB) {
        reply(wait->ticket, OUTCOME_DONE, NULL, 0);
    } else if (!is_known || !serve_data(wait)) {
        if (time < wait->deadline) {
            host_wake_by(time + MIN(MAX((time - wait->began) / 8, PAUSE_MIN), PAUSE_MAX));
            return;
        }
        reply(wait->ticket, OUTCOME_TIMED_OUT, NULL, 0);
    }
    DL_DELETE(waits, wait);
    free(wait);
}

void requests_retry(void) {
    struct wait *wait, *next;
    DL_FOREACH_SAFE (waits, wait, next) serve(wait);
}

void requests_on_request(uint64_t ticket, struct reader data) {
    enum kind kind = read_u8(&data);
    int task = read_below(&data, CONVENE_MEMBERS_MAX);
    int64_t time = now(), patience = read_u32(&data) * SECOND;
    const char *key = message_read_text(&data);
    if (data.failed || kind >= REQUEST_EVENT) {
        if (!data.failed && jobs_of(task) && !jobs_local(task)) deliver_event(task, data);
        reply(ticket, data.failed ? OUTCOME_FAILED : OUTCOME_DONE, NULL, 0);
        return;
    }
    struct wait *wait = must(malloc(sizeof *wait + strlen(key) + 1));
    *wait =
        (struct wait){ticket, kind, task, time, .deadline = patience ? time + patience : INT64_MAX};
    memcpy(wait->key, key, strlen(key) + 1);
    DL_APPEND(waits, wait);
    serve(wait);
}

void requests_offer(pmix_server_module_t *module) {
    module->direct_modex = on_modex;
    module->notify_event = on_event;
}
