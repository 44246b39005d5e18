/* Adds to a multicast's tally what is known of the members that give no answer. */
#include "overlay/multicast.h"

enum { ENTRIES_MOST = 256, NOTE_MAX = 300 };

static void add_text(struct tally *tally, uint8_t kind, int rank, const char *text) {
    char key[1 + NOTE_MAX] = {(char)kind};
    if (!text || HASH_COUNT(tally->entries) >= ENTRIES_MOST) return;
    error_printable(key + 1, NOTE_MAX, text, strlen(text));
    tally_add(tally, key, 1 + strlen(key + 1), rank);
}

void absence_add_host(struct tally *tally, int rank, const char *host) {
    add_text(tally, KEY_HOST, rank, host);
}

void absence_add_note(struct tally *tally, int rank, const char *note) {
    add_text(tally, KEY_NOTE, rank, note);
}

void absence_mark(struct multicast *multicast, enum absence absence, const struct rankset *ranks) {
    tally_add_all(&multicast->tally, (unsigned char[]){KEY_ABSENT, (unsigned char)absence}, 2,
                  ranks);
    rankset_remove_all(&multicast->pending, ranks);
}

void absence_add_records(const struct overlay *overlay, const struct rankset *ranks,
                         struct tally *tally) {
    if (rankset_is_empty(ranks)) return;
    TALLY_EACH (entry, &overlay->membership->table.records) {
        if (!rankset_overlaps(ranks, &entry->ranks)) continue;
        struct rankset some = {.pool = tally->pool};
        convene_slice record = wire_bytes(entry->key, entry->size);
        rankset_add_common(&some, ranks, &entry->ranks);
        wire_state(tally, KEY_RECORD, wire_encoded, &record, &some);
        rankset_clear(&some);
    }
    LINKS_EACH (link, overlay->links)
        if (rankset_has(ranks, link->rank)) absence_add_host(tally, link->rank, link->host);
}

void absence_mark_down(struct multicast *multicast, const struct rankset *ranks) {
    struct overlay *overlay = multicast->overlay;
    if (!rankset_overlaps(ranks, &overlay->membership->table.down)) return;
    struct rankset down = {.pool = multicast->pending.pool};
    rankset_add_common(&down, ranks, &multicast->pending);
    rankset_remove(&down, overlay->links->options.rank);
    membership_keep_down(overlay->membership, &down);
    absence_add_records(overlay, &down, &multicast->tally);
    absence_mark(multicast, ABSENT_DOWN, &down);
    rankset_clear(&down);
}

static enum absence absence_by_condition(const struct link *link) {
    if (!link_is_open(link) && refusal_is_misfit(link->attempt.refusal)) return ABSENT_MISFIT;
    /* A peer that turns this member away runs, so nothing shows that it is late. */
    if (!link_is_open(link) && link->attempt.refusal == REFUSAL_RETRY) return ABSENT_CANNOT_TELL;
    switch (link_condition(link)) {
    case CONVENE_PEER_GONE:
    case CONVENE_PEER_REFUSED: return ABSENT_REFUSED;
    /* After a hang-up, what listens at the address may be a successor. */
    case CONVENE_PEER_SILENT:
        return link->state == LINK_HUNG_UP && !link_is_open(link) ? ABSENT_CANNOT_TELL
                                                                  : ABSENT_SILENT;
    case CONVENE_PEER_NO_ANSWER: return ABSENT_NO_ANSWER;
    default: return ABSENT_CANNOT_TELL;
    }
}

enum absence absence_of(struct overlay *overlay, const struct link *link, struct tally *tally) {
    if (link_is_open(link)) return absence_by_condition(link);
    if (links_starvation(overlay->links) || link->attempt.refusal >= REFUSAL_DUPLICATE) {
        absence_add_knowledge(overlay, tally);
        return ABSENT_UNASKED;
    }
    if (link_condition(link) == CONVENE_PEER_SILENT &&
        table_get(&overlay->membership->table, link->rank).is_starved) {
        absence_add_note(tally, link->rank, "it has run out of descriptors");
        return ABSENT_NO_ANSWER;
    }
    absence_add_note(tally, link->rank, link->cause);
    if (link_has_address(link)) return absence_by_condition(link);
    enum directory_state directory = overlay->owner->directory(overlay->arg);
    const struct link *root = link_find(overlay->links, 0);
    if (directory == DIRECTORY_UNUSED) return ABSENT_CANNOT_TELL;
    if (directory == DIRECTORY_SERVING) return ABSENT_UNLISTED;
    if (directory == DIRECTORY_AWAY && root) {
        tally_add(tally,
                  (unsigned char[]){KEY_DIRECTORY, (unsigned char)absence_by_condition(root)}, 2,
                  0);
        absence_add_note(tally, 0, root->cause);
    }
    return ABSENT_UNASKED;
}

void absence_add_knowledge(const struct overlay *overlay, struct tally *tally) {
    const struct membership *membership = overlay->membership;
    const char *starvation = links_starvation(overlay->links);
    int self = membership_rank(membership);
    membership_check_memory(membership, membership->joined.failed || membership->misfits.failed);
    tally_say(tally, KEY_JOINED, &membership->joined);
    tally_say(tally, KEY_MISFIT, &membership->misfits);
    if (starvation) tally_say(tally, KEY_STARVED, RANKSET_OF(self));
    absence_add_note(tally, self, starvation);
    if (!membership->is_complete) absence_add_note(tally, self, overlay->links->last_refusal);
}

/* Rank 0 knows who has not checked in, although a forwarder could not ask it in time. */
static void add_unlisted(struct overlay *overlay, struct tally *tally) {
    if (membership_rank(overlay->membership) != 0 || links_starvation(overlay->links) ||
        overlay->owner->directory(overlay->arg) != DIRECTORY_SERVING)
        return;
    struct rankset unlisted = {.pool = tally->pool};
    rankset_add_all(&unlisted, tally_get(tally, (unsigned char[]){KEY_ABSENT, ABSENT_UNASKED}, 2));
    rankset_remove_all(&unlisted, tally_said(tally, KEY_JOINED));
    tally_add_all(tally, (unsigned char[]){KEY_ABSENT, ABSENT_UNLISTED}, 2, &unlisted);
    rankset_clear(&unlisted);
}

void absence_complete(struct overlay *overlay, const struct rankset *targets, struct tally *tally) {
    struct membership *membership = overlay->membership;
    TALLY_EACH (entry, tally)
        if (entry->key[0] == KEY_RECORD)
            membership_learn(membership, wire_statement(entry), &entry->ranks, -1);
    absence_add_knowledge(overlay, tally);
    add_unlisted(overlay, tally);
    TALLY_EACH (entry, &membership->table.records) {
        struct member_record record;
        if (!rankset_overlaps(&entry->ranks, targets) && !rankset_has(&entry->ranks, 0)) continue;
        record_decode(wire_bytes(entry->key, entry->size), &record);
        if (record.state >= MEMBER_LOST)
            tally_add_all(tally, (unsigned char[]){KEY_DOWN, record.fate}, 2, &entry->ranks);
        if (record.state >= MEMBER_ENDED && record.fate != CONVENE_UNKNOWN)
            tally_say(tally, KEY_CERTAIN, &entry->ranks);
    }
}
