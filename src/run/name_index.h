/* Finds hosts by name. */
#ifndef RUN_NAME_INDEX_H
#define RUN_NAME_INDEX_H

/* Names in any letter case, each with a number. Starts zeroed. */
struct name_index {
    void *root;
};

/* The number of `name`, or -1. */
int name_find(const struct name_index *index, const char *name);
/* The number of `name`, which becomes `number` if it had none. */
int name_enter(struct name_index *index, const char *name, int number);
void name_index_clear(struct name_index *index);

#endif
