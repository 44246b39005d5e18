#include "pmi/spawn.h"

/* Hints that are not here are ignored, as MPI allows. */
static enum pmi_spawn_tag tag_of_hint(const char *key) {
    if (strcmp(key, "wdir") == 0) return PMI_SPAWN_DIRECTORY;
    if (strcmp(key, "path") == 0) return PMI_SPAWN_PATH;
    return strcmp(key, "host") == 0 || strcmp(key, "hosts") == 0 ? PMI_SPAWN_HOSTS
                                                                 : PMI_SPAWN_NOTHING;
}

/* Tells whether the key is one of the two names, with or without a number after it. */
static bool is(const char *key, const char *in_version_1, const char *in_version_2) {
    size_t size = strcspn(key, "0123456789");
    return (size == strlen(in_version_1) && memcmp(key, in_version_1, size) == 0) ||
           (size == strlen(in_version_2) && memcmp(key, in_version_2, size) == 0);
}

void pmi_spawn_take_field(struct pmi_spawn_draft *draft, int parent, const char *key,
                          const char *value) {
    struct writer *bytes = &draft->bytes;
    if (!bytes->bytes.size) pmi_spawn_write_head(bytes, parent, 0);
    if (is(key, "mcmd", "subcmd")) pmi_spawn_write(bytes, PMI_SPAWN_PROGRAM, "");
    if (is(key, "execname", "subcmd") || is(key, "arg", "argv"))
        pmi_spawn_write(bytes, PMI_SPAWN_WORD, value);
    else if (is(key, "nprocs", "maxprocs"))
        pmi_spawn_write(bytes, PMI_SPAWN_TASKS, value);
    else if (is(key, "preput_key_", "ppkey") || is(key, "preput_val_", "ppval"))
        pmi_spawn_write(bytes, PMI_SPAWN_PUT, value);
    else if (is(key, "info_key_", "infokey"))
        draft->hint = tag_of_hint(value);
    else if (is(key, "info_val_", "infoval") && draft->hint)
        pmi_spawn_write(bytes, draft->hint, value);
}

void pmi_spawn_discard(struct pmi_spawn_draft *draft) {
    slice_drop(&draft->bytes.bytes);
    *draft = (struct pmi_spawn_draft){.bytes.pool = draft->bytes.pool};
}
