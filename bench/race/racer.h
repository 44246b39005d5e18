/* A contestant of the race defines these, beside the calls of measure.h. */
#ifndef RACE_RACER_H
#define RACE_RACER_H

#include "measure.h"

/* `members` is for those that have no launcher, and call fork_members. */
void racer_open(int members, int *rank);
/* Readies a cell. A variant is a list like "algorithm=tree,fanout=8", and may be empty. */
void racer_prepare(const struct cell *cell, char *variant);
void racer_close(void);

/* Takes the next pair off a variant. */
bool variant_next(char **variant, const char **key, const char **value);
int number_of(const char *text);

/* Returns its rank in each child. The parent waits for them, and exits. */
int fork_members(int members);

/* This holds the result of a contestant that gathers all blocks into one buffer. */
struct gathered {
    char *data;
    size_t *offsets; /* of each rank's block, and of the end */
};
void gathered_prepare(struct gathered *gathered, const struct cell *cell);
const void *gathered_block(const struct gathered *gathered, int rank, size_t *size);

#endif
