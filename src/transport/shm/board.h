/* A board is the segment on which one group, all of it on one host, runs collectives directly.
 *
 *   header | a sleep word for each member | a seat for each | BOARD_ROWS rows of a slot for each |
 *   CELL_ROWS rows of a cell for each | an arena for each
 *
 * A small block takes a cell if one is free. The arenas lie far apart, so reading a block from each
 * would miss the TLB as often as there are members.
 *
 * Every word has one writer and nothing is locked, so a member that stops at any instruction leaves
 * the others a consistent board on which its part is missing. Collective number n uses row
 * n % BOARD_ROWS. A member writes a slot or a block again only when every seat says that its member
 * has finished with it. What is read from the board is checked before it is used as a size or a
 * place. Ranks are the group's. */
#ifndef TRANSPORT_SHM_BOARD_H
#define TRANSPORT_SHM_BOARD_H

#include <stdatomic.h>

#include "base/pool.h"
#include "transport/shm/arena.h"
#include "transport/shm/segment.h"

enum {
    BOARD_MEMBERS_MAX = 1024,
    BOARD_ROWS = 16,
    CELL_ROWS = 16,
    CELL_SIZE = 2048,
    KEPT_MAX = 15,
    SIGNATURE_SIZE = 24,
    INLINE_MAX = 24
};

/* These stand for the first number that runs on a board, before it is agreed and if none will. */
#define FIRST_UNDECIDED UINT64_C(0)
#define FIRST_NEVER UINT64_MAX

typedef _Atomic uint64_t shared_word;

/* Only rank 0 writes the header. */
struct board_header {
    _Alignas(LINE) shared_word first;
};

struct seat {
    /* Its member reads no slot of a lower number any more, and no such block unless it is kept. */
    _Alignas(2 * LINE) shared_word finished;
    shared_word kept[KEPT_MAX]; /* are the numbers whose results point into the arenas, or 0 */

    shared_word cpu; /* is 1 + the processor where its member last waited */

    /* These are written once, and `started` last. */
    shared_word doorbell;
    shared_word pid, pid_namespace, loans, secret; /* see pull.h */
    shared_word started; /* is 1 + how many collectives its member ran without the board */
};

/* A slot has this size if its block found no room, so that the collective has to go by messages. */
#define SIZE_NO_ROOM UINT64_MAX

/* `stamp` is written last. After that only `steps` changes. */
struct slot_on_board {
    _Alignas(LINE) shared_word stamp; /* the collective's number */
    unsigned char signature[SIGNATURE_SIZE];
    shared_word size;
    union {
        unsigned char bytes[INLINE_MAX];
        struct {
            shared_word offset; /* is in its member's arena, or past its size in its cells */
            shared_word steps;  /* see stream.c */
            shared_word loan;   /* the block's address in its member's own memory, or 0 */
        };
    };
};

/* A wait ends when a rank changes a word, or on one of these. */
enum { BY_LAST_POST = BOARD_MEMBERS_MAX, BY_ANYONE };

/* Nothing can move while `word` holds `value`. Without a word, something can. */
struct obstacle {
    const shared_word *word;
    uint64_t value;
    int by;
};

struct board {
    struct pool *pool;
    int references; /* has one for its owner, and one for each operation */
    int rank, members;
    shared_word first; /* is a private copy of the header's, once this member has learned it */

    struct segment segment;
    struct board_header *header;
    _Atomic uint32_t *sleepers;
    struct seat *seats;
    struct slot_on_board *slots;
    unsigned char *cells;
    size_t arenas, arena_size; /* where they start in the segment, and the size of each */

    struct board_op *pending;       /* in the order of their numbers */
    uint64_t next;                  /* is one more than the latest number that began */
    uint64_t all_finished;          /* is the least `finished` when the seats were last read */
    uint64_t occupants[BOARD_ROWS]; /* the numbers in this member's slots */
    unsigned kept;                  /* a bit for each entry of the seat that is in use */
    struct arena arena, own_cells;
    size_t backed; /* is how much of the arena has pages */
    struct board_budget *budget;

    uint64_t secret, loans[BOARD_ROWS];
    bool cannot_pull;
    const struct loop *loop;         /* its clock times the reading; it may be NULL */
    uint32_t choices;                /* counts the choices between pulling and the window */
    uint64_t pull_cost, window_cost; /* are nanoseconds for reading a MiB, or 0 until known */

    int doorbell; /* is -1 once the board is closed */
    bool is_asleep, owes_rings;
    uint32_t naps;
    uint32_t rung[]; /* each member's sleep word when this one last woke it */
};

/* Rank 0 creates the segment. The others pass its descriptor, which the board then owns. */
int board_open(struct pool *pool, struct board_budget *budget, int rank, int members, int fd,
               struct board **opened, convene_error *error);
/* This member takes no further part. The results that it has kept stay valid. */
void board_close(struct board *board);
void board_unref(struct board *board);

/* These agree on the first number. Each member takes its seat, and holds its later collectives back
 * until it learns what rank 0 has decided. */
void board_take_seat(struct board *board, uint64_t started);
bool board_is_seated(const struct board *board, int rank);
/* Rank 0 decides on the first number that nobody has started if all are seated, and else on
 * FIRST_NEVER. */
void board_decide(struct board *board);
/* The others call this once rank 0 has decided or is gone. */
void board_learn(struct board *board);

static inline uint64_t word_load(const shared_word *word) {
    return atomic_load_explicit(word, memory_order_acquire);
}

static inline void word_store(shared_word *word, uint64_t value) {
    atomic_store_explicit(word, value, memory_order_release);
}

static inline struct slot_on_board *board_row(const struct board *board, uint64_t number) {
    return board->slots + number % BOARD_ROWS * (size_t)board->members;
}

/* Returns NULL unless the range lies in that member's arena or cell, and starts on a cache line. */
static inline unsigned char *board_block(const struct board *board, int rank, uint64_t offset,
                                         uint64_t size) {
    uint64_t cell = (offset - board->arena_size) / CELL_SIZE;
    if (cell < CELL_ROWS && offset % CELL_SIZE == 0 && size <= CELL_SIZE)
        return board->cells + (cell * (size_t)board->members + (size_t)rank) * CELL_SIZE;
    if (offset % LINE || offset > board->arena_size || size > board->arena_size - offset)
        return NULL;
    return board->segment.base + board->arenas + (size_t)rank * board->arena_size + offset;
}

static inline bool obstacle_stands(const struct obstacle *obstacle) {
    return obstacle->word && word_load(obstacle->word) == obstacle->value;
}

/* Tells whether every member has finished that number. If not, `obstacle` names one that has
 * not. */
bool board_all_finished(struct board *board, uint64_t number, struct obstacle *obstacle);

enum room { ROOM_FOUND, ROOM_LATER, ROOM_NONE };
/* Finds room for a block in this member's arena. Room may come later, when `obstacle` moves on.
 * There is none if the block is too large, or kept results fill the arena. */
enum room board_find_room(struct board *board, uint64_t number, size_t size, size_t *offset,
                          struct obstacle *obstacle);

/* Protects that number's blocks beyond `finished`. Returns an entry, or -1 if none is free. */
int board_keep(struct board *board, uint64_t number);
void board_let_go(struct board *board, int entry);

/* These are in sleep.c. A member that sleeps says so, and then looks at its obstacles again. One
 * that changes a word then looks for sleepers. A fence separates the two steps on both sides, so no
 * wake-up is lost. */
void board_announce_sleep(struct board *board, int by);
/* Tells whether another member was last seen on this processor, and so may need it to go on. */
bool board_shares_cpu(struct board *board);
void board_wake_up(struct board *board);
void board_ring(struct board *board, bool was_last_post);

#endif
