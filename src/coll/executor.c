/* Runs any schedule. Messages are filed as they come, and taken strictly in the schedule's order,
 * so that no result depends on timing. */
#include "coll/machine.h"

enum { SLICES_ON_STACK = 24 };

struct receive *executor_find(const struct coll *coll, int from, const struct coll_tag *tag) {
    const struct schedule *schedule = &coll->schedule;
    uint32_t stage = tag->words[BLOCK_TAG_STAGE], index = tag->words[BLOCK_TAG_INDEX];
    if (stage >= STAGES) return NULL;
    int first = stage ? schedule->stage_ends[stage - 1] : 0;
    if (index >= (uint32_t)(schedule->stage_ends[stage] - first)) return NULL;
    struct receive *receive = &schedule->receives[first + (int)index];
    return receive->from == from ? receive : NULL;
}

int executor_file(struct coll *coll, int from, const struct coll_tag *tag,
                  const convene_slice *body) {
    struct receive *receive = executor_find(coll, from, tag);
    if (!receive) return CONVENE_EPROTOCOL;
    if (receive->has_arrived) return CONVENE_OK;
    int status = coll->payload->check ? coll->payload->check(coll, receive, body)
                 : body->size         ? CONVENE_EPROTOCOL
                                      : CONVENE_OK;
    if (status != CONVENE_OK) return status;
    if (body->size) receive->body = slice_hold(*body);
    receive->has_arrived = true;
    return CONVENE_OK;
}

void executor_rewind(struct coll *coll) {
    const struct payload *payload = coll->payload;
    coll->taken = coll->sent = 0;
    if (!coll->has_repeated && !payload->moves) return;
    for (int i = 0; i < coll->schedule.receive_count; i++) {
        struct receive *receive = &coll->schedule.receives[i];
        receive->has_arrived = payload->moves && !payload->moves(coll, receive->from, false);
    }
}

static void emit(const struct coll *coll, const struct send *send, const struct load *load,
                 const struct coll_actions *out) {
    struct coll_send message = {
        .to = send->to,
        .tag.words = {[BLOCK_TAG_PASS] = coll->pass,
                      [BLOCK_TAG_STAGE] = send->stage,
                      [BLOCK_TAG_INDEX] = (uint32_t)send->index,
                      [BLOCK_TAG_MODE] = mode_of(coll)},
        .expected = send->is_expected || (coll->pass > 0 && coll_synchronizes(&coll->call)),
        .is_followed = coll->value.start + coll->value.segment < coll->buffers.output.size &&
                       coll->value.segment,
        .slices = load->slices,
        .slice_count = load->count,
    };
    out->send(out->arg, &message);
}

static int load_and_emit(struct coll *coll, const struct send *send,
                         const struct coll_actions *out) {
    const struct payload *payload = coll->payload;
    if (payload->moves && !payload->moves(coll, send->to, true)) return CONVENE_OK;
    convene_slice few[SLICES_ON_STACK];
    size_t most = payload->slices ? payload->slices(coll, send) : 1;
    struct load load = {
        .slices = most <= LENGTH_OF(few) ? few : pool_alloc(coll->pool, most * sizeof *few)};
    if (!load.slices) return CONVENE_ENOMEM;
    int status = payload->load(coll, send, &load);
    if (status == CONVENE_OK) emit(coll, send, &load, out);
    buffer_drop(load.made.buffer);
    if (load.slices != few) pool_free(load.slices);
    return status;
}

int executor_run(struct coll *coll, const struct coll_actions *out) {
    const struct schedule *schedule = &coll->schedule;
    const struct payload *payload = coll->payload;
    for (int status = CONVENE_OK;;) {
        if (coll->sent < schedule->send_count && schedule->sends[coll->sent].after == coll->taken) {
            const struct send *send = &schedule->sends[coll->sent++];
            if (payload->load)
                status = load_and_emit(coll, send, out);
            else
                emit(coll, send, &(struct load){0}, out);
        } else if (coll->taken < schedule->receive_count &&
                   schedule->receives[coll->taken].has_arrived) {
            struct receive *receive = &schedule->receives[coll->taken++];
            if (payload->take) status = payload->take(coll, receive);
        } else {
            return CONVENE_OK;
        }
        if (status != CONVENE_OK) return status;
    }
}
