/* libpmix does not know that a task has exited, unless the task was connected then. Local fences
 * and gets would wait for it forever, and libpmix has no call that ends them.
 *
 * So a task that has been gone for a while is retired, if someone may be waiting for it. A stand-in
 * process connects under its name and commits nothing, which ends the gets. The task is
 * deregistered, so that later fences go to the host without it. Only then does the stand-in leave,
 * which fails the earlier fences. */
#include <pthread.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "pmi/pmixd/pmixd.h"

/* At the end of a job all tasks go within this time, and none is retired. */
#define DELAY SECOND

enum { STAND_IN_SECONDS = 300 };

/* Lists the exited tasks that are not yet retired, the earliest first. */
static struct local *exited;
static struct local **last = &exited;
static atomic_int exited_count;
static atomic_bool is_retiring;
/* Keeps a request for a task's data from reaching libpmix after the task was deregistered. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void exits_recheck(void) {
    if (exited_count) host_wake_by(now() + DELAY);
}

void exits_on_exit(int number) {
    struct local *local = jobs_local(number);
    local->has_exited = true;
    local->exited_at = now();
    *last = local;
    last = &local->next_exited;
    exited_count++;
    exits_recheck();
}

/* The stand-in says when it has connected, and stays until its input ends. */
void exits_stand_in(const char *how) {
    alarm(STAND_IN_SECONDS);
    pmix_proc_t self;
    if (PMIx_Init(&self, NULL, 0) != PMIX_SUCCESS) _exit(1);
    PMIx_Commit();
    send(STDIN_FILENO, "", 1, MSG_NOSIGNAL);
    recv(STDIN_FILENO, &(char){0}, 1, 0);
    if (strcmp(how, "finalize") == 0) PMIx_Finalize(NULL, 0);
    _exit(0);
}

struct stand_in {
    pid_t pid; /* is 0 if it did not start */
    int fd;
};

static char **variables_for(const pmix_proc_t *proc) {
    char **variables = NULL;
    for (char **variable = environ; *variable; variable++) {
        pmix_status_t status;
        PMIX_ARGV_APPEND(status, variables, *variable);
        must(status == PMIX_SUCCESS ? variables : NULL);
    }
    PMIx_server_setup_fork(proc, &variables);
    return variables;
}

static struct stand_in start_stand_in(const pmix_proc_t *proc, bool finalizes) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) _exit(1);
    char *command[] = {SERVER_NAME, finalizes ? "finalize" : "vanish", NULL};
    char **variables = variables_for(proc);
    struct stand_in stand_in = {.fd = ends[0]};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    /* The user can trace it, so it does not get the host's standard error. */
    if (posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO) == 0 &&
        posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO) == 0)
        posix_spawn(&stand_in.pid, "/proc/self/exe", &actions, NULL, command, variables);
    posix_spawn_file_actions_destroy(&actions);
    PMIX_ARGV_FREE(variables);
    close(ends[1]);
    recv(stand_in.fd, &(char){0}, 1, 0);
    return stand_in;
}

static void end_stand_in(struct stand_in stand_in) {
    close(stand_in.fd);
    if (stand_in.pid) waitpid(stand_in.pid, NULL, 0);
}

static void keep_data(pmix_status_t status, char *data, size_t size, void *arg) {
    struct local *local = arg;
    if (status != PMIX_SUCCESS || !size) return;
    local->data = memcpy(must(malloc(size)), data, size);
    local->size = size;
}

/* This runs in its own thread, since no stand-in is accepted while the main thread has a job to
 * register. */
static void *retire(void *arg) {
    struct local *local = arg;
    pmix_proc_t proc = jobs_proc(local->number);
    /* libpmix must count a task's loss only once. */
    bool was_lost = local->client == CLIENT_CONNECTED || local->client == CLIENT_LOST;
    struct stand_in stand_in = start_stand_in(&proc, was_lost);
    /* Deregistering closes a task's latest connection without noticing the loss. So a second
     * stand-in connects and leaves first, and the first one's connection stays open. */
    end_stand_in(start_stand_in(&proc, true));
    gate_await_close();
    pthread_mutex_lock(&lock);
    PMIx_server_dmodex_request(&proc, keep_data, local);
    PMIx_server_deregister_client(&proc, NULL, NULL);
    local->is_retired = true;
    pthread_mutex_unlock(&lock);
    end_stand_in(stand_in);
    is_retiring = false;
    host_wake_by(now());
    return NULL;
}

void exits_fetch(struct local *local, pmix_dmodex_response_fn_t done, void *arg) {
    pmix_proc_t proc = jobs_proc(local->number);
    local->is_wanted = true;
    exits_recheck();
    pthread_mutex_lock(&lock);
    pmix_status_t status =
        local->is_retired ? PMIX_SUCCESS : PMIx_server_dmodex_request(&proc, done, arg);
    if (local->is_retired || status != PMIX_SUCCESS) done(status, local->data, local->size, arg);
    pthread_mutex_unlock(&lock);
}

static bool is_any_connected(void) {
    for (const struct job *job = jobs_newest(); job; job = job->older)
        for (int i = 0; i < job->local_count; i++)
            if (job->locals[i].client == CLIENT_CONNECTED && !job->locals[i].has_exited)
                return true;
    return false;
}

void exits_on_time(void) {
    if (is_retiring) return;
    bool is_awaited = exited && is_any_connected();
    struct local **link = &exited;
    while (*link && !is_awaited && !(*link)->is_wanted) link = &(*link)->next_exited;
    struct local *local = *link;
    if (!local) return;
    if (now() < local->exited_at + DELAY) {
        host_wake_by(local->exited_at + DELAY);
        return;
    }
    *link = local->next_exited;
    if (!*link) last = link;
    exited_count--;
    is_retiring = true;
    pthread_t thread;
    must(pthread_create(&thread, NULL, retire, local) == 0 ? local : NULL);
    pthread_detach(thread);
}
