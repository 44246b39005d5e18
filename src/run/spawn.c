#include "run/spawn.h"

#include <stdlib.h>

/* A spawned program starts where its parent did, with its parent's variables. */
static struct app make_app(const struct app *parent, const convene_pmi_program *program) {
    struct app app = {.tasks = program->tasks,
                      .set = must(strdup(program->set ? program->set : ""))};
    for (const char *const *word = program->command; *word; word++)
        strings_add(&app.command, "%s", *word);
    strings_add_all(&app.environment, &parent->environment);
    for (const char *const *variable = program->variables; *variable; variable++)
        environment_put(&app.environment, *variable);
    const char *directory = program->directory ? program->directory : "";
    if (*directory == '/' || !*parent->directory)
        app.directory = must(strdup(directory));
    else
        app.directory = format_text("%s/%s", parent->directory, directory);
    return app;
}

int spawn_add(struct job *job, const convene_pmi_spawn *spawn, const int *node_of) {
    int first = job->tasks + job->spawned;
    struct app parent = job->apps[job_app_of(job, spawn->parent)];
    struct world world = {job->apps[job->app_count - 1].world.index + 1, first, spawn->tasks};
    job->node_of =
        must(reallocarray(job->node_of, (size_t)first + (size_t)spawn->tasks, sizeof *node_of));
    memcpy(job->node_of + first, node_of, (size_t)spawn->tasks * sizeof *node_of);
    job->apps = must(reallocarray(job->apps, (size_t)job->app_count + (size_t)spawn->program_count,
                                  sizeof *job->apps));
    for (int i = 0; i < spawn->program_count; i++) {
        struct app *app = &job->apps[job->app_count++];
        *app = make_app(&parent, &spawn->programs[i]);
        app->first = job->tasks + job->spawned;
        app->world = world;
        job->spawned += app->tasks;
    }
    return first;
}
