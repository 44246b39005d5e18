/* A search of every state that a few members can reach: depth first, with a set of those visited.
 *
 * A member is the library's own code, which gives the same outputs for the same inputs. So each of
 * its states is kept as the inputs that lead there, and each of its steps is run only once. A state
 * of the whole job is a few numbers: those of the members' states, and of the messages under way.
 * States are told apart by hashes of 64 bits. */
#ifndef SEARCH_SEARCH_H
#define SEARCH_SEARCH_H

#include "support/test.h"

enum { MEMBERS_MOST = 4, OUTPUTS_MOST = 6, FACTS_SIZE = 64 };

#define BIT(rank) (1u << (rank))
#define EACH_RANK(rank, mask)                       \
    for (int rank = 0; rank < MEMBERS_MOST; rank++) \
        if ((mask)&BIT(rank))

/* Equal bytes get equal numbers, from 1 on. */
uint32_t message_number(const void *bytes, size_t size);
convene_slice message_bytes(uint32_t number);

/* An input of a member, or an output. It has no padding. */
struct event {
    uint8_t kind, peer;
    uint16_t detail;
    uint32_t message;
};

struct step {
    uint32_t local; /* the member's next state */
    int count;
    struct event outputs[OUTPUTS_MOST];
};

/* Only one member is open at a time. */
struct member_class {
    void (*open)(int rank, int members);
    void (*apply)(struct event input);
    /* Fills in what the search may know, and returns a hash of all else that can matter later. */
    uint64_t (*describe)(void *facts);
    void (*close)(void);
};

uint32_t local_first(int rank);
struct step local_step(uint32_t local, struct event input);
const void *local_facts(uint32_t local);
/* `apply` calls this for each output. */
void local_output(struct event output);

/* States are compared as bytes. `expand` calls search_move for each successor. */
struct model {
    const char *name;
    int members;
    const struct member_class *class;
    size_t state_size;
    void (*start)(void *state);
    void (*expand)(const void *state);
};

/* Prints the number of states. Fails unless some path has come to search_goal. */
void search_run(const struct model *model);
/* `what` and `other`, which may be -1, say what the rank does. */
void search_move(const void *next, int rank, const char *what, int other);
/* Fails the test with the moves that lead here. */
void search_require(bool holds, const char *promise);
void search_goal(void);

/* This says whether the program has the argument "long". SEARCH_MAIN sets it, and runs the
 * cases. */
extern bool search_is_long;
#define SEARCH_MAIN(...)                                           \
    int main(int argc, char **argv) {                              \
        const struct CMUnitTest cases[] = {__VA_ARGS__};           \
        search_is_long = argc > 1 && strcmp(argv[1], "long") == 0; \
        test_filter();                                             \
        return cmocka_run_group_tests(cases, NULL, NULL);          \
    }

#endif
