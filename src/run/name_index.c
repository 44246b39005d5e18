#include "run/name_index.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "run/program.h"

struct named {
    const char *name;
    int number;
    char text[];
};

static int compare(const void *a, const void *b) {
    return strcasecmp(((const struct named *)a)->name, ((const struct named *)b)->name);
}

int name_find(const struct name_index *index, const char *name) {
    struct named **found = tfind(&(struct named){.name = name}, &index->root, compare);
    return found ? (*found)->number : -1;
}

int name_enter(struct name_index *index, const char *name, int number) {
    size_t size = strlen(name) + 1;
    struct named *entry = must(malloc(sizeof *entry + size));
    entry->name = memcpy(entry->text, name, size);
    entry->number = number;
    struct named *kept = *(struct named **)must(tsearch(entry, &index->root, compare));
    number = kept->number;
    if (kept != entry) free(entry);
    return number;
}

void name_index_clear(struct name_index *index) {
    tdestroy(index->root, free);
    index->root = NULL;
}
