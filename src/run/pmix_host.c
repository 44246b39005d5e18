#include "run/pmix_host.h"

#include <arpa/inet.h>
#include <convene/pmix.h>
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/peer.h"
#include "base/user.h"
#include "base/util.h"
#include "run/pmix_library.h"

#ifndef LIBRARY_DIR
#define LIBRARY_DIR "/usr/local/lib"
#endif

struct pmix_host {
    struct daemon *daemon;
    convene_pmix *server; /* is NULL if a decoy listens instead */
    __typeof__(convene_pmix_open) *open;
    __typeof__(convene_pmix_close) *close;
    __typeof__(convene_pmix_attach) *attach;
    __typeof__(convene_pmix_detach) *detach;
    __typeof__(convene_pmix_fd) *fd;
    __typeof__(convene_pmix_progress) *progress;
    __typeof__(convene_pmix_add) *add;
    __typeof__(convene_pmix_spawned) *spawned;

    bool has_warned;
    convene_error why_not;
    int decoy, caller;
    unsigned port;
};

static bool load(struct pmix_host *host) {
    char *program = realpath("/proc/self/exe", NULL);
    if (program) *strrchr(program, '/') = '\0';
    char *path =
        format_text("%s/../lib/libconvene-pmix.so." CONVENE_VERSION, program ? program : "");
    const char *found =
        access(path, F_OK) == 0 ? path : LIBRARY_DIR "/libconvene-pmix.so." CONVENE_VERSION;
    void *library = dlopen(found, RTLD_LAZY | RTLD_LOCAL);
    if (!library && access(found, F_OK) != 0)
        error_set(&host->why_not, CONVENE_EUNSUPPORTED,
                  "libconvene-pmix is not installed; install libpmix-dev 4.1 or later and "
                  "build convene again");
    else if (!library)
        error_set(&host->why_not, CONVENE_EUNSUPPORTED, "%s", dlerror());
    free(path);
    free(program);
    if (!library) return false;
    *(void **)&host->open = must(dlsym(library, "convene_pmix_open"));
    *(void **)&host->close = must(dlsym(library, "convene_pmix_close"));
    *(void **)&host->attach = must(dlsym(library, "convene_pmix_attach"));
    *(void **)&host->detach = must(dlsym(library, "convene_pmix_detach"));
    *(void **)&host->fd = must(dlsym(library, "convene_pmix_fd"));
    *(void **)&host->progress = must(dlsym(library, "convene_pmix_progress"));
    *(void **)&host->add = must(dlsym(library, "convene_pmix_add"));
    *(void **)&host->spawned = must(dlsym(library, "convene_pmix_spawned"));
    return true;
}

static void on_print(int rank, int stream, const char *text, size_t size, void *daemon) {
    if (size) daemon_send(daemon, &(struct frame){UP_OUTPUT, rank, stream, text, size});
}

static void on_readable(void *owner, void *token, unsigned events) {
    (void)token, (void)events;
    const struct pmix_host *host = owner;
    host->progress(host->server);
}

/* The server's process inherits the daemon's environment. */
static void open_with_library(struct pmix_host *host, convene_group *group,
                              const convene_pmix_job *job, const char *folder) {
    static const char name[] = "LD_LIBRARY_PATH";
    const char *before = environment_get(&host->daemon->environment, name);
    char *path =
        before && *before ? format_text("%s:%s", folder, before) : format_text("%s", folder);
    setenv(name, path, 1);
    host->open(group, job, &host->server, NULL);
    if (before)
        setenv(name, before, 1);
    else
        unsetenv(name);
    free(path);
}

static bool serve(struct pmix_host *host, convene_group *group, const convene_pmi_job *like) {
    struct daemon *daemon = host->daemon;
    if (!(daemon->job.mpi & MPI_PMIX))
        return !error_set(&host->why_not, CONVENE_EUNSUPPORTED, "--mpi has ruled it out");
    if (!daemon->folder)
        return !error_set(&host->why_not, CONVENE_ESYSTEM,
                          "no folder can be made in /dev/shm, $TMPDIR or /tmp");
    if (!load(host)) return false;
    convene_pmix_binding *bindings = must(calloc((size_t)daemon->local_size, sizeof *bindings));
    for (int i = 0; i < daemon->local_size; i++)
        bindings[i] =
            (convene_pmix_binding){daemon->affinities[i].cpus, daemon->affinities[i].locality};
    convene_pmix_job job = {.size = sizeof job,
                            .name = like->name,
                            .tasks = like->tasks,
                            .members = like->members,
                            .hosts = (const char *const *)daemon->job.hosts.items,
                            .folder = daemon->folder,
                            .notify = like->notify,
                            .arg = daemon,
                            .programs = like->programs,
                            .program_count = like->program_count,
                            .universe = like->universe,
                            .spawn = like->spawn,
                            .print = on_print,
                            .bindings = bindings,
                            .polled = true};
    char *folder = pmix_library_folder(&daemon->job);
    if (folder) open_with_library(host, group, &job, folder);
    if (!host->server) host->open(group, &job, &host->server, &host->why_not);
    free(folder);
    free(bindings);
    if (host->server)
        watch(&daemon->loop, host->fd(host->server), CONVENE_READABLE, on_readable, host);
    return host->server;
}

static loop_ready_fn on_caller;

/* A client opens with its namespace, which here is the job's name and the task's rank. */
static void on_greeting(void *owner, void *token, unsigned events) {
    (void)token, (void)events;
    struct pmix_host *host = owner;
    const struct job *job = &host->daemon->job;
    char bytes[1024] = {0};
    ssize_t got = read(host->caller, bytes, sizeof bytes - 1);
    if (got < 0 && errno == EAGAIN) return;
    const char *name = memmem(bytes, (size_t)MAX(got, 0), job->name, strlen(job->name));
    int rank;
    if (name && name[strlen(job->name)] == '.' &&
        parse_number(name + strlen(job->name) + 1, 0, job->tasks + job->spawned - 1, &rank)) {
        daemon_fail(host->daemon, rank, STATUS_LAUNCHER, "needs PMIx, but %s", host->why_not.text);
        /* The client gets no answer, so neither it nor the others go on alone. */
        watch(&host->daemon->loop, host->caller, 0, NULL, NULL);
        watch(&host->daemon->loop, host->decoy, 0, NULL, NULL);
        return;
    }
    unwatch_and_close(&host->daemon->loop, &host->caller);
    watch(&host->daemon->loop, host->decoy, CONVENE_READABLE, on_caller, host);
}

static void on_caller(void *owner, void *token, unsigned events) {
    (void)token, (void)events;
    struct pmix_host *host = owner;
    host->caller = accept4(host->decoy, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (host->caller >= 0 && !host->has_warned && user_is_ambiguous(geteuid())) {
        char *note = format_text("a PMIx client is turned away, and may run alone: " USER_AMBIGUOUS,
                                 geteuid());
        daemon_send(host->daemon, &(struct frame){UP_NOTE, .bytes = note, .size = strlen(note)});
        free(note);
        host->has_warned = true;
    }
    uid_t user;
    if (host->caller >= 0 && !(peer_user(host->caller, &user) && user_is(user, geteuid())))
        unwatch_and_close(&host->daemon->loop, &host->caller);
    if (host->caller < 0) return;
    watch(&host->daemon->loop, host->decoy, 0, NULL, NULL);
    watch(&host->daemon->loop, host->caller, CONVENE_READABLE, on_greeting, host);
}

static void open_decoy(struct pmix_host *host) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    host->decoy = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (host->decoy < 0 || bind(host->decoy, (struct sockaddr *)&address, size) != 0 ||
        listen(host->decoy, SOMAXCONN) != 0 ||
        getsockname(host->decoy, (struct sockaddr *)&address, &size) != 0)
        return;
    host->port = ntohs(address.sin_port);
    watch(&host->daemon->loop, host->decoy, CONVENE_READABLE, on_caller, host);
}

struct pmix_host *pmix_host_open(struct daemon *daemon, convene_group *group,
                                 const convene_pmi_job *like) {
    struct pmix_host *host = must(malloc(sizeof *host));
    *host = (struct pmix_host){daemon, .decoy = -1, .caller = -1};
    if (serve(host, group, like)) return host;
    if (daemon->job.mpi != MPI_PMIX) open_decoy(host);
    if (host->port) return host;
    daemon_fail(daemon, -1, STATUS_LAUNCHER, "cannot serve PMIx: %s", host->why_not.text);
    pmix_host_close(host);
    return NULL;
}

static void point_at_decoy(const struct pmix_host *host, int rank, struct strings *environment) {
    static const char *const names[] = {"PMIX_SERVER_URI41", "PMIX_SERVER_URI4", "PMIX_SERVER_URI3",
                                        "PMIX_SERVER_URI21", "PMIX_SERVER_URI2"};
    for (size_t i = 0; i < LENGTH_OF(names); i++)
        environment_set(environment, names[i], "decoy.0;tcp4://127.0.0.1:%u", host->port);
    environment_set(environment, "PMIX_NAMESPACE", "%s.%d", host->daemon->job.name, rank);
    environment_set(environment, "PMIX_RANK", "%d", rank);
    environment_put(environment, "PMIX_SECURITY_MODE=native");
    environment_put(environment, "PMIX_GDS_MODULE=hash");
    environment_put(environment, "OMPI_MCA_schizo=^orte");
}

bool pmix_host_attach(struct pmix_host *host, int rank, struct strings *environment) {
    if (!host->server) {
        point_at_decoy(host, rank, environment);
        return true;
    }
    const char *const *variables;
    convene_error error;
    if (host->attach(host->server, rank, &variables, &error) != CONVENE_OK) {
        daemon_fail(host->daemon, rank, STATUS_LAUNCHER, "cannot be started: %s", error.text);
        return false;
    }
    for (; *variables; variables++)
        if (strncmp(*variables, "OMPI_", 5) != 0 || !environment_get(environment, *variables))
            environment_put(environment, *variables);
    return true;
}

void pmix_host_detach(struct pmix_host *host, int rank) {
    if (host->server) host->detach(host->server, rank);
}

int pmix_host_add(struct pmix_host *host, const convene_pmi_spawn *spawn, const int *node_of,
                  convene_error *error) {
    return host->server ? host->add(host->server, spawn, node_of, error) : CONVENE_OK;
}

void pmix_host_spawned(struct pmix_host *host, const convene_pmi_spawn *spawn, int first) {
    if (host->server) host->spawned(host->server, spawn, first);
}

void pmix_host_close(struct pmix_host *host) {
    if (!host) return;
    if (host->server) {
        watch(&host->daemon->loop, host->fd(host->server), 0, NULL, NULL);
        host->close(host->server);
    }
    unwatch_and_close(&host->daemon->loop, &host->caller);
    unwatch_and_close(&host->daemon->loop, &host->decoy);
    free(host);
}
