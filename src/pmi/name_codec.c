#include <limits.h>

#include "pmi/names.h"

void pmi_name_write_query(struct writer *writer, const struct pmi_name_query *query) {
    write_u32(writer, query->verb);
    write_u32(writer, (uint32_t)query->task);
    write_u32(writer, (uint32_t)query->job);
    write_u32(writer, query->scope);
    write_u32(writer, query->persistence);
    write_u32(writer, (uint32_t)query->awaited);
    write_u64(writer, query->ticket);
}

void pmi_name_read_query(struct reader *reader, struct pmi_name_query *query) {
    query->verb = (enum pmi_name_verb)read_below(reader, PMI_NAME_VERBS);
    query->task = read_below(reader, CONVENE_MEMBERS_MAX);
    query->job = read_below(reader, CONVENE_MEMBERS_MAX);
    query->scope = (enum pmi_name_scope)read_below(reader, PMI_NAME_SCOPES);
    query->persistence = (enum pmi_name_persistence)read_below(reader, PMI_NAME_PERSISTENCES);
    query->awaited = read_below(reader, INT_MAX);
    query->ticket = read_u64(reader);
}

void pmi_name_write_item(struct writer *writer, const struct pmi_name_item *item) {
    write_blob(writer, item->key, strlen(item->key) + 1);
    write_blob(writer, item->value, item->size);
    write_u32(writer, (uint32_t)item->owner);
}

bool pmi_name_read_item(struct reader *reader, struct pmi_name_item *item) {
    if (!reader->left) return false;
    size_t size;
    item->key = read_blob(reader, &size);
    if (!reader->failed && (size < 2 || size > CONVENE_NAME_MAX + 1 || item->key[size - 1]))
        reader->failed = true;
    item->value = read_blob(reader, &item->size);
    item->owner = read_below(reader, CONVENE_MEMBERS_MAX);
    return !reader->failed;
}
