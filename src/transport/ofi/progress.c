/* Reads the completion queue, which also moves the data, and says how long the host may sleep. The
 * host sleeps on the wait descriptor where that works, and else on a timer that slows down when
 * idle. */
#include <rdma/fi_tagged.h>

#include "transport/ofi/ofi.h"

enum {
    BATCH = 16,
    BATCHES = 8,
    EMPTY_WAKES_MAX = 32 /* some descriptors stay readable for ever */
};

/* The polling interval is the idle time so far, divided by this. */
#define IDLE_PART 16
#define EAGER_TIME (100 * MICROSECOND)
#define POLL_MAX (10 * MILLISECOND)
#define POLL_MAX_WATCHED SECOND

static void post_receives(struct ofi *ofi) {
    while (ofi->unposted) {
        struct operation *slot = ofi->unposted;
        void *descriptor = ofi->slab_region.descriptor;
        ssize_t result = ofi->is_tagged
                             ? fi_trecv(ofi->endpoint, slot->packet.data, slot->packet.size,
                                        descriptor, FI_ADDR_UNSPEC, 0, 0, &slot->context)
                             : fi_recv(ofi->endpoint, slot->packet.data, slot->packet.size,
                                       descriptor, FI_ADDR_UNSPEC, &slot->context);
        if (result != 0) {
            if (result != -FI_EAGAIN) endpoint_fail(ofi, "fi_recv", result);
            return;
        }
        ofi->unposted = slot->next;
    }
}

void progress_watch(struct ofi *ofi, bool watched) {
    if (watched == ofi->watched || ofi->fd < 0) return;
    int status = ofi->host->watch(ofi->host, ofi->fd, watched ? CONVENE_READABLE : 0, ofi);
    ofi->watched = watched && status == CONVENE_OK;
}

int progress_open(struct ofi *ofi, convene_error *error) {
    const convene_transport_host *host = ofi->host;
    size_t count = MIN(SLOTS, MAX(ofi->info->rx_attr->size, 1));
    if (host->buffer_new(host, count * PACKET_MAX, &ofi->slab) != CONVENE_OK)
        return error_no_memory(error);
    int result = region_open(ofi, &ofi->slab_region, &ofi->slab, FI_RECV);
    for (size_t i = 0; i < count && result == 0; i++) {
        struct operation *slot = &ofi->slots[i];
        slot->packet = (convene_slice){NULL, ofi->slab.data + i * PACKET_MAX, ofi->packet_size};
        LL_PREPEND(ofi->unposted, slot);
    }
    post_receives(ofi);
    if (ofi->failure.status != CONVENE_OK)
        return error_set(error, ofi->failure.status, "%s", ofi->failure.text);
    ofi->active_at = ofi->polled_at = ofi_now(ofi);
    ofi->audit_at = CONVENE_NEVER;
    progress_watch(ofi, true);
    return CONVENE_OK;
}

/* `problem` is 0 or a positive libfabric error. */
static void complete(struct ofi *ofi, struct operation *operation, size_t size, int problem) {
    if (operation->kind == OPERATION_RECEIVE) {
        if (!problem) receive_packet(ofi, operation->packet.data, size);
        LL_PREPEND(ofi->unposted, operation);
        return;
    }
    struct channel *channel = operation->channel;
    convene_frame *frame = operation->frame;
    bool is_read = operation->kind == OPERATION_READ;
    operation_completed(ofi, operation);
    if (problem)
        channel_break(ofi, channel, "a %s failed: %s", is_read ? "read" : "send",
                      fi_strerror(problem));
    if (!is_read) {
        send_completed(ofi, channel, frame);
        return;
    }
    channel->reads--;
    channel_wake(ofi, channel);
}

/* An error without a context, such as a failed inject's, is left for the audit to notice. */
static void read_error(struct ofi *ofi) {
    struct fi_cq_err_entry entry = {0};
    if (fi_cq_readerr(ofi->queue, &entry, 0) != 1 || !entry.op_context) return;
    complete(ofi, entry.op_context, 0, entry.err ? abs(entry.err) : FI_EOTHER);
}

/* Returns whether anything completed. A short batch ends the turn, which saves the caller a system
 * call. The deadline then ensures that the queue is drained before any sleep. */
static bool read_queue(struct ofi *ofi) {
    int turn = 0;
    while (turn < BATCHES) {
        struct fi_cq_msg_entry entries[BATCH];
        ssize_t count = fi_cq_read(ofi->queue, entries, BATCH);
        if (count == -FI_EAGAIN || count == 0) break;
        turn++;
        if (count == -FI_EAVAIL) {
            read_error(ofi);
            continue;
        }
        if (count < 0) endpoint_fail(ofi, "fi_cq_read", count);
        for (ssize_t i = 0; i < count; i++) complete(ofi, entries[i].op_context, entries[i].len, 0);
        post_receives(ofi);
        if (count < BATCH) break;
    }
    return turn > 0;
}

void progress_ready(void *self, void *token, unsigned events) {
    (void)token;
    (void)events;
    ((struct ofi *)self)->woken = true;
}

static void check_descriptor(struct ofi *ofi) {
    if (ofi->undrained) {
        ofi->empty_wakes = 0;
        progress_watch(ofi, true);
    } else if (ofi->armed && ofi->woken && ++ofi->empty_wakes >= EMPTY_WAKES_MAX) {
        progress_watch(ofi, false);
    }
    ofi->armed = ofi->woken = false;
}

void progress_run(void *self) {
    struct ofi *ofi = self;
    if (!ofi->info || ofi->failure_told) return;
    ofi->polled_at = ofi_now(ofi);
    ofi->undrained = read_queue(ofi);
    if (ofi->undrained) ofi->active_at = ofi->polled_at;
    check_descriptor(ofi);
    post_receives(ofi);
    if (ofi->polled_at >= ofi->audit_at) channels_audit(ofi);
    if (ofi->due) channels_serve(ofi);
    if (ofi->failure.status == CONVENE_OK || ofi->closing) return;
    ofi->failure_told = true;
    progress_watch(ofi, false);
    ofi->host->failed(ofi->host, ofi->failure.status, ofi->failure.text);
}

static int64_t next_poll(const struct ofi *ofi, int64_t most) {
    int64_t idle = ofi->polled_at - ofi->active_at;
    return idle < EAGER_TIME ? 0 : ofi->polled_at + MIN(idle / IDLE_PART, most);
}

int64_t progress_deadline(void *self) {
    struct ofi *ofi = self;
    if (!ofi->info || ofi->failure_told) return CONVENE_NEVER;
    if (ofi->undrained || ofi->woken || ofi->failure.status != CONVENE_OK) return 0;
    int64_t due = ofi->audit_at;
    for (const struct channel *channel = ofi->due; channel; channel = channel->next)
        due = MIN(due, channel->retry);
    if (!ofi->watched || ofi->unposted) return MIN(due, next_poll(ofi, POLL_MAX));
    if (due == 0) return 0;

    struct fid *queue = &ofi->queue->fid;
    if (fi_trywait(ofi->fabric, &queue, 1) != FI_SUCCESS) {
        /* This counts as a wake-up, in case the provider never agrees to wait. */
        ofi->armed = ofi->woken = true;
        return 0;
    }
    ofi->armed = true;
    /* A provider's own timers, for resending or connecting, do not show on the descriptor. */
    if (ofi->busy)
        due = MIN(due, MAX(next_poll(ofi, POLL_MAX_WATCHED), ofi->polled_at + MILLISECOND));
    return due;
}
