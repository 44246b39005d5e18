/* Answers questions about a machine's state. The answers come from the schedule, so they hold for
 * every algorithm. */
#include "coll/payloads/payloads.h"

/* coll_next_sender looks this far for a second sender. */
enum { LOOK_AHEAD = 32 };

bool coll_is_done(const struct coll *coll) { return coll->state == COLL_DONE; }

const char *coll_state_name(const struct coll *coll) {
    if (coll->state != COLL_RUNNING) return coll->state == COLL_IDLE ? "idle" : "done";
    const int *ends = coll->schedule.stage_ends;
    if (coll->taken < ends[STAGE_LEADERS_IN]) return "gathering";
    return coll->taken < ends[STAGE_LEADERS] ? coll->among->activity : "awaiting its parent";
}

void coll_awaited(const struct coll *coll, struct rankset *ranks) {
    const struct schedule *schedule = &coll->schedule;
    for (int i = coll->taken; i < schedule->receive_count; i++)
        if (!schedule->receives[i].has_arrived) rankset_add(ranks, schedule->receives[i].from);
}

void coll_vouched(const struct coll *coll, struct rankset *ranks) {
    const struct schedule *schedule = &coll->schedule;
    if (coll_synchronizes(&coll->call) && (coll->pass > 0 || coll_is_done(coll))) {
        rankset_add_range(ranks, 0, coll->places.members - 1);
        return;
    }
    if (coll->announcer >= 0) {
        rankset_add(ranks, coll->announcer);
        rankset_add(ranks, coll->call.root);
    }
    for (int i = 0; i < schedule->receive_count; i++) {
        const struct receive *receive = &schedule->receives[i];
        if (!receive->has_arrived && !coll->has_repeated) continue;
        rankset_add(ranks, receive->from);
        places_add_ranks(&coll->places, receive->proves, ranks);
    }
}

int coll_next_sender(const struct coll *coll) {
    const struct schedule *schedule = &coll->schedule;
    if (coll->state != COLL_RUNNING) return -1;
    int end = coll->sent < schedule->send_count ? schedule->sends[coll->sent].after
                                                : schedule->receive_count;
    if (end - coll->taken > LOOK_AHEAD) return -1;
    for (int i = coll->taken + 1; i < end; i++)
        if (!schedule->receives[i].has_arrived) return -1;
    return schedule->receives[coll->taken].from;
}

const void *coll_result(const struct coll *coll, int rank, size_t *size) {
    size_t ignored;
    if (!size) size = &ignored;
    *size = 0;
    if (!coll_is_done(coll) || rank < 0 || rank >= coll->places.members ||
        coll->buffers.is_callers || (coll->call.kind == COLL_BCAST && rank != coll->call.root))
        return NULL;
    if (coll->payload == &records_payload) return records_result(coll, rank, size);
    if (coll->routed) return routed_result(coll, rank, size);
    if (coll->payload != &value_payload) return NULL;
    *size = coll->buffers.output.size;
    return coll->buffers.output.data;
}
