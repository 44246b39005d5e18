/* The seating lets the members of a group map one board.
 *
 * Rank 0 opens the board, listens, and sends the others an invitation by other means. Each
 * connects, shows the invitation's token, gets the segment, takes its seat and says so. Rank 0 then
 * writes its decision on the board and hangs up, and the others read the decision when their socket
 * ends. So all learn the same, also if rank 0 dies at any point. */
#ifndef TRANSPORT_SHM_SEATING_H
#define TRANSPORT_SHM_SEATING_H

#include "base/loop.h"
#include "base/user.h"
#include "transport/shm/board.h"

struct invitation {
    uint64_t name, token;
};

struct seating_owner {
    /* Reports that the board is open. Unless this fails, the member takes its seat, and has
     * `started` collectives behind it. */
    int (*on_board)(void *arg, struct board *board, uint64_t *started);
    /* Reports that the board's first number is known, or with an error that there is no board. It
     * is the last call. */
    void (*on_end)(void *arg, const convene_error *error);
};

struct seating {
    struct loop *loop;
    const struct seating_owner *owner;
    void *arg;
    struct board_budget *budget;
    int rank, members;

    struct board *board; /* the owner closes it */
    uint64_t token;
    int seated;
    int socket_count; /* is 0 unless the seating is under way */
    int *sockets;     /* on rank 0 the listener comes first; one that has ended is -1 */
    struct user_cache users;
};

/* The caller sets the fields up to `members`. Neither calls on_end. */
int seating_invite(struct seating *seating, struct invitation *invitation, convene_error *error);
int seating_accept(struct seating *seating, const struct invitation *invitation,
                   convene_error *error);
/* Ends the seating without calling the owner. Rank 0 decides by who is seated now. */
void seating_stop(struct seating *seating);

#endif
