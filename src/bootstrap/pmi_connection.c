#include "bootstrap/pmi_connection.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <netdb.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/util.h"

/* For what the launcher answers on this host, without waiting for any other task. */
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

int pmi_send(const struct pmi_connection *connection, convene_error *error, const char *format,
             ...) {
    char line[PMI_REQUEST_MAX];
    va_list args;
    va_start(args, format);
    size_t size = (size_t)vsnprintf(line, sizeof line, format, args) + 1;
    va_end(args);
    ssize_t sent = -1;
    errno = EMSGSIZE;
    if (size < sizeof line) {
        line[size - 1] = '\n';
        /* The socket is empty, as requests take turns with replies. */
        do sent = send(connection->fd, line, size, MSG_NOSIGNAL | MSG_DONTWAIT);
        while (sent < 0 && errno == EINTR);
    }
    explicit_bzero(line, sizeof line);
    if (sent == (ssize_t)size) return CONVENE_OK;
    return error_set_errno(error, CONVENE_ESYSTEM, sent < 0 ? errno : ENOBUFS,
                           "cannot write to the launcher's PMI connection");
}

/* No part of the line is quoted, as it may hold the key. */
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

static int refuse_second_owner(convene_error *error) {
    return error_set(error, CONVENE_EINVAL,
                     "the one PMI connection of this process was taken by another context or by "
                     "MPI_Init; set root or peers for this one");
}

static bool is_connected_to(const struct addrinfo *addresses) {
    DIR *folder = opendir("/proc/self/fd");
    bool found = false;
    for (const struct dirent *entry; folder && !found && (entry = readdir(folder));) {
        struct sockaddr_storage peer;
        socklen_t size = sizeof peer;
        int fd = number_in(entry->d_name, "");
        if (fd < 0 || getpeername(fd, (struct sockaddr *)&peer, &size) != 0) continue;
        for (const struct addrinfo *each = addresses; each; each = each->ai_next)
            found |= each->ai_addrlen == size && memcmp(each->ai_addr, &peer, size) == 0;
    }
    if (folder) closedir(folder);
    return found;
}

/* A descriptor, or minus an errno value. */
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

static int connect_to_port(int *fd, convene_error *error) {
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
    bool taken = is_connected_to(addresses);
    *fd = -1;
    for (const struct addrinfo *each = addresses; each && !taken && *fd < 0; each = each->ai_next)
        *fd = connect_to(each);
    freeaddrinfo(addresses);
    if (taken) return refuse_second_owner(error);
    if (*fd >= 0) return CONVENE_OK;
    return error_set_errno(error, CONVENE_ESYSTEM, -*fd, "PMI_PORT %s:%s", name, port);
}

static int introduce(struct pmi_connection *connection, int *rank, int *size,
                     convene_error *error) {
    int id = 0;
    *connection = (struct pmi_connection){0};
    int status = launcher_variable("PMI_ID", 0, INT_MAX, &id, error);
    if (status == CONVENE_OK) status = connect_to_port(&connection->fd, error);
    if (status != CONVENE_OK) return status;
    status = pmi_send(connection, error, "cmd=initack pmiid=%d", id);
    if (status == CONVENE_OK) status = expect(connection, "initack", error);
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
    if (status != CONVENE_OK) close(connection->fd);
    return status;
}

bool pmi_is_by_port(void) { return getenv("PMI_PORT") && !getenv("PMI_FD"); }

/* To hang up without finalize would end the job. */
int pmi_ask_place(int *rank, int *size, convene_error *error) {
    struct pmi_connection connection;
    int status = introduce(&connection, rank, size, error);
    if (status != CONVENE_OK) return status;
    status = pmi_send(&connection, error, PMI_INIT);
    if (status == CONVENE_OK) status = expect(&connection, "response_to_init", error);
    if (status == CONVENE_OK) status = pmi_send(&connection, error, "cmd=finalize");
    if (status == CONVENE_OK) status = expect(&connection, "finalize_ack", error);
    close(connection.fd);
    return status;
}

/* A descriptor that came through exec is not close-on-exec until someone takes it. */
int pmi_claim(struct pmi_connection *connection, convene_error *error) {
    int rank, size;
    if (pmi_is_by_port()) return introduce(connection, &rank, &size, error);
    *connection = (struct pmi_connection){0};
    int status = launcher_variable("PMI_FD", 0, INT_MAX, &connection->fd, error);
    if (status != CONVENE_OK) return status;
    struct stat facts;
    if (fstat(connection->fd, &facts) != 0 || !S_ISSOCK(facts.st_mode))
        return error_set(error, CONVENE_EINVAL,
                         "PMI_FD is %d, which is no open socket; a wrapper or MPI_Finalize may "
                         "have closed it",
                         connection->fd);
    if (fcntl(connection->fd, F_GETFD) & FD_CLOEXEC) return refuse_second_owner(error);
    fcntl(connection->fd, F_SETFD, FD_CLOEXEC);
    return CONVENE_OK;
}
