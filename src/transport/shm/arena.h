/* An arena is a member's own part of a board. This keeps its private record of the blocks there. */
#ifndef TRANSPORT_SHM_ARENA_H
#define TRANSPORT_SHM_ARENA_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { ARENA_BLOCKS = 64 };

struct arena_block {
    uint64_t number; /* is the number of its collective */
    size_t start, end;
};

/* This starts zeroed. The blocks are sorted by their start, and do not overlap. */
struct arena {
    int count;
    struct arena_block blocks[ARENA_BLOCKS];
};

/* Takes the lowest gap that fits and ends within `limit`, which keeps the used part small. */
bool arena_take(struct arena *arena, uint64_t number, size_t size, size_t limit, size_t *start);
/* Both return a bit for each block, by its index. The first selects the blocks of that number, and
 * the second those from that number on. */
uint64_t arena_of(const struct arena *arena, uint64_t number);
uint64_t arena_since(const struct arena *arena, uint64_t number);
void arena_keep_only(struct arena *arena, uint64_t blocks);

#endif
