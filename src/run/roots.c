#include "run/roots.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/port_range.h"

enum { PORT_SIZE = 8 };

/* A socket that is bound but never listens keeps the port from everyone who asks for a free one,
 * while rank 0 can bind it by number, as often as it likes. */
static int bind_port(void *bound, int port) {
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } address = {.v6 = {.sin6_family = AF_INET6, .sin6_port = htons((uint16_t)port)}};
    int fd = socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd >= 0) {
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    } else {
        address.any.sa_family = AF_INET;
        fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    }
    socklen_t size = sizeof address;
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
        bind(fd, &address.any, size) != 0 || getsockname(fd, &address.any, &size) != 0) {
        int number = errno;
        if (fd >= 0) close(fd);
        return number;
    }
    snprintf(bound, PORT_SIZE, "%u", ntohs(address.v4.sin_port));
    return 0;
}

static int reserve_port(char port[PORT_SIZE], convene_error *error) {
    const char *ports = getenv("CONVENE_PORTS");
    struct port_range range;
    if (!ports || !*ports) {
        int number = bind_port(port, 0);
        return number ? error_set_errno(error, CONVENE_ESYSTEM, number, "cannot reserve a port")
                      : CONVENE_OK;
    }
    if (!port_range_parse(ports, &range))
        return error_set(error, CONVENE_EINVAL, "CONVENE_PORTS is no range such as 20000-20099");
    if (port_range_take(range, 0, bind_port, port) >= 0) return CONVENE_OK;
    return error_set_errno(error, CONVENE_ESYSTEM, errno, "cannot reserve one of the ports %s",
                           ports);
}

static int resolve_nothing(int rank, char *address, size_t capacity, void *arg) {
    (void)rank, (void)address, (void)capacity, (void)arg;
    return CONVENE_ENOTFOUND;
}

/* A host's name may be an alias that only ssh or Slurm knows. So this opens a context on the port
 * just to learn which addresses it would give its peers, and uses those as the root. */
static int list_addresses(const char *port, char *root, convene_error *error) {
    char *key = random_hex(32); /* a random key keeps everybody out */
    const struct setting settings[] = {{"size", "1"},
                                       {"key", key},
                                       {"listen", port},
                                       {"interface", getenv("CONVENE_INTERFACE")},
                                       {0}};
    convene_config *config = must(convene_config_new());
    convene_config_set_resolver(config, resolve_nothing, NULL);
    convene_context *context;
    int status = open_member(config, settings, &context, error);
    free(key);
    if (status != CONVENE_OK) return status;
    snprintf(root, CONVENE_ADDRESS_MAX, "%s", convene_address(context));
    convene_close(context);
    return CONVENE_OK;
}

static int reserve(const struct job *job, char *root, convene_error *error) {
    char port[PORT_SIZE];
    const char *host = job->root_host;
    int status = reserve_port(port, error);
    if (status != CONVENE_OK) return status;
    if (!*host) return list_addresses(port, root, error);
    snprintf(root, CONVENE_ADDRESS_MAX, strchr(host, ':') && *host != '[' ? "[%s]:%s" : "%s:%s",
             host, port);
    return CONVENE_OK;
}

int roots_reserve(struct roots *roots, const struct job *job, convene_error *error) {
    int status = reserve(job, roots->tasks, error);
    if (status == CONVENE_OK) status = reserve(job, roots->torch, error);
    return status == CONVENE_OK ? reserve(job, roots->daemons, error) : status;
}
