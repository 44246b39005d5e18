/* Makes a connection. It looks the names up, and then tries the candidates, best first and a little
 * apart. The first to connect wins. The library hears of the outcome only from a timer or a
 * watcher. */
#include <errno.h>
#include <string.h>

#include "base/text.h"
#include "transport/tcp/candidates.h"

#define STAGGER (50 * MILLISECOND)
/* A slow name holds up the other candidates this long, and a silent candidate holds up a
 * refusal. */
#define PATIENCE (250 * MILLISECOND)

/* This replaces the ECONNREFUSED that a firewall causes when it rejects by ICMP. */
enum { FILTERED = -1 };

struct dial {
    struct watcher watcher;
    struct connection *connection;
    struct lookup_waiter waiter;
    struct timer timer;
    struct candidates candidates;
    /* Belong to the started candidates, and are -1 once they have failed. */
    int fds[CANDIDATES_MAX];
    int started, pending;
    int winner;         /* an index, or -1 */
    int64_t begun;      /* is when the dial began */
    int64_t next_start; /* is when the next candidate starts, unless all have failed before */
    int64_t give_up;
    bool racing;
    bool partial; /* some name gave no address, so a refusal may not be the peer's */
    convene_peer_condition condition;
    int own_failure; /* a status, if this host lacked the means to dial */
    struct text causes;
    char cause_text[600];
    char address[];
};

static void add_cause(struct dial *dial, const char *cause) {
    text_add(&dial->causes, "%s%s", dial->causes.length ? "; " : "", cause);
}

/* An ICMP error leaves a note in the error queue, and the socket is ready until that is taken. */
static bool take_icmp_note(int fd) {
    struct msghdr message = {0};
    return recvmsg(fd, &message, MSG_ERRQUEUE) >= 0;
}

/* The kernel promises such notes only on request. They stay on only while dialing, since they would
 * make a connection give up sooner. */
static void want_icmp_notes(const struct dial *dial, int index, int on) {
    bool is_v6 = dial->candidates.all[index].address.any.sa_family == AF_INET6;
    setsockopt(dial->fds[index], is_v6 ? IPPROTO_IPV6 : IPPROTO_IP,
               is_v6 ? IPV6_RECVERR : IP_RECVERR, &on, sizeof on);
}

/* Only an address of this host can be bound, and only while nobody listens on it. */
static bool is_vacant_here(struct tcp *tcp, const union address *address) {
    int fd = socket_open(tcp, address->any.sa_family);
    /* The option keeps a successor's bind from failing at this moment. */
    bool is_vacant = fd >= 0 &&
                     setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
                     bind(fd, &address->any, address_size(address)) == 0;
    socket_close(tcp, &fd);
    return is_vacant;
}

/* Returns what it shows that all credible candidates have refused. */
static convene_peer_condition condition_of_refusal(const struct dial *dial) {
    for (int i = 0; i < dial->candidates.count; i++)
        if (dial->candidates.all[i].credible &&
            !is_vacant_here(dial->connection->tcp, &dial->candidates.all[i].address))
            return CONVENE_PEER_REFUSED;
    return CONVENE_PEER_GONE;
}

static void note_refusal(struct dial *dial, int index) {
    const convene_transport_host *host = dial->connection->tcp->host;
    if (!dial->candidates.all[index].credible || dial->partial) return;
    dial->condition = CONVENE_PEER_REFUSED;
    dial->give_up = MIN(dial->give_up, host->now(host) + PATIENCE);
}

/* `number` is an errno or FILTERED. */
static void attempt_failed(struct dial *dial, int index, int number) {
    struct tcp *tcp = dial->connection->tcp;
    bool filtered = number == FILTERED;
    if (filtered) number = ECONNREFUSED;
    char address[ADDRESS_TEXT_SIZE];
    convene_error cause;
    socket_error(&cause, number, filtered ? "get past a firewall to" : "connect to",
                 address_text(&dial->candidates.all[index].address, address));
    add_cause(dial, cause.text);
    if (lacks_descriptors(number) || number == ENOMEM) {
        dial->own_failure = number == ENOMEM ? CONVENE_ENOMEM : CONVENE_ESYSTEM;
        tcp_log(tcp, CONVENE_LOG_WARNING, "%s", cause.text);
    }
    if (lacks_descriptors(number)) tcp->host->starved(tcp->host, cause.text);
    if (number == ECONNREFUSED && !filtered)
        note_refusal(dial, index);
    else if (dial->condition != CONVENE_PEER_REFUSED)
        dial->condition =
            filtered ? CONVENE_PEER_NO_ANSWER : MAX(dial->condition, condition_of_errno(number));
    socket_close(tcp, &dial->fds[index]);
    dial->pending--;
    dial->next_start = 0;
}

/* With nobody listening on a local port, a socket may be given that port and connect to itself. */
static bool met_itself(int fd, const union address *peer) {
    union address own = address_of_socket(fd);
    if (address_port(&own) != address_port(peer)) return false;
    if (!address_same_host(&own, peer) && !address_is_wildcard(peer)) return false;
    struct linger reset = {.l_onoff = 1};
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
    return true;
}

/* A second connect tells how the first stands. Returns 0, EINPROGRESS, FILTERED or another
 * errno. */
static int connect_outcome(int fd, const union address *address) {
    int number = connect(fd, &address->any, address_size(address)) == 0 ? 0 : errno;
    if (number == 0 || number == EISCONN) return met_itself(fd, address) ? ECONNREFUSED : 0;
    if (number == ECONNREFUSED) return take_icmp_note(fd) ? FILTERED : number;
    if (number != EALREADY) return number == EINTR ? EINPROGRESS : number;
    if (!take_icmp_note(fd)) return EINPROGRESS;
    /* If an error comes while a call has locked the socket, the kernel only notes it. */
    socklen_t size = sizeof number;
    if (getsockopt(fd, SOL_SOCKET, SO_ERROR, &number, &size) != 0 || !number) return EHOSTUNREACH;
    return number == ECONNREFUSED ? FILTERED : number;
}

/* Returns whether it is still under way. */
static bool attempt_step(struct dial *dial, int index) {
    int number = connect_outcome(dial->fds[index], &dial->candidates.all[index].address);
    if (number == EINPROGRESS) return true;
    if (number) {
        attempt_failed(dial, index, number);
    } else {
        want_icmp_notes(dial, index, 0);
        dial->winner = index;
    }
    return false;
}

static void attempt_start(struct dial *dial) {
    struct tcp *tcp = dial->connection->tcp;
    const convene_transport_host *host = tcp->host;
    int index = dial->started++;
    dial->pending++;
    dial->next_start = host->now(host) + STAGGER;
    int fd = socket_open(tcp, dial->candidates.all[index].address.any.sa_family);
    dial->fds[index] = fd;
    if (fd < 0) {
        attempt_failed(dial, index, errno);
        return;
    }
    want_icmp_notes(dial, index, 1);
    /* Within one host the outcome is known as soon as the first step returns. */
    for (int step = 0; step < 2; step++)
        if (!attempt_step(dial, index)) return;
    if (host->watch(host, fd, CONVENE_WRITABLE, &dial->watcher) != CONVENE_OK)
        attempt_failed(dial, index, ENOMEM);
}

static bool is_decided(const struct dial *dial, int64_t now) {
    return dial->winner >= 0 || now >= dial->give_up ||
           (dial->pending == 0 && dial->started == dial->candidates.count);
}

static void race(struct dial *dial) {
    struct tcp *tcp = dial->connection->tcp;
    int64_t now = tcp->host->now(tcp->host);
    for (int i = 0; i < dial->started && dial->winner < 0; i++)
        if (dial->fds[i] >= 0) attempt_step(dial, i);
    while (dial->winner < 0 && dial->started < dial->candidates.count &&
           (now >= dial->next_start || dial->condition == CONVENE_PEER_REFUSED))
        attempt_start(dial);
    int64_t due = dial->started < dial->candidates.count ? dial->next_start : dial->give_up;
    timer_set(&tcp->timers, &dial->timer, is_decided(dial, now) ? 0 : due);
}

static int add_name(struct dial *dial, const struct endpoint *endpoint,
                    const struct lookup_result *result, convene_error *error) {
    bool loopback_only = dial->connection->tcp->host->loopback_only;
    int usable = 0;
    for (int i = 0; i < result->count; i++) {
        if (loopback_only && !address_is_loopback(&result->addresses[i])) continue;
        candidates_add(&dial->candidates, result->addresses[i], endpoint->port);
        usable++;
    }
    if (usable) return CONVENE_OK;
    if (result->count) return error_needs_key(error, "cannot connect", endpoint->host);
    convene_error cause;
    error_set(&cause, CONVENE_ENOTFOUND, "cannot look up %s:%d: %s", endpoint->host, endpoint->port,
              result->failure);
    add_cause(dial, cause.text);
    dial->partial = true;
    return CONVENE_OK;
}

/* Returns CONVENE_EPENDING for a name that is being looked up. */
static int add_endpoint(struct dial *dial, const struct endpoint *endpoint, convene_error *error) {
    struct tcp *tcp = dial->connection->tcp;
    if (endpoint->port <= 0 || endpoint->kind == ENDPOINT_ANY)
        return error_set(error, CONVENE_EINVAL, "cannot connect: \"%s\" is not host:port",
                         dial->address);
    if (tcp->host->loopback_only && endpoint_is_remote(endpoint))
        return error_needs_key(error, "cannot connect", endpoint->host);
    if (endpoint->kind == ENDPOINT_NAME) {
        const struct lookup_result *result = lookup(tcp, endpoint->host, &dial->waiter);
        return result ? add_name(dial, endpoint, result, error) : CONVENE_EPENDING;
    }
    if (endpoint->kind == ENDPOINT_NUMERIC) {
        candidates_add(&dial->candidates, endpoint->address, endpoint->port);
    } else {
        candidates_add(&dial->candidates, address_loopback(AF_INET), endpoint->port);
        candidates_add(&dial->candidates, address_loopback(AF_INET6), endpoint->port);
    }
    return CONVENE_OK;
}

static int gather(struct dial *dial, convene_error *error) {
    dial->candidates.count = 0;
    dial->causes = text_in(dial->cause_text, sizeof dial->cause_text);
    dial->partial = false;
    bool pending = false;
    struct endpoint endpoint;
    int status;
    for (const char *list = dial->address;
         (status = endpoint_next(&list, "cannot connect", &endpoint, error)) > 0;) {
        status = add_endpoint(dial, &endpoint, error);
        if (status == CONVENE_EPENDING)
            pending = dial->partial = true;
        else if (status != CONVENE_OK)
            return status;
    }
    return status == CONVENE_OK && pending ? CONVENE_EPENDING : status;
}

static int advance(struct dial *dial, convene_error *error) {
    struct tcp *tcp = dial->connection->tcp;
    if (!dial->racing) {
        int status = gather(dial, error);
        if (status == CONVENE_EPENDING) {
            if (dial->candidates.count == 0) return CONVENE_OK;
            timer_set(&tcp->timers, &dial->timer, dial->begun + PATIENCE);
            if (tcp->host->now(tcp->host) < dial->begun + PATIENCE) return CONVENE_OK;
        } else if (status != CONVENE_OK) {
            return status;
        }
        status = candidates_rank(&dial->candidates, tcp, error);
        if (status != CONVENE_OK) return status;
        lookup_stop_waiting(tcp, &dial->waiter);
        dial->racing = true;
    }
    race(dial);
    return CONVENE_OK;
}

static void fail(struct dial *dial, convene_peer_condition condition, const char *cause) {
    struct connection *connection = dial->connection;
    convene_error copy;
    error_set(&copy, CONVENE_ESYSTEM, "%s", cause);
    dial_stop(connection);
    connection_break(connection, condition, copy.text);
}

static void conclude(struct dial *dial) {
    struct connection *connection = dial->connection;
    int winner = dial->winner;
    if (winner < 0) {
        bool is_refused = dial->condition == CONVENE_PEER_REFUSED;
        fail(dial, is_refused ? condition_of_refusal(dial) : dial->condition, dial->cause_text);
    } else if (connection_adopt(connection, dial->fds[winner],
                                &dial->candidates.all[winner].address) != CONVENE_OK) {
        attempt_failed(dial, winner, ENOMEM);
        fail(dial, CONVENE_PEER_CANNOT_TELL, dial->cause_text);
    } else {
        dial->fds[winner] = -1;
        dial_stop(connection);
        connection->tcp->host->connected(connection->channel);
    }
}

static void on_event(struct dial *dial) {
    struct connection *connection = dial->connection;
    const convene_transport_host *host = connection->tcp->host;
    convene_error error;
    int status = advance(dial, &error);
    if (status == CONVENE_EINVAL) {
        dial_stop(connection);
        connection->references++;
        host->failed(host, status, error.text);
        if (connection->state == CONNECTION_DIALING)
            connection_break(connection, CONVENE_PEER_CANNOT_TELL, error.text);
        connection_release(connection);
    } else if (status != CONVENE_OK) {
        fail(dial, CONVENE_PEER_CANNOT_TELL, error.text);
    } else if (dial->racing && is_decided(dial, host->now(host))) {
        conclude(dial);
    }
}

static void on_ready(struct watcher *watcher, unsigned events) {
    (void)events;
    on_event(CONTAINER_OF(watcher, struct dial, watcher));
}

static void on_timer(struct timer *timer) { on_event(CONTAINER_OF(timer, struct dial, timer)); }

static void on_lookup(struct timer *timer) {
    on_event(CONTAINER_OF(timer, struct dial, waiter.timer));
}

int dial_start(struct connection *connection, const char *address, convene_error *error) {
    const convene_transport_host *host = connection->tcp->host;
    const char *list = address, *item;
    if (!address || !list_next(&list, &item))
        return error_set(error, CONVENE_EINVAL, "cannot connect: the address is empty");
    size_t length = strlen(address);
    struct dial *dial = host->allocate(host, sizeof *dial + length + 1);
    if (!dial) return error_no_memory(error);
    *dial = (struct dial){.watcher = {on_ready},
                          .connection = connection,
                          .waiter.timer.fire = on_lookup,
                          .timer.fire = on_timer,
                          .winner = -1,
                          .begun = host->now(host),
                          .give_up = CONVENE_NEVER};
    memcpy(dial->address, address, length + 1);
    connection->dial = dial;
    int status = advance(dial, error);
    if (status == CONVENE_OK && dial->own_failure && dial->pending == 0 &&
        dial->condition != CONVENE_PEER_REFUSED)
        return error_set(error, dial->own_failure, "%s", dial->cause_text);
    return status;
}

void dial_stop(struct connection *connection) {
    struct dial *dial = connection->dial;
    struct tcp *tcp = connection->tcp;
    if (!dial) return;
    for (int i = 0; i < dial->started; i++) socket_close(tcp, &dial->fds[i]);
    lookup_stop_waiting(tcp, &dial->waiter);
    timer_stop(&dial->timer);
    tcp->host->release(dial);
    connection->dial = NULL;
}

convene_peer_condition dial_condition(const struct dial *dial) {
    if (dial->winner >= 0) return CONVENE_PEER_SILENT;
    if (dial->pending == 0) return dial->condition;
    /* A refusal stands only when the other candidates have had their time. */
    return dial->condition == CONVENE_PEER_REFUSED ? CONVENE_PEER_CANNOT_TELL
                                                   : CONVENE_PEER_NO_ANSWER;
}
