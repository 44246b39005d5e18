#include "run/bootstrap.h"

#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/user.h"
#include "base/util.h"
#include "run/pmix_host.h"

/* A lost task has usually died, so this waits for its exit status, which makes a better message. */
#define LOSS_DELAY (2 * SECOND)

enum { FOR_PMI, FOR_PMIX };
enum { FEW_NODES = 64 };

struct bootstrap {
    struct daemon *daemon;
    convene_context *context;
    convene_group *groups[2];
    convene_pmi *pmi;
    struct pmix_host *pmix;

    convene_op *meeting; /* shows whether the daemons reach each other */
    bool is_needed;      /* a task has begun to use PMI or PMIx */

    struct timer loss;
    int lost_rank;
    char lost_how[200];
};

/* Daemons that cannot reach each other fail the job only once a task uses PMI or PMIx. */
static void check_meeting(struct bootstrap *bootstrap) {
    int status = bootstrap->meeting ? convene_op_status(bootstrap->meeting) : CONVENE_OK;
    if (bootstrap->is_needed && status != CONVENE_OK && status != CONVENE_EPENDING)
        daemon_fail(bootstrap->daemon, -1, STATUS_LAUNCHER,
                    "the nodes cannot reach each other (see --root-host): %s",
                    convene_op_message(bootstrap->meeting));
}

static void on_met(convene_op *op, void *bootstrap) {
    (void)op;
    check_meeting(bootstrap);
}

static void on_loss(struct timer *timer) {
    struct bootstrap *bootstrap = CONTAINER_OF(timer, struct bootstrap, loss);
    daemon_fail(bootstrap->daemon, bootstrap->lost_rank, 1, "%s", bootstrap->lost_how);
}

static void on_event(convene_pmi_event event, int rank, int code, const char *message, void *arg) {
    struct daemon *daemon = arg;
    struct bootstrap *bootstrap = daemon->bootstrap;
    switch (event) {
    case CONVENE_PMI_INIT:
        daemon_send(daemon, &(struct frame){UP_JOINED, .rank = rank});
        bootstrap->is_needed = true;
        check_meeting(bootstrap);
        break;
    case CONVENE_PMI_FINALIZE:
        daemon_send(daemon, &(struct frame){UP_FINALIZED, .rank = rank});
        break;
    case CONVENE_PMI_WAITING: daemon_send(daemon, &(struct frame){UP_FENCE, .rank = rank}); break;
    case CONVENE_PMI_ABORT:
        /* A status has 8 bits, and a code such as 256 must not look like success. */
        daemon_fail(daemon, rank, code % 256 || !code ? code & 255 : 1,
                    "aborted the job with code %d%s%s", code, *message ? ": " : "", message);
        break;
    case CONVENE_PMI_LOST:
        if (timer_is_armed(&bootstrap->loss)) break;
        bootstrap->lost_rank = rank;
        snprintf(bootstrap->lost_how, sizeof bootstrap->lost_how, "%s", message);
        loop_after(&daemon->loop, &bootstrap->loss, LOSS_DELAY);
        break;
    case CONVENE_PMI_MALFORMED: daemon_fail(daemon, rank, 1, "%s", message); break;
    case CONVENE_PMI_FAILED: daemon_fail(daemon, -1, STATUS_LAUNCHER, "%s", message); break;
    }
}

static void on_context(void *owner, void *token, unsigned events) {
    (void)token, (void)events;
    convene_progress(owner);
}

static void on_pmi(void *owner, void *token, unsigned events) {
    (void)token, (void)events;
    convene_pmi_progress(owner);
}

/* A job has few fences. Among few nodes they are fastest on the tree that wire-up has connected. */
static const char *algorithm_for(const struct job *job) {
    const char *chosen = getenv("CONVENE_ALGORITHM");
    return !chosen && job->hosts.count <= FEW_NODES ? "tree" : chosen;
}

/* Of the tasks' settings, the daemons take only those that describe the network. */
static int open_context(struct bootstrap *bootstrap, convene_error *error) {
    const struct daemon *daemon = bootstrap->daemon;
    const struct job *job = &daemon->job;
    char rank[16], size[16], name[64], timeout[32];
    snprintf(timeout, sizeof timeout, "%lldns", (long long)job->start_timeout);
    snprintf(rank, sizeof rank, "%d", daemon->node);
    snprintf(size, sizeof size, "%d", job->hosts.count);
    snprintf(name, sizeof name, "%s-nodes", job->name);
    const struct setting settings[] = {
        {"rank", rank},
        {"size", size},
        {"job", name},
        {"key", job->key},
        {"root", job->hosts.count > 1 ? daemon->roots.daemons : NULL},
        {"host", job->hosts.items[daemon->node]},
        {"linger", "0"}, /* they close only once the job is over everywhere */
        {"interface", getenv("CONVENE_INTERFACE")},
        {"ports", getenv("CONVENE_PORTS")},
        {"algorithm", algorithm_for(job)},
        {"fanout", getenv("CONVENE_FANOUT")},
        {"encrypt", getenv("CONVENE_ENCRYPT")},
        {"timeout", timeout},
        {0}};
    return open_member(must(convene_config_new()), settings, &bootstrap->context, error);
}

/* Fences have practically no deadline. Tasks may reach MPI_Finalize hours apart, and the launcher
 * ends the job when one is gone. */
static int open_groups(struct bootstrap *bootstrap, convene_error *error) {
    convene_group *world = convene_world(bootstrap->context);
    char all[32];
    snprintf(all, sizeof all, "0-%d", convene_size(world) - 1);
    int status = convene_barrier(world, &bootstrap->meeting);
    if (status == CONVENE_OK) status = convene_then(bootstrap->meeting, on_met, bootstrap);
    for (uint32_t tag = 0; status == CONVENE_OK && tag < LENGTH_OF(bootstrap->groups); tag++) {
        status = convene_subgroup(world, all, tag, &bootstrap->groups[tag]);
        if (status == CONVENE_OK)
            status = convene_group_set(bootstrap->groups[tag], "timeout", "365d", NULL);
    }
    if (status == CONVENE_OK) return status;
    return error_set(error, status, "%s", convene_last_error(bootstrap->context));
}

/* The caller frees the array. */
static convene_pmi_program *list_programs(const struct job *job, const char *here) {
    convene_pmi_program *programs = must(calloc((size_t)job->app_count, sizeof *programs));
    for (int i = 0; i < job->app_count; i++) {
        const struct app *app = &job->apps[i];
        programs[i] = (convene_pmi_program){app->tasks, (const char *const *)app->command.items,
                                            .directory = *app->directory ? app->directory : here,
                                            .set = *app->set ? app->set : NULL};
    }
    return programs;
}

static bool open_servers(struct bootstrap *bootstrap, convene_pmi_spawn_fn spawn) {
    struct daemon *daemon = bootstrap->daemon;
    char *here = getcwd(NULL, 0);
    convene_pmi_program *programs = list_programs(&daemon->job, here);
    /* Where users cannot be told apart, a PMI socket still reaches only those who inherit it. */
    convene_pmi_user user = {getuid(), getgid()};
    convene_pmi_job job = {.size = sizeof job,
                           .name = daemon->job.name,
                           .tasks = daemon->job.tasks,
                           .members = daemon->job.node_of,
                           .notify = on_event,
                           .arg = daemon,
                           .programs = programs,
                           .program_count = daemon->job.app_count,
                           .user = user_is_ambiguous(user.uid) ? NULL : &user,
                           .universe = daemon->job.universe,
                           .spawn = spawn};
    convene_error error;
    if (open_context(bootstrap, &error) == CONVENE_OK &&
        open_groups(bootstrap, &error) == CONVENE_OK &&
        convene_pmi_open(bootstrap->groups[FOR_PMI], &job, &bootstrap->pmi, &error) == CONVENE_OK)
        bootstrap->pmix = pmix_host_open(daemon, bootstrap->groups[FOR_PMIX], &job);
    else
        daemon_fail(daemon, -1, STATUS_LAUNCHER, "cannot serve PMI: %s", error.text);
    free(programs);
    free(here);
    return bootstrap->pmix;
}

static void set_default(struct strings *environment, const char *assignment) {
    if (!environment_get(environment, assignment)) environment_put(environment, assignment);
}

/* Sets the variables that each MPI's own launcher would have set. */
static void advise_mpi(struct daemon *daemon) {
    const struct job *job = &daemon->job;
    struct strings *environment = &daemon->environment;
    /* MPICH 5 speaks several protocols, and refuses to choose between those on offer. */
    set_default(environment, "MPIR_CVAR_PMI_VERSION=1");
    if (job->one_machine && !environment_get(environment, "OMPI_MCA_btl_tcp_if_exclude"))
        set_default(environment, "OMPI_MCA_btl_tcp_if_include=lo");
    int neighbours = 0;
    for (int rank = 0; rank < job->tasks; rank++)
        neighbours += job->one_machine || job->node_of[rank] == daemon->node;
    cpu_set_t cpus;
    if (sched_getaffinity(0, sizeof cpus, &cpus) == 0 && neighbours > CPU_COUNT(&cpus))
        set_default(environment, "OMPI_MCA_mpi_yield_when_idle=1");
}

bool bootstrap_open(struct daemon *daemon, convene_pmi_spawn_fn spawn) {
    if (!daemon->job.mpi) return true;
    struct bootstrap *bootstrap = daemon->bootstrap = must(malloc(sizeof *bootstrap));
    *bootstrap = (struct bootstrap){daemon, .loss = {.fire = on_loss}};
    if (!open_servers(bootstrap, spawn)) return false;
    watch(&daemon->loop, convene_fd(bootstrap->context), CONVENE_READABLE, on_context,
          bootstrap->context);
    watch(&daemon->loop, convene_pmi_fd(bootstrap->pmi), CONVENE_READABLE, on_pmi, bootstrap->pmi);
    advise_mpi(daemon);
    return true;
}

bool bootstrap_add_task(struct daemon *daemon, int rank, struct strings *environment, int *fd) {
    struct bootstrap *bootstrap = daemon->bootstrap;
    if (!bootstrap) return true;
    convene_error error;
    int ends[2];
    int status = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends);
    if (status != 0) {
        error_set(&error, CONVENE_ESYSTEM, "%s", strerror(errno));
    } else {
        *fd = ends[1];
        status = convene_pmi_attach(bootstrap->pmi, rank, ends[0], &error);
        if (status != CONVENE_OK) close(ends[0]);
    }
    if (status != CONVENE_OK) {
        daemon_fail(daemon, rank, STATUS_LAUNCHER, "cannot be started: %s", error.text);
        return false;
    }
    environment_set(environment, "PMI_FD", "%d", daemon->pmi_number);
    struct world world = job_world_of(&daemon->job, rank);
    environment_set(environment, "PMI_RANK", "%d", rank - world.first);
    environment_set(environment, "PMI_SIZE", "%d", world.tasks);
    if (world.index) {
        environment_put(environment, "PMI_SPAWNED=1");
        /* A spawned task's parents still run, so it probably shares their processors. */
        set_default(environment, "OMPI_MCA_mpi_yield_when_idle=1");
    }
    return pmix_host_attach(bootstrap->pmix, rank, environment);
}

void bootstrap_add_job(struct daemon *daemon, const convene_pmi_spawn *spawn, const int *node_of) {
    convene_error error;
    if (convene_pmi_add(daemon->bootstrap->pmi, spawn, node_of, &error) < 0 ||
        pmix_host_add(daemon->bootstrap->pmix, spawn, node_of, &error) < 0)
        daemon_fail(daemon, -1, STATUS_LAUNCHER, "cannot spawn: %s", error.text);
}

void bootstrap_answer_spawn(struct daemon *daemon, const convene_pmi_spawn *spawn, int first) {
    convene_pmi_spawned(daemon->bootstrap->pmi, spawn, first);
    pmix_host_spawned(daemon->bootstrap->pmix, spawn, first);
}

void bootstrap_task_ended(struct daemon *daemon, int rank) {
    if (!daemon->bootstrap) return;
    convene_pmi_detach(daemon->bootstrap->pmi, rank);
    pmix_host_detach(daemon->bootstrap->pmix, rank);
}

int bootstrap_timeout(const struct daemon *daemon) {
    const struct bootstrap *bootstrap = daemon->bootstrap;
    return bootstrap && bootstrap->context ? convene_poll_timeout(bootstrap->context) : -1;
}

void bootstrap_progress(struct daemon *daemon) {
    if (bootstrap_timeout(daemon) == 0) convene_progress(daemon->bootstrap->context);
}

void bootstrap_close(struct daemon *daemon) {
    struct bootstrap *bootstrap = daemon->bootstrap;
    if (!bootstrap) return;
    timer_stop(&bootstrap->loss);
    if (bootstrap->pmi) watch(&daemon->loop, convene_pmi_fd(bootstrap->pmi), 0, NULL, NULL);
    if (bootstrap->context) watch(&daemon->loop, convene_fd(bootstrap->context), 0, NULL, NULL);
    pmix_host_close(bootstrap->pmix);
    convene_pmi_close(bootstrap->pmi);
    convene_op_free(bootstrap->meeting);
    for (size_t i = 0; i < LENGTH_OF(bootstrap->groups); i++)
        convene_group_free(bootstrap->groups[i]);
    convene_close(bootstrap->context);
    free(bootstrap);
    daemon->bootstrap = NULL;
}
