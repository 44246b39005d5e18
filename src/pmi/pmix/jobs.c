#include <stdio.h>
#include <sys/socket.h>

#include "pmi/pmix/glue.h"
#include "pmi/spawn.h"

/* PMIx counts a node's tasks in 16 bits. */
static int check_task_counts(const convene_pmix *server, const struct pmi_layout *layout,
                             convene_error *error) {
    int *counts = pool_zalloc(server->pool, (size_t)convene_size(server->group) * sizeof *counts);
    if (!counts) return error_no_memory(error);
    int status = CONVENE_OK;
    for (int rank = 0; status == CONVENE_OK && rank < layout->tasks; rank++)
        if (++counts[layout->members[rank]] > UINT16_MAX)
            status = error_set(error, CONVENE_ELIMIT, "member %d has more than %d tasks",
                               layout->members[rank], UINT16_MAX);
    pool_free(counts);
    return status;
}

static int name_job(const convene_pmix *server, int index, char name[PMI_NAME_MAX + 1],
                    convene_error *error) {
    if (index) return pmi_name_spawned(name, server->name, index, error);
    memcpy(name, server->name, sizeof server->name);
    return CONVENE_OK;
}

static int announce(convene_pmix *server, const char *name, const struct pmi_layout *layout,
                    int parent, const convene_pmix_binding *bindings, convene_error *error) {
    struct writer programs = {.pool = server->pool}, *output = &server->channel.output;
    pmi_spawn_write_head(&programs, 0, 0);
    for (int i = 0; i < layout->program_count; i++)
        pmi_spawn_write_program(&programs, &layout->programs[i]);
    if (!layout->program_count)
        pmi_spawn_write_program(&programs, &(convene_pmi_program){.tasks = layout->tasks});
    if (programs.failed) {
        slice_drop(&programs.bytes);
        return error_set(error, CONVENE_ELIMIT, "the programs' commands take too much memory");
    }
    send(server->channel.gate, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
    size_t start = channel_begin(&server->channel,
                                 (struct message){0, DOWN_JOB, server->task_count, parent, 0});
    message_write_text(output, name);
    write_u32(output, (uint32_t)layout->tasks);
    for (int rank = 0; rank < layout->tasks; rank++)
        write_u32(output, (uint32_t)layout->members[rank]);
    for (int rank = 0, local = 0, own = convene_rank(server->group); rank < layout->tasks; rank++) {
        if (layout->members[rank] != own) continue;
        convene_pmix_binding binding = bindings ? bindings[local++] : (convene_pmix_binding){0};
        message_write_text(output, binding.cpus ? binding.cpus : "");
        message_write_text(output, binding.locality ? binding.locality : "");
    }
    write_raw(output, programs.bytes.data, programs.bytes.size);
    channel_end(&server->channel, start);
    slice_drop(&programs.bytes);
    return CONVENE_OK;
}

int jobs_add(convene_pmix *server, const struct pmi_layout *layout, int parent,
             const convene_pmix_binding *bindings, convene_error *error) {
    int first = server->task_count, own = convene_rank(server->group);
    char name[PMI_NAME_MAX + 1];
    if (parent >= first)
        return error_set(error, CONVENE_EINVAL, "there is no task %d to spawn", parent);
    int status = pmi_layout_check(layout, first, server->group, error);
    if (status == CONVENE_OK) status = check_task_counts(server, layout, error);
    if (status == CONVENE_OK) status = name_job(server, server->job_count, name, error);
    if (status != CONVENE_OK) return status;
    struct task *tasks =
        pool_grow(server->pool, server->tasks, (size_t)(first + layout->tasks) * sizeof *tasks);
    if (!tasks) return error_no_memory(error);
    server->tasks = tasks;
    status = announce(server, name, layout, parent, bindings, error);
    if (status != CONVENE_OK) return status;
    for (int rank = 0; rank < layout->tasks; rank++) {
        int member = layout->members[rank];
        tasks[server->task_count++] =
            (struct task){member == own ? TASK_NEW : TASK_ELSEWHERE, CLIENT_NONE, member,
                          server->job_count, .rank = rank};
    }
    server->job_count++;
    return first;
}

void jobs_set_variables(convene_pmix *server, const struct task *task) {
    char name[PMI_NAME_MAX + 1];
    name_job(server, task->job, name, NULL);
    snprintf(server->namespace_variable, sizeof server->namespace_variable, "PMIX_NAMESPACE=%s",
             name);
    snprintf(server->rank_variable, sizeof server->rank_variable, "PMIX_RANK=%d", task->rank);
}
