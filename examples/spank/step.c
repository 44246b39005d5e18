#include "step.h"

#include <endian.h>
#include <poll.h>
#include <signal.h>
#include <slurm/slurm.h>
#include <slurm/spank.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

/* Slurm copies what slurmstepd logs as an error to the step's standard error. */
static void end_step(struct step *step, const char *why) {
    if (step->failed) return;
    step->failed = true;
    slurm_error("convene: %s", why);
#if SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(25, 11, 0)
    slurm_step_id_t id = {.job_id = step->job, .step_id = step->id, .step_het_comp = NO_VAL};
    slurm_kill_job_step(&id, SIGKILL, 0);
#elif SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(23, 11, 0)
    slurm_kill_job_step(step->job, step->id, SIGKILL, 0);
#else
    slurm_kill_job_step(step->job, step->id, SIGKILL);
#endif
}

/* The short timeout covers only the start, since tasks may reach MPI_Finalize hours apart. */
static void on_fence(struct step *step) {
    if (step->has_fenced) convene_group_set(step->nodes, "timeout", "365d", NULL);
    step->has_fenced = true;
}

static void on_event(convene_pmi_event event, int rank, int code, const char *message, void *arg) {
    char why[1100];
    switch (event) {
    case CONVENE_PMI_WAITING: on_fence(arg); return;
    case CONVENE_PMI_ABORT:
        snprintf(why, sizeof why, "task %d aborted with status %d %s", rank, code, message);
        break;
    case CONVENE_PMI_LOST:
    case CONVENE_PMI_MALFORMED: snprintf(why, sizeof why, "task %d %s", rank, message); break;
    case CONVENE_PMI_FAILED: snprintf(why, sizeof why, "%s", message); break;
    default: return;
    }
    end_step(arg, why);
}

/* Most steps never use PMI. Until a task speaks, nothing is bound and nothing can fail. */
static bool await_first_request(const struct step *step) {
    struct pollfd *fds = calloc(step->local_tasks + 1, sizeof *fds);
    if (!fds) return true;
    fds[0] = (struct pollfd){.fd = step->stop, .events = POLLIN};
    for (uint32_t i = 0; i < step->local_tasks; i++)
        fds[i + 1] = (struct pollfd){.fd = step->sockets[i][0], .events = POLLIN};
    bool spoke = false;
    while (!spoke && !fds[0].revents) {
        poll(fds, step->local_tasks + 1, -1);
        for (uint32_t i = 1; i <= step->local_tasks; i++) {
            if (!fds[i].revents) continue;
            spoke |= recv(fds[i].fd, &(char){0}, 1, MSG_PEEK | MSG_DONTWAIT) > 0;
            fds[i].fd = -1;
        }
    }
    free(fds);
    return spoke;
}

/* Runs one turn of the loop, and returns false once the step is over. `server` may be NULL. */
static bool turn(const struct step *step, convene_context *context, convene_pmi *server) {
    struct pollfd fds[] = {{.fd = step->stop, .events = POLLIN},
                           {.fd = convene_fd(context), .events = POLLIN},
                           {.fd = server ? convene_pmi_fd(server) : -1, .events = POLLIN}};
    poll(fds, 3, convene_poll_timeout(context));
    if (fds[2].revents) convene_pmi_progress(server);
    convene_progress(context);
    return !fds[0].revents;
}

/* SPANK tells each node only its own ranks, so the nodes gather them. */
static bool gather_members(struct step *step, convene_context *context, int *members) {
    convene_group *world = convene_world(context);
    convene_op *op;
    for (uint32_t i = 0; i < step->local_tasks; i++) members[i] = (int)htole32(step->ranks[i]);
    if (convene_allgather(world, members, step->local_tasks * sizeof *members, &op)) {
        end_step(step, convene_last_error(context));
        return false;
    }
    while (convene_op_status(op) == CONVENE_EPENDING && turn(step, context, NULL)) continue;
    int status = convene_op_status(op);
    if (status != CONVENE_OK && status != CONVENE_EPENDING) end_step(step, convene_op_message(op));
    for (uint32_t i = 0; i < step->tasks; i++) members[i] = -1;
    for (int node = 0; status == CONVENE_OK && node < convene_size(world); node++) {
        size_t size;
        const uint32_t *ranks = convene_result(op, node, &size);
        for (size_t i = 0; i < size / sizeof *ranks; i++)
            if (le32toh(ranks[i]) < step->tasks) members[le32toh(ranks[i])] = node;
    }
    convene_op_free(op);
    return status == CONVENE_OK;
}

static void serve(struct step *step, convene_context *context, const int *members) {
    char name[32];
    snprintf(name, sizeof name, "slurm-%u.%u", step->job, step->id);
    convene_pmi_job job = {.size = sizeof job,
                           .name = name,
                           .tasks = (int)step->tasks,
                           .members = members,
                           .notify = on_event,
                           .arg = step};
    convene_pmi *server;
    convene_error error;
    step->nodes = convene_world(context);
    int status = convene_pmi_open(step->nodes, &job, &server, &error);
    for (uint32_t i = 0; i < step->local_tasks && status == CONVENE_OK; i++) {
        status = convene_pmi_attach(server, (int)step->ranks[i], step->sockets[i][0], &error);
        if (status == CONVENE_OK) step->sockets[i][0] = -1;
    }
    if (status != CONVENE_OK) end_step(step, error.text);
    while (status == CONVENE_OK && turn(step, context, server)) continue;
    for (uint32_t i = 0; i < step->local_tasks && status == CONVENE_OK; i++)
        convene_pmi_detach(server, (int)step->ranks[i]);
    convene_pmi_close(server);
}

static void *run(void *arg) {
    struct step *step = arg;
    if (!await_first_request(step)) return NULL;
    convene_context *context;
    convene_error error;
    if (convene_open(step->config, &context, &error)) {
        end_step(step, error.text);
        return NULL;
    }
    int *members = calloc(step->tasks, sizeof *members);
    if (!members)
        end_step(step, convene_strerror(CONVENE_ENOMEM));
    else if (gather_members(step, context, members))
        serve(step, context, members);
    free(members);
    convene_close(context);
    return NULL;
}

/* The thread blocks all signals, which are meant for slurmstepd's own threads. */
bool step_start(struct step *step) {
    step->stop = eventfd(0, EFD_CLOEXEC);
    if (step->stop < 0) return false;
    sigset_t all, old;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    bool started = pthread_create(&step->thread, NULL, run, step) == 0;
    pthread_sigmask(SIG_SETMASK, &old, NULL);
    if (!started) close(step->stop);
    return started;
}

void step_stop(struct step *step) {
    eventfd_write(step->stop, 1);
    pthread_join(step->thread, NULL);
    close(step->stop);
}
