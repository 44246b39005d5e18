/* Turns PMIx_Spawn into a request to the host. Directives that are not read here are ignored. */
#include <stdio.h>
#include <stdlib.h>

#include "pmi/pmixd/pmixd.h"
#include "pmi/spawn.h"

struct directives {
    const pmix_info_t *infos;
    size_t count;
};

/* A program's own directive comes before the job's. */
static const char *directive(const pmix_app_t *app, struct directives job, const char *key) {
    const char *text = info_text(app->info, app->ninfo, key);
    return text ? text : info_text(job.infos, job.count, key);
}

/* A parent may pass all its variables on. Those that give its rank or its node's folder are
 * dropped, since they would mislead the child. */
static void write_variable(struct writer *request, const char *text) {
    static const char port[] = "OMPI_PARENT_PORT=";
    const char *equals = strchr(text, '=');
    if (equals && strcmp(equals + 1, setup.folder) != 0 &&
        (!convene_pmi_withholds(text) || strncmp(text, port, strlen(port)) == 0))
        pmi_spawn_write(request, PMI_SPAWN_VARIABLE, text);
}

static void write_variables(struct writer *request, struct directives directives) {
    for (size_t i = 0; i < directives.count; i++) {
        const pmix_info_t *info = &directives.infos[i];
        const pmix_envar_t *variable = &info->value.data.envar;
        if (info->value.type != PMIX_ENVAR || !variable->envar || !variable->value ||
            (strcmp(info->key, PMIX_SET_ENVAR) != 0 && strcmp(info->key, PMIX_ADD_ENVAR) != 0))
            continue;
        char *text;
        if (asprintf(&text, "%s=%s", variable->envar, variable->value) < 0) text = NULL;
        write_variable(request, must(text));
        free(text);
    }
}

static void write_app(struct writer *request, const pmix_app_t *app, struct directives job) {
    const char *directory = directive(app, job, PMIX_WDIR), *hosts = directive(app, job, PMIX_HOST);
    pmi_spawn_write_program(
        request,
        &(convene_pmi_program){.tasks = app->maxprocs,
                               .directory = directory ? directory : app->cwd,
                               .set = directive(app, job, PMIX_PSET_NAME),
                               .hosts = hosts ? hosts : directive(app, job, PMIX_ADD_HOST)});
    bool has_words = app->argv && app->argv[0];
    pmi_spawn_write(request, PMI_SPAWN_WORD, app->cmd || !has_words ? app->cmd : app->argv[0]);
    for (size_t i = 1; has_words && app->argv[i]; i++)
        pmi_spawn_write(request, PMI_SPAWN_WORD, app->argv[i]);
    write_variables(request, job);
    for (char **text = app->env; text && *text; text++) write_variable(request, *text);
    write_variables(request, (struct directives){app->info, app->ninfo});
}

static void finish(struct question *question, struct answer *answer) {
    pmix_proc_t child = jobs_proc(answer->outcome ? -1 : question->task);
    question->done.spawn(answer->outcome == OUTCOME_FAILED ? PMIX_ERR_JOB_FAILED_TO_LAUNCH
                                                           : status_of(answer->outcome),
                         child.nspace, question->arg);
}

/* The parent's job will connect with the new one, so the answer waits until every member's libpmix
 * knows that job. */
static void on_started(struct question *question, struct answer *answer) {
    question->finish = finish;
    question->task = answer->number;
    if (answer->outcome)
        finish(question, answer);
    else
        requests_await_job(*question, answer->number);
}

static pmix_status_t on_spawn(const pmix_proc_t *proc, const pmix_info_t infos[], size_t info_count,
                              const pmix_app_t apps[], size_t count, pmix_spawn_cbfunc_t done,
                              void *arg) {
    struct question question = {on_started, .done.spawn = done, .arg = arg};
    struct message message = {0, UP_SPAWN, jobs_number(proc), 0, host_new_ticket()};
    struct writer request = scratch();
    pmi_spawn_write_head(&request, message.task, message.ticket);
    for (size_t i = 0; i < count; i++)
        write_app(&request, &apps[i], (struct directives){infos, info_count});
    if (request.failed || !jobs_local(message.task)) {
        slice_drop(&request.bytes);
        host_settle(question, OUTCOME_FAILED);
    } else {
        host_ask(question, message, &request);
    }
    return PMIX_SUCCESS;
}

void spawning_offer(pmix_server_module_t *module) { module->spawn = on_spawn; }
