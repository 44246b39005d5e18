/* Exports the module's transport. */
#include "transport/ofi/ofi.h"
#include "transport/signals.h"

enum { CLOSING_TURNS = 100, QUIET_TURNS = 10 };

/* With a NULL provider it only lists the providers that this member can offer. */
static int open_provider(struct ofi *ofi, const char *provider, convene_error *error) {
    struct signals signals;
    unsigned added = variables_enter();
    signals_enter(&signals);
    int status = provider ? choose_provider(ofi, provider, error) : choose_offers(ofi, error);
    signals_leave(&signals);
    variables_leave(added);
    return status;
}

static int choose(void *self, const char *provider, convene_error *error) {
    struct ofi *ofi = self;
    return ofi->info ? CONVENE_OK : open_provider(ofi, provider, error);
}

static int open_transport(const convene_transport_host *host, void *arg, void **self,
                          convene_error *error) {
    (void)arg;
    struct ofi *ofi = host_zalloc(host, sizeof *ofi);
    if (!ofi) return error_no_memory(error);
    ofi->host = host;
    const char *provider = host->setting(host, "provider");
    int status = open_provider(ofi, provider && *provider ? provider : NULL, error);
    if (status == CONVENE_OK)
        *self = ofi;
    else
        host->release(ofi);
    return status;
}

/* Lets the last packets leave. */
static void close_peers(struct ofi *ofi) {
    for (int turn = 0, quiet = 0; turn < CLOSING_TURNS && quiet < QUIET_TURNS; turn++) {
        progress_run(ofi);
        quiet = ofi->undrained ? 0 : quiet + 1;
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
