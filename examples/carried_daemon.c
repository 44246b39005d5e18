/* A daemon with messaging of its own, Unix datagrams, lets that carry convene's messages.
 *
 *     for rank in 0 1 2; do carried_daemon /tmp/folder $rank 3 & done
 *
 * Settings may follow: with transport=tcp the data moves to TCP once that connects. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <convene.h>
#include <convene/carrier.h>
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

struct daemon {
    const char *folder; /* has a socket for each rank; its permissions keep other users out */
    int socket;
    convene_carrier *carrier;
    convene_context *context;
};

static void die(const char *what, const char *why) {
    fprintf(stderr, "carried_daemon: %s: %s\n", what, why);
    exit(1);
}

static struct sockaddr_un address_of(const struct daemon *daemon, int rank) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int length = snprintf(address.sun_path, sizeof address.sun_path, "%s/%d", daemon->folder, rank);
    if (length >= (int)sizeof address.sun_path) die(daemon->folder, "the name is too long");
    return address;
}

/* If a peer has not started yet or its queue is full, convene tries again later. */
static void carry(int rank, const void *data, size_t size, convene_parcel *parcel, void *arg) {
    struct daemon *daemon = arg;
    struct sockaddr_un to = address_of(daemon, rank);
    int status = CONVENE_OK;
    if (sendto(daemon->socket, data, size, 0, (struct sockaddr *)&to, sizeof to) < 0)
        status = errno == ECONNREFUSED ? CONVENE_EREFUSED : CONVENE_ESYSTEM;
    convene_carrier_done(parcel, status);
}

static void receive(struct daemon *daemon) {
    static char message[CONVENE_CARRIER_LIMIT_DEFAULT];
    struct sockaddr_un from = {0};
    socklen_t length = sizeof from - 1;
    ssize_t size =
        recvfrom(daemon->socket, message, sizeof message, 0, (struct sockaddr *)&from, &length);
    const char *name = strrchr(from.sun_path, '/');
    if (size >= 0 && name)
        convene_carrier_deliver(daemon->carrier, atoi(name + 1), message, (size_t)size);
}

/* The daemon runs its own loop, since nobody would read the socket during convene_wait. */
static void run_until_ended(struct daemon *daemon, convene_op *op) {
    while (convene_op_status(op) == CONVENE_EPENDING) {
        struct pollfd fds[] = {{daemon->socket, POLLIN, 0},
                               {convene_fd(daemon->context), POLLIN, 0}};
        poll(fds, 2, convene_poll_timeout(daemon->context));
        if (fds[0].revents) receive(daemon);
        convene_progress(daemon->context);
    }
}

static void join(struct daemon *daemon, const char *rank, const char *size, char **settings) {
    convene_error error;
    convene_config *config = convene_config_new();
    daemon->carrier = convene_carrier_new(carry, daemon);
    if (!config || convene_config_set_carrier(config, daemon->carrier) != CONVENE_OK)
        die("cannot begin", "out of memory");
    if (convene_config_set(config, "rank", rank, &error) != CONVENE_OK ||
        convene_config_set(config, "size", size, &error) != CONVENE_OK)
        die("wrong argument", error.text);
    for (; *settings; settings++) {
        const char *key = strsep(settings, "=");
        if (convene_config_set(config, key, *settings ? *settings : "", &error) != CONVENE_OK)
            die("wrong setting", error.text);
    }
    if (convene_open(config, &daemon->context, &error) != CONVENE_OK)
        die("cannot join", error.text);
    convene_config_free(config);
}

static int exchange_pids(struct daemon *daemon) {
    convene_group *world = convene_world(daemon->context);
    long pid = getpid();
    convene_op *op;
    if (convene_allgather(world, &pid, sizeof pid, &op) != CONVENE_OK)
        die("allgather", convene_last_error(daemon->context));
    run_until_ended(daemon, op);
    int status = convene_op_status(op);
    if (status == CONVENE_OK) {
        printf("daemon %d sees", convene_rank(world));
        for (int rank = 0; rank < convene_size(world); rank++)
            printf(" %ld", *(const long *)convene_result(op, rank, NULL));
        printf("\n");
    } else {
        fprintf(stderr, "carried_daemon: %s\n", convene_op_message(op));
    }
    convene_op_free(op);
    return status;
}

int main(int argc, char **argv) {
    if (argc < 4) die("usage", "carried_daemon FOLDER RANK SIZE [KEY=VALUE...]");
    struct daemon daemon = {.folder = argv[1]};
    join(&daemon, argv[2], argv[3], argv + 4);
    struct sockaddr_un own = address_of(&daemon, convene_rank(convene_world(daemon.context)));
    daemon.socket = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    unlink(own.sun_path);
    if (bind(daemon.socket, (struct sockaddr *)&own, sizeof own) != 0)
        die(own.sun_path, strerror(errno));

    int status = exchange_pids(&daemon);

    /* Leaving needs the loop too, so the shutdown comes before the close. */
    convene_op *goodbye;
    if (convene_shutdown(daemon.context, &goodbye) == CONVENE_OK) {
        run_until_ended(&daemon, goodbye);
        convene_op_free(goodbye);
    }
    convene_close(daemon.context);
    convene_carrier_free(daemon.carrier);
    close(daemon.socket); /* the socket's file stays, so later senders are refused */
    return status != CONVENE_OK;
}
