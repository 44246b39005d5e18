#include "search/search.h"

#include <stdio.h>
#include <stdlib.h>

enum { DEPTH_MOST = 400 };

/* A set of hashes, and for each a number unless `numbers` is NULL. */
struct index {
    uint64_t *hashes;
    uint32_t *numbers;
    size_t count, capacity;
};

struct local {
    uint32_t parent; /* 0 for a member's first state */
    int rank;
    struct event input;
    _Alignas(8) unsigned char facts[FACTS_SIZE];
};

bool search_is_long;

static struct {
    const struct model *model;
    struct index visited, message_index, local_index, step_index;
    convene_slice *messages;
    struct local *locals;
    struct step *steps;
    struct step step; /* is the step that is being run */
    uint64_t goals;
    int depth;
    struct move {
        const char *what;
        int rank, other;
    } path[DEPTH_MOST];
} search;

static uint64_t hash_bytes(const void *bytes, size_t size) {
    uint64_t hash = size;
    for (size_t at = 0; at < size; at += 8) {
        uint64_t word = 0;
        memcpy(&word, (const char *)bytes + at, MIN(size - at, 8));
        hash = hash_mix(hash, word);
    }
    return hash;
}

static size_t slot_of(const struct index *index, uint64_t hash) {
    size_t slot = hash & (index->capacity - 1);
    while (index->hashes[slot] && index->hashes[slot] != hash)
        slot = (slot + 1) & (index->capacity - 1);
    return slot;
}

static void index_free(struct index *index) {
    free(index->hashes);
    free(index->numbers);
}

static void grow(struct index *index) {
    struct index old = *index;
    index->capacity = MAX(2 * old.capacity, 1024);
    index->hashes = calloc(index->capacity, sizeof *index->hashes);
    index->numbers = index == &search.visited ? NULL : calloc(index->capacity, sizeof(uint32_t));
    assert_true(index->hashes && (index->numbers || index == &search.visited));
    for (size_t i = 0; i < old.capacity; i++) {
        if (!old.hashes[i]) continue;
        size_t slot = slot_of(index, old.hashes[i]);
        index->hashes[slot] = old.hashes[i];
        if (index->numbers) index->numbers[slot] = old.numbers[i];
    }
    index_free(&old);
}

/* Returns whether the hash is new. */
static bool enter(struct index *index, uint64_t hash, uint32_t *number) {
    if (4 * index->count >= 3 * index->capacity) grow(index);
    hash += !hash;
    size_t slot = slot_of(index, hash);
    bool is_new = !index->hashes[slot];
    index->hashes[slot] = hash;
    index->count += is_new;
    if (number && is_new) index->numbers[slot] = (uint32_t)index->count;
    if (number) *number = index->numbers[slot];
    return is_new;
}

/* Makes room for the element with that number, which is the highest so far. */
static void *extend(void *array, uint32_t number, size_t size) {
    if (number & (number - 1)) return array;
    array = realloc(array, 2 * size * number);
    assert_non_null(array);
    return array;
}

uint32_t message_number(const void *bytes, size_t size) {
    uint32_t number;
    if (!enter(&search.message_index, hash_bytes(bytes, size), &number)) return number;
    search.messages = extend(search.messages, number, sizeof *search.messages);
    search.messages[number] = (convene_slice){NULL, malloc(size + 1), size};
    assert_non_null(search.messages[number].data);
    if (size) memcpy(search.messages[number].data, bytes, size);
    return number;
}

convene_slice message_bytes(uint32_t number) { return search.messages[number]; }

/* Closes the open member, and gives the number of the state that it was in. */
static uint32_t close_member(struct local local) {
    uint64_t hash = hash_mix(search.model->class->describe(local.facts), (uint64_t)local.rank);
    search.model->class->close();
    uint32_t number;
    if (enter(&search.local_index, hash_mix(hash, hash_bytes(local.facts, FACTS_SIZE)), &number)) {
        search.locals = extend(search.locals, number, sizeof local);
        search.locals[number] = local;
    }
    return number;
}

static void replay(uint32_t number) {
    const struct local *local = &search.locals[number];
    if (local->parent) {
        replay(local->parent);
        search.model->class->apply(local->input);
    } else {
        search.model->class->open(local->rank, search.model->members);
    }
    search.step.count = 0;
}

uint32_t local_first(int rank) {
    search.model->class->open(rank, search.model->members);
    return close_member((struct local){.rank = rank});
}

struct step local_step(uint32_t local, struct event input) {
    uint32_t number;
    if (enter(&search.step_index, hash_mix(hash_bytes(&input, sizeof input), local), &number)) {
        replay(local);
        search.model->class->apply(input);
        search.step.local =
            close_member((struct local){local, search.locals[local].rank, input, {0}});
        search.steps = extend(search.steps, number, sizeof *search.steps);
        search.steps[number] = search.step;
    }
    return search.steps[number];
}

const void *local_facts(uint32_t local) { return search.locals[local].facts; }

void local_output(struct event output) {
    assert_true(search.step.count < OUTPUTS_MOST);
    search.step.outputs[search.step.count++] = output;
}

void search_move(const void *next, int rank, const char *what, int other) {
    if (!enter(&search.visited, hash_bytes(next, search.model->state_size), NULL)) return;
    search_require(search.depth < DEPTH_MOST, "every run comes to an end");
    search.path[search.depth++] = (struct move){what, rank, other};
    search.model->expand(next);
    search.depth--;
}

void search_require(bool holds, const char *promise) {
    if (holds) return;
    for (int i = 1; i < search.depth; i++) {
        const struct move *move = &search.path[i];
        printf("# rank %d %s", move->rank, move->what);
        if (move->other >= 0) printf(" %d", move->other);
        putchar('\n');
    }
    printf("# %s: these moves break \"%s\"\n", search.model->name, promise);
    fflush(stdout);
    fail();
}

void search_goal(void) { search.goals++; }

static void forget(void) {
    for (size_t i = 1; i <= search.message_index.count; i++) free(search.messages[i].data);
    free(search.messages);
    free(search.locals);
    free(search.steps);
    index_free(&search.visited);
    index_free(&search.message_index);
    index_free(&search.local_index);
    index_free(&search.step_index);
    memset(&search, 0, sizeof search);
}

void search_run(const struct model *model) {
    _Alignas(8) unsigned char first[1024] = {0};
    assert_true(model->state_size <= sizeof first);
    forget();
    search.model = model;
    model->start(first);
    search_move(first, 0, "starts", -1);
    printf("# %s: %zu states, %zu steps of the library, %llu outcomes checked\n", model->name,
           search.visited.count, search.step_index.count, (unsigned long long)search.goals);
    fflush(stdout);
    assert_true(search.goals > 0);
    forget();
}
