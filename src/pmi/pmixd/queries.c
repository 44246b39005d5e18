/* Answers queries about jobs and process sets. Every member knows enough for that. */
#include <stdlib.h>

#include "pmi/pmixd/pmixd.h"

/* These are PMIX_QUERY_RESOLVE_NODE and _PEERS, which release 4 lacks. If the host does not answer
 * them, libpmix 5 may report success and give no nodes. */
static const char nodes_key[] = "pmix.qry.node", peers_key[] = "pmix.qry.peers";

/* The names are a list with commas between them. */
static bool has_name(const struct writer *names, const char *name) {
    const char *at = (const char *)names->bytes.data;
    for (size_t left = names->bytes.size, size = strlen(name); left >= size && left;) {
        const char *comma = memchr(at, ',', left);
        size_t length = comma ? (size_t)(comma - at) : left;
        if (length == size && memcmp(at, name, size) == 0) return true;
        length += comma != NULL;
        at += length;
        left -= length;
    }
    return false;
}

static void add_name(struct writer *names, size_t *count, const char *name) {
    if (!name || has_name(names, name)) return;
    if ((*count)++) write_u8(names, ',');
    write_raw(names, name, strlen(name));
}

static void add_names(struct list *results, const char *key) {
    struct writer names = scratch();
    size_t count = 0;
    bool of_jobs = strcmp(key, PMIX_QUERY_NAMESPACES) == 0;
    for (const struct job *job = jobs_newest(); job; job = job->older)
        for (int i = 0; i < job->programs->program_count; i++)
            add_name(&names, &count, of_jobs ? job->name : job->programs->programs[i].set);
    write_u8(&names, 0);
    if (strcmp(key, PMIX_QUERY_NUM_PSETS) == 0)
        list_add(results, key, &count, PMIX_SIZE);
    else
        list_add(results, key, must(names.failed ? NULL : names.bytes.data), PMIX_STRING);
    slice_drop(&names.bytes);
}

static bool hand_procs(struct list *results, const char *key, struct writer *procs) {
    must(procs->failed ? NULL : procs);
    size_t count = procs->bytes.size / sizeof(pmix_proc_t);
    if (count) list_add_procs(results, key, (void *)procs->bytes.data, count);
    slice_drop(&procs->bytes);
    return count;
}

/* An empty or missing name matches every job. */
static bool is_meant(const struct job *job, const char *name) {
    return !name || !*name || strcmp(job->name, name) == 0;
}

static bool add_nodes(struct list *results, const char *name) {
    bool *is_used = must(calloc((size_t)setup.members, sizeof *is_used));
    for (const struct job *job = jobs_newest(); job; job = job->older)
        for (int rank = 0; is_meant(job, name) && rank < job->size; rank++)
            is_used[job->members[rank]] = true;
    struct writer names = scratch();
    for (int member = 0; member < setup.members; member++) {
        if (!is_used[member]) continue;
        write_raw(&names, setup.hosts[member], strlen(setup.hosts[member]));
        write_u8(&names, ',');
    }
    free(is_used);
    must(names.failed ? NULL : &names);
    size_t size = names.bytes.size;
    if (size) {
        names.bytes.data[size - 1] = '\0';
        list_add(results, nodes_key, names.bytes.data, PMIX_STRING);
    }
    slice_drop(&names.bytes);
    return size;
}

static bool add_peers(struct list *results, const char *name, const char *host) {
    struct writer procs = scratch();
    for (const struct job *job = jobs_newest(); host && job; job = job->older) {
        for (int rank = 0; is_meant(job, name) && rank < job->size; rank++) {
            if (strcmp(setup.hosts[job->members[rank]], host) != 0) continue;
            pmix_proc_t proc = job_proc(job, (pmix_rank_t)rank);
            write_raw(&procs, &proc, sizeof proc);
        }
    }
    return hand_procs(results, peers_key, &procs);
}

static bool add_members(struct list *results, const char *set) {
    struct writer procs = scratch();
    for (const struct job *job = jobs_newest(); set && job; job = job->older) {
        const convene_pmi_program *program = job->programs->programs;
        for (int first = 0; first < job->size; first += program++->tasks) {
            bool belongs = program->set && strcmp(program->set, set) == 0;
            for (int rank = first; belongs && rank < first + program->tasks; rank++) {
                pmix_proc_t proc = job_proc(job, (pmix_rank_t)rank);
                write_raw(&procs, &proc, sizeof proc);
            }
        }
    }
    return hand_procs(results, PMIX_QUERY_PSET_MEMBERSHIP, &procs);
}

static bool answer(struct list *results, const pmix_query_t *query, const char *key) {
    const char *name = info_text(query->qualifiers, query->nqual, PMIX_NSPACE);
    if (strcmp(key, nodes_key) == 0) return add_nodes(results, name);
    if (strcmp(key, peers_key) == 0)
        return add_peers(results, name, info_text(query->qualifiers, query->nqual, PMIX_HOSTNAME));
    if (strcmp(key, PMIX_QUERY_PSET_MEMBERSHIP) == 0)
        return add_members(results, info_text(query->qualifiers, query->nqual, PMIX_PSET_NAME));
    if (strcmp(key, PMIX_QUERY_NAMESPACES) != 0 && strcmp(key, PMIX_QUERY_NUM_PSETS) != 0 &&
        strcmp(key, PMIX_QUERY_PSET_NAMES) != 0)
        return false;
    add_names(results, key);
    return true;
}

static pmix_status_t on_query(pmix_proc_t *proc, pmix_query_t *queries, size_t count,
                              pmix_info_cbfunc_t done, void *arg) {
    (void)proc;
    struct list *results = list_new();
    bool has_any = false;
    for (size_t i = 0; i < count; i++)
        for (char **key = queries[i].keys; key && *key; key++)
            has_any |= answer(results, &queries[i], *key);
    host_settle((struct question){host_finish_list, .done.info = done, .arg = arg, .kept = results},
                has_any ? OUTCOME_DONE : OUTCOME_NOT_FOUND);
    return PMIX_SUCCESS;
}

void queries_offer(pmix_server_module_t *module) { module->query = on_query; }
