#include <pmix.h>

#include "fence.h"

/* libpmix sends all that a task ever put with each fence, so there is only one key. */
static const char key[] = "fence.text";
static pmix_proc_t self;

static pmix_proc_t task(pmix_rank_t rank) {
    pmix_proc_t proc = self;
    proc.rank = rank;
    return proc;
}

void client_open(int *rank, int *size) {
    require(PMIx_Init(&self, NULL, 0) == PMIX_SUCCESS, "PMIx_Init failed");
    pmix_proc_t job = task(PMIX_RANK_WILDCARD);
    pmix_value_t *value;
    require(PMIx_Get(&job, PMIX_JOB_SIZE, NULL, 0, &value) == PMIX_SUCCESS, "the job has no size");
    *rank = (int)self.rank;
    *size = (int)value->data.uint32;
    PMIX_VALUE_RELEASE(value);
}

static void fence(bool collect) {
    pmix_proc_t job = task(PMIX_RANK_WILDCARD);
    pmix_info_t info;
    PMIX_INFO_LOAD(&info, PMIX_COLLECT_DATA, &collect, PMIX_BOOL);
    require(PMIx_Fence(&job, 1, &info, 1) == PMIX_SUCCESS, "PMIx_Fence failed");
}

void client_exchange(const char *text, size_t length) {
    pmix_value_t value = {PMIX_BYTE_OBJECT, .data.bo = {(char *)text, length}};
    require(PMIx_Put(PMIX_GLOBAL, key, &value) == PMIX_SUCCESS && PMIx_Commit() == PMIX_SUCCESS,
            "PMIx_Put failed");
    fence(true);
}

bool client_has(int rank, const char *text, size_t length) {
    pmix_proc_t proc = task((pmix_rank_t)rank);
    pmix_info_t info;
    PMIX_INFO_LOAD(&info, PMIX_IMMEDIATE, &(bool){true}, PMIX_BOOL);
    pmix_value_t *value;
    if (PMIx_Get(&proc, key, &info, 1, &value) != PMIX_SUCCESS) return false;
    bool same = value->data.bo.size == length && !memcmp(value->data.bo.bytes, text, length);
    PMIX_VALUE_RELEASE(value);
    return same;
}

void client_close(void) {
    fence(false);
    require(PMIx_Finalize(NULL, 0) == PMIX_SUCCESS, "PMIx_Finalize failed");
}
