#include "pmi/server.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/user.h"
#include "base/util.h"

enum { BATCH = 64, LAST_READS = 256 };

static void destroy(convene_pmi *server) {
    struct pool *pool = server->pool;
    for (int i = 0; i < server->world_count; i++) pmi_world_close(server->worlds[i]);
    pmi_requests_close(server);
    if (server->epoll >= 0) close(server->epoll);
    pool_free(server->worlds);
    pool_free(server);
    pool_close(pool);
}

void pmi_hold(convene_pmi *server) { server->depth++; }

void pmi_release(convene_pmi *server) {
    if (--server->depth == 0 && server->closed) destroy(server);
}

void convene_pmi_close(convene_pmi *server) {
    if (!server) return;
    server->closed = true;
    if (server->depth == 0) destroy(server);
}

void pmi_notify(convene_pmi *server, convene_pmi_event event, int rank, int code,
                const char *message) {
    if (server->closed) return;
    char line[1024];
    error_printable(line, sizeof line, message, strlen(message));
    server->job.notify(event, rank, code, line, server->job.arg);
}

static bool is_good_name(const char *name) {
    size_t size = 0;
    while (name[size] > ' ' && name[size] < 0x7f && name[size] != '=' && name[size] != ';') size++;
    return !name[size] && size > 0 && size <= PMI_NAME_MAX;
}

/* Returns NULL, or what is wrong with the job. */
static const char *copy_job(const convene_pmi_job *given, convene_pmi_job *job) {
    if (given->size < offsetof(convene_pmi_job, memory_limit))
        return "the job's size is not sizeof (convene_pmi_job)";
    memcpy(job, given, MIN(given->size, sizeof *job));
    if (!job->name || !is_good_name(job->name))
        return "the job's name must be 1 to 255 printable bytes without ' ', '=' or ';'";
    if (job->tasks < 1 || !job->members || !job->notify)
        return "the job needs tasks, members and notify";
    if (!job->allocate != !job->release) return "the job has only one of allocate and release";
    if (!job->memory_limit) job->memory_limit = 1024 * MIB;
    if (job->universe < job->tasks) job->universe = job->tasks;
    return NULL;
}

static int begin_serving(convene_pmi *server, convene_error *error) {
    const convene_pmi_job *job = &server->job;
    server->epoll = epoll_create1(EPOLL_CLOEXEC);
    if (server->epoll < 0)
        return error_set_errno(error, CONVENE_ESYSTEM, errno, "cannot create an epoll descriptor");
    struct pmi_layout layout = {job->tasks, job->members, job->programs, job->program_count};
    int status = pmi_world_open(server, job->name, &layout, NULL, error);
    if (status != CONVENE_OK) return status;
    status = pmi_requests_open(server);
    return status == CONVENE_OK ? status : pmi_context_error(server->group, status, error);
}

int convene_pmi_open(convene_group *group, const convene_pmi_job *job, convene_pmi **server,
                     convene_error *error) {
    if (server) *server = NULL;
    if (!group || !job || !server)
        return error_set(error, CONVENE_EINVAL, "the group, the job or the server is NULL");
    convene_pmi_job copy = {0};
    const char *wrong = copy_job(job, &copy);
    if (wrong) return error_set(error, CONVENE_EINVAL, "%s", wrong);
    struct pool *pool =
        pool_new(&(struct allocator){copy.allocate, copy.release, copy.arg}, 4 * MIB);
    convene_pmi *made = pool ? pool_alloc(pool, sizeof *made) : NULL;
    if (!made) {
        if (pool) pool_close(pool);
        return error_no_memory(error);
    }
    *made = (convene_pmi){pool, group, copy, copy.user, .user = copy.user ? copy.user->uid : 0};
    int status = begin_serving(made, error);
    if (status == CONVENE_OK)
        *server = made;
    else
        destroy(made);
    return status;
}

int convene_pmi_add(convene_pmi *server, const convene_pmi_spawn *spawn, const int *members,
                    convene_error *error) {
    if (!server || !spawn || !members)
        return error_set(error, CONVENE_EINVAL, "the server, the spawn or the members are NULL");
    char name[PMI_NAME_MAX + 1];
    struct pmi_layout layout = {spawn->tasks, members, spawn->programs, spawn->program_count};
    int status = pmi_name_spawned(name, server->worlds[0]->name, server->world_count, error);
    if (status == CONVENE_OK) status = pmi_world_open(server, name, &layout, spawn, error);
    return status == CONVENE_OK ? server->worlds[server->world_count - 1]->first : status;
}

static int socket_option(int fd, int name) {
    int value = -1;
    getsockopt(fd, SOL_SOCKET, name, &value, &(socklen_t){sizeof value});
    return value;
}

int convene_pmi_attach(convene_pmi *server, int rank, int fd, convene_error *error) {
    struct pmi_task *task = pmi_task_find(server, rank);
    if (!task) return error_set(error, CONVENE_EINVAL, "task %d is not this member's", rank);
    if (task->fd >= 0 || task->gone)
        return error_set(error, CONVENE_EINVAL, "task %d was attached or detached before", rank);
    if (socket_option(fd, SO_TYPE) != SOCK_STREAM)
        return error_set(error, CONVENE_EINVAL, "descriptor %d is no stream socket", fd);
    if (server->has_user && (socket_option(fd, SO_DOMAIN) != AF_UNIX ||
                             setsockopt(fd, SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int)) != 0))
        return error_set(error, CONVENE_EINVAL,
                         "descriptor %d is no Unix socket, so its user cannot be known", fd);
    if (server->has_user && user_is_ambiguous(server->user))
        return error_set(error, CONVENE_EINVAL, USER_AMBIGUOUS, server->user);
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = task};
    if (epoll_ctl(server->epoll, EPOLL_CTL_ADD, fd, &event) != 0)
        return error_set_errno(error, CONVENE_ESYSTEM, errno, "cannot watch task %d", rank);
    fcntl(fd, F_SETFD, FD_CLOEXEC);
    task->fd = fd;
    return CONVENE_OK;
}

/* The reads are bounded, since a child of the task may hold the socket and go on writing. */
int convene_pmi_detach(convene_pmi *server, int rank) {
    struct pmi_task *task = pmi_task_find(server, rank);
    if (!task) return CONVENE_EINVAL;
    if (server->depth) return CONVENE_ECALLBACK;
    pmi_hold(server);
    for (int i = 0; i < LAST_READS && pmi_task_read(task);) i++;
    pmi_task_lose(task);
    pmi_release(server);
    return CONVENE_OK;
}

int convene_pmi_fd(const convene_pmi *server) { return server ? server->epoll : -1; }

int convene_pmi_progress(convene_pmi *server) {
    if (!server) return CONVENE_EINVAL;
    if (server->depth) return CONVENE_ECALLBACK;
    struct epoll_event events[BATCH];
    int count = epoll_wait(server->epoll, events, BATCH, 0);
    if (count < 0 && errno != EINTR) return CONVENE_ESYSTEM;
    pmi_hold(server);
    for (int i = 0; i < count; i++) {
        struct pmi_task *task = events[i].data.ptr;
        if (task->backlogged)
            pmi_task_flush(task);
        else
            pmi_task_read(task);
    }
    pmi_release(server);
    return CONVENE_OK;
}

bool convene_pmi_awaits(const convene_pmi *server, int rank) {
    const struct pmi_task *task = pmi_task_find(server, rank);
    return task && pmi_task_is_awaited(task);
}
