#include <pmix.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <utlist.h>

#include "pmi/blame.h"
#include "pmi/pmix/glue.h"

static void tell(convene_pmix *server, convene_pmi_event event, int rank, int code,
                 const char *text) {
    char line[1020];
    error_printable(line, sizeof line, text, strlen(text));
    server->notify(event, rank, code, line, server->arg);
}

static void lose(convene_pmix *server, int rank) {
    server->tasks[rank].client = CLIENT_LOST;
    tell(server, CONVENE_PMI_LOST, rank, 0, "went without finalizing PMIx");
}

static void serve_client(convene_pmix *server, const struct upcall *upcall) {
    struct task *task = &server->tasks[upcall->rank];
    if (upcall->kind == UPCALL_ABORT) {
        tell(server, CONVENE_PMI_ABORT, upcall->rank, upcall->status,
             upcall->data ? upcall->data : "");
    } else if (upcall->kind == UPCALL_CONNECTED && task->client == CLIENT_NONE) {
        task->client = CLIENT_CONNECTED;
        server->was_used = true;
        tell(server, CONVENE_PMI_INIT, upcall->rank, 0, "");
    } else if (upcall->kind == UPCALL_FINALIZED && task->client == CLIENT_CONNECTED) {
        task->client = CLIENT_NONE;
        tell(server, CONVENE_PMI_FINALIZE, upcall->rank, 0, "");
    } else if (upcall->kind == UPCALL_LOST && task->client == CLIENT_CONNECTED) {
        lose(server, upcall->rank);
    }
}

void server_serve(convene_pmix *server, struct upcall *upcall) {
    upcall->server = server;
    switch (upcall->kind) {
    case UPCALL_REFUSAL: upcall_finish(upcall, upcall->status, NULL, 0); break;
    case UPCALL_FENCE: fence_start(server, upcall); break;
    case UPCALL_MODEX: modex_ask(server, upcall); break;
    case UPCALL_ANSWER: modex_answer(server, upcall); break;
    default: serve_client(server, upcall); upcall_finish(upcall, PMIX_SUCCESS, NULL, 0);
    }
}

/* libpmix does not tell which of a member's tasks it still waits for. */
static void describe_failure(const struct upcall *upcall, const char *cause, struct text *text) {
    struct rankset tasks = {.pool = pool_new(NULL, 0)};
    if (tasks.pool && upcall->kind == UPCALL_FENCE) fence_add_blamed(upcall, &tasks);
    if (tasks.pool && upcall->kind == UPCALL_MODEX) rankset_add(&tasks, upcall->rank);
    blame_failure(upcall->kind == UPCALL_FENCE ? "a PMIx fence" : "a PMIx request for data",
                  "some of ", &tasks, cause, text);
    rankset_clear(&tasks);
    if (tasks.pool) pool_close(tasks.pool);
}

static void fail_with(struct upcall *upcall, int status, const char *cause) {
    convene_pmix *server = upcall->server;
    char line[1020];
    struct text text = text_in(line, sizeof line);
    describe_failure(upcall, cause, &text);
    /* A deadline that the client set is the client's business. */
    bool is_news = upcall->done && !(status == CONVENE_ETIMEDOUT && upcall->timeout > 0);
    upcall_finish(upcall, status == CONVENE_ETIMEDOUT ? PMIX_ERR_TIMEOUT : PMIX_ERR_UNREACH, NULL,
                  0);
    if (is_news) tell(server, CONVENE_PMI_FAILED, -1, status, line);
}

void server_fail(struct upcall *upcall) {
    fail_with(upcall, convene_op_status(upcall->op), convene_op_message(upcall->op));
}

void server_await(convene_pmix *server, struct upcall *upcall, int status,
                  void (*done)(convene_op *op, void *upcall)) {
    upcall->server = server;
    if (status != CONVENE_OK) {
        upcall->op = NULL;
        fail_with(upcall, status, convene_strerror(status));
        return;
    }
    DL_APPEND(server->pending, upcall);
    if (upcall->timeout > 0) convene_op_set_timeout(upcall->op, INT64_C(1000) * upcall->timeout);
    convene_then(upcall->op, done, upcall);
}

static int check_members(const convene_pmix_job *job, int size, convene_error *error) {
    int *counts = calloc((size_t)size, sizeof *counts);
    if (!counts) return error_no_memory(error);
    int status = CONVENE_OK;
    for (int rank = 0; status == CONVENE_OK && rank < job->tasks; rank++) {
        int member = job->members[rank];
        if (member < 0 || member >= size)
            status = error_set(error, CONVENE_EINVAL, "task %d is given to member %d of %d", rank,
                               member, size);
        else if (++counts[member] > UINT16_MAX)
            status = error_set(error, CONVENE_ELIMIT, "member %d has more than %d tasks", member,
                               UINT16_MAX);
    }
    for (int member = 0; status == CONVENE_OK && member < size; member++) {
        const char *host = job->hosts[member];
        if (!counts[member])
            status = error_set(error, CONVENE_EINVAL, "member %d serves no task", member);
        else if (!host || !*host || strchr(host, ','))
            status = error_set(error, CONVENE_EINVAL,
                               "the host name of member %d is empty or has a comma", member);
    }
    free(counts);
    return status;
}

static int check_job(const convene_group *group, const convene_pmix_job *job,
                     convene_error *error) {
    if (job->size < sizeof *job)
        return error_set(error, CONVENE_EINVAL, "the job's size is not sizeof (convene_pmix_job)");
    if (!job->name || !*job->name || strlen(job->name) > PMIX_MAX_NSLEN)
        return error_set(error, CONVENE_EINVAL, "the job's name needs 1 to 255 bytes");
    if (job->tasks < 1 || job->tasks > CONVENE_MEMBERS_MAX)
        return error_set(error, CONVENE_EINVAL, "a job cannot have %d tasks", job->tasks);
    if (!job->members || !job->hosts || !job->folder || !job->notify)
        return error_set(error, CONVENE_EINVAL, "the job lacks members, hosts, folder or notify");
    struct stat folder;
    if (stat(job->folder, &folder) != 0 || !S_ISDIR(folder.st_mode))
        return error_set(error, CONVENE_EINVAL, "there is no folder %s", job->folder);
    return check_members(job, convene_size(group), error);
}

static void free_variables(convene_pmix *server) {
    for (char **variable = server->variables; variable && *variable; variable++) free(*variable);
    free(server->variables);
    server->variables = NULL;
}

static void free_server(convene_pmix *server) {
    free_variables(server);
    free(server->tasks);
    free(server->folder);
    free(server);
}

static convene_pmix *new_server(convene_group *group, const convene_pmix_job *job) {
    convene_pmix *server = malloc(sizeof *server);
    if (!server) return NULL;
    *server = (convene_pmix){.group = group,
                             .task_count = job->tasks,
                             .tasks = calloc((size_t)job->tasks, sizeof *server->tasks),
                             .folder = strdup(job->folder),
                             .notify = job->notify,
                             .arg = job->arg};
    if (!server->tasks || !server->folder) {
        free_server(server);
        return NULL;
    }
    snprintf(server->name, sizeof server->name, "%s", job->name);
    for (int rank = 0; rank < job->tasks; rank++) {
        server->tasks[rank].member = job->members[rank];
        if (job->members[rank] != convene_rank(group)) continue;
        server->tasks[rank].process = TASK_NEW;
        server->tasks_left++;
    }
    return server;
}

static int refused(convene_error *error, const char *what, pmix_status_t status) {
    return error_set(error, status == PMIX_ERR_NOMEM ? CONVENE_ENOMEM : CONVENE_ESYSTEM,
                     "libpmix cannot %s: %s", what, PMIx_Error_string(status));
}

/* Closes the server if it fails. */
static int start(convene_pmix *server, const convene_pmix_job *job, convene_error *error) {
    if (!upcalls_open(server)) {
        free_server(server);
        return error_set(error, CONVENE_ELIMIT, "this process has a PMIx server already");
    }
    pmix_status_t outcome = namespace_start_server(job, convene_rank(server->group));
    if (outcome != PMIX_SUCCESS) {
        upcalls_close();
        free_server(server);
        return refused(error, "start its server", outcome);
    }
    upcalls_listen_for_losses();
    outcome = namespace_register(server, job);
    int status = modex_open(server);
    if (outcome != PMIX_SUCCESS)
        status = refused(error, "register the job", outcome);
    else if (status != CONVENE_OK)
        error_set(error, status, "%s", convene_last_error(convene_group_context(server->group)));
    if (status != CONVENE_OK) convene_pmix_close(server);
    return status;
}

int convene_pmix_open(convene_group *group, const convene_pmix_job *job, convene_pmix **server,
                      convene_error *error) {
    if (server) *server = NULL;
    if (!group || !job || !server)
        return error_set(error, CONVENE_EINVAL, "convene_pmix_open: an argument is NULL");
    int status = check_job(group, job, error);
    if (status != CONVENE_OK) return status;
    convene_pmix *made = new_server(group, job);
    if (!made) return error_no_memory(error);
    status = start(made, job, error);
    if (status == CONVENE_OK) *server = made;
    return status;
}

void convene_pmix_close(convene_pmix *server) {
    if (!server) return;
    upcalls_close();
    while (server->pending) upcall_finish(server->pending, PMIX_ERR_UNREACH, NULL, 0);
    PMIx_server_deregister_nspace(server->name, NULL, NULL);
    PMIx_server_finalize();
    modex_close(server);
    fence_close(server);
    free_server(server);
}

static bool add_variable(convene_pmix *server, const char *start, const char *rest) {
    size_t count = 0;
    while (server->variables && server->variables[count]) count++;
    char **grown = reallocarray(server->variables, count + 2, sizeof *grown);
    if (!grown) return false;
    server->variables = grown;
    grown[count + 1] = NULL;
    if (asprintf(&grown[count], "%s%s", start, rest) >= 0) return true;
    grown[count] = NULL;
    return false;
}

static bool is_task(const convene_pmix *server, int rank) {
    return server && rank >= 0 && rank < server->task_count;
}

int convene_pmix_attach(convene_pmix *server, int rank, const char *const **variables,
                        convene_error *error) {
    if (!server || !variables)
        return error_set(error, CONVENE_EINVAL, "convene_pmix_attach: an argument is NULL");
    if (!is_task(server, rank) || server->tasks[rank].process != TASK_NEW)
        return error_set(error, CONVENE_EINVAL,
                         "task %d is not this member's, or was attached before", rank);
    pmix_proc_t proc = {.rank = (pmix_rank_t)rank};
    memcpy(proc.nspace, server->name, sizeof proc.nspace);
    pmix_status_t status =
        PMIx_server_register_client(&proc, geteuid(), getegid(), NULL, NULL, NULL);
    free_variables(server);
    if (status == PMIX_SUCCESS || status == PMIX_OPERATION_SUCCEEDED)
        status = PMIx_server_setup_fork(&proc, &server->variables);
    if (status != PMIX_SUCCESS) return refused(error, "admit a task", status);
    server->tasks[rank].process = TASK_ATTACHED;
    /* Without the first, Open MPI 4 knows only its own launcher and Slurm, and runs alone under any
     * other. Without the others, members on one machine would share its segments. */
    if (!add_variable(server, "OMPI_MCA_schizo=", "^orte") ||
        !add_variable(server, "OMPI_MCA_btl_vader_backing_directory=", server->folder) ||
        !add_variable(server, "OMPI_MCA_osc_sm_backing_directory=", server->folder) ||
        !add_variable(server, "OMPI_MCA_osc_rdma_backing_directory=", server->folder))
        return error_no_memory(error);
    *variables = (const char *const *)server->variables;
    return CONVENE_OK;
}

int convene_pmix_detach(convene_pmix *server, int rank) {
    if (!is_task(server, rank) || server->tasks[rank].process != TASK_ATTACHED)
        return CONVENE_EINVAL;
    if (!upcalls_serve()) return CONVENE_OK;
    server->tasks[rank].process = TASK_DETACHED;
    if (--server->tasks_left == 0 && server->was_used) fence_desert(server);
    if (server->tasks[rank].client == CLIENT_CONNECTED) lose(server, rank);
    return CONVENE_OK;
}
