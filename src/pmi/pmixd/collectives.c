/* Serves fences, connects and groups. libpmix calls up once all local tasks have entered one. A
 * refusal goes through the callback, since libpmix 4.2 frees the request twice if the upcall
 * returns an error. */
#include <stdlib.h>

#include "base/rankset.h"
#include "pmi/pmixd/pmixd.h"

#define SLOW SECOND
/* If a crash has made a fence fail, the host should hear of the crash first. */
#define UNTOLD_DELAY (3 * SECOND)

struct call {
    const char *purpose, *group;
    const pmix_proc_t *procs;
    size_t count;
    const pmix_info_t *infos;
    size_t info_count;
};

static bool add_tasks(struct rankset *tasks, const pmix_proc_t *proc) {
    const struct job *job = jobs_named(proc->nspace);
    if (job && proc->rank == PMIX_RANK_WILDCARD)
        rankset_add_range(tasks, job->first, job->first + job->size - 1);
    else if (job && proc->rank < (pmix_rank_t)job->size)
        rankset_add(tasks, job->first + (int)proc->rank);
    else
        return false;
    return true;
}

/* libpmix also calls up when the last task that it waited for is lost. */
static enum outcome outcome_so_far(struct call call) {
    static const char key[] = "pmix.loc.col.st"; /* PMIX_LOCAL_COLLECTIVE_STATUS, which 4.1 lacks */
    return info_number(call.infos, call.info_count, key) ? OUTCOME_TASK_GONE : OUTCOME_DONE;
}

static void tell_slow(struct question *question) {
    host_send((struct message){.type = UP_SLOW, .ticket = question->ticket}, NULL, 0);
}

static pmix_status_t collect(struct question question, struct call call, const void *data,
                             size_t size) {
    struct writer bytes = scratch();
    struct rankset tasks = {.pool = bytes.pool};
    bool are_known = call.count > 0;
    for (size_t i = 0; i < call.count && are_known; i++)
        are_known = add_tasks(&tasks, &call.procs[i]);
    must(tasks.failed ? NULL : &tasks);
    if (are_known) {
        struct collective kind = {
            hash_mix(hash_text(call.purpose), call.group ? hash_text(call.group) : 0),
            info_number(call.infos, call.info_count, PMIX_TIMEOUT), .recurs = !call.group};
        write_raw(&bytes, &kind, sizeof kind);
        write_rankset(&bytes, &tasks);
        write_raw(&bytes, data, size);
        question.remind = tell_slow;
        question.due = now() + SLOW;
        host_ask(question, (struct message){.type = UP_COLLECT, .code = (int)outcome_so_far(call)},
                 &bytes);
    } else {
        host_settle(question, OUTCOME_NOT_FOUND);
    }
    rankset_clear(&tasks);
    return PMIX_SUCCESS;
}

/* From release 5 on, libpmix gives a fence's failure to the first of its clients, and tells the
 * others that it has succeeded. */
static bool hides_failures(void) {
    const char *version = PMIx_Get_version();
    return strtol(version + strcspn(version, "0123456789"), NULL, 10) >= 5;
}

static int count_clients(const pmix_proc_t procs[], size_t count) {
    int clients = 0;
    for (const pmix_proc_t *proc = procs; proc < procs + count; proc++) {
        const struct job *job = jobs_named(proc->nspace);
        const struct local *one = jobs_local(jobs_number(proc));
        if (one) clients += one->client == CLIENT_CONNECTED;
        for (int i = 0; job && proc->rank == PMIX_RANK_WILDCARD && i < job->local_count; i++)
            clients += job->locals[i].client == CLIENT_CONNECTED;
    }
    return clients;
}

static void tell_untold(struct question *question) {
    (void)question;
    host_send((struct message){.type = UP_UNTOLD}, NULL, 0);
}

/* A client must not pass a fence that has failed, so this leaves all waiting and ends the job. */
static void finish_shared_fence(struct question *question, struct answer *answer) {
    if (answer->outcome == OUTCOME_DONE)
        host_finish_data(question, answer);
    else
        host_keep((struct question){.remind = tell_untold, .due = now() + UNTOLD_DELAY});
}

/* `data` is the host's to free, whatever libpmix's header says. */
static pmix_status_t on_fence(const pmix_proc_t procs[], size_t count, const pmix_info_t infos[],
                              size_t info_count, char *data, size_t size, pmix_modex_cbfunc_t done,
                              void *arg) {
    bool is_shared = hides_failures() && count_clients(procs, count) > 1;
    collect((struct question){is_shared ? finish_shared_fence : host_finish_data, .done.data = done,
                              .arg = arg},
            (struct call){"fence", NULL, procs, count, infos, info_count}, data, size);
    free(data);
    return PMIX_SUCCESS;
}

/* Every member knows every job already, and tasks fetch each other's data on demand. */
static pmix_status_t on_connect(const pmix_proc_t procs[], size_t count, const pmix_info_t infos[],
                                size_t info_count, pmix_op_cbfunc_t done, void *arg) {
    return collect((struct question){host_finish_plain, .done.plain = done, .arg = arg},
                   (struct call){"connect", NULL, procs, count, infos, info_count}, NULL, 0);
}

static pmix_status_t on_disconnect(const pmix_proc_t procs[], size_t count,
                                   const pmix_info_t infos[], size_t info_count,
                                   pmix_op_cbfunc_t done, void *arg) {
    return collect((struct question){host_finish_plain, .done.plain = done, .arg = arg},
                   (struct call){"disconnect", NULL, procs, count, infos, info_count}, NULL, 0);
}

/* Each member has given its tasks' data and a context id. The first id counts. */
static void finish_group(struct question *question, struct answer *answer) {
    struct list *results = question->kept;
    struct reader blocks = reader_of(answer->data, answer->size);
    struct writer all = scratch();
    size_t context = 0;
    while (blocks.left && !blocks.failed) {
        size_t size, offered = (size_t)read_u64(&blocks);
        const void *data = read_blob(&blocks, &size);
        if (!blocks.failed) write_raw(&all, data, size);
        if (!context) context = offered;
    }
    must(all.failed ? NULL : &all);
    if (context) list_add(results, PMIX_GROUP_CONTEXT_ID, &context, PMIX_SIZE);
    if (all.bytes.size)
        list_add(results, PMIX_GROUP_ENDPT_DATA,
                 &(pmix_byte_object_t){(char *)all.bytes.data, all.bytes.size}, PMIX_BYTE_OBJECT);
    slice_drop(&all.bytes);
    list_hand_over(status_of(answer->outcome), question->done.info, question->arg, results);
}

static pmix_status_t on_group(pmix_group_operation_t operation, char name[],
                              const pmix_proc_t procs[], size_t count, const pmix_info_t infos[],
                              size_t info_count, pmix_info_cbfunc_t done, void *arg) {
    static uint64_t contexts;
    bool constructs = operation == PMIX_GROUP_CONSTRUCT;
    /* Unless this ends at once, libpmix 5 makes the upcall twice for the same request. */
    if (!constructs && info_number(infos, info_count, PMIX_GROUP_LOCAL_ONLY))
        return PMIX_OPERATION_SUCCEEDED;
    struct question question = {finish_group, .done.info = done, .arg = arg, .kept = list_new()};
    struct writer block = scratch();
    if (constructs) {
        const pmix_value_t *value = info_find(infos, info_count, PMIX_GROUP_ENDPT_DATA);
        pmix_byte_object_t data = {0};
        if (value && value->type == PMIX_BYTE_OBJECT) data = value->data.bo;
        bool wants_context = info_find(infos, info_count, PMIX_GROUP_ASSIGN_CONTEXT_ID);
        write_u64(&block,
                  wants_context ? ++contexts * (uint64_t)setup.members + (uint64_t)setup.own : 0);
        write_blob(&block, data.bytes, data.size);
        list_add_procs(question.kept, PMIX_GROUP_MEMBERSHIP, procs, count);
    }
    must(block.failed ? NULL : &block);
    collect(question,
            (struct call){constructs ? "construct" : "destruct", name ? name : "", procs, count,
                          infos, info_count},
            block.bytes.data, block.bytes.size);
    slice_drop(&block.bytes);
    return PMIX_SUCCESS;
}

void collectives_offer(pmix_server_module_t *module) {
    module->fence_nb = on_fence;
    module->connect = on_connect;
    module->disconnect = on_disconnect;
    module->group = on_group;
}
