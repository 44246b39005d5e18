/* Starts and ends a server's convene-pmixd. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/util.h"
#include "pmi/pmix/glue.h"

#define PROGRAM "convene/convene-pmixd"

enum { START_SECONDS = 60, VARIABLES_MAX = 1024 };

/* The program is installed beside this library. */
static void find_program(char path[PATH_MAX]) {
    static const char here = 0;
    Dl_info library = {.dli_fname = ""};
    dladdr(&here, &library);
    const char *slash = strrchr(library.dli_fname, '/');
    snprintf(path, PATH_MAX, "%.*s" PROGRAM, slash ? (int)(slash + 1 - library.dli_fname) : 0,
             library.dli_fname);
}

/* The child gets few variables, since the job's user can read those that it passes on. */
static bool is_needed(const char *variable) {
    static const char *const starts[] = {"PMIX_", "LD_", "HOME=", "ASAN_", "UBSAN_", "GCOV_"};
    for (size_t i = 0; i < LENGTH_OF(starts); i++)
        if (strncmp(variable, starts[i], strlen(starts[i])) == 0)
            return !convene_pmi_withholds(variable);
    return false;
}

static char **filter_environment(struct pool *pool) {
    size_t count = 0;
    while (environ && environ[count]) count++;
    char **kept = pool_zalloc(pool, (count + 1) * sizeof *kept);
    for (size_t from = 0, to = 0; kept && from < count; from++)
        if (is_needed(environ[from])) kept[to++] = environ[from];
    return kept;
}

/* Returns 0 or an errno value. The child gets its own process group, so a terminal's signals miss
 * it. */
static int run(pid_t *child, char *path, const int ends[2], char **environment) {
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    int number = posix_spawn_file_actions_adddup2(&actions, ends[0], PMIXD_SOCKET);
    if (!number) number = posix_spawn_file_actions_adddup2(&actions, ends[1], PMIXD_GATE);
    for (int fd = STDIN_FILENO; !number && fd <= STDOUT_FILENO; fd++)
        number = posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);
    if (!number)
        number =
            posix_spawn(child, path, &actions, &attributes, (char *[]){path, NULL}, environment);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return number;
}

static void send_setup(convene_pmix *server, const convene_pmix_job *job) {
    struct writer *output = &server->channel.output;
    size_t start = channel_begin(&server->channel, (struct message){.type = DOWN_SETUP});
    message_write_text(output, CONVENE_VERSION);
    write_u32(output, (uint32_t)convene_rank(server->group));
    write_u32(output, (uint32_t)job->universe);
    write_u32(output, job->user ? job->user->uid : geteuid());
    write_u32(output, job->user ? job->user->gid : getegid());
    message_write_text(output, job->folder);
    write_u32(output, (uint32_t)convene_size(server->group));
    for (int member = 0; member < convene_size(server->group); member++)
        message_write_text(output, job->hosts[member]);
    channel_end(&server->channel, start);
}

int child_start(convene_pmix *server, const convene_pmix_job *job, convene_error *error) {
    int far_ends[2];
    int status = channel_open(&server->channel, server->pool, far_ends, error);
    char path[PATH_MAX], **environment = filter_environment(server->pool);
    if (status == CONVENE_OK && !environment) status = error_no_memory(error);
    find_program(path);
    int number = status == CONVENE_OK ? run(&server->child, path, far_ends, environment) : 0;
    if (number) status = error_set_errno(error, CONVENE_ESYSTEM, number, "cannot run %s", path);
    pool_free(environment);
    for (int i = 0; i < 2; i++)
        if (far_ends[i] >= 0) close(far_ends[i]);
    if (status == CONVENE_OK) send_setup(server, job);
    return status;
}

static bool add_variable(convene_pmix *server, size_t *count, const char *start, const char *rest) {
    size_t size = strlen(start) + strlen(rest) + 1;
    char *variable = *count < VARIABLES_MAX ? pool_alloc(server->pool, size) : NULL;
    if (!variable) return false;
    snprintf(variable, size, "%s%s", start, rest);
    server->variables[(*count)++] = variable;
    return true;
}

static bool keep_variables(convene_pmix *server, struct reader data, const char *folder) {
    server->variables = pool_zalloc(server->pool, (VARIABLES_MAX + 1) * sizeof(char *));
    if (!server->variables) return false;
    server->variables[0] = server->namespace_variable;
    server->variables[1] = server->rank_variable;
    size_t count = 2;
    while (data.left && !data.failed)
        if (!add_variable(server, &count, message_read_text(&data), "")) return false;
    /* Without the first, Open MPI 4 knows only its own launcher and Slurm, and runs alone under any
     * other. Without the others, two members on one machine would share Open MPI's segments. */
    return add_variable(server, &count, "OMPI_MCA_schizo=", "^orte") &&
           add_variable(server, &count, "OMPI_MCA_btl_vader_backing_directory=", folder) &&
           add_variable(server, &count, "OMPI_MCA_osc_sm_backing_directory=", folder) &&
           add_variable(server, &count, "OMPI_MCA_osc_rdma_backing_directory=", folder);
}

/* This is the only wait for the child. The job's user cannot stop it before it is ready. */
int child_await(convene_pmix *server, const char *folder, convene_error *error) {
    struct channel *channel = &server->channel;
    struct message message;
    struct reader data;
    while (!channel_take(channel, &message, &data)) {
        if (channel->is_broken)
            return error_set(error, CONVENE_ESYSTEM, PROGRAM " ended before it was ready");
        if (poll(&(struct pollfd){channel->epoll, POLLIN, 0}, 1, 1000 * START_SECONDS) == 0)
            return error_set(error, CONVENE_ESYSTEM, PROGRAM " was not ready within %d s",
                             START_SECONDS);
        channel_flush(channel);
        channel_read(channel);
    }
    if (message.type == UP_READY && message.code == CONVENE_OK)
        return keep_variables(server, data, folder) ? CONVENE_OK : error_no_memory(error);
    char why[512];
    error_printable(why, sizeof why, data.at, data.left);
    return error_set(error, message.code == CONVENE_ENOMEM ? CONVENE_ENOMEM : CONVENE_ESYSTEM, "%s",
                     why);
}

/* The child is killed, since libpmix has nothing to save and can hang on exit. waitpid comes first,
 * because the pid may be another process's if the host has reaped the child. */
void child_end(convene_pmix *server) {
    if (server->child > 0 && waitpid(server->child, NULL, WNOHANG) == 0) {
        kill(server->child, SIGKILL);
        while (waitpid(server->child, NULL, 0) < 0 && errno == EINTR) continue;
    }
    channel_close(&server->channel);
    for (size_t i = 2; server->variables && server->variables[i]; i++)
        pool_free(server->variables[i]);
    pool_free(server->variables);
}
