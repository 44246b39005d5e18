/* The scenes of pmix_client that go beyond fences and gets. */
#include <stdatomic.h>

#include "pmix_client.h"

static pmix_info_t info_of(const char *key, const void *value, pmix_data_type_t type) {
    pmix_info_t info = {0};
    PMIX_INFO_LOAD(&info, key, value, type);
    return info;
}

static void meet(void) { CHECK(fence(&job, 1, false) == PMIX_SUCCESS); }

void facts(void) {
    static const char *const of_job[] = {
        PMIX_UNIV_SIZE, PMIX_MAX_PROCS, PMIX_JOBID, PMIX_NUM_NODES, PMIX_LOCAL_SIZE,
        PMIX_LOCALLDR,  PMIX_TMPDIR,    PMIX_NSDIR, PMIX_NSPACE,    PMIX_LOCAL_PROCS};
    static const char *const of_task[] = {PMIX_GLOBAL_RANK,   PMIX_NODE_RANK, PMIX_PACKAGE_RANK,
                                          PMIX_REINCARNATION, PMIX_HOSTNAME,  PMIX_CPUSET};
    for (size_t i = 0; i < sizeof of_job / sizeof *of_job; i++) get(job, of_job[i]);
    for (size_t i = 0; i < sizeof of_task / sizeof *of_task; i++) get(self, of_task[i]);
    CHECK(strstr(get(self, PMIX_LOCALITY_STRING)->data.string, "CR"));
    CHECK(access(get(self, PMIX_PROCDIR)->data.string, W_OK) == 0);
    CHECK(strstr(get(job, PMIX_APP_ARGV)->data.string, "pmix_client facts"));
    CHECK(!get(self, PMIX_SPAWNED)->data.flag);
    printf("%u is %u of %u in program %u of %u, led by %u, in %s, %u on its node\n", self.rank,
           get(self, PMIX_APP_RANK)->data.rank, get(job, PMIX_APP_SIZE)->data.uint32,
           get(self, PMIX_APPNUM)->data.uint32, get(job, PMIX_JOB_NUM_APPS)->data.uint32,
           get(job, PMIX_APPLDR)->data.rank, get(job, PMIX_WDIR)->data.string,
           get(job, PMIX_NODE_SIZE)->data.uint32);
}

static pmix_status_t offer(const char *key, pmix_persistence_t persistence,
                           pmix_data_range_t range) {
    pmix_info_t infos[] = {info_of(key, &self.rank, PMIX_UINT32),
                           info_of(PMIX_PERSISTENCE, &persistence, PMIX_PERSIST),
                           info_of(PMIX_RANGE, &range, PMIX_DATA_RANGE)};
    return PMIx_Publish(infos, 3);
}

/* Returns the rank that offered the key, or a negative status. With `seconds` it waits that
 * long. */
static int look_up(const char *key, int seconds) {
    pmix_pdata_t found = {0};
    snprintf(found.key, sizeof found.key, "%s", key);
    pmix_info_t infos[] = {info_of(PMIX_WAIT, &(int){0}, PMIX_INT),
                           info_of(PMIX_TIMEOUT, &seconds, PMIX_INT)};
    pmix_status_t status = PMIx_Lookup(&found, 1, seconds ? infos : NULL, seconds ? 2 : 0);
    CHECK(status != PMIX_SUCCESS || found.proc.rank == found.value.data.uint32);
    return status == PMIX_SUCCESS ? (int)found.proc.rank : status;
}

/* Ranks 0 and 1 share a node, and rank 2 has another. */
void names(void) {
    char *sea[] = {"sea", NULL};
    if (self.rank == 2) {
        usleep(50000);
        CHECK(offer("once", PMIX_PERSIST_FIRST_READ, PMIX_RANGE_SESSION) == PMIX_SUCCESS);
        CHECK(offer("near", PMIX_PERSIST_APP, PMIX_RANGE_LOCAL) == PMIX_SUCCESS);
        CHECK(offer("sea", PMIX_PERSIST_APP, PMIX_RANGE_SESSION) == PMIX_SUCCESS);
    }
    CHECK(look_up("sea", 100) == 2);
    CHECK(look_up("near", 0) == (self.rank == 2 ? 2 : PMIX_ERR_NOT_FOUND));
    if (self.rank == 0) {
        CHECK(look_up("once", 0) == 2);
        CHECK(look_up("once", 1) == PMIX_ERR_TIMEOUT);
        CHECK(offer("sea", PMIX_PERSIST_APP, PMIX_RANGE_SESSION) == PMIX_ERR_DUPLICATE_KEY);
        CHECK(PMIx_Unpublish(sea, NULL, 0) == PMIX_ERR_NOT_FOUND);
    }
    meet();
    if (self.rank == 2) CHECK(PMIx_Unpublish(sea, NULL, 0) == PMIX_SUCCESS);
    meet();
    CHECK(look_up("sea", 0) == PMIX_ERR_NOT_FOUND);
}

static size_t construct(const char *name, const pmix_proc_t *procs, size_t count) {
    pmix_info_t wish = info_of(PMIX_GROUP_ASSIGN_CONTEXT_ID, &(bool){true}, PMIX_BOOL), *results;
    size_t result_count, context = 0;
    pmix_nspace_t group = "";
    snprintf(group, sizeof group, "%s", name);
    CHECK(PMIx_Group_construct(group, procs, count, &wish, 1, &results, &result_count) ==
          PMIX_SUCCESS);
    for (size_t i = 0; i < result_count; i++)
        if (!strcmp(results[i].key, PMIX_GROUP_CONTEXT_ID)) context = results[i].value.data.size;
    CHECK(context && PMIx_Group_destruct(group, NULL, 0) == PMIX_SUCCESS);
    return context;
}

/* All members of a group get the same context id, and no other group gets it. */
void groups(void) {
    pmix_proc_t all[] = {task(0), task(1), task(2)};
    size_t part = self.rank ? construct("part", all + 1, 2) : 0;
    size_t first = construct("all", all, 3), second = construct("all", all, 3);
    CHECK(first != second && first != part && second != part);
    CHECK(PMIx_Put(PMIX_GLOBAL, "id", &(pmix_value_t){PMIX_SIZE, .data.size = first}) ==
          PMIX_SUCCESS);
    CHECK(PMIx_Commit() == PMIX_SUCCESS && fence(&job, 1, true) == PMIX_SUCCESS);
    for (unsigned rank = 0; rank < size; rank++) CHECK(get(task(rank), "id")->data.size == first);
}

static atomic_int heard;

static void on_event(size_t handler, pmix_status_t code, const pmix_proc_t *source,
                     pmix_info_t infos[], size_t count, pmix_info_t results[], size_t result_count,
                     pmix_event_notification_cbfunc_fn_t done, void *arg) {
    (void)handler, (void)code, (void)results, (void)result_count;
    for (size_t i = 0; i < count; i++)
        heard += source->rank == 2 && !strcmp(infos[i].key, "news") &&
                 !strcmp(infos[i].value.data.string, "good");
    done(PMIX_EVENT_ACTION_COMPLETE, NULL, 0, NULL, NULL, arg);
}

void events(void) {
    pmix_status_t code = PMIX_EXTERNAL_ERR_BASE - 1;
    CHECK(PMIx_Register_event_handler(&code, 1, NULL, 0, on_event, NULL, NULL) >= 0);
    meet();
    pmix_info_t news = info_of("news", "good", PMIX_STRING);
    if (self.rank == 2)
        CHECK(PMIx_Notify_event(code, &self, PMIX_RANGE_SESSION, &news, 1, NULL, NULL) ==
              PMIX_SUCCESS);
    while (self.rank != 2 && !heard) usleep(1000);
    meet();
}

void logs(void) {
    char text[64];
    snprintf(text, sizeof text, "%u has a %%s complaint\n", self.rank);
    pmix_info_t info = info_of(PMIX_LOG_STDERR, text, PMIX_STRING);
    CHECK(PMIx_Log(&info, 1, NULL, 0) == PMIX_SUCCESS);
}

/* Each side reads what the other's last task committed. */
static void exchange(pmix_proc_t parents, pmix_proc_t children, pmix_proc_t other) {
    pmix_proc_t both[] = {parents, children};
    CHECK(PMIx_Put(PMIX_GLOBAL, "job", &(pmix_value_t){PMIX_STRING, .data.string = self.nspace}) ==
          PMIX_SUCCESS);
    CHECK(PMIx_Commit() == PMIX_SUCCESS && PMIx_Connect(both, 2, NULL, 0) == PMIX_SUCCESS);
    other.rank = get(other, PMIX_JOB_SIZE)->data.uint32 - 1;
    CHECK(strcmp(get(other, "job")->data.string, other.nspace) == 0);
    CHECK(PMIx_Disconnect(both, 2, NULL, 0) == PMIX_SUCCESS);
}

void process_set(void) {
    pmix_query_t query = {.keys = (char *[]){PMIX_QUERY_PSET_MEMBERSHIP, NULL}};
    pmix_info_t name = info_of(PMIX_PSET_NAME, "workers", PMIX_STRING), *results;
    query.qualifiers = &name;
    query.nqual = 1;
    size_t count;
    CHECK(PMIx_Query_info(&query, 1, &results, &count) == PMIX_SUCCESS && count == 1);
    CHECK(results[0].value.type == PMIX_DATA_ARRAY && results[0].value.data.darray->size == 2);
}

static size_t count_by_node(const char *name) {
    char *nodes = NULL, *rest;
    size_t all = 0;
    CHECK(PMIx_Resolve_nodes(name, &nodes) == PMIX_SUCCESS && nodes);
    for (char *node = strtok_r(nodes, ",", &rest); node; node = strtok_r(NULL, ",", &rest)) {
        pmix_proc_t *procs;
        size_t count;
        CHECK(PMIx_Resolve_peers(node, name, &procs, &count) == PMIX_SUCCESS);
        all += count;
    }
    return all;
}

#define BACKING "OMPI_MCA_btl_vader_backing_directory"

/* As Open MPI does, it passes on a variable that names its own node's folder. */
void spawns(void) {
    char backing[4200];
    snprintf(backing, sizeof backing, BACKING "=%s", get(job, PMIX_TMPDIR)->data.string);
    char *command[] = {(char *)program, "child", NULL};
    pmix_info_t set = info_of(PMIX_PSET_NAME, "workers", PMIX_STRING);
    pmix_app_t apps[] = {{command[0], command, (char *[]){"ROLE=0", backing, NULL}, .maxprocs = 1},
                         {command[0], command, (char *[]){"ROLE=1", backing, NULL}, .maxprocs = 2,
                          .info = &set, .ninfo = 1}};
    pmix_proc_t children = {.rank = PMIX_RANK_WILDCARD};
    if (self.rank == 0) {
        CHECK(PMIx_Spawn(NULL, 0, apps, 2, children.nspace) == PMIX_SUCCESS);
        pmix_value_t name = {PMIX_STRING, .data.string = children.nspace};
        CHECK(PMIx_Put(PMIX_GLOBAL, "children", &name) == PMIX_SUCCESS);
    }
    CHECK(PMIx_Commit() == PMIX_SUCCESS && fence(&job, 1, true) == PMIX_SUCCESS);
    snprintf(children.nspace, sizeof children.nspace, "%s", get(task(0), "children")->data.string);
    process_set();
    exchange(job, children, children);
    CHECK(count_by_node(job.nspace) == size && count_by_node(children.nspace) == 3);
}

/* Spawns go on for longer than the server takes to begin retiring the tasks that have exited. */
void broods(void) {
    pmix_app_t app = {"true", (char *[]){"true", NULL}, .maxprocs = 4};
    for (int i = 0; i < 30; i++) {
        CHECK(PMIx_Spawn(NULL, 0, &app, 1, (pmix_nspace_t){0}) == PMIX_SUCCESS);
        usleep(45000);
    }
}

void child(void) {
    pmix_proc_t parents = *get(self, PMIX_PARENT_ID)->data.proc;
    const char *role = getenv("ROLE"), *backing = getenv(BACKING);
    CHECK(backing && !strcmp(backing, get(job, PMIX_TMPDIR)->data.string));
    CHECK(get(self, PMIX_SPAWNED)->data.flag && parents.rank == 0);
    CHECK(role && get(self, PMIX_APPNUM)->data.uint32 == (unsigned)(*role - '0'));
    parents.rank = PMIX_RANK_WILDCARD;
    exchange(parents, job, parents);
}
