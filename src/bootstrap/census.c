/* The census records who began a bcast, a gather or a scatter before it knew the layout of hosts.
 * Such a member runs a schedule that ignores hosts, and may finish before the others begin. They
 * must find that out, to choose the same schedule.
 *
 * A member is counted once it has the layout, and its entries never change after that. So all who
 * have counted a group's members reach the same answer. The entries
 * go up the tree and down again. A member that waits for them asks those that it lacks, so that
 * nobody outside its group holds it up.
 *
 * The entries of a process that was restarted or has left are also in its record of the membership
 * table. Those count instead, since what goes round the tree may be its predecessor's. */
#include <assert.h>

#include "bootstrap/bootstrap.h"

static const struct rankset *counted(const struct bootstrap *bootstrap) {
    return tally_said(&bootstrap->census.entries, CENSUS_COUNTED);
}

static void check_memory(struct bootstrap *bootstrap) {
    const struct census *census = &bootstrap->census;
    membership_check_memory(bootstrap->membership, census->entries.failed ||
                                                       census->unasked.failed ||
                                                       bootstrap->membership->early.failed);
}

static void send(struct bootstrap *bootstrap, int rank, enum census_purpose purpose) {
    struct census_message message = {(uint8_t)purpose, &bootstrap->census.entries};
    membership_check_memory(bootstrap->membership,
                            link_send(membership_link(bootstrap->membership, rank), MESSAGE_CENSUS,
                                      wire_census, &message));
}

static bool is_early(const unsigned char *key, size_t size) {
    return size == EARLY_SIZE && key[0] == JOINED_EARLY;
}

void census_note_early(struct bootstrap *bootstrap, int members, uint64_t number) {
    int rank = bootstrap->links->options.rank;
    unsigned char key[EARLY_SIZE] = {JOINED_EARLY};
    assert(!bootstrap->layout);
    store32(key + EARLY_MEMBERS, (uint32_t)members);
    while (key[EARLY_BITS] < 63 && number >> key[EARLY_BITS]) key[EARLY_BITS]++;
    struct writer *own = &bootstrap->membership->early;
    for (size_t at = 0; at < own->bytes.size; at += EARLY_SIZE)
        if (memcmp(own->bytes.data + at, key, sizeof key) == 0) return;
    write_raw(own, key, sizeof key);
    tally_add(&bootstrap->census.entries, key, sizeof key, rank);
    check_memory(bootstrap);
    membership_announce_census(bootstrap->membership);
    /* The settlement is likely to spread it, even if this member makes no more progress. */
    joining_report(bootstrap, key, sizeof key);
}

static void take_record(struct tally *entries, const struct member_record *record,
                        const struct rankset *ranks) {
    for (struct tally_entry *entry = entries->entries, *next; entry; entry = next) {
        next = entry->hh.next;
        tally_take(entries, entry, ranks);
    }
    for (size_t at = 0; at + EARLY_SIZE <= record->early.size; at += EARLY_SIZE)
        tally_add_all(entries, record->early.data + at, EARLY_SIZE, ranks);
    if (record->is_counted) tally_say(entries, CENSUS_COUNTED, ranks);
}

void census_read_records(struct bootstrap *bootstrap, const struct rankset *members) {
    TALLY_EACH (entry, &bootstrap->membership->table.records) {
        struct member_record record;
        if (rankset_overlaps(&entry->ranks, members) &&
            record_decode(wire_bytes(entry->key, entry->size), &record) &&
            (record.restarts || record.is_counted))
            take_record(&bootstrap->census.entries, &record, &entry->ranks);
    }
    check_memory(bootstrap);
}

enum census_answer census_find(const struct bootstrap *bootstrap, const struct rankset *members,
                               int count, uint64_t number) {
    if (bootstrap->census.entries.failed) return CENSUS_UNKNOWN;
    TALLY_EACH (entry, &bootstrap->census.entries)
        if (is_early(entry->key, entry->size) &&
            load32(entry->key + EARLY_MEMBERS) == (uint32_t)count &&
            !(number >> MIN(entry->key[EARLY_BITS], 63)) &&
            rankset_overlaps(&entry->ranks, members))
            return CENSUS_SOME_EARLY;
    return rankset_includes(counted(bootstrap), members) ? CENSUS_NONE_EARLY : CENSUS_UNKNOWN;
}

void census_add_uncounted(const struct bootstrap *bootstrap, const struct rankset *members,
                          struct rankset *ranks) {
    struct rankset uncounted = {.pool = ranks->pool};
    rankset_add_all(&uncounted, members);
    rankset_remove_all(&uncounted, counted(bootstrap));
    rankset_add_all(ranks, &uncounted);
    rankset_clear(&uncounted);
}

/* Asks the next member whose entries are missing. That is often the root of a subtree, whose answer
 * then covers all of it. */
static void ask_next(struct bootstrap *bootstrap) {
    struct census *census = &bootstrap->census;
    rankset_remove_all(&census->unasked, counted(bootstrap));
    rankset_remove_all(&census->unasked, &bootstrap->membership->table.down);
    int rank = rankset_next(&census->unasked, census->asked);
    if (rank < 0) rank = rankset_next(&census->unasked, -1);
    if (rank < 0) return;
    rankset_remove(&census->unasked, census->asked = rank);
    check_memory(bootstrap);
    send(bootstrap, rank, CENSUS_QUESTION);
    struct link *link = link_find(bootstrap->links, rank);
    if (link) link_probe(link);
}

void census_ask(struct bootstrap *bootstrap, const struct rankset *members) {
    /* In a job that takes no census, the answers would never count anybody. */
    if (!rankset_has(counted(bootstrap), bootstrap->links->options.rank)) return;
    rankset_add_all(&bootstrap->census.unasked, members);
    ask_next(bootstrap);
}

static void review(struct timer *timer) {
    struct bootstrap *bootstrap = CONTAINER_OF(timer, struct bootstrap, census.review);
    struct census *census = &bootstrap->census;
    const struct link_options *own = &bootstrap->links->options;
    int uplink = bootstrap->overlay->uplink;
    if (bootstrap_accounts_for(bootstrap, counted(bootstrap), (struct span){0, own->members})) {
        census->is_running = false;
        RANKSET_EACH (rank, &bootstrap->membership->neighbours)
            if (rank != uplink || census->told != uplink) send(bootstrap, rank, CENSUS_NEWS);
    } else if (uplink >= 0 && census->told != uplink &&
               bootstrap_accounts_for(bootstrap, counted(bootstrap),
                                      span_lineage(own->rank, own->members).own)) {
        send(bootstrap, census->told = uplink, CENSUS_NEWS);
    }
}

void census_review_soon(struct bootstrap *bootstrap) {
    if (bootstrap->census.is_running)
        loop_within(bootstrap->links->loop, &bootstrap->census.review, 0);
}

void census_start(struct bootstrap *bootstrap) {
    struct census *census = &bootstrap->census;
    const struct link_options *own = &bootstrap->links->options;
    if (!layout_has_teams(bootstrap->layout)) {
        tally_clear(&census->entries);
        return;
    }
    TALLY_EACH (report, &bootstrap->joining.reports)
        if (is_early(report->key, report->size))
            tally_add_all(&census->entries, report->key, report->size, &report->ranks);
    tally_add(&census->entries, &(uint8_t){CENSUS_COUNTED}, 1, own->rank);
    check_memory(bootstrap);
    membership_announce_census(bootstrap->membership);
    census->is_running = true;
    census->told = -1;
    census->asked = own->rank;
    census->review.fire = review;
    census_review_soon(bootstrap);
}

void census_merge(struct bootstrap *bootstrap, const struct tally *entries) {
    tally_merge(&bootstrap->census.entries, entries);
    check_memory(bootstrap);
    census_review_soon(bootstrap);
}

int census_on_message(struct bootstrap *bootstrap, struct link *link,
                      const struct arrival *arrival) {
    struct tally entries = {.pool = bootstrap->links->loop->pool};
    struct census_message message = {.entries = &entries};
    int status = link_decode(link, arrival, wire_census, &message);
    if (status == CONVENE_OK) census_merge(bootstrap, &entries);
    tally_clear(&entries);
    if (status != CONVENE_OK || bootstrap->census.entries.failed) return status;
    if (message.purpose == CENSUS_QUESTION) send(bootstrap, link->rank, CENSUS_ANSWER);
    if (!bootstrap->layout) return CONVENE_OK;
    if (message.purpose == CENSUS_ANSWER && rankset_has(counted(bootstrap), link->rank)) {
        ask_next(bootstrap);
    } else if (message.purpose == CENSUS_ANSWER) {
        joining_tell_settled(bootstrap, link);
        send(bootstrap, link->rank, CENSUS_QUESTION);
    }
    return CONVENE_OK;
}
