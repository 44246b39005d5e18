/* To pull a block is to read it straight from a peer's own memory, where the kernel allows that.
 *
 * While a block is on loan, a private word of its owner holds a value that the board shows. The
 * reader fetches that word after the block, in the same system call. So it never trusts bytes that
 * were read after the loan had ended, or from another process that has inherited the pid. */
#ifndef TRANSPORT_SHM_PULL_H
#define TRANSPORT_SHM_PULL_H

#include "transport/shm/board.h"

/* Fills in this member's seat. */
void pull_prepare(struct board *board);
void pull_lend(struct board *board, uint64_t number);
void pull_end_loan(struct board *board, uint64_t number);
/* If this returns false, `into` is undefined. A refusal by the kernel sets `cannot_pull`. */
bool pull(struct board *board, int rank, uint64_t number, uint64_t address, void *into,
          size_t size);

/* In a pair, two copies through the window beat one by the kernel if the processors share a cache,
 * and lose if they do not. The scheduler may change that at any time, so a reader times both ways,
 * takes the cheaper, and now and then tries the other. */
bool pull_pays(struct board *board);
int64_t pull_clock(const struct board *board);
void pull_note_cost(struct board *board, bool has_pulled, int64_t since, size_t size);

#endif
