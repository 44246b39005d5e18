/* Makes the tables of neighbours equal. A change is passed on over the links that are open.
 * Whenever a link opens, its ends compare digests and send what differs, so a loss does no harm. */
#include <stdlib.h>

#include "membership/membership.h"

void gossip_spread(struct timer *timer) {
    struct membership *membership = CONTAINER_OF(timer, struct membership, spread);
    RANKSET_EACH (rank, &membership->neighbours) {
        struct link *link = link_find(membership->links, rank);
        if (rank == membership->fresh_from || !link_is_open(link) || !membership->fresh.entries)
            continue;
        membership_check_memory(
            membership, link_send(link, MESSAGE_RECORDS, wire_whole_tally, &membership->fresh));
    }
    tally_clear(&membership->fresh);
}

int gossip_send_table(struct membership *membership, struct link *link, uint8_t type) {
    return link_send(link, type, wire_whole_tally, &membership->table.records);
}

static int by_hash(const void *one, const void *other) {
    return (load64(one) > load64(other)) - (load64(one) < load64(other));
}

static int send_inventory(struct membership *membership, struct link *link, bool asks) {
    struct writer hashes = {.pool = membership->fresh.pool};
    TALLY_EACH (entry, &membership->table.records) write_u64(&hashes, table_entry_hash(entry));
    if (hashes.bytes.size) qsort(hashes.bytes.data, hashes.bytes.size / 8, 8, by_hash);
    int status = hashes.failed ? CONVENE_ENOMEM
                               : link_send(link, MESSAGE_INVENTORY, wire_inventory,
                                           &(struct inventory){asks, hashes.bytes});
    slice_drop(&hashes.bytes);
    return status;
}

/* An inventory always asks for the peer's. This table may have changed since the peer saw its
 * digest, while the link was not yet open here for the change to be passed on. */
void gossip_compare(struct membership *membership, struct link *link, uint64_t digest, bool asks) {
    uint64_t own = table_digest(&membership->table);
    int status = CONVENE_OK;
    if (own != digest && digest == 0)
        status = gossip_send_table(membership, link, MESSAGE_RECORDS);
    else if (own != digest && (own != 0 || asks))
        status = send_inventory(membership, link, true);
    membership_check_memory(membership, status != CONVENE_OK);
}

static int on_inventory(struct membership *membership, struct link *link,
                        const struct arrival *arrival) {
    struct inventory inventory;
    int status = link_decode(link, arrival, wire_inventory, &inventory);
    if (status != CONVENE_OK) return status;
    struct tally lacking = {.pool = membership->fresh.pool};
    TALLY_EACH (entry, &membership->table.records) {
        unsigned char hash[8];
        store64(hash, table_entry_hash(entry));
        if (!bsearch(hash, inventory.hashes.data, inventory.hashes.size / 8, 8, by_hash))
            tally_add_all(&lacking, entry->key, entry->size, &entry->ranks);
    }
    if (lacking.entries || lacking.failed)
        status = link_send(link, MESSAGE_RECORDS, wire_whole_tally, &lacking);
    tally_clear(&lacking);
    return status == CONVENE_OK && inventory.asks ? send_inventory(membership, link, false)
                                                  : status;
}

int gossip_on_message(struct membership *membership, struct link *link,
                      const struct arrival *arrival) {
    if (arrival->head[0] == MESSAGE_INVENTORY) return on_inventory(membership, link, arrival);
    struct tally records = {.pool = membership->fresh.pool};
    int status = link_decode(link, arrival, wire_whole_tally, &records);
    uint64_t session = link->session;
    for (struct tally_entry *entry = records.entries; entry && !status; entry = entry->hh.next)
        status = membership_learn(membership, wire_bytes(entry->key, entry->size), &entry->ranks,
                                  link->rank);
    tally_clear(&records);
    if (status != CONVENE_OK || arrival->head[0] != MESSAGE_GOODBYE || link->session != session)
        return status;
    /* A GOODBYE lacks the sender's own leave record if the sender ran out of memory. */
    if (!rankset_has(&membership->table.down, link->rank))
        membership_mark(membership, link->rank, MEMBER_LEFT, CONVENE_UNKNOWN);
    link_end(link);
    return CONVENE_OK;
}
