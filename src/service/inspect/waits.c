/* Finds who comes last to collectives. All members leave a synchronizing collective at about the
 * same time, so the last to arrive is the one that spends the least time in it. That needs no
 * common clock, and no message until somebody asks. */
#include <stdlib.h>

#include "service/inspect/inspect.h"

enum { OWN_GROUPS_MOST = 8, GROUPS_MOST = 32 };
/* Nobody counts as last unless it kept another member waiting for about a millisecond. */
enum { DELAY_LEAST = 1000 };
/* Any member is last once or twice by chance. */
enum { TIMES_LEAST = 3 };

_Static_assert((int)WAITS_KEPT <= (int)WAITS_MOST, "a statement holds all that a group keeps");

static bool report_group(const convene_group *group, struct tally *tally) {
    if (!group->started || group->is_freed || !rankset_is_empty(&group->restarted)) return false;
    int self = group->context->settings.rank;
    const struct collective *oldest = collective_next(group, NULL);
    struct waits waits = {group->id, .first = group->started - MIN(group->started, WAITS_KEPT)};
    for (uint64_t number = waits.first; number < (oldest ? oldest->number : group->started);
         number++) {
        uint32_t wait = group->waits[number % WAITS_KEPT];
        waits.each[waits.count++] = (struct wait_extremes){wait, wait, self};
    }
    wire_state(tally, KEY_WAITS, wire_waits, &waits, RANKSET_OF(self));
    return true;
}

void waits_report(const convene_context *context, struct tally *tally) {
    int count = report_group(context->groups.world, tally);
    for (const convene_group *group = context->groups.table; group && count < OWN_GROUPS_MOST;
         group = group->hh.next)
        count += report_group(group, tally);
}

static bool decode(const struct tally_entry *entry, struct waits *waits) {
    return entry->key[0] == KEY_WAITS &&
           wire_decode(NULL, CONVENE_MEMBERS_MAX, wire_statement(entry), wire_waits, waits) ==
               CONVENE_OK;
}

/* Keeps the collectives that both know. The order of merging does not matter, nor does a repeat. */
static void merge(struct waits *waits, const struct waits *other) {
    uint64_t first = MAX(waits->first, other->first);
    uint64_t end = MIN(waits->first + waits->count, other->first + other->count);
    for (uint64_t number = first; number < end; number++) {
        struct wait_extremes one = waits->each[number - waits->first];
        struct wait_extremes two = other->each[number - other->first];
        struct wait_extremes *both = &waits->each[number - first];
        *both = one.shortest <= two.shortest ? one : two;
        both->longest = MAX(one.longest, two.longest);
    }
    waits->first = first;
    waits->count = end > first ? (uint32_t)(end - first) : 0;
}

/* Every forwarder keeps the groups that come first in this order, so their figures are complete. */
static uint64_t order_of(const struct waits *waits) {
    return waits->group.base ? group_id_hash(&waits->group) | 1 : 0;
}

static void keep(struct waits *kept, int *count, const struct waits *waits) {
    struct waits *last = kept;
    for (struct waits *at = kept; at < kept + *count; at++) {
        if (group_id_equal(&at->group, &waits->group)) {
            merge(at, waits);
            return;
        }
        if (order_of(at) > order_of(last)) last = at;
    }
    if (*count < GROUPS_MOST)
        kept[(*count)++] = *waits;
    else if (order_of(waits) < order_of(last))
        *last = *waits;
}

void waits_condense(struct tally *tally) {
    struct waits *kept = NULL;
    int count = 0;
    for (struct tally_entry *entry = tally->entries, *next; entry; entry = next) {
        struct waits waits;
        next = entry->hh.next;
        if (!decode(entry, &waits)) continue;
        struct waits *grown = pool_grow(tally->pool, kept, (size_t)(count + 1) * sizeof *kept);
        tally->failed |= !grown;
        if (!grown) break;
        keep(kept = grown, &count, &waits);
        tally_remove(tally, entry->key, entry->size);
    }
    for (int i = 0; i < count; i++)
        wire_state(tally, KEY_WAITS, wire_waits, &kept[i], RANKSET_OF(0));
    pool_free(kept);
}

static bool has_laggard(const struct wait_extremes *wait) {
    return wait->shortest && wait->shortest <= wait->longest / 2 &&
           wait->longest - wait->shortest >= DELAY_LEAST;
}

/* Adds a group's counts to those of `all`, which has room. */
static void count_group(const struct waits *waits, struct laggard *all, int *count) {
    int measured = 0;
    for (uint32_t i = 0; i < waits->count; i++) measured += waits->each[i].shortest != 0;
    struct laggard *counted[WAITS_MOST];
    int counted_count = 0;
    for (uint32_t i = 0; i < waits->count; i++) {
        if (!has_laggard(&waits->each[i])) continue;
        struct laggard *at = all;
        while (at < all + *count && at->rank != waits->each[i].rank) at++;
        if (at == all + *count) all[(*count)++] = (struct laggard){.rank = waits->each[i].rank};
        at->times++;
        int seen = 0;
        while (seen < counted_count && counted[seen] != at) seen++;
        if (seen < counted_count) continue;
        counted[counted_count++] = at;
        at->of += measured;
    }
}

static int by_frequency(const void *one, const void *other) {
    const struct laggard *a = one, *b = other;
    return a->times != b->times ? b->times - a->times : a->rank - b->rank;
}

int waits_find_laggards(struct tally *tally, struct laggard laggards[LAGGARDS_MOST]) {
    struct laggard *all = pool_alloc(tally->pool, sizeof *all * GROUPS_MOST * WAITS_MOST);
    tally->failed |= !all;
    if (!all) return 0;
    int count = 0, groups = 0;
    TALLY_EACH (entry, tally) {
        struct waits waits;
        if (decode(entry, &waits) && groups++ < GROUPS_MOST) count_group(&waits, all, &count);
    }
    qsort(all, (size_t)count, sizeof *all, by_frequency);
    int found = 0;
    for (int i = 0; i < count && found < LAGGARDS_MOST; i++)
        if (all[i].times >= TIMES_LEAST) laggards[found++] = all[i];
    pool_free(all);
    return found;
}
