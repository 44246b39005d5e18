/* Tells libpmix about this node and the job. Some releases derive most of it from the two maps,
 * and others do not. */
#include <pmix.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"
#include "pmi/pmix/glue.h"

enum { JOB_FACTS = 16, TASK_FACTS = 7 };

/* An array of known capacity that is being filled. */
struct facts {
    pmix_info_t *items;
    size_t count, capacity;
};

static struct facts facts_new(size_t capacity) {
    struct facts facts = {.capacity = capacity};
    PMIX_INFO_CREATE(facts.items, capacity);
    return facts;
}

static void facts_free(struct facts *facts) {
    if (facts->items) PMIX_INFO_FREE(facts->items, facts->capacity);
}

static void add(struct facts *facts, const char *key, const void *value, pmix_data_type_t type) {
    pmix_info_t *item = &facts->items[facts->count++];
    PMIX_INFO_LOAD(item, key, value, type);
}

static void add_number(struct facts *facts, const char *key, int number, pmix_data_type_t type) {
    uint16_t narrow = (uint16_t)number;
    uint32_t wide = (uint32_t)number;
    add(facts, key, type == PMIX_UINT16 ? (void *)&narrow : (void *)&wide, type);
}

pmix_status_t namespace_start_server(const convene_pmix_job *job, int member) {
    struct facts facts = facts_new(3);
    if (!facts.items) return PMIX_ERR_NOMEM;
    add(&facts, PMIX_SERVER_TMPDIR, job->folder, PMIX_STRING);
    add(&facts, PMIX_SYSTEM_TMPDIR, job->folder, PMIX_STRING);
    add(&facts, PMIX_HOSTNAME, job->hosts[member], PMIX_STRING);
    pmix_status_t status = PMIx_server_init(&upcall_module, facts.items, facts.count);
    facts_free(&facts);
    return status;
}

/* The tasks, by member and then by rank. */
struct layout {
    int members;
    int *starts; /* where each member's begin, and then the end */
    int *ranks;
};

static bool layout_make(struct layout *layout, const convene_pmix_job *job, int members) {
    *layout = (struct layout){members, calloc((size_t)members + 2, sizeof(int)),
                              calloc((size_t)job->tasks, sizeof(int))};
    if (!layout->starts || !layout->ranks) return false;
    for (int rank = 0; rank < job->tasks; rank++) layout->starts[job->members[rank] + 2]++;
    for (int member = 2; member <= members; member++)
        layout->starts[member] += layout->starts[member - 1];
    for (int rank = 0; rank < job->tasks; rank++)
        layout->ranks[layout->starts[job->members[rank] + 1]++] = rank;
    return true;
}

static void list_ranks(const struct layout *layout, int member, struct text *text) {
    for (int i = layout->starts[member]; i < layout->starts[member + 1]; i++)
        text_add(text, "%s%d", i > layout->starts[member] ? "," : "", layout->ranks[i]);
}

static pmix_status_t add_map(struct facts *facts, const char *key, const char *list,
                             pmix_status_t (*generate)(const char *, char **)) {
    char *map = NULL;
    pmix_status_t status = generate(list, &map);
    if (status == PMIX_SUCCESS) add(facts, key, map, PMIX_REGEX);
    free(map);
    return status;
}

static pmix_status_t add_maps(struct facts *facts, const convene_pmix_job *job,
                              const struct layout *layout, int own) {
    size_t capacity = 10 * (size_t)job->tasks + 1;
    for (int member = 0; member < layout->members; member++) capacity += strlen(job->hosts[member]);
    char *list = malloc(capacity);
    if (!list) return PMIX_ERR_NOMEM;

    struct text text = text_in(list, capacity);
    list_ranks(layout, own, &text);
    add(facts, PMIX_LOCAL_PEERS, list, PMIX_STRING);

    text = text_in(list, capacity);
    for (int member = 0; member < layout->members; member++)
        text_add(&text, "%s%s", member ? "," : "", job->hosts[member]);
    pmix_status_t status = add_map(facts, PMIX_NODE_MAP, list, PMIx_generate_regex);

    text = text_in(list, capacity);
    for (int member = 0; member < layout->members; member++) {
        if (member) text_add(&text, ";");
        list_ranks(layout, member, &text);
    }
    if (status == PMIX_SUCCESS) status = add_map(facts, PMIX_PROC_MAP, list, PMIx_generate_ppn);
    free(list);
    return status;
}

static pmix_status_t add_task(struct facts *all, const convene_pmix_job *job, int rank,
                              int local_rank) {
    struct facts facts = facts_new(TASK_FACTS);
    if (!facts.items) return PMIX_ERR_NOMEM;
    add_number(&facts, PMIX_RANK, rank, PMIX_PROC_RANK);
    add_number(&facts, PMIX_GLOBAL_RANK, rank, PMIX_PROC_RANK);
    add_number(&facts, PMIX_APPNUM, 0, PMIX_UINT32);
    add_number(&facts, PMIX_NODEID, job->members[rank], PMIX_UINT32);
    add_number(&facts, PMIX_LOCAL_RANK, local_rank, PMIX_UINT16);
    add_number(&facts, PMIX_NODE_RANK, local_rank, PMIX_UINT16);
    add(&facts, PMIX_HOSTNAME, job->hosts[job->members[rank]], PMIX_STRING);
    pmix_data_array_t array = {.type = PMIX_INFO, .size = facts.count, .array = facts.items};
    add(all, PMIX_PROC_DATA, &array, PMIX_DATA_ARRAY);
    facts_free(&facts);
    return PMIX_SUCCESS;
}

static pmix_status_t add_job(struct facts *facts, const convene_pmix_job *job,
                             const struct layout *layout, int own) {
    add(facts, PMIX_JOBID, job->name, PMIX_STRING);
    add_number(facts, PMIX_JOB_SIZE, job->tasks, PMIX_UINT32);
    add_number(facts, PMIX_UNIV_SIZE, job->tasks, PMIX_UINT32);
    add_number(facts, PMIX_MAX_PROCS, job->tasks, PMIX_UINT32);
    add_number(facts, PMIX_NUM_NODES, layout->members, PMIX_UINT32);
    add_number(facts, PMIX_LOCAL_SIZE, layout->starts[own + 1] - layout->starts[own], PMIX_UINT32);
    add_number(facts, PMIX_LOCALLDR, layout->ranks[layout->starts[own]], PMIX_PROC_RANK);
    add(facts, PMIX_TMPDIR, job->folder, PMIX_STRING);
    add(facts, PMIX_NSDIR, job->folder, PMIX_STRING);
    add(facts, PMIX_TDIR_RMCLEAN, &(bool){true}, PMIX_BOOL);
    pmix_status_t status = add_maps(facts, job, layout, own);
    for (int i = 0; status == PMIX_SUCCESS && i < job->tasks; i++) {
        int rank = layout->ranks[i];
        status = add_task(facts, job, rank, i - layout->starts[job->members[rank]]);
    }
    return status;
}

pmix_status_t namespace_register(const convene_pmix *server, const convene_pmix_job *job) {
    struct facts facts = facts_new(JOB_FACTS + (size_t)job->tasks);
    struct layout layout;
    pmix_status_t status = PMIX_ERR_NOMEM;
    if (layout_make(&layout, job, convene_size(server->group)) && facts.items)
        status = add_job(&facts, job, &layout, convene_rank(server->group));
    if (status == PMIX_SUCCESS)
        status = PMIx_server_register_nspace(server->name, server->tasks_left, facts.items,
                                             facts.count, NULL, NULL);
    free(layout.starts);
    free(layout.ranks);
    facts_free(&facts);
    return status == PMIX_OPERATION_SUCCEEDED ? PMIX_SUCCESS : status;
}
