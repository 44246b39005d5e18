/* This module implements the launcher's store by PMIx. libpmix has one client for each process and
 * counts its users, so MPI can use it before, during and after convene. */
#include <pmix.h>
#include <stdatomic.h>

#include "bootstrap/launcher_store.h"
#include "transport/signals.h"

static pmix_proc_t own;
static pmix_info_t collect; /* libpmix reads it until the fence ends */
static atomic_int fence_status;
enum { FENCE_PENDING = 1 };

static int check(pmix_status_t status, const char *call, convene_error *error) {
    if (status == PMIX_SUCCESS) return CONVENE_OK;
    return error_set(error, CONVENE_ESYSTEM, "the launcher's PMIx server failed in %s: %s", call,
                     PMIx_Error_string(status));
}

static int client_open(void *self, convene_error *error) {
    (void)self;
    struct signals signals;
    signals_enter(&signals);
    pmix_status_t status = PMIx_Init(&own, NULL, 0);
    signals_leave(&signals);
    if (status == PMIX_SUCCESS)
        PMIx_Info_load(&collect, PMIX_COLLECT_DATA, &(bool){true}, PMIX_BOOL);
    return check(status, "PMIx_Init", error);
}

static int put(void *self, const char *key, const void *data, size_t size, convene_error *error) {
    (void)self;
    pmix_value_t value = {.type = PMIX_BYTE_OBJECT, .data.bo = {(char *)data, size}};
    pmix_key_t name;
    PMIX_LOAD_KEY(name, key);
    return check(PMIx_Put(PMIX_GLOBAL, name, &value), "PMIx_Put", error);
}

static void on_fenced(pmix_status_t status, void *arg) {
    (void)arg;
    fence_status = status;
}

static int enter_barrier(void *self, convene_error *error) {
    (void)self;
    int committed = check(PMIx_Commit(), "PMIx_Commit", error);
    if (committed != CONVENE_OK) return committed;
    fence_status = FENCE_PENDING;
    pmix_status_t status = PMIx_Fence_nb(NULL, 0, &collect, 1, on_fenced, NULL);
    if (status != PMIX_SUCCESS)
        fence_status = status == PMIX_OPERATION_SUCCEEDED ? PMIX_SUCCESS : status;
    return CONVENE_OK;
}

static int test_barrier(void *self, convene_error *error) {
    (void)self;
    pmix_status_t status = fence_status;
    return status == FENCE_PENDING ? CONVENE_EPENDING : check(status, "PMIx_Fence", error);
}

/* Without a timeout, the server would wait for a key that is never put. */
static int get(void *self, int rank, const char *key, void *data, size_t size,
               convene_error *error) {
    (void)self;
    pmix_proc_t owner = own;
    owner.rank = (pmix_rank_t)rank;
    pmix_key_t name;
    PMIX_LOAD_KEY(name, key);
    pmix_info_t timeout = {0};
    PMIx_Info_load(&timeout, PMIX_TIMEOUT, &(int){20}, PMIX_INT);
    pmix_value_t *value = NULL;
    pmix_status_t status = PMIx_Get(&owner, name, &timeout, 1, &value);
    if (status != PMIX_SUCCESS)
        return error_set(error, CONVENE_EREFUSED,
                         "rank %d put nothing in the launcher's PMIx store (%s): it has not called "
                         "convene_open at this point",
                         rank, PMIx_Error_string(status));
    bool fits = value->type == PMIX_BYTE_OBJECT && value->data.bo.size == size;
    if (fits) memcpy(data, value->data.bo.bytes, size);
    PMIX_VALUE_RELEASE(value);
    return check(fits ? PMIX_SUCCESS : PMIX_ERR_TYPE_MISMATCH, "PMIx_Get", error);
}

static void finalize(void *self) {
    (void)self;
    PMIx_Finalize(NULL, 0);
}

const char convene_module_version[] = CONVENE_VERSION;
const struct launcher_store convene_module_store = {client_open,  put, enter_barrier,
                                                    test_barrier, get, finalize};
