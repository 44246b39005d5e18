/* The counters that a host can read. */
#include "engine/lock.h"

uint64_t convene_count(const convene_context *context, convene_counter counter) {
    LOCK(context);
    if (!context || (size_t)counter >= COUNTERS) return 0;
    const struct pool_stats *pool = pool_stats(context_pool(context));
    uint64_t counted = context->loop.counters[counter];
    switch (counter) {
    case CONVENE_COUNT_ALLOCATIONS: return pool->allocations;
    case CONVENE_COUNT_BYTES_COPIED: return counted + pool->copied;
    case CONVENE_COUNT_EARLY_BYTES: return pool->unexpected;
    case CONVENE_COUNT_USED_BYTES: return pool->used;
    case CONVENE_COUNT_IDLE_BYTES: return pool->idle;
    default: return counted;
    }
}

const char *convene_counter_name(convene_counter counter) {
    static const char *const names[COUNTERS] = {
        "ops_started",    "ops_failed",    "messages_sent", "messages_received", "bytes_sent",
        "bytes_received", "frames_sent",   "frames_resent", "connections",       "reconnections",
        "strangers",      "roll_calls",    "direct_frames", "fallbacks",         "rdma_reads",
        "rdma_bytes",     "registrations", "allocations",   "bytes_copied",      "early_bytes",
        "used_bytes",     "idle_bytes",    "channels",      "shared_frames",     "shared_ops"};
    return (size_t)counter < COUNTERS ? names[counter] : NULL;
}
