#include "bootstrap/pmi_connection.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <netdb.h>
#include <poll.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/util.h"

/* This bounds requests that the launcher answers on this host, without waiting for other tasks. */
enum { LOCAL_ANSWER_MS = 20000 };

static int number_in(const char *text, const char *ends) {
    size_t digits = text ? strspn(text, "0123456789") : 0;
    if (!digits || digits > 9 || !strchr(ends, text[digits])) return -1;
    return (int)strtol(text, NULL, 10);
}

int launcher_variable(const char *name, int least, int most, int *number, convene_error *error) {
    const char *text = getenv(name);
    if (!text) return error_set(error, CONVENE_EINVAL, "the launcher did not set %s", name);
    *number = number_in(text, "");
    if (*number >= least && *number <= most) return CONVENE_OK;
    char shown[48];
    error_printable(shown, sizeof shown, text, strlen(text));
    return error_set(error, CONVENE_EINVAL, "the launcher's %s is \"%s\", not from %d to %d", name,
                     shown, least, most);
}

const char *pmi_field(const struct pmi_connection *connection, const char *key) {
    size_t length = strlen(key);
    for (const char *at = connection->input; *(at += strspn(at, " ")); at += strcspn(at, " "))
        if (strncmp(at, key, length) == 0 && at[length] == '=') return at + length + 1;
    return NULL;
}

int pmi_number(const struct pmi_connection *connection, const char *key) {
    return number_in(pmi_field(connection, key), " ");
}

static int64_t now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000) + now.tv_nsec / MILLISECOND;
}

static bool await(int fd, short events, int64_t deadline) {
    struct pollfd poller = {.fd = fd, .events = events};
    for (int64_t left; (left = deadline - now_ms()) > 0;)
        if (poll(&poller, 1, (int)left) > 0) return true;
    return false;
}

int pmi_send(const struct pmi_connection *connection, const char *request, convene_error *error) {
    char line[PMI_REQUEST_MAX];
    size_t size = (size_t)snprintf(line, sizeof line, "%s\n", request);
    ssize_t sent = -1;
    errno = EMSGSIZE;
    if (size < sizeof line) {
        /* The send cannot block, since a request is sent only after the previous reply. */
        do sent = send(connection->fd, line, size, MSG_NOSIGNAL | MSG_DONTWAIT);
        while (sent < 0 && errno == EINTR);
    }
    if (sent == (ssize_t)size) return CONVENE_OK;
    if (sent < 0 && errno == EPIPE)
        return error_set(error, CONVENE_ESYSTEM,
                         "the launcher has closed the PMI connection; it serves one program for "
                         "each task");
    return error_set_errno(error, CONVENE_ESYSTEM, sent < 0 ? errno : ENOBUFS,
                           "cannot write to the launcher's PMI connection");
}

static int check_reply(const struct pmi_connection *connection, const char *reply,
                       convene_error *error) {
    const char *command = pmi_field(connection, "cmd");
    if (!command || strcspn(command, " ") != strlen(reply) ||
        strncmp(command, reply, strlen(reply)) != 0)
        return error_set(error, CONVENE_EPROTOCOL,
                         "the launcher's PMI server sent something else than %s", reply);
    if (pmi_field(connection, "rc") && pmi_number(connection, "rc") != 0)
        return error_set(error, CONVENE_EREFUSED,
                         "the launcher's PMI server reported a failure in %s", reply);
    return CONVENE_OK;
}

int pmi_receive(struct pmi_connection *connection, const char *reply, int milliseconds,
                convene_error *error) {
    int64_t deadline = now_ms() + milliseconds;
    char *input = connection->input, *end;
    connection->size -= connection->length;
    memmove(input, input + connection->length, connection->size);
    connection->length = 0;
    while (!(end = memchr(input, '\n', connection->size))) {
        size_t room = sizeof connection->input - connection->size;
        if (!room)
            return error_set(error, CONVENE_EPROTOCOL, "the launcher's PMI reply is too long");
        ssize_t got = recv(connection->fd, input + connection->size, room, MSG_DONTWAIT);
        if (got == 0 || (got < 0 && errno == ECONNRESET))
            return error_set(error, CONVENE_ESYSTEM,
                             "the launcher closed the PMI connection instead of sending %s", reply);
        if (got < 0 && errno != EINTR && errno != EAGAIN)
            return error_set_errno(error, CONVENE_ESYSTEM, errno, "cannot read from PMI");
        if (got < 0 && errno == EAGAIN && !await(connection->fd, POLLIN, deadline))
            return error_set(error, CONVENE_EPENDING, "the launcher did not send %s", reply);
        connection->size += (size_t)MAX(got, 0);
    }
    *end = '\0';
    connection->length = (size_t)(end - input) + 1;
    return check_reply(connection, reply, error);
}

static int expect(struct pmi_connection *connection, const char *reply, convene_error *error) {
    int status = pmi_receive(connection, reply, LOCAL_ANSWER_MS, error);
    if (status != CONVENE_EPENDING) return status;
    if (error) error->status = CONVENE_ETIMEDOUT;
    return CONVENE_ETIMEDOUT;
}

int pmi_ask(struct pmi_connection *connection, const char *reply, convene_error *error,
            const char *format, ...) {
    char request[PMI_REQUEST_MAX];
    va_list args;
    va_start(args, format);
    vsnprintf(request, sizeof request, format, args);
    va_end(args);
    int status = pmi_send(connection, request, error);
    return status == CONVENE_OK ? expect(connection, reply, error) : status;
}

/* Returns a socket of this process that is connected to one of the addresses, or -1. */
static int find_connected(const struct addrinfo *addresses) {
    DIR *folder = opendir("/proc/self/fd");
    int found = -1;
    for (const struct dirent *entry; folder && found < 0 && (entry = readdir(folder));) {
        struct sockaddr_storage peer;
        socklen_t size = sizeof peer;
        int fd = number_in(entry->d_name, "");
        if (fd < 0 || getpeername(fd, (struct sockaddr *)&peer, &size) != 0) continue;
        for (const struct addrinfo *each = addresses; each; each = each->ai_next)
            if (each->ai_addrlen == size && memcmp(each->ai_addr, &peer, size) == 0) found = fd;
    }
    if (folder) closedir(folder);
    return found;
}

/* Returns a descriptor, or a negated errno value. */
static int connect_to(const struct addrinfo *address) {
    int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0) return -errno;
    int cause = connect(fd, address->ai_addr, address->ai_addrlen) ? errno : 0;
    if (cause == EINPROGRESS || cause == EINTR) {
        cause = ETIMEDOUT;
        if (await(fd, POLLOUT, now_ms() + LOCAL_ANSWER_MS))
            getsockopt(fd, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){sizeof cause});
    }
    if (cause) close(fd);
    return cause ? -cause : fd;
}

/* Uses MPI's connection if there is one. The launcher keeps only one for each task, so a second
 * would cut MPI off. */
static int connect_to_port(struct pmi_connection *connection, convene_error *error) {
    const char *given = getenv("PMI_PORT");
    char name[NI_MAXHOST];
    error_printable(name, sizeof name, given, given ? strlen(given) : 0);
    char *port = strrchr(name, ':');
    if (!port) return error_set(error, CONVENE_EINVAL, "PMI_PORT is \"%s\", not host:port", name);
    *port++ = '\0';
    struct addrinfo *addresses, hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    int cause = getaddrinfo(name, port, &hints, &addresses);
    if (cause)
        return error_set(error, CONVENE_ESYSTEM, "PMI_PORT %s:%s: %s", name, port,
                         gai_strerror(cause));
    int fd = find_connected(addresses);
    connection->is_own = fd < 0;
    for (const struct addrinfo *each = addresses; each && fd < 0; each = each->ai_next)
        fd = connect_to(each);
    freeaddrinfo(addresses);
    connection->fd = fd;
    if (fd >= 0) return CONVENE_OK;
    return error_set_errno(error, CONVENE_ESYSTEM, -fd, "PMI_PORT %s:%s", name, port);
}

void pmi_disconnect(struct pmi_connection *connection) {
    if (connection->is_own) close(connection->fd);
    connection->fd = -1;
}

static int introduce(struct pmi_connection *connection, int *rank, int *size,
                     convene_error *error) {
    int id = 0;
    *connection = (struct pmi_connection){0};
    int status = launcher_variable("PMI_ID", 0, INT_MAX, &id, error);
    if (status == CONVENE_OK) status = connect_to_port(connection, error);
    if (status != CONVENE_OK) return status;
    status = pmi_ask(connection, "initack", error, "cmd=initack pmiid=%d", id);
    *rank = *size = -1;
    for (int i = 0; i < 3 && status == CONVENE_OK; i++) {
        status = expect(connection, "set", error);
        if (status != CONVENE_OK) break;
        *rank = MAX(*rank, pmi_number(connection, "rank"));
        *size = MAX(*size, pmi_number(connection, "size"));
    }
    if (status == CONVENE_OK && (*rank < 0 || *rank >= *size || *size > CONVENE_MEMBERS_MAX))
        status = error_set(error, CONVENE_EPROTOCOL, "the launcher at PMI_PORT says rank %d of %d",
                           *rank, *size);
    if (status != CONVENE_OK) pmi_disconnect(connection);
    return status;
}

bool pmi_is_by_port(void) { return getenv("PMI_PORT") && !getenv("PMI_FD"); }

/* Finalizes before it disconnects, or the launcher would end the job. */
static int ask_place(int *rank, int *size, convene_error *error) {
    struct pmi_connection connection;
    int status = introduce(&connection, rank, size, error);
    if (status != CONVENE_OK || !connection.is_own) return status;
    status = pmi_ask(&connection, "response_to_init", error, PMI_INIT);
    if (status == CONVENE_OK) status = pmi_ask(&connection, "finalize_ack", error, "cmd=finalize");
    pmi_disconnect(&connection);
    return status;
}

/* The answer is kept, since the connection may be in a barrier when a second context asks. */
int pmi_ask_place(int *rank, int *size, convene_error *error) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static int known_rank, known_size;
    pthread_mutex_lock(&lock);
    int status = known_size ? CONVENE_OK : ask_place(&known_rank, &known_size, error);
    if (status != CONVENE_OK) known_size = 0;
    *rank = known_rank;
    *size = known_size;
    pthread_mutex_unlock(&lock);
    return status;
}

pid_t pmi_server_process(void) {
    struct ucred peer;
    int fd = number_in(getenv("PMI_FD"), "");
    bool is_known =
        fd >= 0 && getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0;
    return is_known ? peer.pid : 0;
}

/* Returns 0 if the descriptor is not a socket. */
static ino_t inode_of(int fd) {
    struct stat facts;
    return fstat(fd, &facts) == 0 && S_ISSOCK(facts.st_mode) ? facts.st_ino : 0;
}

bool pmi_is_open(const struct pmi_connection *connection) {
    return inode_of(connection->fd) == connection->inode;
}

int pmi_connect(struct pmi_connection *connection, convene_error *error) {
    int rank, size;
    *connection = (struct pmi_connection){0};
    int status = pmi_is_by_port() ? introduce(connection, &rank, &size, error)
                                  : launcher_variable("PMI_FD", 0, INT_MAX, &connection->fd, error);
    if (status != CONVENE_OK || (connection->inode = inode_of(connection->fd))) return status;
    return error_set(error, CONVENE_EINVAL,
                     "PMI_FD is %d, which is no open socket; a wrapper may have closed it",
                     connection->fd);
}
