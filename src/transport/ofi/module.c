/* What the module exports. */
#include <unistd.h>

#include "transport/ofi/ofi.h"
#include "transport/signals.h"

enum { CLOSING_TURNS = 100, QUIET_TURNS = 10, TURN_MICROSECONDS = 100, DEVICE_SCALE = 50 };

static int choose(void *self, const char *provider, convene_error *error) {
    struct ofi *ofi = self;
    if (ofi->info) return CONVENE_OK;
    struct signals signals;
    signals_enter(&signals);
    int status = choose_provider(ofi, provider, error);
    signals_leave(&signals);
    return status;
}

static int list_offers(struct ofi *ofi, convene_error *error) {
    struct signals signals;
    signals_enter(&signals);
    int status = choose_offers(ofi, error);
    signals_leave(&signals);
    return status;
}

static int open_transport(const convene_transport_host *host, void *arg, void **self,
                          convene_error *error) {
    (void)arg;
    struct ofi *ofi = host_zalloc(host, sizeof *ofi);
    if (!ofi) return error_no_memory(error);
    ofi->host = host;
    const char *provider = host->setting(host, "provider");
    int status = provider && *provider ? choose(ofi, provider, error) : list_offers(ofi, error);
    if (status == CONVENE_OK)
        *self = ofi;
    else
        host->release(ofi);
    return status;
}

/* Tells the peers, and waits for a moment of quiet: when rxm closes a verbs connection, it handles
 * a message that is still unread with memory that it has just freed. */
static void close_peers(struct ofi *ofi) {
    bool needs_quiet = ofi->info->ep_attr->protocol == FI_PROTO_RXM;
    /* Members close together, and a peer's last messages come as late as its goodbye did. */
    int scale = needs_quiet && ofi->traits & PROVIDER_DEVICE ? DEVICE_SCALE : 1;
    for (int turn = 0, quiet = 0; turn < scale * CLOSING_TURNS && quiet < scale * QUIET_TURNS;
         turn++) {
        progress_run(ofi);
        quiet = ofi->undrained ? 0 : quiet + 1;
        if (needs_quiet && quiet) usleep(TURN_MICROSECONDS);
    }
}

static void close_transport(void *self) {
    struct ofi *ofi = self;
    ofi->closing = true;
    ofi->failure_told = false; /* so that the queue is read */
    if (ofi->peers) close_peers(ofi);
    endpoint_close(ofi);
    ofi->host->release(ofi);
}

static const char *address(void *self) { return ((struct ofi *)self)->address; }

static const char *offers(void *self) {
    struct ofi *ofi = self;
    return *ofi->offers ? ofi->offers : NULL;
}

/* All channels share one queue. */
static void poll_for(void *self, void *connection) {
    (void)connection;
    progress_run(self);
}

const char convene_module_version[] = CONVENE_VERSION;

const convene_transport convene_module_transport = {
    .size = sizeof(convene_transport),
    .name = "ofi",
    .open = open_transport,
    .close = close_transport,
    .address = address,
    .connect = channel_connect,
    .send = send_frame,
    .disconnect = channel_disconnect,
    .ready = progress_ready,
    .progress = progress_run,
    .deadline = progress_deadline,
    .poll = poll_for,
    .offers = offers,
    .choose = choose,
};
