/* Handles what a client does by itself: it connects, logs, aborts, and finalizes or is lost. */
#include <unistd.h>

#include "pmi/pmixd/pmixd.h"

enum { ABORT_TEXT_MAX = 1000 };

static pmix_status_t note(const pmix_proc_t *proc, enum client_state state,
                          enum message_type type) {
    struct local *local = jobs_local(jobs_number(proc));
    if (!local) return PMIX_ERR_BAD_PARAM;
    if (local->has_exited) return PMIX_OPERATION_SUCCEEDED;
    if (local->client != CLIENT_LOST) local->client = state;
    host_send((struct message){.type = type, .task = local->number}, NULL, 0);
    if (state == CLIENT_CONNECTED) exits_recheck();
    return PMIX_OPERATION_SUCCEEDED;
}

static pmix_status_t on_connected(const pmix_proc_t *proc, void *object, pmix_op_cbfunc_t done,
                                  void *arg) {
    (void)object, (void)done, (void)arg;
    return note(proc, CLIENT_CONNECTED, UP_CONNECTED);
}

static pmix_status_t on_finalized(const pmix_proc_t *proc, void *object, pmix_op_cbfunc_t done,
                                  void *arg) {
    (void)object, (void)done, (void)arg;
    return note(proc, CLIENT_FINALIZED, UP_FINALIZED);
}

static pmix_status_t on_abort(const pmix_proc_t *proc, void *object, int code, const char text[],
                              pmix_proc_t procs[], size_t count, pmix_op_cbfunc_t done, void *arg) {
    (void)object, (void)procs, (void)count, (void)done, (void)arg;
    const struct local *local = jobs_local(jobs_number(proc));
    if (!local) return PMIX_ERR_BAD_PARAM;
    host_send((struct message){.type = UP_ABORT, .task = local->number, .code = code}, text,
              text ? strnlen(text, ABORT_TEXT_MAX) : 0);
    return PMIX_OPERATION_SUCCEEDED;
}

/* Open MPI 5 prints its errors in this way. */
static void on_log(const pmix_proc_t *proc, const pmix_info_t data[], size_t count,
                   const pmix_info_t directives[], size_t directive_count, pmix_op_cbfunc_t done,
                   void *arg) {
    (void)directives, (void)directive_count;
    struct question question = {host_finish_plain, .done.plain = done, .arg = arg};
    const struct local *local = jobs_local(jobs_number(proc));
    const char *error = info_text(data, count, PMIX_LOG_STDERR);
    const char *text = error ? error : info_text(data, count, PMIX_LOG_STDOUT);
    if (!local || !text) {
        host_settle(question, OUTCOME_NOT_OFFERED);
        return;
    }
    struct writer bytes = scratch();
    write_raw(&bytes, text, strlen(text));
    host_ask(question,
             (struct message){0, UP_PRINT, local->number, error ? STDERR_FILENO : STDOUT_FILENO, 0},
             &bytes);
}

/* This event is the only sign that a client has died under a wrapper that still runs. libpmix
 * merges losses that come close together into one event. */
static void on_loss(size_t handler, pmix_status_t code, const pmix_proc_t *source,
                    pmix_info_t info[], size_t infos, pmix_info_t results[], size_t count,
                    pmix_event_notification_cbfunc_fn_t done, void *arg) {
    (void)handler, (void)code, (void)results, (void)count;
    note(source, CLIENT_LOST, UP_LOST);
    for (size_t i = 0; i < infos; i++)
        if (info[i].value.type == PMIX_PROC && !strcmp(info[i].key, PMIX_PROCID))
            note(info[i].value.data.proc, CLIENT_LOST, UP_LOST);
    if (done) done(PMIX_EVENT_ACTION_COMPLETE, NULL, 0, NULL, NULL, arg);
}

void clients_listen_for_losses(void) {
    pmix_status_t code = PMIX_ERR_LOST_CONNECTION;
    PMIx_Register_event_handler(&code, 1, NULL, 0, on_loss, NULL, NULL);
}

void clients_offer(pmix_server_module_t *module) {
    module->client_connected = on_connected;
    module->client_finalized = on_finalized;
    module->abort = on_abort;
    module->log = on_log;
}
