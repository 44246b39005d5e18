/* Sends frames. A small body is copied into packets, and a large one is offered for the peer to
 * read. Frames are reported as sent in order, since none can arrive while an earlier one still
 * needs this process. */
#include <rdma/fi_tagged.h>

#include "transport/ofi/ofi.h"

/* Below these sizes a copy costs less than a round trip, or than a region and a read for each
 * slice. */
enum { OFFER_BODY_MIN = 48 * 1024, OFFER_SLICE_MIN = 32 * 1024 };

/* These index the words of a frame's scratch. */
enum {
    SENDS,  /* counts its packets that have not completed */
    UNREAD, /* for an offer: IS_UNREAD and its packet's number, until the peer has consumed it */
    IS_UNREAD = 1 << 16
};

static ssize_t start_send(struct ofi *ofi, struct operation *operation, size_t size, fi_addr_t to) {
    void *packet = operation->packet.data, *descriptor = operation->source.descriptor;
    return ofi->is_tagged
               ? fi_tsend(ofi->endpoint, packet, size, descriptor, to, 0, &operation->context)
               : fi_send(ofi->endpoint, packet, size, descriptor, to, &operation->context);
}

/* Sends `size` bytes of the operation's packet, whose header this fills in. */
static bool post(struct ofi *ofi, struct channel *channel, struct operation *operation,
                 struct header header, size_t size) {
    header.channel = channel->id ^ 1;
    header.number = channel->numbered;
    header.consumed = channel->consumed;
    unsigned char *packet = operation->packet.data;
    header_store(packet, &header);
    operation->kind = OPERATION_SEND;

    bool inject = size <= ofi->inject_size;
    ssize_t result = inject ? fi_inject(ofi->endpoint, packet, size, channel->peer)
                            : start_send(ofi, operation, size, channel->peer);
    if (result == 0 && !inject) {
        if (operation->frame) operation->frame->scratch[SENDS]++;
        operation_posted(ofi, operation, channel);
    } else {
        operation_put_back(ofi, operation);
    }
    if (!channel_posted(ofi, channel, inject ? "fi_inject" : "fi_send", result)) return false;
    if (header.kind < PACKET_CONNECT) channel->numbered++;
    channel->told = channel->consumed;
    channel->owed &= ~(1U << PACKET_CREDIT | 1U << header.kind);
    return true;
}

static struct operation *prepare(struct ofi *ofi, struct channel *channel, convene_frame *frame) {
    struct operation *operation = operation_take(ofi);
    if (operation)
        operation->frame = frame;
    else
        channel_posted(ofi, channel, "fi_send", -FI_EAGAIN);
    return operation;
}

/* Returns true unless the packet is still owed. */
static bool post_if_owed(struct ofi *ofi, struct channel *channel, enum packet_kind kind) {
    if (!(channel->owed & 1U << kind)) return true;
    struct operation *operation = prepare(ofi, channel, NULL);
    if (!operation) return false;
    size_t extra = kind == PACKET_CONNECT ? ofi->name_size : 0;
    memcpy(operation->packet.data + HEADER_SIZE, ofi->name, extra);
    return post(ofi, channel, operation,
                (struct header){.kind = kind, .body_size = channel->exposed != NULL},
                HEADER_SIZE + extra);
}

static struct header first_header(enum packet_kind kind, const convene_frame *frame,
                                  const struct operation *operation) {
    memcpy(operation->packet.data + HEADER_SIZE, frame->head, frame->head_size);
    return (struct header){
        .kind = kind, .head_size = frame->head_size, .body_size = frame->body_size};
}

static void unexpose(struct ofi *ofi, struct channel *channel, struct exposure *exposure) {
    region_close(ofi, &exposure->region);
    ofi->host->buffer_drop(exposure->buffer);
    DL_DELETE(channel->exposed, exposure);
    ofi->host->release(exposure);
}

/* Exposes a slice for the next packet to offer. A lack of pooled memory may pass, so it gives
 * -FI_EAGAIN. */
static int expose(struct ofi *ofi, struct channel *channel, const convene_slice *slice,
                  unsigned char *extent) {
    struct exposure *exposure = host_zalloc(ofi->host, sizeof *exposure);
    if (!exposure) return -FI_EAGAIN;
    exposure->number = channel->numbered;
    exposure->buffer = slice->buffer;
    ofi->host->buffer_hold(slice->buffer);
    DL_APPEND(channel->exposed, exposure);
    int result = region_open(ofi, &exposure->region, slice, FI_REMOTE_READ);
    if (result != 0) return result;
    store64(extent, ofi_needs(ofi, FI_MR_VIRT_ADDR) ? (uintptr_t)slice->data : 0);
    store64(extent + 8, fi_mr_key(exposure->region.mr));
    store64(extent + 16, slice->size);
    return 0;
}

static bool expose_and_post(struct ofi *ofi, struct channel *channel, convene_frame *frame) {
    struct operation *operation = prepare(ofi, channel, frame);
    if (!operation) return false;
    size_t size = HEADER_SIZE + frame->head_size;
    for (size_t i = 0; i < frame->slice_count; i++) {
        if (frame->slices[i].size == 0) continue;
        int result = expose(ofi, channel, &frame->slices[i], operation->packet.data + size);
        if (result != 0) {
            operation_put_back(ofi, operation);
            return channel_posted(ofi, channel, "fi_mr_reg", result);
        }
        size += EXTENT_SIZE;
    }
    return post(ofi, channel, operation, first_header(PACKET_OFFER, frame, operation), size);
}

static bool post_offer(struct ofi *ofi, struct channel *channel, convene_frame *frame) {
    if (channel->offers == OFFERS) return false;
    uint16_t number = channel->numbered;
    if (!expose_and_post(ofi, channel, frame)) {
        while (channel->exposed && channel->exposed->prev->number == number)
            unexpose(ofi, channel, channel->exposed->prev);
        return false;
    }
    frame->scratch[UNREAD] = (uint64_t)IS_UNREAD | number;
    channel->offers++;
    channel->offset = frame->body_size;
    return true;
}

static bool post_part(struct ofi *ofi, struct channel *channel, convene_frame *frame) {
    struct operation *operation = prepare(ofi, channel, frame);
    if (!operation) return false;
    struct header header = {.kind = PACKET_MORE};
    if (channel->offset == 0) header = first_header(PACKET_FRAME, frame, operation);
    size_t start = HEADER_SIZE + header.head_size;
    size_t part = MIN(frame->body_size - channel->offset, ofi->packet_size - start);
    frame_read(frame, channel->offset, operation->packet.data + start, part);
    if (!post(ofi, channel, operation, header, start + part)) return false;
    channel->offset += part;
    return true;
}

static bool is_for_reading(const struct ofi *ofi, const convene_frame *frame) {
    return frame->body_size >= OFFER_BODY_MIN && ofi->has_rma &&
           frame->body_size >= frame->slice_count * OFFER_SLICE_MIN;
}

static void post_frames(struct ofi *ofi, struct channel *channel) {
    while (channel->queued.first && distance(channel->acked, channel->numbered) < WINDOW) {
        convene_frame *frame = channel->queued.first;
        if (!(is_for_reading(ofi, frame) ? post_offer : post_part)(ofi, channel, frame)) return;
        if (channel->offset < frame->body_size) continue;
        channel->offset = 0;
        frames_push(&channel->posted, frames_pop(&channel->queued));
    }
}

static bool has_left(const convene_frame *frame) {
    return frame && !frame->scratch[SENDS] && !frame->scratch[UNREAD];
}

static void report(struct ofi *ofi, struct channel *channel) {
    if (channel->reporting) return;
    channel->reporting = true;
    while (has_left(channel->posted.first)) ofi->host->sent(frames_pop(&channel->posted), true);
    channel->reporting = false;
}

void send_flush(struct ofi *ofi, struct channel *channel) {
    if (ofi->failure.status != CONVENE_OK) return;
    switch (channel->state) {
    case CHANNEL_CONNECTING: post_if_owed(ofi, channel, PACKET_CONNECT); break;
    case CHANNEL_OPEN:
        if (!post_if_owed(ofi, channel, PACKET_ACCEPT)) break;
        post_frames(ofi, channel);
        if (channel->owed && post_if_owed(ofi, channel, PACKET_PROBE))
            post_if_owed(ofi, channel, PACKET_CREDIT);
        report(ofi, channel);
        break;
    case CHANNEL_BROKEN: break;
    case CHANNEL_CLOSING:
        if (channel->reads == 0) post_if_owed(ofi, channel, PACKET_CLOSE);
        break;
    }
}

void send_frame(void *self, void *connection, convene_frame *frame) {
    struct channel *channel = connection;
    frame->scratch[SENDS] = frame->scratch[UNREAD] = 0;
    frames_push(&channel->queued, frame);
    if (channel->blocked_at < 0) send_flush(self, channel);
}

void send_completed(struct ofi *ofi, struct channel *channel, convene_frame *frame) {
    if (channel->state == CHANNEL_OPEN && frame) {
        frame->scratch[SENDS]--;
        report(ofi, channel);
    }
    if (channel->state == CHANNEL_CLOSING || channel->blocked_at >= 0) channel_wake(ofi, channel);
}

void send_acknowledged(struct ofi *ofi, struct channel *channel, uint16_t consumed) {
    unsigned gain = distance(channel->acked, consumed);
    if (gain == 0 || gain > distance(channel->acked, channel->numbered)) return;
    if (channel->queued.first || channel->offers) channel_wake(ofi, channel);
    for (convene_frame *frame = channel->posted.first; frame && channel->offers;
         frame = frame->next) {
        uint64_t unread = frame->scratch[UNREAD];
        if (!unread) continue;
        if (distance(channel->acked, (uint16_t)unread) >= gain) break;
        frame->scratch[UNREAD] = 0;
        channel->offers--;
    }
    while (channel->exposed && distance(channel->acked, channel->exposed->number) < gain)
        unexpose(ofi, channel, channel->exposed);
    channel->acked = consumed;
    channel->stalls = 0;
}

void send_abandon(struct ofi *ofi, struct channel *channel) {
    const convene_transport_host *host = ofi->host;
    bool left = true;
    while (channel->posted.first) {
        convene_frame *frame = frames_pop(&channel->posted);
        left = left && has_left(frame);
        host->sent(frame, left);
    }
    frames_give_up(host, &channel->queued);
}

void send_revoke(struct ofi *ofi, struct channel *channel) {
    for (struct exposure *exposure = channel->exposed; exposure; exposure = exposure->next)
        region_close(ofi, &exposure->region);
}

void send_unexpose(struct ofi *ofi, struct channel *channel) {
    while (channel->exposed) unexpose(ofi, channel, channel->exposed);
}
