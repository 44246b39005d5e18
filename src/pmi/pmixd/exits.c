/* libpmix does not know when a task has exited, unless it was connected then. Its local fences and
 * gets would wait for that task for good, and libpmix has no call that ends them.
 *
 * So when a task has been gone for a while and someone may be waiting, it is retired. A stand-in
 * connects under its name, commits nothing, which ends the gets, and vanishes, which fails the
 * fences. Then the task is deregistered, so that later fences go to the host without it. */
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "pmi/pmixd/pmixd.h"

/* At the end of a job all tasks go within this time, and none is retired. */
#define DELAY SECOND

enum { STAND_IN_SECONDS = 30 };

static struct local *exited; /* and not retired, the earliest first */
static struct local **last = &exited;
static atomic_int exited_count;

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

void exits_stand_in(const char *how) {
    alarm(STAND_IN_SECONDS);
    pmix_proc_t self;
    if (PMIx_Init(&self, NULL, 0) != PMIX_SUCCESS) _exit(1);
    PMIx_Commit();
    if (strcmp(how, "finalize") == 0) PMIx_Finalize(NULL, 0);
    _exit(0);
}

/* libpmix must count a task's loss only once. */
static void run_stand_in(const struct local *local, const pmix_proc_t *proc) {
    char **variables = NULL;
    for (char **variable = environ; *variable; variable++) {
        pmix_status_t status;
        PMIX_ARGV_APPEND(status, variables, *variable);
        must(status == PMIX_SUCCESS ? variables : NULL);
    }
    bool was_lost = local->client == CLIENT_CONNECTED || local->client == CLIENT_LOST;
    char *command[] = {"convene-pmixd", was_lost ? "finalize" : "vanish", NULL};
    pid_t child;
    if (PMIx_server_setup_fork(proc, &variables) == PMIX_SUCCESS &&
        posix_spawn(&child, "/proc/self/exe", NULL, NULL, command, variables) == 0)
        waitpid(child, NULL, 0);
    PMIX_ARGV_FREE(variables);
}

static void keep_data(pmix_status_t status, char *data, size_t size, void *arg) {
    struct local *local = arg;
    if (status != PMIX_SUCCESS || !size) return;
    local->data = memcpy(must(malloc(size)), data, size);
    local->size = size;
}

static void retire(struct local *local) {
    pmix_proc_t proc = jobs_proc(local->number);
    run_stand_in(local, &proc);
    /* This blocks until libpmix's thread has had a turn, and so has seen the stand-in go. */
    PMIx_Store_internal(&proc, "convene.exited", &(pmix_value_t){PMIX_BOOL, .data.flag = true});
    PMIx_server_dmodex_request(&proc, keep_data, local);
    PMIx_server_deregister_client(&proc, NULL, NULL);
    local->is_retired = true;
}

static bool is_any_connected(void) {
    for (const struct job *job = jobs_newest(); job; job = job->older)
        for (int i = 0; i < job->local_count; i++)
            if (job->locals[i].client == CLIENT_CONNECTED && !job->locals[i].has_exited)
                return true;
    return false;
}

/* One at a time, so that the host's messages are served in between. */
void exits_on_time(void) {
    bool is_awaited = exited && is_any_connected();
    struct local **link = &exited;
    while (*link && !is_awaited && !(*link)->is_wanted) link = &(*link)->next_exited;
    struct local *local = *link;
    if (!local) return;
    if (now() >= local->exited_at + DELAY) {
        *link = local->next_exited;
        if (!*link) last = link;
        exited_count--;
        retire(local);
    }
    host_wake_by(local->exited_at + DELAY);
}
