/* The messages of roll calls as they arrive: alarms, queries and verdicts. */
#include "engine/inquiry.h"

/* Tells the sender of an alarm what it has missed. True if that settles the matter. */
static bool answer_alarm(convene_context *context, struct link *link, const struct docket *docket) {
    const struct verdict *known = ruling_find(context, docket);
    if (known && known->is_spread && !docket_is_shrink(docket)) {
        ruling_send(link, known);
        return true;
    }
    /* One who aborts during wire-up may lack the addresses to tell everyone. */
    const struct verdict *abort =
        ruling_find(context, &(struct docket){docket->group, NUMBER_OF_ABORT});
    if (!abort) abort = context->world->abort;
    if (abort && docket->number != NUMBER_OF_ABORT) ruling_send(link, abort);
    return false;
}

int inquiry_on_alarm(convene_context *context, struct link *link, const convene_slice *body) {
    struct reader reader = reader_of(body->data, body->size);
    struct rankset members = {.pool = context_pool(context)};
    struct verdict *carried = NULL;
    struct docket docket = read_docket(&reader);
    struct plea plea = {.members = &members, .is_final = read_u8(&reader)};
    plea.ballot = read_u64(&reader);
    read_rankset(&reader, &members, context->settings.size);
    int status = read_u8(&reader) ? read_verdict(&reader, context, &carried) : CONVENE_OK;
    if (members.failed) status = CONVENE_ENOMEM;
    if (status == CONVENE_OK && (reader.failed || !rankset_has(&members, context->settings.rank)))
        status = CONVENE_EPROTOCOL;
    if (status == CONVENE_OK) {
        plea.is_urgent = carried && ruling_adopt(context, carried);
        if (!answer_alarm(context, link, &docket) && context->state < CONTEXT_SHUT)
            status = inquiry_take_alarm(context, &docket, &plea);
    }
    verdict_unref(carried);
    rankset_clear(&members);
    return status;
}

int inquiry_on_verdict(convene_context *context, const convene_slice *body) {
    struct reader reader = reader_of(body->data, body->size);
    struct verdict *verdict;
    int status = read_verdict(&reader, context, &verdict);
    if (status != CONVENE_OK) return status;
    verdict->ballot = read_u64(&reader);
    verdict->is_spread = read_u8(&reader);
    /* From a goodbye: its sender will not see to the others. */
    bool needs_spreading = inquiry_take_verdict(context, verdict) && !verdict->is_spread;
    convene_group *group = group_find(context, &verdict->docket.group);
    if (needs_spreading && group && group->is_made) inquiry_pass_on(group, verdict->docket.number);
    verdict_unref(verdict);
    return CONVENE_OK;
}

static void on_query(struct sweep *sweep, struct reader *reader) {
    struct query query = {.docket = read_docket(reader), .coordinator = sweep->origin};
    query.is_final = read_u8(reader);
    query.ballot = read_u64(reader);
    if (!reader->failed) inquiry_take_query(sweep->context, &query, &sweep->tally);
}

static void on_swept_verdict(convene_context *context, struct reader *reader) {
    struct verdict *verdict;
    if (read_verdict(reader, context, &verdict) != CONVENE_OK) return;
    verdict->ballot = read_u64(reader);
    verdict->is_spread = true;
    inquiry_take_verdict(context, verdict);
    verdict_unref(verdict);
}

void inquiry_on_sweep(struct sweep *sweep) {
    struct reader reader = reader_of(sweep->request.payload.data, sweep->request.payload.size);
    if (sweep->request.kind == SWEEP_QUERY)
        on_query(sweep, &reader);
    else
        on_swept_verdict(sweep->context, &reader);
    sweep_answer(sweep);
}
