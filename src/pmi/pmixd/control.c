/* Serves PMIx_Job_control. Only with this upcall does libpmix accept files to remove at a client's
 * end. */
#include "pmi/pmixd/pmixd.h"

/* These ask for no action. A host that never preempts or checkpoints a job honours them. */
static bool only_informs(const pmix_info_t *directive) {
    static const char *const keys[] = {PMIX_JOB_CTRL_ID, PMIX_JOB_CTRL_PREEMPTIBLE,
                                       PMIX_JOB_CTRL_CHECKPOINT_METHOD, PMIX_USERID, PMIX_GRPID};
    for (size_t i = 0; i < LENGTH_OF(keys); i++)
        if (strcmp(directive->key, keys[i]) == 0) return true;
    return false;
}

static pmix_status_t on_control(const pmix_proc_t *proc, const pmix_proc_t targets[], size_t count,
                                const pmix_info_t directives[], size_t directive_count,
                                pmix_info_cbfunc_t done, void *arg) {
    (void)proc, (void)targets, (void)count;
    enum outcome outcome = OUTCOME_DONE;
    for (size_t i = 0; i < directive_count; i++)
        if (!only_informs(&directives[i])) outcome = OUTCOME_NOT_OFFERED;
    host_settle(
        (struct question){host_finish_list, .done.info = done, .arg = arg, .kept = list_new()},
        outcome);
    return PMIX_SUCCESS;
}

void control_offer(pmix_server_module_t *module) { module->job_control = on_control; }
