#include <sys/stat.h>
#include <unistd.h>

#include "base/util.h"
#include "pmi/pmix/glue.h"
#include "pmi/pmix/waker.h"
#include "pmi/spawn.h"

/* A progress and a detach each make at most this many reads. */
enum { READS = 4, LAST_READS = 256 };

static void destroy(convene_pmix *server) {
    struct pool *pool = server->pool;
    waker_stop(server->waker);
    child_end(server);
    while (server->actions) action_free(server->actions);
    collectives_close(server);
    relay_close(server);
    rankset_clear(&server->gone);
    pool_free(server->tasks);
    pool_free(server);
    pool_close(pool);
}

static void release(convene_pmix *server) {
    if (--server->depth == 0 && server->closed) destroy(server);
}

void convene_pmix_close(convene_pmix *server) {
    if (!server) return;
    server->closed = true;
    if (server->depth == 0) destroy(server);
}

static void tell(convene_pmix *server, convene_pmi_event event, int task, int code,
                 const char *text) {
    glue_tell(server, event, task, code, text, strlen(text));
}

static void note_gone(convene_pmix *server, int number) {
    rankset_add(&server->gone, number);
    collectives_on_gone(server);
    if (server->tasks[number].client != CLIENT_CONNECTED) return;
    server->tasks[number].client = CLIENT_LOST;
    tell(server, CONVENE_PMI_LOST, number, 0, "went without finalizing PMIx");
}

static bool is_task(const convene_pmix *server, int number) {
    return server && number >= 0 && number < server->task_count;
}

/* Ignores a detached task, since only its stand-in (see pmixd/exits.c) still sends under its
 * name. */
static void serve_client(convene_pmix *server, const struct message *message, struct reader data) {
    int number = message->task;
    struct task *task = &server->tasks[number];
    if (task->process != TASK_ATTACHED) return;
    if (message->type == UP_ABORT) {
        glue_tell(server, CONVENE_PMI_ABORT, number, message->code, data.at, data.left);
    } else if (message->type == UP_CONNECTED && task->client == CLIENT_NONE) {
        task->client = CLIENT_CONNECTED;
        tell(server, CONVENE_PMI_INIT, number, 0, "");
    } else if (message->type == UP_FINALIZED && task->client == CLIENT_CONNECTED) {
        task->client = CLIENT_NONE;
        tell(server, CONVENE_PMI_FINALIZE, number, 0, "");
    } else if (message->type == UP_LOST && task->client == CLIENT_CONNECTED) {
        note_gone(server, number);
    }
}

static void print(convene_pmix *server, const struct message *message, struct reader data) {
    glue_answer(server, message->ticket, server->job.print ? OUTCOME_DONE : OUTCOME_NOT_OFFERED, 0,
                NULL, 0);
    if (server->job.print)
        server->job.print(message->task, message->code == STDOUT_FILENO ? 1 : 2,
                          (const char *)data.at, data.left, server->job.arg);
}

static void request_spawn(convene_pmix *server, const struct message *message, struct reader data) {
    convene_pmi_spawn *spawn;
    bool is_sound = convene_pmi_spawn_read(data.at, data.left, &spawn, NULL) == CONVENE_OK &&
                    spawn->parent == message->task && pmi_spawn_inside(spawn)->ticket;
    convene_pmi_spawn_free(spawn);
    if (is_sound && server->job.spawn)
        server->job.spawn(data.at, data.left, server->job.arg);
    else
        glue_answer(server, message->ticket, is_sound ? OUTCOME_NOT_OFFERED : OUTCOME_FAILED, 0,
                    NULL, 0);
}

/* Returns false if the message is malformed. */
static bool serve(convene_pmix *server, const struct message *message, struct reader data) {
    switch (message->type) {
    case UP_COLLECT: return collective_start(server, message, data);
    case UP_SLOW: collective_on_slow(server, message->ticket); return true;
    case UP_CALL: return relay_call(server, message, data);
    case UP_NAME: return relay_name(server, message, data);
    case UP_REPLY: relay_reply(server, message, data); return true;
    case UP_UNTOLD:
        tell(server, CONVENE_PMI_FAILED, -1, CONVENE_EPEER,
             "a PMIx fence has failed, which libpmix 5 and 6 can tell only one task of a node");
        return true;
    default: break;
    }
    if (!is_task(server, message->task) || server->tasks[message->task].process == TASK_ELSEWHERE)
        return false;
    if (message->type == UP_PRINT)
        print(server, message, data);
    else if (message->type == UP_SPAWN)
        request_spawn(server, message, data);
    else
        serve_client(server, message, data);
    return true;
}

static void serve_channel(convene_pmix *server, int reads) {
    struct channel *channel = &server->channel;
    if (channel->socket < 0) return;
    channel_flush(channel);
    bool has_more = true, is_sound = true;
    while (has_more && is_sound && reads--) {
        has_more = channel_read(channel);
        struct message message;
        for (struct reader data;
             is_sound && !server->closed && channel_take(channel, &message, &data);)
            is_sound = serve(server, &message, data);
    }
    if (is_sound && !channel->is_broken) return;
    channel->is_broken = true;
    channel_hang_up(channel);
    tell(server, CONVENE_PMI_FAILED, -1, CONVENE_ESYSTEM,
         "convene-pmixd, the process that serves PMIx, was lost");
}

int convene_pmix_fd(const convene_pmix *server) { return server ? server->channel.epoll : -1; }

int convene_pmix_progress(convene_pmix *server) {
    if (!server) return CONVENE_EINVAL;
    if (server->depth) return CONVENE_ECALLBACK;
    server->depth++;
    serve_channel(server, READS);
    release(server);
    return CONVENE_OK;
}

static void on_readable(void *server) { convene_pmix_progress(server); }

static int copy_job(const convene_group *group, const convene_pmix_job *given,
                    convene_pmix_job *job, convene_error *error) {
    if (given->size < offsetof(convene_pmix_job, programs))
        return error_set(error, CONVENE_EINVAL, "the job's size is not sizeof (convene_pmix_job)");
    memcpy(job, given, MIN(given->size, sizeof *job));
    job->universe = MAX(job->universe, job->tasks);
    if (!job->name || !*job->name || strlen(job->name) > PMI_NAME_MAX)
        return error_set(error, CONVENE_EINVAL, "the job's name needs 1 to 255 bytes");
    if (!job->members || !job->hosts || !job->folder || !job->notify)
        return error_set(error, CONVENE_EINVAL, "the job lacks members, hosts, folder or notify");
    struct stat folder;
    if (stat(job->folder, &folder) != 0 || !S_ISDIR(folder.st_mode))
        return error_set(error, CONVENE_EINVAL, "there is no folder %s", job->folder);
    for (int member = 0; member < convene_size(group); member++) {
        const char *host = job->hosts[member];
        if (!host || !*host || strchr(host, ','))
            return error_set(error, CONVENE_EINVAL,
                             "the host name of member %d is empty or has a comma", member);
    }
    return CONVENE_OK;
}

static int start(convene_pmix *server, convene_error *error) {
    const convene_pmix_job *job = &server->job;
    struct pmi_layout layout = {job->tasks, job->members, job->programs, job->program_count};
    int status = child_start(server, job, error);
    if (status == CONVENE_OK) status = jobs_add(server, &layout, -1, job->bindings, error);
    if (status == CONVENE_OK) status = child_await(server, job->folder, error);
    if (status != CONVENE_OK) return status;
    status = relay_open(server);
    if (status == CONVENE_OK) status = collectives_open(server);
    if (status != CONVENE_OK) return pmi_context_error(server->group, status, error);
    if (job->polled) return CONVENE_OK;
    return waker_start(convene_group_context(server->group), server->channel.epoll, on_readable,
                       server, &server->waker, error);
}

int convene_pmix_open(convene_group *group, const convene_pmix_job *job, convene_pmix **server,
                      convene_error *error) {
    if (server) *server = NULL;
    if (!group || !job || !server)
        return error_set(error, CONVENE_EINVAL, "convene_pmix_open: an argument is NULL");
    convene_pmix_job copy = {0};
    int status = copy_job(group, job, &copy, error);
    if (status != CONVENE_OK) return status;
    struct pool *pool = pool_new(NULL, 4 * MIB);
    convene_pmix *made = pool ? pool_alloc(pool, sizeof *made) : NULL;
    if (!made) {
        if (pool) pool_close(pool);
        return error_no_memory(error);
    }
    *made = (convene_pmix){pool, group, copy, .gone.pool = pool};
    memcpy(made->name, job->name, strlen(job->name));
    status = start(made, error);
    if (status == CONVENE_OK)
        *server = made;
    else
        destroy(made);
    return status;
}

int convene_pmix_attach(convene_pmix *server, int rank, const char *const **variables,
                        convene_error *error) {
    if (!server || !variables)
        return error_set(error, CONVENE_EINVAL, "convene_pmix_attach: an argument is NULL");
    if (!is_task(server, rank) || server->tasks[rank].process != TASK_NEW)
        return error_set(error, CONVENE_EINVAL,
                         "task %d is not this member's, or was attached before", rank);
    server->tasks[rank].process = TASK_ATTACHED;
    jobs_set_variables(server, &server->tasks[rank]);
    *variables = (const char *const *)server->variables;
    return CONVENE_OK;
}

/* convene-pmixd reports what a client did before it lets the client go on, so all of it can be read
 * by now. */
int convene_pmix_detach(convene_pmix *server, int rank) {
    if (!is_task(server, rank) || server->tasks[rank].process != TASK_ATTACHED)
        return CONVENE_EINVAL;
    if (server->depth++ == 0) serve_channel(server, LAST_READS);
    server->tasks[rank].process = TASK_DETACHED;
    channel_send(&server->channel, (struct message){.type = DOWN_EXITED, .task = rank}, NULL, 0);
    relay_forget_names(server, rank);
    note_gone(server, rank);
    release(server);
    return CONVENE_OK;
}

int convene_pmix_add(convene_pmix *server, const convene_pmi_spawn *spawn, const int *members,
                     convene_error *error) {
    if (!server || !spawn || !members)
        return error_set(error, CONVENE_EINVAL, "convene_pmix_add: an argument is NULL");
    struct pmi_layout layout = {spawn->tasks, members, spawn->programs, spawn->program_count};
    return jobs_add(server, &layout, spawn->parent, NULL, error);
}

int convene_pmix_spawned(convene_pmix *server, const convene_pmi_spawn *spawn, int first) {
    if (!server || !spawn) return CONVENE_EINVAL;
    if (first >= 0 && (!is_task(server, first) || server->tasks[first].rank)) return CONVENE_EINVAL;
    if (is_task(server, spawn->parent) && server->tasks[spawn->parent].process != TASK_ELSEWHERE)
        glue_answer(server, pmi_spawn_inside(spawn)->ticket,
                    first < 0 ? OUTCOME_FAILED : OUTCOME_DONE, first, NULL, 0);
    return CONVENE_OK;
}
