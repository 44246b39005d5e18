/* A request to spawn has the same bytes for every protocol. It holds the parent, a ticket, and then
 * records of a tag and a text with its NUL. A record belongs to the latest program. */
#ifndef PMI_SPAWN_H
#define PMI_SPAWN_H

#include <convene/pmi.h>

#include "base/codec.h"

enum { PMI_SPAWN_MAX = 4 * 1024 * 1024 };

enum pmi_spawn_tag {
    PMI_SPAWN_NOTHING,
    PMI_SPAWN_PROGRAM, /* begins the next program, and has no text */
    PMI_SPAWN_TASKS,
    PMI_SPAWN_WORD,
    PMI_SPAWN_VARIABLE,
    PMI_SPAWN_DIRECTORY,
    PMI_SPAWN_SET,
    PMI_SPAWN_HOSTS,
    PMI_SPAWN_PATH,
    PMI_SPAWN_PUT, /* is a key for the whole job's store; the next record is its value */
    PMI_SPAWN_TAGS
};

struct pmi_spawn {
    convene_pmi_spawn shown;
    uint64_t ticket;         /* identifies the request to PMIx, or is 0 if it came by PMI */
    const char *const *puts; /* fill the job's store: key, value and so on, then NULL */
};

static inline const struct pmi_spawn *pmi_spawn_inside(const convene_pmi_spawn *spawn) {
    return (const struct pmi_spawn *)(const void *)spawn;
}

/* spawn.c */
void pmi_spawn_write_head(struct writer *writer, int parent, uint64_t ticket);
/* A NULL text writes nothing. The writer fails past PMI_SPAWN_MAX. */
void pmi_spawn_write(struct writer *writer, enum pmi_spawn_tag tag, const char *text);
void pmi_spawn_write_program(struct writer *writer, const convene_pmi_program *program);
/* Works like convene_pmi_spawn_read, but a program needs no command. */
int pmi_spawn_decode(const void *request, size_t size, convene_pmi_spawn **spawn);
/* Tells whether convene_pmi_spawn_read would accept the request. */
bool pmi_spawn_is_sound(const void *request, size_t size);

/* In spawn_fields.c, a draft builds a request from the fields of PMI-1 or PMI-2. */
struct pmi_spawn_draft {
    struct writer bytes;
    enum pmi_spawn_tag hint; /* what the latest info key means */
};

void pmi_spawn_take_field(struct pmi_spawn_draft *draft, int parent, const char *key,
                          const char *value);
/* Frees the draft's memory, and leaves it empty and usable. */
void pmi_spawn_discard(struct pmi_spawn_draft *draft);

#endif
