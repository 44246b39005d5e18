/* Turns publish, lookup and unpublish into requests to the name service. */
#include <stdio.h>
#include <stdlib.h>

#include "pmi/names.h"
#include "pmi/pmixd/pmixd.h"

static pmix_status_t status_of_names(const struct answer *answer) {
    if (answer->outcome) return status_of(answer->outcome);
    switch (answer->number) {
    case PMI_NAME_OK: return PMIX_SUCCESS;
    case PMI_NAME_TAKEN: return PMIX_ERR_DUPLICATE_KEY;
    case PMI_NAME_ABSENT: return PMIX_ERR_NOT_FOUND;
    case PMI_NAME_WITHDRAWN: return PMIX_ERR_TIMEOUT;
    case PMI_NAME_FULL: return PMIX_ERR_OUT_OF_RESOURCE;
    default: return PMIX_ERR_BAD_PARAM;
    }
}

static void finish_plain(struct question *question, struct answer *answer) {
    question->done.plain(status_of_names(answer), question->arg);
}

/* The task is one that libpmix has admitted. */
static struct writer begin(struct pmi_name_query query) {
    struct writer request = scratch();
    query.job = jobs_of(query.task)->first;
    pmi_name_write_query(&request, &query);
    return request;
}

static void write_keys(struct writer *request, char **keys) {
    for (; keys && *keys; keys++)
        pmi_name_write_item(request, &(struct pmi_name_item){.key = *keys});
}

static enum pmi_name_scope scope_of(int range) {
    switch (range) {
    case PMIX_RANGE_PROC_LOCAL: return PMI_NAME_TASK;
    case PMIX_RANGE_NAMESPACE: return PMI_NAME_JOB;
    case PMIX_RANGE_LOCAL: return PMI_NAME_NODE;
    default: return PMI_NAME_EVERYONE;
    }
}

static enum pmi_name_persistence persistence_of(int persistence) {
    switch (persistence) {
    case PMIX_PERSIST_FIRST_READ: return PMI_NAME_UNTIL_READ;
    case PMIX_PERSIST_PROC: return PMI_NAME_UNTIL_EXIT;
    default: return PMI_NAME_LASTS;
    }
}

/* Reserved keys are directives, and the rest is to be published. */
static pmix_status_t on_publish(const pmix_proc_t *proc, const pmix_info_t infos[], size_t count,
                                pmix_op_cbfunc_t done, void *arg) {
    int task = jobs_number(proc);
    if (task < 0) return PMIX_ERR_BAD_PARAM;
    struct writer request = begin((struct pmi_name_query){
        PMI_NAME_PUBLISH, task, .scope = scope_of(info_number(infos, count, PMIX_RANGE)),
        .persistence = persistence_of(info_number(infos, count, PMIX_PERSISTENCE))});
    bool is_packed = true;
    for (size_t i = 0; i < count && is_packed; i++) {
        if (strncmp(infos[i].key, "pmix.", strlen("pmix.")) == 0) continue;
        pmix_byte_object_t bytes;
        is_packed = value_pack(&infos[i].value, PMIX_VALUE, &bytes);
        pmi_name_write_item(&request,
                            &(struct pmi_name_item){infos[i].key, bytes.bytes, bytes.size, 0});
        free(bytes.bytes);
    }
    if (!is_packed) {
        slice_drop(&request.bytes);
        return PMIX_ERR_BAD_PARAM;
    }
    host_ask((struct question){finish_plain, .done.plain = done, .arg = arg},
             (struct message){.type = UP_NAME}, &request);
    return PMIX_SUCCESS;
}

static pmix_status_t on_unpublish(const pmix_proc_t *proc, char **keys, const pmix_info_t infos[],
                                  size_t count, pmix_op_cbfunc_t done, void *arg) {
    (void)infos, (void)count;
    int task = jobs_number(proc);
    if (task < 0) return PMIX_ERR_BAD_PARAM;
    struct writer request = begin((struct pmi_name_query){PMI_NAME_UNPUBLISH, .task = task});
    write_keys(&request, keys);
    host_ask((struct question){finish_plain, .done.plain = done, .arg = arg},
             (struct message){.type = UP_NAME}, &request);
    return PMIX_SUCCESS;
}

static void finish_lookup(struct question *question, struct answer *answer) {
    pmix_pdata_t *found = NULL;
    size_t count = 0;
    struct pmi_name_item item;
    for (struct reader items = reader_of(answer->data, answer->size);
         pmi_name_read_item(&items, &item);) {
        found = must(reallocarray(found, count + 1, sizeof *found));
        found[count] = (pmix_pdata_t){.proc = jobs_proc(item.owner)};
        snprintf(found[count].key, sizeof found[count].key, "%s", item.key);
        count += value_unpack(item.value, item.size, &found[count].value, PMIX_VALUE);
    }
    question->done.lookup(status_of_names(answer), count ? found : NULL, count, question->arg);
    for (size_t i = 0; i < count; i++) PMIX_VALUE_DESTRUCT(&found[i].value);
    free(found);
}

/* The name service still answers the lookup, so a name that can be read only once is never lost. */
static void withdraw(struct question *question) {
    struct writer request = begin(
        (struct pmi_name_query){PMI_NAME_WITHDRAW, question->task, .ticket = question->ticket});
    host_send_written((struct message){.type = UP_NAME}, &request);
}

/* PMIX_WAIT is true or 0 to wait for all keys. Otherwise it is the number of keys to wait for. */
static int count_awaited(char **keys, const pmix_info_t infos[], size_t count) {
    const pmix_value_t *wait = info_find(infos, count, PMIX_WAIT);
    int all = 0, number = info_number(infos, count, PMIX_WAIT);
    while (keys && keys[all]) all++;
    if (!wait || wait->type == PMIX_BOOL) return number ? all : 0;
    return number > 0 ? MIN(number, all) : all;
}

static pmix_status_t on_lookup(const pmix_proc_t *proc, char **keys, const pmix_info_t infos[],
                               size_t count, pmix_lookup_cbfunc_t done, void *arg) {
    int task = jobs_number(proc), seconds = info_number(infos, count, PMIX_TIMEOUT);
    if (task < 0) return PMIX_ERR_BAD_PARAM;
    struct pmi_name_query query = {PMI_NAME_LOOKUP, task,
                                   .awaited = count_awaited(keys, infos, count),
                                   .ticket = host_new_ticket()};
    struct writer request = begin(query);
    write_keys(&request, keys);
    host_ask((struct question){finish_lookup, .done.lookup = done, .arg = arg, .task = task,
                               .remind = query.awaited && seconds > 0 ? withdraw : NULL,
                               .due = now() + seconds * SECOND},
             (struct message){.type = UP_NAME, .ticket = query.ticket}, &request);
    return PMIX_SUCCESS;
}

void publishing_offer(pmix_server_module_t *module) {
    module->publish = on_publish;
    module->lookup = on_lookup;
    module->unpublish = on_unpublish;
}
