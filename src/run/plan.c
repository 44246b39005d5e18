#include "run/plan.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "run/nesting.h"
#include "run/slurm.h"

/* A variable that describes this login or this machine would mislead on another. */
static bool travels(const char *variable) {
    static const char *const staying[] = {
        "HOME=",       "HOSTNAME=", "HOST=",   "USER=",       "LOGNAME=",
        "SHELL=",      "MAIL=",     "TMPDIR=", "DISPLAY=",    "SSH_",
        "XAUTHORITY=", "XDG_",      "DBUS_",   "KRB5CCNAME=", NULL};
    return strchr(variable, '=') && !begins_with_any(variable, staying);
}

/* The environment travels to the daemons unencrypted, so a key that the user gave is taken out. */
static void take_key(struct job *job, struct strings *environment) {
    const char *key = environment_get(environment, "CONVENE_KEY");
    if (!key) return;
    free(job->task_key);
    job->task_key = format_text("%s", key);
    environment_unset(environment, "CONVENE_KEY");
}

static void fill_environment(struct job *job, const struct options *options) {
    struct strings *list = &job->environment;
    /* A fork and srun both hand the environment on by themselves. */
    for (char **variable = environ; !job->one_machine && *variable; variable++)
        if (job->by_slurm ? slurm_changes(*variable) : travels(*variable))
            strings_add(list, "%s", *variable);
    environment_set(list, "CONVENE_JOB", "%s", job->name);
    if (*job->directory == '/') environment_set(list, "PWD", "%s", job->directory);
    environment_put_all(list, &options->environment);
    job->task_key =
        environment_get(list, "CONVENE_KEY_FILE") ? format_text("%s", "") : random_hex(32);
    take_key(job, list);
}

static char *find_directory(const char *given) {
    if (given && *given == '/') return format_text("%s", given);
    char *here = get_current_dir_name();
    if (!here) die(STATUS_LAUNCHER, "cannot tell the working directory: %s", strerror(errno));
    char *directory = format_text("%s%s%s", here, given ? "/" : "", given ? given : "");
    free(here);
    return directory;
}

static void fill_app(struct job *job, struct app *app, const struct section *section) {
    strings_add_all(&app->command, &section->command);
    bool has_directory = app != job->apps && section->directory;
    app->directory = has_directory ? find_directory(section->directory) : format_text("%s", "");
    app->set = format_text("%s", section->set ? section->set : "");
    if (has_directory) environment_set(&app->environment, "PWD", "%s", app->directory);
    environment_put_all(&app->environment, &section->environment);
    take_key(job, &app->environment);
    /* A task that is a launcher is not bound, or all its own tasks would be confined to its
     * share. */
    struct binding *binding = &job->binding;
    if (nesting_is_launcher(app->command.items[0]) && !binding->bind && !binding->map &&
        !binding->width)
        binding->bind = LEVEL_NONE;
}

static void fill_access(struct job *job, const struct options *options) {
    const char *ssh = options->ssh ? options->ssh : "ssh -T -x -o ServerAliveInterval=15";
    strings_split(&job->ssh, ssh, " \t");
    if (options->ssh_arguments) strings_split(&job->ssh, options->ssh_arguments, " \t");
    job->ssh_fanout = options->ssh_fanout;
    const char *given = job->one_machine ? "" : options->remote_program;
    job->remote_program = given ? strdup(given) : realpath("/proc/self/exe", NULL);
    if (!job->remote_program)
        die(STATUS_LAUNCHER, "cannot find this program's path: %s; give --remote-program",
            strerror(errno));
    const char *nearby = job->one_machine ? "127.0.0.1" : "";
    job->root_host = format_text("%s", options->root_host ? options->root_host : nearby);
    job->start_timeout = options->start_timeout;
}

void plan_complete(struct job *job, const struct options *options) {
    char *suffix = random_hex(8);
    job->name = format_text("run-%s", suffix);
    free(suffix);
    job->key = random_hex(32);
    const char *directory = options->sections[0].directory;
    job->directory =
        directory || !job->one_machine ? find_directory(directory) : format_text("%s", "");
    job->mpi = options->mpi;
    job->binding = options->mapping.binding;
    job->terminal = isatty(STDOUT_FILENO);
    fill_access(job, options);
    fill_environment(job, options);
    for (int i = 0; i < job->app_count; i++) fill_app(job, &job->apps[i], &options->sections[i]);
}
