#include "transport/shm/arena.h"

bool arena_take(struct arena *arena, uint64_t number, size_t size, size_t limit, size_t *start) {
    int index = 0;
    size_t at = 0;
    while (index < arena->count && arena->blocks[index].start - at < size)
        at = arena->blocks[index++].end;
    if (arena->count == ARENA_BLOCKS || at > limit || size > limit - at) return false;
    for (int i = arena->count++; i > index; i--) arena->blocks[i] = arena->blocks[i - 1];
    arena->blocks[index] = (struct arena_block){number, at, at + size};
    *start = at;
    return true;
}

uint64_t arena_of(const struct arena *arena, uint64_t number) {
    for (int i = 0; i < arena->count; i++)
        if (arena->blocks[i].number == number) return UINT64_C(1) << i;
    return 0;
}

uint64_t arena_since(const struct arena *arena, uint64_t number) {
    uint64_t blocks = 0;
    for (int i = 0; i < arena->count; i++)
        blocks |= (uint64_t)(arena->blocks[i].number >= number) << i;
    return blocks;
}

void arena_keep_only(struct arena *arena, uint64_t blocks) {
    int count = 0;
    for (int i = 0; i < arena->count; i++)
        if (blocks >> i & 1) arena->blocks[count++] = arena->blocks[i];
    arena->count = count;
}
