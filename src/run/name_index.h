/* Finds hosts by name. */
#ifndef RUN_NAME_INDEX_H
#define RUN_NAME_INDEX_H

/* This maps names, in any letter case, to numbers. It starts zeroed. */
struct name_index {
    void *root;
};

/* Returns the number of `name`, or -1. */
int name_find(const struct name_index *index, const char *name);
/* Returns the number of `name`, and first sets it to `number` if it has none. */
int name_enter(struct name_index *index, const char *name, int number);
void name_index_clear(struct name_index *index);

#endif
