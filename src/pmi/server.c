#include "pmi/server.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/util.h"

enum { BATCH = 64, LAST_READS = 256 };

static void destroy(convene_pmi *server) {
    struct pool *pool = server->pool;
    for (int i = 0; i < server->count; i++) {
        struct pmi_task *task = &server->tasks[i];
        pmi_task_hang_up(task);
        pool_free(task->input);
        pool_free(task->left);
        pool_free(task->right);
        slice_drop(&task->output.bytes);
    }
    absence_close(server);
    convene_op_free(server->op);
    if (server->epoll >= 0) close(server->epoll);
    dictionary_clear(&server->store);
    dictionary_clear(&server->attributes);
    slice_drop(&server->fresh.bytes);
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

/* Returns NULL, or what is wrong with it. */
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
    return NULL;
}

/* This member's, or an error. A member without tasks would never join a fence. */
static int count_tasks(struct pool *pool, const convene_group *group, const convene_pmi_job *job,
                       convene_error *error) {
    int size = convene_size(group), result = 0;
    int *counts = pool_zalloc(pool, (size_t)size * sizeof *counts);
    if (!counts) return error_no_memory(error);
    for (int i = 0; i < job->tasks && !result; i++) {
        if (job->members[i] >= 0 && job->members[i] < size)
            counts[job->members[i]]++;
        else
            result = error_set(error, CONVENE_EINVAL, "task %d is on member %d of a group of %d", i,
                               job->members[i], size);
    }
    for (int i = 0; i < size && !result; i++)
        if (!counts[i]) result = error_set(error, CONVENE_EINVAL, "member %d has no task", i);
    if (!result) result = counts[convene_rank(group)];
    pool_free(counts);
    return result;
}

/* The copy of `members` follows the `count` tasks. */
static void fill(convene_pmi *server, const convene_pmi_job *job, int count) {
    server->job = *job;
    server->job.members =
        memcpy(server->tasks + count, job->members, (size_t)job->tasks * sizeof *job->members);
    server->job.name = memcpy(server->name, job->name, strlen(job->name));
    server->fresh.pool = server->pool;
    struct text mapping = text_in(server->mapping, sizeof server->mapping);
    if (!pmi_mapping_format(job->members, job->tasks, &mapping)) server->mapping[0] = '\0';
    int own = convene_rank(server->group);
    for (int rank = 0; rank < job->tasks; rank++) {
        if (job->members[rank] != own) continue;
        server->tasks[server->count++] = (struct pmi_task){
            .server = server, .rank = rank, .fd = -1, .output.pool = server->pool};
    }
}

static int begin_serving(convene_pmi *server, convene_error *error) {
    server->epoll = epoll_create1(EPOLL_CLOEXEC);
    if (server->epoll < 0)
        return error_set_errno(error, CONVENE_ESYSTEM, errno, "cannot create an epoll descriptor");
    int status = absence_open(server);
    if (status == CONVENE_OK) return status;
    return error_set(error, status, "%s", convene_last_error(convene_group_context(server->group)));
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
    if (!pool) return error_no_memory(error);
    int count = count_tasks(pool, group, &copy, error);
    size_t size = sizeof **server + (size_t)MAX(count, 0) * sizeof(struct pmi_task) +
                  (size_t)copy.tasks * sizeof *copy.members;
    convene_pmi *made = count < 0 ? NULL : pool_zalloc(pool, size);
    if (!made) {
        pool_close(pool);
        return count < 0 ? count : error_no_memory(error);
    }
    made->pool = pool;
    made->group = group;
    fill(made, &copy, count);
    int status = begin_serving(made, error);
    if (status == CONVENE_OK)
        *server = made;
    else
        destroy(made);
    return status;
}

static int compare_rank(const void *rank, const void *task) {
    int wanted = *(const int *)rank, found = ((const struct pmi_task *)task)->rank;
    return (wanted > found) - (wanted < found);
}

static struct pmi_task *find_task(const convene_pmi *server, int rank) {
    if (!server) return NULL;
    return bsearch(&rank, server->tasks, (size_t)server->count, sizeof *server->tasks,
                   compare_rank);
}

int convene_pmi_attach(convene_pmi *server, int rank, int fd, convene_error *error) {
    struct pmi_task *task = find_task(server, rank);
    if (!task) return error_set(error, CONVENE_EINVAL, "task %d is not this member's", rank);
    if (task->fd >= 0 || task->gone)
        return error_set(error, CONVENE_EINVAL, "task %d was attached or detached before", rank);
    int type = 0;
    getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type});
    if (type != SOCK_STREAM)
        return error_set(error, CONVENE_EINVAL, "descriptor %d is no stream socket", fd);
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = task};
    if (epoll_ctl(server->epoll, EPOLL_CTL_ADD, fd, &event) != 0)
        return error_set_errno(error, CONVENE_ESYSTEM, errno, "cannot watch task %d", rank);
    fcntl(fd, F_SETFD, FD_CLOEXEC);
    task->fd = fd;
    return CONVENE_OK;
}

/* Bounded, as a child of the task may hold the socket and go on writing. */
int convene_pmi_detach(convene_pmi *server, int rank) {
    struct pmi_task *task = find_task(server, rank);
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
    const struct pmi_task *task = find_task(server, rank);
    return task && server->entered > 0 && !task->entered;
}
