/* libpmix calls the host on a thread of its own. Each call is copied into a queue, and
 * convene_post has the context's thread serve that queue. */
#include <pmix.h>
#include <pthread.h>
#include <stdlib.h>
#include <utlist.h>

#include "pmi/pmix/glue.h"

/* libpmix gives most upcalls no argument of the host's, so this has to be global. It also lets
 * work that was posted before a close find that nothing is left to do. */
static struct {
    pthread_mutex_t lock;
    convene_pmix *server;
    convene_context *context;
    pmix_nspace_t name;
    int tasks;
    struct upcall *queue;
} inbox = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void discard(struct upcall *upcall) {
    free(upcall->ranks);
    free(upcall->data);
    free(upcall);
}

void upcall_finish(struct upcall *upcall, pmix_status_t status, char *data, size_t size) {
    if (upcall->op) DL_DELETE(upcall->server->pending, upcall);
    convene_op_free(upcall->op);
    if (upcall->done_plain) upcall->done_plain(status, upcall->done_arg);
    if (upcall->done)
        upcall->done(status, data, size, upcall->done_arg, data ? free : NULL, data);
    else
        free(data);
    discard(upcall);
}

bool upcalls_open(convene_pmix *server) {
    pthread_mutex_lock(&inbox.lock);
    bool is_first = !inbox.server;
    if (is_first) {
        inbox.server = server;
        inbox.context = convene_group_context(server->group);
        inbox.tasks = server->task_count;
        memcpy(inbox.name, server->name, sizeof inbox.name);
    }
    pthread_mutex_unlock(&inbox.lock);
    return is_first;
}

static struct upcall *take(convene_pmix **server) {
    pthread_mutex_lock(&inbox.lock);
    struct upcall *upcall = inbox.queue;
    if (upcall) DL_DELETE(inbox.queue, upcall);
    *server = inbox.server;
    pthread_mutex_unlock(&inbox.lock);
    return upcall;
}

bool upcalls_serve(void) {
    convene_pmix *server;
    for (struct upcall *upcall; (upcall = take(&server));) server_serve(server, upcall);
    return server;
}

void upcalls_close(void) {
    pthread_mutex_lock(&inbox.lock);
    inbox.server = NULL;
    inbox.context = NULL;
    pthread_mutex_unlock(&inbox.lock);
    convene_pmix *none;
    for (struct upcall *upcall; (upcall = take(&none));)
        upcall_finish(upcall, PMIX_ERR_UNREACH, NULL, 0);
}

static void on_posted(void *context) {
    pthread_mutex_lock(&inbox.lock);
    bool is_current = context == inbox.context;
    pthread_mutex_unlock(&inbox.lock);
    if (is_current) upcalls_serve();
}

/* Takes over what `model` owns. Only after PMIX_SUCCESS is its callback called. */
static pmix_status_t submit(struct upcall model) {
    struct upcall *upcall = malloc(sizeof *upcall);
    pmix_status_t status = PMIX_ERR_NOMEM;
    pthread_mutex_lock(&inbox.lock);
    if (!inbox.server) {
        status = PMIX_ERR_UNREACH;
    } else if (upcall && convene_post(inbox.context, on_posted, inbox.context) == CONVENE_OK) {
        *upcall = model;
        DL_APPEND(inbox.queue, upcall);
        status = PMIX_SUCCESS;
    }
    pthread_mutex_unlock(&inbox.lock);
    if (status == PMIX_SUCCESS) return status;
    free(model.ranks);
    free(model.data);
    free(upcall);
    return status;
}

static bool is_of_job(const pmix_proc_t *proc) {
    return strncmp(proc->nspace, inbox.name, sizeof inbox.name) == 0;
}

static bool is_task(const pmix_proc_t *proc) {
    return proc && is_of_job(proc) && proc->rank < (pmix_rank_t)inbox.tasks;
}

/* The client goes on at once. What it did is in the queue before it can exit, and
 * convene_pmix_detach serves the queue first. */
static pmix_status_t note(enum upcall_kind kind, const pmix_proc_t *proc, int code,
                          const char *text) {
    if (!is_task(proc)) return PMIX_ERR_BAD_PARAM;
    pmix_status_t status = submit(
        (struct upcall){kind, (int)proc->rank, code, .data = text ? strndup(text, 1000) : NULL});
    return status == PMIX_SUCCESS ? PMIX_OPERATION_SUCCEEDED : status;
}

static pmix_status_t on_connected(const pmix_proc_t *proc, void *object, pmix_op_cbfunc_t done,
                                  void *arg) {
    (void)object, (void)done, (void)arg;
    return note(UPCALL_CONNECTED, proc, 0, NULL);
}

static pmix_status_t on_finalized(const pmix_proc_t *proc, void *object, pmix_op_cbfunc_t done,
                                  void *arg) {
    (void)object, (void)done, (void)arg;
    return note(UPCALL_FINALIZED, proc, 0, NULL);
}

static pmix_status_t on_abort(const pmix_proc_t *proc, void *object, int code, const char text[],
                              pmix_proc_t procs[], size_t count, pmix_op_cbfunc_t done, void *arg) {
    (void)object, (void)procs, (void)count, (void)done, (void)arg;
    return note(UPCALL_ABORT, proc, code, text);
}

static int compare_ranks(const void *left, const void *right) {
    return *(const int *)left - *(const int *)right;
}

static pmix_status_t copy_ranks(struct upcall *upcall, const pmix_proc_t procs[], size_t count) {
    bool is_whole = count == 0;
    for (size_t i = 0; i < count; i++) {
        if (!is_of_job(&procs[i])) return PMIX_ERR_NOT_SUPPORTED;
        if (procs[i].rank == PMIX_RANK_WILDCARD)
            is_whole = true;
        else if (!is_task(&procs[i]))
            return PMIX_ERR_BAD_PARAM;
    }
    if (is_whole) return PMIX_SUCCESS;
    upcall->ranks = calloc(count, sizeof *upcall->ranks);
    if (!upcall->ranks) return PMIX_ERR_NOMEM;
    upcall->count = (int)count;
    for (size_t i = 0; i < count; i++) upcall->ranks[i] = (int)procs[i].rank;
    qsort(upcall->ranks, count, sizeof *upcall->ranks, compare_ranks);
    return PMIX_SUCCESS;
}

static void copy_directives(struct upcall *upcall, const pmix_info_t info[], size_t count) {
    for (size_t i = 0; i < count; i++) {
        const pmix_value_t *value = &info[i].value;
        bool is_int =
            value->type == PMIX_INT || value->type == PMIX_INT32 || value->type == PMIX_UINT32;
        if (!strcmp(info[i].key, PMIX_TIMEOUT) && is_int) upcall->timeout = value->data.integer;
#ifdef PMIX_LOCAL_COLLECTIVE_STATUS
        if (!strcmp(info[i].key, PMIX_LOCAL_COLLECTIVE_STATUS)) upcall->status = value->data.status;
#endif
    }
}

/* `data` is the host's to free, whatever libpmix's header says. */
static pmix_status_t on_fence(const pmix_proc_t procs[], size_t count, const pmix_info_t info[],
                              size_t infos, char *data, size_t size, pmix_modex_cbfunc_t done,
                              void *arg) {
    struct upcall upcall = {UPCALL_FENCE, .data = data, .size = size, .done = done,
                            .done_arg = arg};
    copy_directives(&upcall, info, infos);
    pmix_status_t status = copy_ranks(&upcall, procs, count);
    if (status != PMIX_SUCCESS) {
        upcall.kind = UPCALL_REFUSAL;
        upcall.status = status;
    }
    return submit(upcall);
}

/* A collective is refused through its callback. If the host lacks this upcall or returns an error,
 * libpmix 4.2 frees the request twice. */
static pmix_status_t on_connect(const pmix_proc_t procs[], size_t count, const pmix_info_t info[],
                                size_t infos, pmix_op_cbfunc_t done, void *arg) {
    (void)procs, (void)count, (void)info, (void)infos;
    return submit((struct upcall){UPCALL_REFUSAL, .status = PMIX_ERR_NOT_SUPPORTED,
                                  .done_plain = done, .done_arg = arg});
}

static pmix_status_t on_modex(const pmix_proc_t *proc, const pmix_info_t info[], size_t infos,
                              pmix_modex_cbfunc_t done, void *arg) {
    if (!is_task(proc)) return PMIX_ERR_NOT_FOUND;
    struct upcall upcall = {UPCALL_MODEX, (int)proc->rank, .done = done, .done_arg = arg};
    copy_directives(&upcall, info, infos);
    return submit(upcall);
}

void upcall_answer(pmix_status_t status, char *data, size_t size, void *lookup) {
    struct upcall upcall = {UPCALL_ANSWER, .status = status, .lookup = lookup};
    if (status == PMIX_SUCCESS && size) {
        upcall.data = malloc(size);
        if (upcall.data)
            memcpy(upcall.data, data, upcall.size = size);
        else
            upcall.status = PMIX_ERR_NOMEM;
    }
    submit(upcall);
}

/* The only sign of a client that died under a wrapper that lives on. Losses that come close
 * together are one event. */
static void on_loss(size_t handler, pmix_status_t code, const pmix_proc_t *source,
                    pmix_info_t info[], size_t infos, pmix_info_t results[], size_t count,
                    pmix_event_notification_cbfunc_fn_t done, void *arg) {
    (void)handler, (void)code, (void)results, (void)count;
    note(UPCALL_LOST, source, 0, NULL);
    for (size_t i = 0; i < infos; i++)
        if (info[i].value.type == PMIX_PROC && !strcmp(info[i].key, PMIX_PROCID))
            note(UPCALL_LOST, info[i].value.data.proc, 0, NULL);
    if (done) done(PMIX_EVENT_ACTION_COMPLETE, NULL, 0, NULL, NULL, arg);
}

void upcalls_listen_for_losses(void) {
    pmix_status_t code = PMIX_ERR_LOST_CONNECTION;
    PMIx_Register_event_handler(&code, 1, NULL, 0, on_loss, NULL, NULL);
}

/* For what is missing here, libpmix answers "not supported". */
pmix_server_module_t upcall_module = {.client_connected = on_connected,
                                      .client_finalized = on_finalized,
                                      .abort = on_abort,
                                      .fence_nb = on_fence,
                                      .connect = on_connect,
                                      .disconnect = on_connect,
                                      .direct_modex = on_modex};
