#include "membership/table.h"

#include <assert.h>

#include "base/util.h"

struct table_slot {
    int rank;
    struct tally_entry *entry;
    UT_hash_handle hh;
};

static struct table_slot *slot_of(const struct table *table, int rank) {
    struct table_slot *slot;
    HASH_FIND_BYHASHVALUE(hh, table->slots, &rank, sizeof rank, (unsigned)rank, slot);
    return slot;
}

static void drop_slots(struct table *table, const struct rankset *ranks) {
    for (struct table_slot *slot = table->slots, *next; slot; slot = next) {
        next = slot->hh.next;
        if (!rankset_has(ranks, slot->rank)) continue;
        HASH_DEL(table->slots, slot);
        pool_free(slot);
    }
}

/* A rank without a slot is only slower to find. */
static void set_slot(struct table *table, int rank, convene_slice bytes) {
    struct pool *pool = table->records.pool;
    struct table_slot *slot = slot_of(table, rank);
    if (!slot && (slot = pool_zalloc(pool, sizeof *slot))) {
        slot->rank = rank;
        HASH_ADD_BYHASHVALUE(hh, table->slots, rank, sizeof rank, (unsigned)rank, slot);
        if (TABLE_ADD_FAILED(slot)) {
            pool_free(slot);
            return;
        }
    }
    if (slot) HASH_FIND(hh, table->records.entries, bytes.data, (unsigned)bytes.size, slot->entry);
}

/* Returns NULL unless the rank is listed. */
static struct tally_entry *entry_of(const struct table *table, int rank) {
    if (!rankset_has(&table->listed, rank)) return NULL;
    const struct table_slot *slot = slot_of(table, rank);
    if (slot) return slot->entry;
    TALLY_EACH (entry, &table->records)
        if (rankset_has(&entry->ranks, rank)) return entry;
    return NULL;
}

void table_init(struct table *table, struct pool *pool) {
    *table = (struct table){
        .records.pool = pool, .listed.pool = pool, .down.pool = pool, .left.pool = pool};
}

void table_free(struct table *table) {
    struct table_slot *slot = table->slots;
    HASH_CLEAR(hh, table->slots);
    for (struct table_slot *next; slot; slot = next) {
        next = slot->hh.next;
        pool_free(slot);
    }
    tally_clear(&table->records);
    rankset_clear(&table->listed);
    rankset_clear(&table->down);
    rankset_clear(&table->left);
    table->digest = 0;
}

bool table_failed(const struct table *table) {
    return table->records.failed || table->listed.failed || table->down.failed ||
           table->left.failed;
}

bool record_decode(convene_slice bytes, struct member_record *record) {
    return wire_decode(NULL, 0, bytes, wire_member_record, record) == CONVENE_OK;
}

struct member_record table_get(const struct table *table, int rank) {
    struct member_record record = {0};
    const struct tally_entry *entry = entry_of(table, rank);
    if (entry) record_decode(wire_bytes(entry->key, entry->size), &record);
    return record;
}

#define COMPARE(field) \
    if ((one->field) != (other->field)) return (one->field) > (other->field) ? 1 : -1

static int compare_processes(const struct member_record *one, const struct member_record *other) {
    COMPARE(restarts);
    COMPARE(incarnation);
    return 0;
}

/* For one process, a certain end beats any version, and a known fate beats CONVENE_UNKNOWN. */
static int compare_states(const struct member_record *one, const struct member_record *other) {
    if (one->state < MEMBER_ENDED && other->state < MEMBER_ENDED) COMPARE(version);
    COMPARE(state);
    COMPARE(fate != CONVENE_UNKNOWN);
    return 0;
}

static bool beats(const struct member_record *record, convene_slice bytes,
                  const struct member_record *known, convene_slice known_bytes) {
    int order = compare_processes(record, known);
    if (order == 0) order = compare_states(record, known);
    if (order == 0 && bytes.size != known_bytes.size) return bytes.size > known_bytes.size;
    return (order ? order : memcmp(bytes.data, known_bytes.data, bytes.size)) > 0;
}

static void set_membership(struct rankset *set, const struct rankset *ranks, bool is_member) {
    (is_member ? rankset_add_all : rankset_remove_all)(set, ranks);
}

void table_merge(struct table *table, convene_slice bytes, struct rankset *ranks,
                 struct rankset *restarted) {
    struct member_record record;
    struct member_record known = {0};
    bool is_record = record_decode(bytes, &record);
    assert(is_record);
    (void)is_record;
    struct rankset same_process = {.pool = ranks->pool};
    rankset_remove_all(ranks, tally_get(&table->records, bytes.data, bytes.size));
    if (!compare_processes(&record, &known) && compare_states(&record, &known) <= 0)
        rankset_remove_range(ranks, 0, INT32_MAX - 1);
    if (!compare_processes(&record, &known)) rankset_add_all(&same_process, ranks);

    int only = rankset_count(ranks) == 1 ? rankset_next(ranks, -1) : -1;
    struct tally_entry *entry = only >= 0 ? entry_of(table, only) : table->records.entries;
    for (struct tally_entry *next; entry && !rankset_is_empty(ranks); entry = next) {
        next = only >= 0 ? NULL : entry->hh.next;
        if (!rankset_overlaps(ranks, &entry->ranks)) continue;
        record_decode(wire_bytes(entry->key, entry->size), &known);
        if (!compare_processes(&record, &known)) rankset_add_all(&same_process, &entry->ranks);
        if (beats(&record, bytes, &known, wire_bytes(entry->key, entry->size)))
            tally_take(&table->records, entry, ranks);
        else
            rankset_remove_all(ranks, &entry->ranks);
    }
    tally_add_all(&table->records, bytes.data, bytes.size, ranks);
    if (only < 0 && !rankset_is_empty(ranks)) drop_slots(table, ranks);
    if (only >= 0 && record.restarts && !rankset_is_empty(ranks)) set_slot(table, only, bytes);
    rankset_add_all(&table->listed, ranks);
    set_membership(&table->down, ranks, record.state >= MEMBER_LOST);
    set_membership(&table->left, ranks, record.state == MEMBER_LEFT);
    assert(only < 0 || table_failed(table) || ranks->failed ||
           compare_processes(&record, (struct member_record[]){table_get(table, only)}) <= 0);
    if (!rankset_is_empty(ranks)) table->digest = 0;
    rankset_add_all(restarted, ranks);
    rankset_remove_all(restarted, &same_process);
    rankset_clear(&same_process);
}

uint64_t table_entry_hash(const struct tally_entry *entry) {
    uint64_t hash = entry->size;
    for (size_t i = 0; i < entry->size; i++) hash = hash_mix(hash, entry->key[i]);
    for (int i = 0; i < entry->ranks.length; i++) {
        struct range range = entry->ranks.ranges[i];
        hash = hash_mix(hash, (uint64_t)range.first << 32 | (uint32_t)range.last);
    }
    return hash;
}

uint64_t table_digest(struct table *table) {
    if (table->digest || !table->records.entries) return table->digest;
    TALLY_EACH (entry, &table->records) table->digest += table_entry_hash(entry);
    return table->digest |= 1;
}

enum reaction record_react(const struct member_record *heard, struct member_record *own) {
    bool is_about_it = heard->restarts == own->restarts &&
                       (own->restarts == 0 || heard->incarnation == own->incarnation);
    if (heard->restarts < own->restarts || (is_about_it && heard->state == MEMBER_ALIVE))
        return REACTION_NONE;
    if (is_about_it && heard->state < MEMBER_ENDED) {
        own->version = heard->version + 1;
        return REACTION_REFUTE;
    }
    own->restarts = heard->restarts + 1;
    own->version = 0;
    return REACTION_SUCCEED;
}
