/* Moves a channel through its states. Providers report neither a dead peer nor a lost message
 * reliably, so a periodic audit breaks a channel on which the peer has stopped consuming. */
#include <stdarg.h>
#include <stdio.h>
#include <sys/random.h>

#include "transport/ofi/ofi.h"

#define RETRY_MAX (100 * MILLISECOND)
enum { STALLS_MAX = 10 };

static struct channel *channel_new(struct ofi *ofi, uint64_t id, fi_addr_t peer) {
    const convene_transport_host *host = ofi->host;
    struct channel *channel = host_zalloc(host, sizeof *channel);
    if (!channel) return NULL;
    channel->id = id;
    channel->peer = peer;
    channel->blocked_at = -1;
    HASH_ADD(hh, ofi->channels, id, sizeof id, channel);
    if (channel->hh.tbl) return channel;
    host->release(channel);
    return NULL;
}

static void channel_free(struct ofi *ofi, struct channel *channel) {
    const convene_transport_host *host = ofi->host;
    if (channel->prev) DL_DELETE(ofi->due, channel);
    HASH_DEL(ofi->channels, channel);
    receive_free(ofi, channel);
    send_unexpose(ofi, channel);
    host->release(channel);
}

void channel_wake(struct ofi *ofi, struct channel *channel) {
    channel->retry = 0;
    if (!channel->prev) DL_APPEND(ofi->due, channel);
}

int channel_connect(void *self, int rank, const char *address, convene_channel *owner,
                    void **connection, convene_error *error) {
    (void)rank;
    struct ofi *ofi = self;
    if (!ofi->info) return error_set(error, CONVENE_ESYSTEM, "no provider has been chosen");
    fi_addr_t peer;
    uint64_t id;
    int status = peers_by_address(ofi, address, &peer, error);
    if (status != CONVENE_OK) return status;
    if (getentropy(&id, sizeof id) != 0)
        return error_set_errno(error, CONVENE_ESYSTEM, errno, "getentropy");
    struct channel *channel = channel_new(ofi, id, peer);
    if (!channel) return error_no_memory(error);
    channel->owner = owner;
    channel_owe(ofi, channel, PACKET_CONNECT);
    *connection = channel;
    return CONVENE_OK;
}

void channel_accept(struct ofi *ofi, uint64_t id, const void *name, size_t size) {
    fi_addr_t peer;
    convene_error error;
    if (peers_by_name(ofi, name, size, &peer, &error) != CONVENE_OK) {
        ofi->host->log(ofi->host, CONVENE_LOG_WARNING, error.text);
        return;
    }
    struct channel *channel = channel_new(ofi, id, peer);
    if (!channel) return;
    channel->state = CHANNEL_OPEN;
    channel_owe(ofi, channel, PACKET_ACCEPT);
    channel->owner = ofi->host->accepted(ofi->host, channel);
    if (!channel->owner && channel->state != CHANNEL_CLOSING) channel_disconnect(ofi, channel);
}

void channel_disconnect(void *self, void *connection) {
    struct ofi *ofi = self;
    struct channel *channel = connection;
    bool is_known_there = !(channel->owed & 1U << PACKET_CONNECT) && !channel->peer_is_done;
    channel->state = CHANNEL_CLOSING;
    channel->owed = is_known_there ? 1U << PACKET_CLOSE : 0;
    channel->stalls = 0;
    channel_wake(ofi, channel);
    send_abandon(ofi, channel);
    send_flush(ofi, channel);
}

void channel_break(struct ofi *ofi, struct channel *channel, const char *format, ...) {
    channel_wake(ofi, channel);
    if (channel->state >= CHANNEL_BROKEN) return;
    channel->state = CHANNEL_BROKEN;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(channel->cause, sizeof channel->cause, format, arguments);
    va_end(arguments);
}

bool channel_posted(struct ofi *ofi, struct channel *channel, const char *call, ssize_t result) {
    int64_t now = ofi_now(ofi);
    if (ofi->audit_at == CONVENE_NEVER) ofi->audit_at = now + SECOND;
    if (result == 0) {
        channel->blocked_at = -1;
        ofi->active_at = now;
    } else if (result == -FI_EAGAIN) {
        /* No completion says when to try again. Each try may cost a connection attempt, so they
         * slow down. */
        if (channel->blocked_at < 0) channel->blocked_at = now;
        channel_wake(ofi, channel);
        channel->retry = now + MIN((now - channel->blocked_at) / 8, RETRY_MAX);
    } else if (result == -FI_ENOMEM || ofi->failure.status != CONVENE_OK) {
        endpoint_fail(ofi, call, result);
    } else {
        channel->owed &= ~(1U << PACKET_CLOSE);
        channel_break(ofi, channel, "%s: %s", call, fi_strerror((int)-result));
    }
    return result == 0;
}

static void finish_closing(struct ofi *ofi, struct channel *channel) {
    if (channel->peer_closed) send_unexpose(ofi, channel);
    if (channel->reads == 0) receive_free(ofi, channel);
    if (!channel->owed && !channel->pending && !channel->exposed) channel_free(ofi, channel);
}

static void serve(struct ofi *ofi, struct channel *channel) {
    receive_resume(ofi, channel);
    send_flush(ofi, channel);
    if (channel->state == CHANNEL_BROKEN && *channel->cause) {
        ofi->host->closed(channel->owner, CONVENE_PEER_CANNOT_TELL, channel->cause);
        *channel->cause = '\0';
    }
    if (channel->state == CHANNEL_CLOSING) finish_closing(ofi, channel);
}

/* Serves each due channel once. One that wakes again goes to the end of the list, and waits
 * there. */
void channels_serve(struct ofi *ofi) {
    int64_t now = ofi_now(ofi);
    struct channel *channel;
    int count;
    DL_COUNT(ofi->due, channel, count);
    while (count-- > 0) {
        channel = ofi->due;
        DL_DELETE(ofi->due, channel);
        channel->prev = NULL;
        if (channel->retry > now)
            DL_APPEND(ofi->due, channel);
        else
            serve(ofi, channel);
    }
}

static bool awaits_peer(const struct channel *channel) {
    if (channel->state == CHANNEL_CLOSING)
        return channel->owed || (channel->exposed && channel->exposed->region.mr);
    return channel->state == CHANNEL_CONNECTING || channel->acked != channel->numbered ||
           channel->blocked_at >= 0 || channel->reads;
}

/* This counts audits and not seconds, so that a stall of this process breaks no channel. */
static void audit(struct ofi *ofi, struct channel *channel) {
    if (++channel->stalls > STALLS_MAX) {
        send_revoke(ofi, channel);
        channel->owed &= ~(1U << PACKET_CLOSE);
        channel_break(ofi, channel, "no answer over %s for %d s", ofi->info->fabric_attr->prov_name,
                      STALLS_MAX);
    } else if (channel->stalls > 1 && channel->state == CHANNEL_OPEN) {
        channel_owe(ofi, channel, PACKET_PROBE);
    }
}

void channels_audit(struct ofi *ofi) {
    ofi->audit_at = CONVENE_NEVER;
    for (struct channel *channel = ofi->channels; channel; channel = channel->hh.next) {
        if (awaits_peer(channel)) {
            audit(ofi, channel);
            ofi->audit_at = ofi_now(ofi) + SECOND;
        } else {
            channel->stalls = 0;
        }
    }
}

void channels_free(struct ofi *ofi) {
    while (ofi->channels) channel_free(ofi, ofi->channels);
}
