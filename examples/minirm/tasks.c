#include "tasks.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

struct task {
    uv_process_t process;
    struct job *job; /* is NULL once the job is freed */
    int rank;
    struct task *next;
};

enum { PMI_FD = 3 };

/* A submission without an operation stays queued for as long as the controller is down. */
static void report(const struct job *job, int status, const char *text) {
    struct report report = {job->number, status, ""};
    snprintf(report.text, sizeof report.text, "%s", text);
    if (convene_submit(convene_world(job->context), TOPIC_REPORT, &report,
                       offsetof(struct report, text) + strlen(report.text) + 1, NULL))
        errx(1, "%s", convene_last_error(job->context));
}

static void on_pmi_event(convene_pmi_event event, int rank, int code, const char *message,
                         void *arg) {
    const struct job *job = arg;
    char text[256];
    if (event < CONVENE_PMI_ABORT || job->is_killed) return;
    if (event == CONVENE_PMI_ABORT)
        snprintf(text, sizeof text, "task %d aborts with code %d: %s", rank, code, message);
    else if (rank >= 0)
        snprintf(text, sizeof text, "task %d failed: %s", rank, message);
    report(job, -1, rank >= 0 ? text : message);
}

static void on_servers_readable(uv_poll_t *handle, int status, int events) {
    (void)status, (void)events;
    struct job *job = handle->data;
    if (handle == job->pmi_poll)
        convene_pmi_progress(job->pmi);
    else
        convene_pmix_progress(job->pmix);
}

static void free_handle(uv_handle_t *handle) { free(handle); }

static uv_poll_t *watch(struct job *job, int fd) {
    uv_poll_t *handle = must(malloc(sizeof *handle));
    if (uv_poll_init(uv_default_loop(), handle, fd)) errx(1, "cannot watch a descriptor");
    handle->data = job;
    uv_poll_start(handle, UV_READABLE, on_servers_readable);
    return handle;
}

static void on_task_exit(uv_process_t *process, int64_t status, int signal) {
    struct task *task = (struct task *)process;
    struct job *job = task->job;
    uv_close((uv_handle_t *)process, free_handle);
    if (!job) return;
    struct task **slot = &job->tasks;
    while (*slot != task) slot = &(*slot)->next;
    *slot = task->next;
    convene_pmi_detach(job->pmi, task->rank);
    convene_pmix_detach(job->pmix, task->rank);
    if (!job->status) job->status = signal ? 128 + signal : (int)status;
    if (job->status) job_kill(job);
    if (!job->tasks) report(job, job->status, "");
}

static bool fail(convene_error *error, const char *what, const char *why) {
    snprintf(error->text, sizeof error->text, "%s: %s", what, why);
    return false;
}

static size_t count_of(const char *const *list) {
    size_t count = 0;
    while (list[count]) count++;
    return count;
}

/* A task must not inherit the daemon's own settings, such as its key. */
static const char **environment_of(const char *const *pmix, const char *rank, const char *size) {
    const char *const *inherited = (const char *const *)environ;
    const char **list = must(calloc(count_of(inherited) + count_of(pmix) + 4, sizeof *list));
    const char **end = list;
    *end++ = "PMI_FD=3";
    *end++ = rank;
    *end++ = size;
    while (*pmix) *end++ = *pmix++;
    for (; *inherited; inherited++)
        if (!convene_pmi_withholds(*inherited)) *end++ = *inherited;
    return list;
}

static bool start_task(struct job *job, const struct launch *launch, int rank,
                       convene_error *error) {
    const char *const *variables;
    int pair[2];
    if (convene_pmix_attach(job->pmix, rank, &variables, error)) return false;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair))
        return fail(error, "socketpair", strerror(errno));
    if (convene_pmi_attach(job->pmi, rank, pair[0], error)) {
        close(pair[0]);
        close(pair[1]);
        return false;
    }
    char rank_text[32], size_text[32];
    snprintf(rank_text, sizeof rank_text, "PMI_RANK=%d", rank);
    snprintf(size_text, sizeof size_text, "PMI_SIZE=%d", launch->tasks * launch->node_count);
    const char **environment = environment_of(variables, rank_text, size_text);
    uv_stdio_container_t stdio[] = {{.flags = UV_IGNORE},
                                    {.flags = UV_INHERIT_FD, .data.fd = 1},
                                    {.flags = UV_INHERIT_FD, .data.fd = 2},
                                    [PMI_FD] = {.flags = UV_INHERIT_FD, .data.fd = pair[1]}};
    uv_process_options_t options = {.exit_cb = on_task_exit,
                                    .file = "/bin/sh",
                                    .args = (char *[]){"sh", "-c", (char *)launch->command, NULL},
                                    .env = (char **)environment,
                                    .flags =
                                        UV_PROCESS_DETACHED | UV_PROCESS_SETUID | UV_PROCESS_SETGID,
                                    .stdio_count = PMI_FD + 1,
                                    .stdio = stdio,
                                    .uid = launch->uid,
                                    .gid = launch->gid};
    struct task *task = must(malloc(sizeof *task));
    *task = (struct task){.job = job, .rank = rank, .next = job->tasks};
    int status = uv_spawn(uv_default_loop(), &task->process, &options);
    close(pair[1]);
    free((void *)environment);
    if (status == 0) job->tasks = task;
    if (status != 0) uv_close((uv_handle_t *)&task->process, free_handle);
    return status == 0 || fail(error, "cannot start a task", uv_strerror(status));
}

/* The timeout is long, since tasks may reach MPI_Finalize hours apart. */
static bool make_group(struct job *job, const struct launch *launch, const char *name,
                       convene_group **group, convene_error *error) {
    if (convene_subgroup_named(convene_world(job->context), name, launch->nodes, launch->node_count,
                               group))
        return fail(error, name, convene_last_error(job->context));
    return convene_group_set(*group, "timeout", "24h", error) == CONVENE_OK;
}

/* Each server has a group of its own. */
static bool open_servers(struct job *job, const struct launch *launch, convene_error *error) {
    static char host_names[NODES_MAX][16];
    static const char *hosts[NODES_MAX];
    char name[32], pmix_name[32];
    snprintf(name, sizeof name, "job.%d", job->number);
    snprintf(pmix_name, sizeof pmix_name, "job.%d.pmix", job->number);
    snprintf(job->folder, sizeof job->folder, "%s/minirm-XXXXXX",
             getenv("TMPDIR") ? getenv("TMPDIR") : "/dev/shm");
    if (!mkdtemp(job->folder) || chown(job->folder, launch->uid, launch->gid))
        return fail(error, "cannot make the job's folder", strerror(errno));
    if (!make_group(job, launch, name, &job->pmi_group, error) ||
        !make_group(job, launch, pmix_name, &job->pmix_group, error))
        return false;
    int tasks = launch->tasks * launch->node_count;
    int *members = must(calloc((size_t)tasks, sizeof *members));
    for (int task = 0; task < tasks; task++) members[task] = task / launch->tasks;
    for (int node = 0; node < launch->node_count; node++) {
        snprintf(host_names[node], sizeof *host_names, "node%d", launch->nodes[node]);
        hosts[node] = host_names[node];
    }
    convene_pmi_user user = {launch->uid, launch->gid};
    convene_pmi_job pmi = {sizeof pmi, name, tasks, members, on_pmi_event, job, .user = &user};
    convene_pmix_job pmix = {sizeof pmix, name,         tasks, members,       hosts,
                             job->folder, on_pmi_event, job,   .user = &user, .polled = true};
    bool is_open = convene_pmi_open(job->pmi_group, &pmi, &job->pmi, error) == CONVENE_OK &&
                   convene_pmix_open(job->pmix_group, &pmix, &job->pmix, error) == CONVENE_OK;
    free(members);
    return is_open;
}

struct job *job_start(convene_context *context, const struct launch *launch, convene_error *error) {
    struct job *job = must(malloc(sizeof *job));
    *job = (struct job){.number = launch->job, .context = context};
    bool is_well = open_servers(job, launch, error);
    for (int i = 0; is_well && i < launch->tasks; i++)
        is_well = start_task(job, launch, convene_rank(job->pmi_group) * launch->tasks + i, error);
    if (!is_well) {
        job_free(job);
        return NULL;
    }
    job->pmi_poll = watch(job, convene_pmi_fd(job->pmi));
    job->pmix_poll = watch(job, convene_pmix_fd(job->pmix));
    return job;
}

void job_kill(struct job *job) {
    job->is_killed = true;
    for (const struct task *task = job->tasks; task; task = task->next)
        uv_kill(-task->process.pid, SIGKILL);
}

/* The user controls what is in the folder, so rm runs as that user and not as root. */
static void remove_folder(const struct job *job) {
    struct stat status;
    if (!*job->folder || rmdir(job->folder) == 0 || lstat(job->folder, &status)) return;
    struct task *task = must(calloc(1, sizeof *task));
    uv_process_options_t options = {.exit_cb = on_task_exit,
                                    .file = "/bin/rm",
                                    .args = (char *[]){"rm", "-rf", (char *)job->folder, NULL},
                                    .env = (char *[]){NULL},
                                    .flags = UV_PROCESS_SETUID | UV_PROCESS_SETGID,
                                    .uid = status.st_uid,
                                    .gid = status.st_gid};
    if (uv_spawn(uv_default_loop(), &task->process, &options))
        uv_close((uv_handle_t *)&task->process, free_handle);
}

void job_free(struct job *job) {
    job_kill(job);
    for (struct task *task = job->tasks; task; task = task->next) task->job = NULL;
    if (job->pmi_poll) uv_close((uv_handle_t *)job->pmi_poll, free_handle);
    if (job->pmix_poll) uv_close((uv_handle_t *)job->pmix_poll, free_handle);
    convene_pmi_close(job->pmi);
    convene_pmix_close(job->pmix);
    convene_group_free(job->pmi_group);
    convene_group_free(job->pmix_group);
    remove_folder(job);
    free(job);
}
