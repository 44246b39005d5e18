/* The coordinator of a roll call: it asks all members, has the answers judged, and spreads the
 * verdict. */
#include "engine/inquiry.h"

/* Each further level of the tree may cost one detour. */
int64_t inquiry_budget(const convene_context *context, int members, bool is_final) {
    int64_t budget = is_final ? context->settings.grace : context->settings.grace / 2;
    for (int below = (members - 2) / SPAN_FANOUT; below > 0; below /= SPAN_FANOUT)
        budget += sweep_patience(context);
    return budget;
}

/* Starts a sweep over the members, with the writer's bytes, which are released. */
static struct sweep *sweep_members(struct inquiry *inquiry, uint8_t kind, struct writer *payload,
                                   void (*done)(void *arg, struct sweep *sweep)) {
    convene_context *context = inquiry->context;
    int64_t budget =
        inquiry_budget(context, rankset_count(&inquiry->members), inquiry->is_final || !done);
    /* Whoever is silent at a second hearing has had the first to answer in. */
    if (done && inquiry->found_nobody && !docket_is_shrink(&inquiry->docket))
        budget -= context->settings.grace - sweep_patience(context);
    struct sweep_request request = {.kind = kind,
                                    .budget = budget,
                                    .least_wait =
                                        context->settings.grace / (inquiry->is_final ? 2 : 4),
                                    .payload = payload->bytes};
    struct sweep *sweep =
        payload->failed ? NULL : sweep_start(context, &request, &inquiry->members, done, inquiry);
    slice_drop(&payload->bytes);
    return sweep;
}

/* This member takes the verdict from the sweep like any other, which ends the inquiry. */
static void spread(struct inquiry *inquiry, const struct verdict *verdict) {
    struct writer payload = {.pool = context_pool(inquiry->context)};
    write_verdict(&payload, verdict);
    write_u64(&payload, inquiry->own_ballot);
    inquiry_enter(inquiry, INQUIRY_ANSWERED);
    sweep_release(sweep_members(inquiry, SWEEP_VERDICT, &payload, NULL));
}

/* A shrink gives those who wait elsewhere the time for a roll call of their own. */
static bool is_last_hearing(const struct inquiry *inquiry) {
    const convene_context *context = inquiry->context;
    return inquiry->found_nobody &&
           (!docket_is_shrink(&inquiry->docket) ||
            context->loop.now - inquiry->undecided_at >= 3 * context->settings.grace / 2);
}

static void on_heard_all(void *arg, struct sweep *sweep) {
    struct inquiry *inquiry = arg;
    convene_context *context = inquiry->context;
    const convene_op *op = ruling_pending_op(context, &inquiry->docket);
    struct hearing hearing = {
        .docket = inquiry->docket,
        .members = &inquiry->members,
        .tally = &sweep->tally,
        .is_final = inquiry->is_final,
        .is_last = is_last_hearing(inquiry),
        .was_cut_off = inquiry->was_cut_off || wireup_is_cut_off(&context->wireup),
        .was_away = op && context->attentive_since > op->started_at,
        .overslept = op && op->overslept,
        .is_overdue = context->loop.now - inquiry->opened_at >= context->settings.grace};
    testify_again(context, &inquiry->docket, inquiry->refused, &sweep->tally);
    struct verdict *verdict;
    int status = judge(context, &hearing, &verdict);
    sweep_release(sweep);
    inquiry->sweep = NULL;
    if (!inquiry->found_nobody) inquiry->undecided_at = context->loop.now;
    inquiry->found_nobody = status == CONVENE_OK && inquiry->is_final;
    if (verdict)
        spread(inquiry, verdict);
    else if (status != CONVENE_OK || inquiry->is_final || inquiry->asks_again)
        inquiry_enter(inquiry, INQUIRY_RESTING);
    else
        inquiry_enter(inquiry, INQUIRY_ANSWERED);
    verdict_unref(verdict);
}

void inquiry_coordinate(struct inquiry *inquiry) {
    convene_context *context = inquiry->context;
    sweep_release(inquiry->sweep);
    inquiry->sweep = NULL;
    const struct verdict *known = ruling_find(context, &inquiry->docket);
    if (known && !docket_is_shrink(&inquiry->docket)) {
        spread(inquiry, known);
        return;
    }
    inquiry->own_ballot = inquiry->ballot =
        ((inquiry->ballot >> 32) + 1) << 32 | (UINT32_MAX - (uint32_t)context->settings.rank);
    struct writer query = {.pool = context_pool(context)};
    write_docket(&query, &inquiry->docket);
    write_u8(&query, inquiry->is_final);
    write_u64(&query, inquiry->ballot);
    context->loop.counters[CONVENE_COUNT_ROLL_CALLS]++;
    loop_log(&context->loop, CONVENE_LOG_INFO, "calling the roll%s",
             inquiry->is_final ? ", as a deadline has passed" : "");
    inquiry->state = INQUIRY_ASKING;
    inquiry->asked_at = context->loop.now;
    inquiry->asks_again = false;
    inquiry->was_cut_off = wireup_is_cut_off(&context->wireup);
    timer_stop(&inquiry->timer);
    inquiry->sweep = sweep_members(inquiry, SWEEP_QUERY, &query, on_heard_all);
    if (!inquiry->sweep) inquiry_enter(inquiry, INQUIRY_RESTING);
}
