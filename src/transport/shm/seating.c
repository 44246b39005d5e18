#include "transport/shm/seating.h"

#include <errno.h>
#include <unistd.h>

#include "transport/shm/local.h"

static void drop_socket(struct seating *seating, int *socket) {
    if (*socket < 0) return;
    loop_watch(seating->loop, *socket, 0, NULL, NULL, NULL);
    local_hang_up(*socket);
    *socket = -1;
}

void seating_stop(struct seating *seating) {
    if (!seating->sockets) return;
    if (seating->board) (seating->rank == 0 ? board_decide : board_learn)(seating->board);
    while (seating->socket_count > 0)
        drop_socket(seating, &seating->sockets[--seating->socket_count]);
    pool_free(seating->sockets);
    seating->sockets = NULL;
}

static void end(struct seating *seating, const convene_error *error) {
    seating_stop(seating);
    seating->owner->on_end(seating->arg, error);
}

/* Takes ownership of the descriptor, or fails with errno if it is -1. */
static int add_socket(struct seating *seating, int fd, loop_ready_fn *ready, convene_error *error) {
    if (fd < 0) return error_set_errno(error, CONVENE_ESYSTEM, errno, "cannot use a Unix socket");
    int *socket = &seating->sockets[seating->socket_count++];
    *socket = fd;
    int status = loop_watch(seating->loop, fd, CONVENE_READABLE, ready, seating, socket);
    return status == CONVENE_OK ? status : error_set(error, status, "cannot watch a Unix socket");
}

static int open_board(struct seating *seating, int fd, convene_error *error) {
    int status = board_open(seating->loop->pool, seating->budget, seating->rank, seating->members,
                            fd, &seating->board, error);
    if (status != CONVENE_OK) return status;
    seating->board->loop = seating->loop;
    uint64_t started;
    status = seating->owner->on_board(seating->arg, seating->board, &started);
    if (status != CONVENE_OK) return error_set(error, status, "%s", convene_strerror(status));
    board_take_seat(seating->board, started);
    return CONVENE_OK;
}

static bool would_block(ssize_t size) { return size < 0 && (errno == EAGAIN || errno == EINTR); }

/* A member sends the token, and later one byte to say that it is seated. */
static void on_member(void *owner, void *socket, unsigned events) {
    (void)events;
    struct seating *seating = owner;
    convene_error error;
    uint64_t token = 0;
    int fd = *(int *)socket;
    ssize_t size = local_receive(fd, &token, sizeof token, NULL);
    if (would_block(size)) return;
    if (size == 1) {
        while (seating->seated < seating->members &&
               board_is_seated(seating->board, seating->seated))
            seating->seated++;
        if (seating->seated == seating->members) end(seating, NULL);
    } else if (size != sizeof token || token != seating->token) {
        drop_socket(seating, socket);
    } else if (!local_send(fd, "", 1, seating->board->segment.fd)) {
        error_set_errno(&error, CONVENE_ESYSTEM, errno, "cannot pass shared memory");
        end(seating, &error);
    }
}

static void on_listener(void *owner, void *socket, unsigned events) {
    (void)events;
    struct seating *seating = owner;
    convene_error error;
    int fd = local_accept(&seating->users, *(int *)socket);
    if (would_block(fd) || (fd < 0 && errno == EACCES)) return;
    if (fd >= 0 && seating->socket_count == seating->members)
        close(fd);
    else if (add_socket(seating, fd, on_member, &error) != CONVENE_OK)
        end(seating, &error);
}

static void on_rank_0(void *owner, void *socket, unsigned events) {
    (void)events;
    struct seating *seating = owner;
    convene_error error;
    char byte;
    int passed = -1, fd = *(int *)socket;
    ssize_t size = local_receive(fd, &byte, 1, seating->board ? NULL : &passed);
    if (would_block(size)) return;
    if (size <= 0 && passed < 0) {
        end(seating, NULL);
    } else if (!seating->board) {
        int status = passed < 0 ? error_set(&error, CONVENE_ESYSTEM, "out of file descriptors")
                                : open_board(seating, passed, &error);
        if (status == CONVENE_OK)
            local_send(fd, "", 1, -1); /* if it fails, the socket has ended */
        else
            end(seating, &error);
    }
}

static int prepare(struct seating *seating, int sockets, convene_error *error) {
    seating->board = NULL;
    seating->seated = 0;
    seating->sockets = pool_alloc(seating->loop->pool, (size_t)sockets * sizeof *seating->sockets);
    return seating->sockets ? CONVENE_OK : error_no_memory(error);
}

int seating_invite(struct seating *seating, struct invitation *invitation, convene_error *error) {
    invitation->token = seating->token = local_random();
    int status = prepare(seating, seating->members, error);
    if (status == CONVENE_OK)
        status = add_socket(seating, local_listen(&invitation->name), on_listener, error);
    if (status == CONVENE_OK) status = open_board(seating, -1, error);
    if (status != CONVENE_OK) seating_stop(seating);
    return status;
}

int seating_accept(struct seating *seating, const struct invitation *invitation,
                   convene_error *error) {
    int status = prepare(seating, 1, error);
    if (status == CONVENE_OK)
        status =
            add_socket(seating, local_connect(&seating->users, invitation->name), on_rank_0, error);
    /* If this fails, the socket has ended. */
    if (status == CONVENE_OK)
        local_send(*seating->sockets, &invitation->token, sizeof invitation->token, -1);
    else
        seating_stop(seating);
    return status;
}
