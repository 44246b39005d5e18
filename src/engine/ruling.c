/* The verdicts that this member has, and what they do to its operations. It keeps the latest few,
 * to tell those who ask and those it says goodbye to; one for an operation that it has yet to start
 * waits in that round, and an abort stays with its group. */
#include "engine/flow.h"
#include "engine/rollcall.h"

static bool has_started(const convene_group *group, uint64_t number) {
    return number < NUMBER_OF_SHRINK ? number < group->started
                                     : number - NUMBER_OF_SHRINK < group->shrinks;
}

struct verdict *ruling_find(const convene_context *context, const struct docket *docket) {
    for (size_t i = 0; i < RECENT_VERDICTS && context->verdicts[i]; i++)
        if (memcmp(&context->verdicts[i]->docket, docket, sizeof *docket) == 0)
            return context->verdicts[i];
    const convene_group *group = group_find(context, &docket->group);
    if (!group) return NULL;
    if (docket->number == NUMBER_OF_ABORT) return group->abort;
    const struct round *round = round_find(group, docket->number);
    return round ? round->verdict : NULL;
}

const struct verdict *ruling_latest(const convene_context *context, const struct group_id *group) {
    for (size_t i = 0; i < RECENT_VERDICTS && context->verdicts[i]; i++)
        if (group_id_equal(&context->verdicts[i]->docket.group, group)) return context->verdicts[i];
    return NULL;
}

convene_op *ruling_pending_op(const convene_context *context, const struct docket *docket) {
    const convene_group *group = group_find(context, &docket->group);
    if (!group) return NULL;
    if (docket_is_shrink(docket)) return shrink_find(group, docket->number);
    struct collective *collective = collective_find(group, docket->number);
    return collective ? &collective->op : NULL;
}

static void remember(convene_context *context, struct verdict *verdict) {
    struct verdict **recent = context->verdicts;
    verdict_unref(recent[RECENT_VERDICTS - 1]);
    memmove(recent + 1, recent, (RECENT_VERDICTS - 1) * sizeof *recent);
    recent[0] = verdict_hold(verdict);
}

static void mark_the_blamed(convene_context *context, const struct verdict *verdict) {
    context->has_called_unseen |= !rankset_is_empty(&verdict->fates[CONVENE_UNSEEN]);
    LINKS_EACH (link, &context->wireup.links) {
        convene_fate fate = verdict_fate(verdict, link->rank);
        link->is_blamed |= fate != CONVENE_PRESENT && fate != CONVENE_MISMATCHED;
    }
}

static void abort_op(convene_op *op, void *arg) {
    struct verdict *verdict = arg;
    if (!op->class->outlasts_shutdown &&
        (verdict->docket.group.base == 0 || op->group->abort == verdict))
        op_fail_by(op, verdict);
}

static void abort_group(convene_group *group, struct verdict *verdict) {
    struct range one = {verdict->rank, verdict->rank};
    convene_context *context = group->context;
    group->abort = verdict_hold(verdict);
    context_notify(context, CONVENE_EVENT_ABORTED, &(struct rankset){.ranges = &one, .length = 1});
    ops_each(context, abort_op, verdict);
}

static int apply(convene_context *context, struct verdict *verdict) {
    const struct docket *docket = &verdict->docket;
    convene_group *group;
    int status = group_expect(context, &docket->group, &group);
    convene_op *op = ruling_pending_op(context, docket);
    if (op && docket_is_shrink(docket)) {
        shrink_conclude(op, verdict);
    } else if (op) {
        op_fail_by(op, verdict);
    } else if (group && docket->number == NUMBER_OF_ABORT) {
        abort_group(group, verdict);
    } else if (group && !group->is_freed && !has_started(group, docket->number)) {
        struct round *round = round_get(group, docket->number);
        if (!round) return CONVENE_ENOMEM;
        round->verdict = verdict_hold(verdict);
    }
    return status;
}

bool ruling_adopt(convene_context *context, struct verdict *verdict) {
    struct verdict *known = ruling_find(context, &verdict->docket);
    if (known) {
        known->is_spread |= verdict->is_spread;
        return false;
    }
    remember(context, verdict);
    mark_the_blamed(context, verdict);
    if (apply(context, verdict) != CONVENE_OK)
        context_fail(context, CONVENE_ENOMEM, "out of memory for a verdict");
    return true;
}

void ruling_send(struct link *link, const struct verdict *verdict) {
    struct writer body = {.pool = link->links->loop->pool};
    write_verdict(&body, verdict);
    write_u64(&body, verdict->ballot);
    write_u8(&body, verdict->is_spread);
    link_send(link, LANE_CONTROL, MESSAGE_VERDICT, &body);
}

void rulings_brief(void *arg, struct link *link) {
    const convene_context *context = arg;
    for (size_t i = RECENT_VERDICTS; i-- > 0;)
        if (context->verdicts[i]) ruling_send(link, context->verdicts[i]);
}

int convene_abort(convene_group *group, int code, const char *reason) {
    if (!group) return CONVENE_EINVAL;
    convene_context *context = group->context;
    if (context->state != CONTEXT_RUNNING)
        return context_refuse(context, CONVENE_ECLOSED, "abort: the context is shut down");
    loop_tick(&context->loop);
    struct verdict *verdict =
        verdict_new(context_pool(context), &(struct docket){group->id, NUMBER_OF_ABORT},
                    CONVENE_EABORTED, reason && *reason ? reason : "no reason given");
    if (!verdict) return context_no_memory(context);
    verdict->rank = context->settings.rank;
    verdict->code = code;
    inquiry_concede(group, verdict);
    return CONVENE_OK;
}

bool convene_aborted(const convene_group *group, int *rank, int *code, const char **reason) {
    if (!group) return false;
    const convene_group *world = group->context->world;
    const struct verdict *abort = group->abort || !world ? group->abort : world->abort;
    if (!abort) return false;
    if (rank) *rank = abort->rank;
    if (code) *code = abort->code;
    if (reason) *reason = abort->text;
    return true;
}
