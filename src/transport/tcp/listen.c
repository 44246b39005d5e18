/* Binds the listening socket, decides what peers are told, and accepts them. */
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/port_range.h"
#include "base/text.h"
#include "base/util.h"
#include "transport/tcp/tcp.h"

enum { ACCEPTS_AT_ONCE = 16, ADVERTISED_MAX = 12 };
#define RESUME_AFTER (50 * MILLISECOND)
#define LOOK_UP_AGAIN (500 * MILLISECOND)

static struct tcp *tcp_of(struct listener *listener) {
    return CONTAINER_OF(listener, struct tcp, listener);
}

static void admit(struct tcp *tcp, int fd, const union address *peer) {
    struct connection *connection = connection_new(tcp);
    if (!connection || connection_adopt(connection, fd, peer) != CONVENE_OK) {
        tcp_log(tcp, CONVENE_LOG_WARNING, "dropped a new connection: out of memory");
        close(fd);
        if (connection) connection_release(connection);
        return;
    }
    connection->references++;
    connection->channel = tcp->host->accepted(tcp->host, connection);
    if (connection->channel) {
        connection_receive(connection);
    } else if (connection->state != CONNECTION_GONE) {
        /* An orderly end would tell the dialer that this process has died. */
        connection_reset(connection);
        connection_disconnect(connection);
    }
    connection_release(connection);
}

/* The socket stays readable for as long as descriptors are lacking, so it is not watched
 * meanwhile. */
static void pause_accepting(struct listener *listener, int number) {
    struct tcp *tcp = tcp_of(listener);
    convene_error cause;
    socket_error(&cause, number, "accept a connection on", listener->address);
    if (!listener->starved) tcp_log(tcp, CONVENE_LOG_WARNING, "%s", cause.text);
    listener->starved = true;
    if (lacks_descriptors(number)) tcp->host->starved(tcp->host, cause.text);
    tcp->host->watch(tcp->host, listener->fd, 0, NULL);
    tcp_after(tcp, &listener->resume, RESUME_AFTER);
}

static void on_resume(struct timer *timer) {
    struct listener *listener = CONTAINER_OF(timer, struct listener, resume);
    const convene_transport_host *host = tcp_of(listener)->host;
    if (host->watch(host, listener->fd, CONVENE_READABLE, &listener->watcher) != CONVENE_OK)
        pause_accepting(listener, ENOMEM);
}

static void on_ready(struct watcher *watcher, unsigned events) {
    (void)events;
    struct listener *listener = CONTAINER_OF(watcher, struct listener, watcher);
    for (int i = 0; i < ACCEPTS_AT_ONCE; i++) {
        union address peer = address_wildcard(AF_INET);
        socklen_t size = sizeof peer;
        int fd = accept4(listener->fd, &peer.any, &size, SOCK_NONBLOCK | SOCK_CLOEXEC);
        int number = errno;
        if (fd >= 0) {
            listener->starved = false;
            address_from(&peer, &peer.any);
            admit(tcp_of(listener), fd, &peer);
        } else if (number == EAGAIN || i > 0) {
            return; /* accept may fail with nobody waiting; if somebody is, this runs again */
        } else if (number != EINTR && number != ECONNABORTED &&
                   !(lacks_descriptors(number) && leave_now(tcp_of(listener)))) {
            pause_accepting(listener, number);
            return;
        }
    }
}

/* Returns an errno. The IPv6 wildcard serves both families. */
static int bind_to(struct tcp *tcp, union address address, int port) {
    int fd = socket_open(tcp, address.any.sa_family), off = 0;
    int number = fd < 0 ? errno : 0;
    address = address_with_port(address, port);
    if (!number && address.any.sa_family == AF_INET6)
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off);
    if (!number && bind(fd, &address.any, address_size(&address)) != 0) number = errno;
    tcp->listener.bound = number || port ? address : address_of_socket(fd);
    socket_close(tcp, number ? &fd : &tcp->listener.fd);
    if (!number) tcp->listener.fd = fd;
    return number;
}

static int listen_error(const struct tcp *tcp, int number, convene_error *error) {
    char text[ADDRESS_TEXT_SIZE];
    return socket_error(error, number, "listen on", address_text(&tcp->listener.bound, text));
}

struct range_search {
    struct tcp *tcp;
    union address address;
    int root_port; /* rank 0 may have yet to bind it */
};

static int try_port(void *arg, int port) {
    const struct range_search *search = arg;
    return port == search->root_port ? EADDRINUSE : bind_to(search->tcp, search->address, port);
}

/* Members of one host begin at different ports, so that most find a free one at once. */
static int bind_in_range(struct tcp *tcp, union address address, struct port_range range) {
    struct range_search search = {tcp, address, endpoint_root_port(tcp->host)};
    tcp->listener.bound = address;
    tcp->listener.claim = port_range_take(range, MAX(tcp->host->rank, 0), try_port, &search);
    return tcp->listener.claim < 0 ? errno : 0;
}

/* Binds the first of the addresses that this host has. */
static int bind_first(struct tcp *tcp, const union address *addresses, int count, int port,
                      convene_error *error) {
    const char *ports = port ? NULL : tcp->host->setting(tcp->host, "ports");
    struct port_range range;
    bool in_range = ports && port_range_parse(ports, &range);
    int number = EADDRNOTAVAIL;
    for (int i = 0; i < count && (number == EADDRNOTAVAIL || number == EAFNOSUPPORT); i++)
        number =
            in_range ? bind_in_range(tcp, addresses[i], range) : bind_to(tcp, addresses[i], port);
    if (in_range && number == EADDRINUSE)
        return error_set(error, CONVENE_ESYSTEM, "ports: none of %s is free", ports);
    return number ? listen_error(tcp, number, error) : CONVENE_OK;
}

static int bind_either_family(struct tcp *tcp, bool loopback, int port, convene_error *error) {
    union address loopbacks[] = {address_loopback(AF_INET), address_loopback(AF_INET6)};
    union address wildcards[] = {address_wildcard(AF_INET6), address_wildcard(AF_INET)};
    return bind_first(tcp, loopback ? loopbacks : wildcards, 2, port, error);
}

static int start_listening(struct tcp *tcp, convene_error *error) {
    const convene_transport_host *host = tcp->host;
    const char *setting = host->setting(host, "backlog");
    long backlog = setting ? strtol(setting, NULL, 10) : 0;
    if (listen(tcp->listener.fd, backlog > 0 && backlog < INT_MAX ? (int)backlog : INT_MAX) != 0)
        return listen_error(tcp, errno, error);
    int status = host->watch(host, tcp->listener.fd, CONVENE_READABLE, &tcp->listener.watcher);
    if (status == CONVENE_OK) return status;
    return error_set(error, status, "cannot watch the listening socket: %s",
                     convene_strerror(status));
}

static int bind_name(struct tcp *tcp, const struct lookup_result *result, convene_error *error) {
    const struct endpoint *wanted = &tcp->listener.wanted;
    bool loopback_only = tcp->host->loopback_only;
    union address usable[LOOKUP_ADDRESSES];
    int count = 0;
    for (int i = 0; i < result->count; i++)
        if (address_is_loopback(&result->addresses[i]) == loopback_only)
            usable[count++] = result->addresses[i];
    if (count) return bind_first(tcp, usable, count, wanted->port, error);
    if (loopback_only) return error_needs_key(error, "cannot listen", wanted->host);
    /* The host's own name resolves to 127.0.1.1 here, and to an unknown address elsewhere. */
    return bind_either_family(tcp, false, wanted->port, error);
}

static void on_lookup(struct timer *timer) {
    struct listener *listener = CONTAINER_OF(timer, struct listener, waiter.timer);
    struct tcp *tcp = tcp_of(listener);
    const struct lookup_result *result = lookup(tcp, listener->wanted.host, &listener->waiter);
    if (!result) return;
    lookup_stop_waiting(tcp, &listener->waiter);
    if (result->count == 0) {
        tcp_log(tcp, CONVENE_LOG_WARNING, "cannot look up %s, to listen there: %s",
                listener->wanted.host, result->failure);
        tcp_after(tcp, timer, LOOK_UP_AGAIN);
        return;
    }
    convene_error error;
    int status = bind_name(tcp, result, &error);
    if (status == CONVENE_OK) status = start_listening(tcp, &error);
    if (status != CONVENE_OK) tcp->host->failed(tcp->host, status, error.text);
}

/* Checks a whole list, and gives its first endpoint. */
static int read_endpoints(const struct tcp *tcp, const char *list, const char *what,
                          struct endpoint *first, convene_error *error) {
    struct endpoint other, *next = first;
    int status;
    for (; (status = endpoint_next(&list, what, next, error)) > 0; next = &other)
        if (tcp->host->loopback_only && endpoint_is_remote(next))
            return error_needs_key(error, what, next->host);
    return status;
}

static int choose_endpoint(struct tcp *tcp, const char *known_as, convene_error *error) {
    const convene_transport_host *host = tcp->host;
    const char *setting = host->setting(host, "listen"), *item;
    struct endpoint known = {.kind = ENDPOINT_ANY}, *wanted = &tcp->listener.wanted;
    int status =
        read_endpoints(tcp, known_as ? known_as : "", "this member's address", &known, error);
    if (status != CONVENE_OK) return status;
    *wanted = known;
    if (setting && *setting) {
        status = read_endpoints(tcp, setting, "listen", wanted, error);
        list_next(&setting, &item);
        if (status == CONVENE_OK && list_next(&setting, &item))
            return error_set(error, CONVENE_EINVAL, "listen: give one address, not a list");
    } else if (endpoint_is_remote(&known) ||
               (known.kind == ENDPOINT_NAME && !host->loopback_only)) {
        wanted->kind = ENDPOINT_ANY;
    }
    if (wanted->port == NO_PORT) wanted->port = MAX(known.port, 0);
    return status;
}

static bool chose_only_loopback(const struct interfaces *interfaces) {
    for (int i = 0; i < interfaces->chosen; i++)
        if (interfaces->all[i].grade != GRADE_LOOPBACK) return false;
    return interfaces->chosen > 0;
}

/* For a name this only reserves a port, if none is given: the rest waits for the lookup. */
static int bind_wanted(struct tcp *tcp, convene_error *error) {
    struct endpoint *wanted = &tcp->listener.wanted;
    if (wanted->kind == ENDPOINT_NAME && wanted->port) return CONVENE_OK;
    bool loopback = tcp->host->loopback_only || wanted->kind == ENDPOINT_LOCALHOST ||
                    chose_only_loopback(&tcp->interfaces);
    int status = wanted->kind == ENDPOINT_NUMERIC
                     ? bind_first(tcp, &wanted->address, 1, wanted->port, error)
                     : bind_either_family(tcp, loopback, wanted->port, error);
    wanted->port = address_port(&tcp->listener.bound);
    return status;
}

static void add_host(struct text *text, const char *host, int port) {
    text_add(text, strchr(host, ':') ? "%s[%s]:%d" : "%s%s:%d", text->length ? "," : "", host,
             port);
}

static int advertise_setting(struct tcp *tcp, struct text *text, const char *list,
                             convene_error *error) {
    struct endpoint next;
    int status;
    while ((status = endpoint_next(&list, "advertise", &next, error)) > 0) {
        if (next.kind == ENDPOINT_ANY ||
            (next.kind == ENDPOINT_NUMERIC && address_is_wildcard(&next.address)))
            return error_set(error, CONVENE_EINVAL, "advertise: it needs a host to connect to");
        if (tcp->host->loopback_only && endpoint_is_remote(&next))
            return error_needs_key(error, "advertise", next.host);
        add_host(text, next.host, next.port > 0 ? next.port : tcp->listener.wanted.port);
    }
    if (status == CONVENE_OK && text->length >= text->capacity)
        return error_set(error, CONVENE_EINVAL, "advertise: it is longer than %d characters",
                         CONVENE_ADDRESS_MAX - 1);
    return status;
}

static int advertise_interfaces(struct tcp *tcp, struct text *text, convene_error *error) {
    struct interfaces *interfaces = &tcp->interfaces;
    int status = interfaces->all ? CONVENE_OK : interfaces_scan(interfaces, tcp->host, error);
    int port = tcp->listener.wanted.port, count = 0;
    bool v4_only = tcp->listener.bound.any.sa_family == AF_INET;
    for (int i = 0; i < interfaces->chosen && count < ADVERTISED_MAX; i++) {
        union address address = address_with_port(interfaces->all[i].address, port);
        if (address_is_loopback(&address) || (v4_only && address.any.sa_family != AF_INET))
            continue;
        char item[ADDRESS_TEXT_SIZE];
        if (text->length + 1 + strlen(address_text(&address, item)) < text->capacity)
            text_add(text, "%s%s", count++ ? "," : "", item);
    }
    if (count == 0) add_host(text, "127.0.0.1", port); /* the host has no network */
    return status;
}

static int advertise(struct tcp *tcp, convene_error *error) {
    struct listener *listener = &tcp->listener;
    struct text text = text_in(listener->address, sizeof listener->address);
    const char *setting = tcp->host->setting(tcp->host, "advertise");
    int status = setting ? advertise_setting(tcp, &text, setting, error) : CONVENE_OK;
    if (status != CONVENE_OK || text.length) return status;
    if (listener->wanted.kind == ENDPOINT_NAME)
        add_host(&text, listener->wanted.host, listener->wanted.port);
    else if (address_is_wildcard(&listener->bound))
        return advertise_interfaces(tcp, &text, error);
    else
        address_text(&listener->bound, listener->address);
    return CONVENE_OK;
}

int listener_open(struct tcp *tcp, const char *known_as, convene_error *error) {
    struct listener *listener = &tcp->listener;
    listener->watcher.ready = on_ready;
    listener->waiter.timer.fire = on_lookup;
    listener->resume.fire = on_resume;
    int status = choose_endpoint(tcp, known_as, error);
    if (status == CONVENE_OK && tcp->host->setting(tcp->host, "interface"))
        status = interfaces_scan(&tcp->interfaces, tcp->host, error);
    if (status == CONVENE_OK) status = bind_wanted(tcp, error);
    if (status != CONVENE_OK) return status;
    if (listener->wanted.kind == ENDPOINT_NAME)
        tcp_after(tcp, &listener->waiter.timer, 0);
    else
        status = start_listening(tcp, error);
    return status == CONVENE_OK ? advertise(tcp, error) : status;
}

void listener_close(struct tcp *tcp) {
    lookup_stop_waiting(tcp, &tcp->listener.waiter);
    timer_stop(&tcp->listener.resume);
    socket_close(tcp, &tcp->listener.fd);
    socket_close(tcp, &tcp->listener.claim);
}
