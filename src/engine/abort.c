/* An abort is a failure report that covers every operation of a group. */
#include "engine/diagnosis.h"

int convene_abort(convene_group *group, int code, const char *reason) {
    LOCK_OF(group);
    if (!group) return CONVENE_EINVAL;
    convene_context *context = group->context;
    if (context->state != CONTEXT_RUNNING)
        return context_refuse(context, CONVENE_ECLOSED, "abort: the context is shut down");
    loop_tick(&context->loop);
    struct report *report =
        report_new(context_pool(context), &(struct op_id){group->id, SERIES_ABORT, 0},
                   CONVENE_EABORTED, reason && *reason ? reason : "no reason given");
    if (!report) return context_no_memory(context);
    report->rank = context->settings.rank;
    report->code = code;
    diagnosis_concede(group, report);
    return CONVENE_OK;
}

bool convene_aborted(const convene_group *group, int *rank, int *code, const char **reason) {
    LOCK_OF(group);
    if (!group) return false;
    const convene_group *world = group->context->groups.world;
    const struct report *abort = group->abort || !world ? group->abort : world->abort;
    if (!abort) return false;
    if (rank) *rank = abort->rank;
    if (code) *code = abort->code;
    if (reason) *reason = abort->text;
    return true;
}
