/* Does a daemon's part in a spawn. It looks for the programs first, so that a wrong name is an
 * error in the parent's call and does not end the job. */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "run/bootstrap.h"
#include "run/spawn.h"
#include "run/tasks.h"

void spawn_on_request(const void *request, size_t size, void *daemon) {
    convene_pmi_spawn *spawn = NULL;
    convene_pmi_spawn_read(request, size, &spawn, NULL);
    int parent = ((convene_pmi_spawn *)must(spawn))->parent;
    daemon_send(daemon, &(struct frame){UP_SPAWN, parent, 0, request, size});
    convene_pmi_spawn_free(spawn);
}

/* Returns why the program's tasks cannot start here, or NULL. */
static char *prepare(const struct daemon *daemon, struct app *app, const char *more_path) {
    const char *path = environment_get(&app->environment, "PATH");
    if (!path) path = environment_get(&daemon->environment, "PATH");
    if (more_path) {
        environment_set(&app->environment, "PATH", "%s%s%s", more_path, path ? ":" : "",
                        path ? path : "");
        path = environment_get(&app->environment, "PATH");
    }
    const char *host = daemon->job.hosts.items[daemon->node], *name = app->command.items[0];
    if (*app->directory && access(app->directory, X_OK) != 0)
        return format_text("%s on %s: %s", app->directory, host, strerror(errno));
    char *file = program_find(app->directory, path, name);
    char *why = file ? NULL : format_text("%s on %s: %s", name, host, strerror(errno));
    free(file);
    return why;
}

static bool runs_here(const struct daemon *daemon, const struct app *app) {
    for (int rank = 0; rank < app->tasks; rank++)
        if (daemon->job.node_of[app->first + rank] == daemon->node) return true;
    return false;
}

static void add(struct daemon *daemon, const convene_pmi_spawn *spawn, struct reader nodes) {
    struct job *job = &daemon->job;
    int *node_of = must(calloc((size_t)spawn->tasks, sizeof *node_of));
    for (int rank = 0; rank < spawn->tasks; rank++)
        node_of[rank] = read_below(&nodes, job->hosts.count);
    int first = spawn_add(job, spawn, node_of);
    struct app *apps = &job->apps[job->app_count - spawn->program_count];
    char *why = NULL;
    for (int i = 0; i < spawn->program_count && !why; i++)
        if (runs_here(daemon, &apps[i])) why = prepare(daemon, &apps[i], spawn->programs[i].path);
    bootstrap_add_job(daemon, spawn, node_of);
    daemon_send(daemon, &(struct frame){UP_ADDED, first, 0, why, why ? strlen(why) : 0});
    free(why);
    free(node_of);
}

void spawn_obey(struct daemon *daemon, const struct frame *frame) {
    struct reader request = reader_of(frame->bytes, frame->size);
    size_t size = frame->type == DOWN_SPAWN ? 4 * (size_t)frame->number : 0;
    struct reader nodes = reader_of(read_raw(&request, size), size);
    convene_pmi_spawn *spawn;
    convene_error error;
    if (convene_pmi_spawn_read(request.at, request.left, &spawn, &error) != CONVENE_OK) {
        daemon_fail(daemon, -1, STATUS_LAUNCHER, "cannot spawn: %s", error.text);
        return;
    }
    if (frame->type == DOWN_SPAWN)
        add(daemon, spawn, nodes);
    else if (frame->number < 0 || tasks_start_world(daemon, frame->number))
        bootstrap_answer_spawn(daemon, spawn, frame->number);
    else
        daemon->is_ending = true;
    convene_pmi_spawn_free(spawn);
}
