/* Tells callees how a caller's calls are ordered, and which have ended. A callee keeps each reply
 * in case it is asked again. It frees the reply when a later call shows that the earlier has ended,
 * when it is told so, or some time after the deadline. */
#include "service/call.h"

/* Callees are told which calls have ended once they may be keeping this much for them. */
#define KEPT_MOST (256 * KIB)

void order_find_earlier(const struct call *call, const struct rankset *ranks, struct tally *after) {
    const struct call *oldest = call->op.context->services->calls;
    if (call == oldest) return;
    struct rankset left = {.pool = after->pool};
    rankset_add_all(&left, ranks);
    while (call != oldest && !rankset_is_empty(&left)) {
        call = call->prev;
        if (!rankset_overlaps(&left, &call->remaining)) continue;
        struct rankset common = {.pool = after->pool};
        unsigned char serial[8];
        store64(serial, call->serial);
        rankset_add_common(&common, &left, &call->remaining);
        tally_add_all(after, serial, sizeof serial, &common);
        rankset_remove_all(&left, &common);
        rankset_clear(&common);
    }
    after->failed |= left.failed;
    rankset_clear(&left);
}

/* Those ranks may be holding the next call back for this one, so the next is sent to them again. */
void order_skip(const struct call *call, const struct rankset *ranks) {
    if (!call->next || rankset_is_empty(ranks)) return;
    struct rankset left = {.pool = call->remaining.pool};
    rankset_add_all(&left, ranks);
    for (struct call *later = call->next; later && !rankset_is_empty(&left); later = later->next) {
        if (!rankset_overlaps(&left, &later->remaining)) continue;
        rankset_add_common(&later->unsent, &left, &later->remaining);
        rankset_remove_all(&left, &later->remaining);
        call_ask_within(later, 0);
    }
    rankset_clear(&left);
}

static void write_gap(struct writer *gaps, uint64_t after, uint64_t before) {
    unsigned char gap[GAP_SIZE];
    store64(gap + GAP_AFTER, after);
    store64(gap + GAP_BEFORE, before);
    if (before > after + 1) write_raw(gaps, gap, sizeof gap);
}

static void release(struct timer *timer) {
    struct services *services = CONTAINER_OF(timer, struct services, release);
    convene_context *context = services->context;
    struct writer gaps = {.pool = context_pool(context)};
    struct writer payload = gaps;
    uint64_t after = 0;
    for (const struct call *call = services->calls; call; after = call->serial, call = call->next)
        write_gap(&gaps, after, call->serial);
    write_gap(&gaps, after, services->serials + 1);
    wire_encode(&payload, wire_calls_ended,
                &(struct calls_ended){context->links.incarnation, gaps.bytes});
    struct multicast_request request = {
        .kind = MULTICAST_CALLS_ENDED, .payload = payload.bytes, .is_revocable = true};
    if (!gaps.failed && !payload.failed && context->state == CONTEXT_RUNNING)
        multicast_release(
            multicast_reduce(&context->overlay, &request, &services->keepers, NULL, NULL));
    slice_drop(&gaps.bytes);
    slice_drop(&payload.bytes);
    rankset_clear(&services->keepers);
    services->kept_size = 0;
}

void order_remove(struct call *call) {
    convene_context *context = call->op.context;
    struct services *services = context->services;
    order_skip(call, &call->remaining);
    DL_DELETE(services->calls, call);
    if (!call->has_set_out) return;
    rankset_add_all(&services->keepers, &call->targets);
    services->kept_size += KIB + call->reply_size_most;
    services->release.fire = release;
    /* A withdrawal stops at a forwarder that has failed, but this multicast goes around it. */
    if (!rankset_is_empty(&call->remaining) || services->kept_size >= KEPT_MOST)
        loop_within(&context->loop, &services->release, context->loop.timing.batch / 5);
}
