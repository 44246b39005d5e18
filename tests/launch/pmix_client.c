/* usage: pmix_client SCENE
 * A PMIx client that plays one scene, checks all that it gets, and prints "RANK of SIZE". */
#include "pmix_client.h"

#include <signal.h>
#include <stdatomic.h>

pmix_proc_t self, job;
unsigned size;
const char *program;

static size_t size_of(unsigned rank) { return rank == 1 ? 300000 : 1 + 7 * rank; }
static char byte_of(unsigned rank, size_t at) { return (char)(at * at / 3 + rank); }

static void publish(const char *key) {
    pmix_value_t value = {PMIX_BYTE_OBJECT,
                          .data.bo = {malloc(size_of(self.rank)), size_of(self.rank)}};
    for (size_t at = 0; at < value.data.bo.size; at++)
        value.data.bo.bytes[at] = byte_of(self.rank, at);
    CHECK(PMIx_Put(PMIX_GLOBAL, key, &value) == PMIX_SUCCESS && PMIx_Commit() == PMIX_SUCCESS);
}

static bool is_local(unsigned rank) {
    for (char *at = get(job, PMIX_LOCAL_PEERS)->data.string; *at; at += *at == ',')
        if (strtoul(at, &at, 10) == rank) return true;
    return false;
}

/* With `at_hand`, libpmix may not ask another node for it. */
static void verify(unsigned rank, const char *key, bool at_hand) {
    pmix_proc_t proc = task(rank);
    pmix_info_t infos[2];
    PMIX_INFO_LOAD(&infos[0], PMIX_IMMEDIATE, &at_hand, PMIX_BOOL);
    /* By default libpmix waits only briefly for a task of its own node to commit. */
    PMIX_INFO_LOAD(&infos[1], PMIX_TIMEOUT, &(int){100}, PMIX_INT);
    bool may_wait = !at_hand && is_local(rank);
    pmix_value_t *value;
    CHECK(PMIx_Get(&proc, key, infos, may_wait ? 2 : 1, &value) == PMIX_SUCCESS);
    CHECK(value->type == PMIX_BYTE_OBJECT && value->data.bo.size == size_of(rank));
    for (size_t at = 0; at < size_of(rank); at++)
        CHECK(value->data.bo.bytes[at] == byte_of(rank, at));
}

static void place(void) {
    /* The launcher spares its own libpmix the look at the hardware. */
    static const char *const maps[] = {PMIX_HWLOC_XML_V1, PMIX_HWLOC_XML_V2, PMIX_HWLOC_SHMEM_FILE};
    pmix_info_t info;
    PMIX_INFO_LOAD(&info, PMIX_IMMEDIATE, &(bool){true}, PMIX_BOOL);
    for (size_t i = 0; i < sizeof maps / sizeof *maps; i++)
        CHECK(PMIx_Get(&job, maps[i], &info, 1, &(pmix_value_t *){NULL}) != PMIX_SUCCESS);
    pmix_value_t *peers = get(job, PMIX_LOCAL_PEERS);
    printf("%u is %u of %u among %s on node %u\n", self.rank,
           get(self, PMIX_LOCAL_RANK)->data.uint16, get(job, PMIX_LOCAL_SIZE)->data.uint32,
           peers->data.string, get(self, PMIX_NODEID)->data.uint32);
}

static void collect(void) {
    static const char *const keys[] = {"first", "second"};
    for (int round = 0; round < 2; round++) {
        publish(keys[round]);
        CHECK(fence(&job, 1, true) == PMIX_SUCCESS);
        for (unsigned rank = 0; rank < size; rank++) verify(rank, keys[round], true);
        CHECK(fence(NULL, 0, false) == PMIX_SUCCESS);
    }
}

/* The last rank commits only after the others have begun to ask. */
static void modex(void) {
    if (self.rank == size - 1) usleep(100000);
    publish("key");
    for (unsigned rank = 0; rank < size; rank++) verify(rank, "key", false);
}

static void count_down(pmix_status_t status, void *left) {
    CHECK(status == PMIX_SUCCESS);
    --*(atomic_int *)left;
}

/* Every pair of tasks has a fence, all at once, and the two start theirs in opposite orders. */
static void subsets(void) {
    publish("key");
    atomic_int left = (int)size - 1;
    pmix_info_t info;
    PMIX_INFO_LOAD(&info, PMIX_COLLECT_DATA, &(bool){true}, PMIX_BOOL);
    for (unsigned step = 1; step < size; step++) {
        unsigned other = (self.rank + step) % size;
        pmix_proc_t pair[] = {task(other < self.rank ? other : self.rank),
                              task(other < self.rank ? self.rank : other)};
        CHECK(PMIx_Fence_nb(pair, 2, &info, 1, count_down, &left) == PMIX_SUCCESS);
    }
    while (left) usleep(1000);
    for (unsigned rank = 0; rank < size; rank++) verify(rank, "key", true);
}

static pmix_status_t control(const char *key) {
    pmix_info_t directive, *results = NULL;
    size_t count = 0;
    PMIX_INFO_LOAD(&directive, key, &(bool){true}, PMIX_BOOL);
    return PMIx_Job_control(NULL, 0, &directive, 1, &results, &count);
}

static void unoffered(void) {
    CHECK(control(PMIX_JOB_CTRL_PREEMPTIBLE) == PMIX_SUCCESS);
    CHECK(control(PMIX_JOB_CTRL_PAUSE) == PMIX_ERR_NOT_SUPPORTED);
    pmix_proc_t with_nobody[] = {self, task(size)};
    CHECK(fence(with_nobody, 2, false) != PMIX_SUCCESS);
    pmix_proc_t outsider = {"another-job", 0};
    CHECK(PMIx_Get(&outsider, "first", NULL, 0, &(pmix_value_t *){NULL}) != PMIX_SUCCESS);
}

/* The last task commits a second key only after the others have asked for it. */
static void late_key(void) {
    publish("first");
    CHECK(fence(&job, 1, false) == PMIX_SUCCESS);
    if (self.rank == size - 1) {
        usleep(100000);
        publish("second");
    }
    verify(size - 1, "second", false);
    CHECK(fence(&job, 1, false) == PMIX_SUCCESS);
}

/* The last task has exited, with or without having connected. Its data outlive it. */
static void outlive(bool has_connected) {
    if (has_connected) {
        publish("key");
        CHECK(fence(&job, 1, false) == PMIX_SUCCESS);
    }
    if (self.rank == size - 1) return;
    pmix_proc_t gone = task(size - 1), pair[] = {self, gone};
    CHECK(PMIx_Get(&gone, "never", NULL, 0, &(pmix_value_t *){NULL}) != PMIX_SUCCESS);
    CHECK(fence(&job, 1, false) != PMIX_SUCCESS);
    CHECK(fence(pair, 2, false) != PMIX_SUCCESS);
    if (has_connected) verify(size - 1, "key", false);
}

static void outlive_client(void) { outlive(true); }
static void outlive_absent(void) { outlive(false); }

/* Only rank 0 has a second session. */
static void again(void) {
    CHECK(fence(&job, 1, false) == PMIX_SUCCESS);
    if (self.rank) return;
    CHECK(PMIx_Finalize(NULL, 0) == PMIX_SUCCESS && PMIx_Init(&self, NULL, 0) == PMIX_SUCCESS);
    usleep(1200000);
}

/* In the scenes below, the last rank misbehaves and the others wait for it. */
static bool is_culprit(void) {
    CHECK(fence(&job, 1, false) == PMIX_SUCCESS);
    if (self.rank == size - 1) return true;
    printf("fence: %s\n", fence(&job, 1, false) == PMIX_SUCCESS ? "passed" : "failed");
    return false;
}

static void aborts(void) {
    if (is_culprit()) PMIx_Abort(7, "out of %s\nluck", NULL, 0);
    pause();
}

static void crashes(void) {
    if (is_culprit()) raise(SIGKILL);
}

static void vanishes(void) {
    if (is_culprit()) leave(0);
}

static void deserts(void) { is_culprit(); }

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*play)(void);
    } scenes[] = {{"place", place},
                  {"collect", collect},
                  {"modex", modex},
                  {"subsets", subsets},
                  {"unoffered", unoffered},
                  {"late-key", late_key},
                  {"outlive-client", outlive_client},
                  {"outlive-absent", outlive_absent},
                  {"again", again},
                  {"abort", aborts},
                  {"crash", crashes},
                  {"vanish", vanishes},
                  {"desert", deserts},
                  {"facts", facts},
                  {"names", names},
                  {"groups", groups},
                  {"events", events},
                  {"log", logs},
                  {"set", process_set},
                  {"spawn", spawns},
                  {"broods", broods},
                  {"child", child}};
    CHECK(argc == 2 && PMIx_Init(&self, NULL, 0) == PMIX_SUCCESS);
    program = argv[0];
    job = task(PMIX_RANK_WILDCARD);
    size = get(job, PMIX_JOB_SIZE)->data.uint32;
    size_t index = 0;
    while (strcmp(scenes[index].name, argv[1]) != 0)
        CHECK(++index < sizeof scenes / sizeof *scenes);
    scenes[index].play();
    CHECK(PMIx_Finalize(NULL, 0) == PMIX_SUCCESS);
    printf("%u of %u\n", self.rank, size);
    leave(0);
}
