/* Lets a member sleep on a board, and wakes those who do. A sleep word is 0 while its member is
 * awake. Otherwise it holds a count of the member's sleeps, so that each is ended once, and says
 * who can end it. */
#include <sched.h>

#include "transport/shm/board.h"
#include "transport/shm/local.h"

enum { BY_BITS = 11, BY_MASK = (1 << BY_BITS) - 1 };

void board_announce_sleep(struct board *board, int by) {
    uint32_t word = ++board->naps << BY_BITS | (uint32_t)(by + 1);
    atomic_store_explicit(&board->sleepers[board->rank], word, memory_order_relaxed);
    board->is_asleep = true;
    atomic_thread_fence(memory_order_seq_cst);
}

bool board_shares_cpu(struct board *board) {
    uint64_t cpu = (uint64_t)sched_getcpu() + 1;
    shared_word *own = &board->seats[board->rank].cpu;
    if (word_load(own) != cpu) word_store(own, cpu);
    for (int rank = 0; rank < board->members; rank++)
        if (rank != board->rank && word_load(&board->seats[rank].cpu) == cpu) return true;
    return false;
}

void board_wake_up(struct board *board) {
    if (!board->is_asleep) return;
    board->is_asleep = false;
    atomic_store_explicit(&board->sleepers[board->rank], 0, memory_order_relaxed);
}

void board_ring(struct board *board, bool was_last_post) {
    was_last_post |= board->owes_rings;
    board->owes_rings = false;
    atomic_thread_fence(memory_order_seq_cst);
    for (int rank = 0; rank < board->members; rank++) {
        uint32_t word = atomic_load_explicit(&board->sleepers[rank], memory_order_relaxed);
        if (!word || word == board->rung[rank] || rank == board->rank) continue;
        int by = (int)(word & BY_MASK) - 1;
        if (by != board->rank && by != BY_ANYONE && (by != BY_LAST_POST || !was_last_post))
            continue;
        if (doorbell_ring(board->doorbell, word_load(&board->seats[rank].doorbell)))
            board->rung[rank] = word;
        else
            board->owes_rings = true;
    }
}
