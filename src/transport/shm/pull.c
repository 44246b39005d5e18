#include "transport/shm/pull.h"

#include <errno.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/loop.h"
#include "base/util.h"
#include "transport/shm/local.h"

/* A trial of the other way to read lasts two turns, since the first may pay for page faults. */
enum { TRIAL_PERIOD = 64, TRIAL_START = 8, TRIAL_TURNS = 2 };

void pull_prepare(struct board *board) {
    struct seat *seat = &board->seats[board->rank];
    struct stat namespace;
    board->secret = local_random() >> 1;
    board->cannot_pull = stat("/proc/self/ns/pid", &namespace) != 0;
    word_store(&seat->pid, (uint64_t)getpid());
    word_store(&seat->pid_namespace, board->cannot_pull ? 0 : namespace.st_ino);
    word_store(&seat->loans, (uintptr_t)board->loans);
    word_store(&seat->secret, board->secret);
}

void pull_lend(struct board *board, uint64_t number) {
    board->loans[number % BOARD_ROWS] = board->secret + number;
}

void pull_end_loan(struct board *board, uint64_t number) {
    board->loans[number % BOARD_ROWS] = 0;
    atomic_thread_fence(memory_order_seq_cst);
}

static struct iovec far_away(uint64_t address, size_t size) {
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): only the kernel follows it, in another process */
    return (struct iovec){(void *)(uintptr_t)address, size};
}

bool pull(struct board *board, int rank, uint64_t number, uint64_t address, void *into,
          size_t size) {
    const struct seat *seat = &board->seats[rank];
    /* A pid from another namespace means some other process here. */
    board->cannot_pull |=
        word_load(&seat->pid_namespace) != word_load(&board->seats[board->rank].pid_namespace);
    if (board->cannot_pull) return false;
    uint64_t proof = 0;
    struct iovec here[] = {{into, size}, {&proof, sizeof proof}};
    struct iovec there[] = {
        far_away(address, size),
        far_away(word_load(&seat->loans) + number % BOARD_ROWS * sizeof proof, sizeof proof)};
    ssize_t got = process_vm_readv((pid_t)word_load(&seat->pid), here, 2, there, 2, 0);
    board->cannot_pull = got < 0 && errno != EFAULT;
    return got == (ssize_t)(size + sizeof proof) && proof == word_load(&seat->secret) + number;
}

bool pull_pays(struct board *board) {
    bool is_trial = (board->choices++ - TRIAL_START) % TRIAL_PERIOD < TRIAL_TURNS;
    /* Writing the window costs as much as reading it. */
    uint64_t by_window = 2 * board->window_cost;
    return (!by_window || board->pull_cost <= by_window) != is_trial;
}

int64_t pull_clock(const struct board *board) { return board->loop ? loop_clock(board->loop) : 0; }

/* A cost rises only step by step, as one copy may have been interrupted. */
void pull_note_cost(struct board *board, bool has_pulled, int64_t since, size_t size) {
    uint64_t *cost = has_pulled ? &board->pull_cost : &board->window_cost;
    uint64_t measured = (uint64_t)(pull_clock(board) - since) * MIB / size;
    *cost = *cost ? MIN(measured, *cost + *cost / 4 + 1) : measured;
}
