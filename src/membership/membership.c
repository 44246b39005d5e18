/* Applies a changed record to this member and its links. */
#include "membership/membership.h"

#include <assert.h>

/* Without this bound, two living processes of one rank would raise their counts forever. */
enum { SUCCESSIONS_MOST = 32 };

static struct pool *pool_of(const struct membership *membership) {
    return membership->links->loop->pool;
}

static void review_starvation(struct timer *timer);

void membership_init(struct membership *membership, struct links *links, bool rejoin,
                     const struct membership_owner *owner, void *arg) {
    struct pool *pool = links->loop->pool;
    *membership = (struct membership){.links = links,
                                      .owner = owner,
                                      .arg = arg,
                                      .rejoin = rejoin,
                                      .opened_at = links->loop->now,
                                      .early.pool = pool,
                                      .joined.pool = pool,
                                      .unseen.pool = pool,
                                      .misfits.pool = pool,
                                      .neighbours.pool = pool,
                                      .fresh.pool = pool,
                                      .starvation.fire = review_starvation};
    if (links->options.rank == 0 && !rejoin) membership->founder = links->incarnation;
    membership->own_host = hash_mix(hash_text(links->options.host), links->options.shared_memory);
    table_init(&membership->table, pool);
    suspicions_init(&membership->suspicion, pool);
}

void membership_free(struct membership *membership) {
    timer_stop(&membership->spread);
    timer_stop(&membership->starvation);
    table_free(&membership->table);
    tally_clear(&membership->fresh);
    slice_drop(&membership->early.bytes);
    rankset_clear(&membership->joined);
    rankset_clear(&membership->unseen);
    rankset_clear(&membership->misfits);
    suspicions_free(&membership->suspicion);
    rankset_clear(&membership->neighbours);
}

static void fail(const struct membership *membership, int status, const char *text) {
    membership->links->owner->on_failure(membership->links->arg, status, text);
}

void membership_check_memory(const struct membership *membership, bool failed) {
    if (failed) fail(membership, CONVENE_ENOMEM, "out of memory for the job's membership");
}

struct link *membership_link(struct membership *membership, int rank) {
    struct link *link = link_get(membership->links, rank);
    if (link && link->state == LINK_NEW && rankset_has(&membership->table.down, rank) &&
        table_get(&membership->table, rank).state >= MEMBER_ENDED)
        link_end(link);
    return link;
}

bool membership_is_down(const struct membership *membership, int rank) {
    if (!rankset_has(&membership->table.down, rank)) return false;
    const struct link *link = link_find(membership->links, rank);
    return !link || (!link_is_open(link) && !link->ends_at);
}

void membership_keep_down(const struct membership *membership, struct rankset *ranks) {
    rankset_keep_only(ranks, &membership->table.down);
    if (rankset_count(ranks) <= (int)HASH_COUNT(membership->links->table)) {
        RANKSET_EACH (rank, ranks)
            if (!membership_is_down(membership, rank)) rankset_remove(ranks, rank);
        return;
    }
    LINKS_EACH (link, membership->links)
        if (!membership_is_down(membership, link->rank)) rankset_remove(ranks, link->rank);
}

convene_fate membership_fate(const struct membership *membership, int rank, uint32_t restarts) {
    struct member_record record = table_get(&membership->table, rank);
    if (record.restarts > restarts) return CONVENE_DEAD;
    bool is_down = record.restarts == restarts && membership_is_down(membership, rank);
    return is_down ? record.fate : CONVENE_PRESENT;
}

convene_fate membership_belief(const struct membership *membership, int rank) {
    if (rank == membership_rank(membership)) return CONVENE_PRESENT;
    struct member_record record = table_get(&membership->table, rank);
    if (record.state >= MEMBER_LOST || rankset_has(&membership->suspicion.believed, rank))
        return record.fate;
    if (rankset_has(&membership->joined, rank)) return CONVENE_PRESENT;
    return rankset_has(&membership->misfits, rank) ? CONVENE_MISMATCHED : CONVENE_UNSEEN;
}

bool membership_address(const struct membership *membership, int rank,
                        struct address_record *address) {
    struct member_record record = table_get(&membership->table, rank);
    return record.restarts && record.state != MEMBER_LEFT &&
           wire_decode(NULL, rank + 1, record.detail, wire_address_record, address) == CONVENE_OK;
}

/* A process older than `dead_after` is not new, since the job may have formed while it was lost. */
bool membership_is_new(const struct membership *membership) {
    const struct loop *loop = membership->links->loop;
    return membership->links->is_new && loop->now - membership->opened_at < loop->timing.dead_after;
}

struct standing membership_standing(struct membership *membership) {
    const struct loop *loop = membership->links->loop;
    return (struct standing){membership->restarts,
                             table_digest(&membership->table),
                             loop_stamp(loop) - (uint64_t)membership->opened_at,
                             membership_is_new(membership),
                             membership->is_complete,
                             loop_stamp(loop),
                             membership->founder,
                             membership->own_host};
}

void membership_complete(struct membership *membership) {
    membership->is_complete = true;
    membership->completed_at = (int64_t)loop_stamp(membership->links->loop);
    rankset_add_range(&membership->joined, 0, membership->links->options.members - 1);
    membership_check_memory(membership, membership->joined.failed);
}

static void update_link(const struct membership *membership, struct link *link,
                        const struct member_record *record, bool is_restarted) {
    if (is_restarted && link->incarnation == record->incarnation) link->ends_at = 0;
    if (is_restarted && (link->incarnation != record->incarnation || link_has_ended(link))) {
        /* What a newcomer has queued for a rank that it never met goes to whichever process runs
         * now. */
        if (link->state != LINK_NEW || link->incarnation ||
            (membership->is_complete && !rankset_has(&membership->unseen, link->rank)))
            link_end(link);
        link_expect(link, record->incarnation);
    }
    if (record->state == MEMBER_ALIVE) link->attempt.refused_since = 0;
    /* A record with restart count 0 has no incarnation, so only a new handshake can show that the
     * rank now has another process. */
    if (record->state == MEMBER_ALIVE && !record->restarts && membership->rejoin && link->asked_at)
        link_probe(link);
    if (record->state >= MEMBER_ENDED) link_end_soon(link);
}

static void update_links(const struct membership *membership, const struct member_record *record,
                         const struct rankset *ranks, const struct rankset *restarted) {
    bool is_one = rankset_count(ranks) == 1;
    struct links *links = membership->links;
    for (struct link *link = is_one ? link_find(links, rankset_next(ranks, -1)) : links->table;
         link; link = is_one ? NULL : link->hh.next)
        if (rankset_has(ranks, link->rank))
            update_link(membership, link, record, rankset_has(restarted, link->rank));
}

static void announce_self(struct membership *membership, const struct member_record *own) {
    struct address_record address;
    links_own_record(membership->links, &address);
    assert(own->restarts >= membership->restarts);
    membership->restarts = own->restarts;
    struct member_record record = {.restarts = own->restarts,
                                   .version = own->version,
                                   .is_starved = links_starvation(membership->links)};
    if (!own->restarts) {
        membership_announce(membership, address.rank, &record);
        return;
    }
    record.host = membership->own_host;
    record.early = membership->early.bytes;
    record.is_counted = membership->is_complete;
    membership_announce_successor(membership, record, &address);
}

/* A member that cannot accept a connection looks stopped, so it says why through those it has. */
static void review_starvation(struct timer *timer) {
    struct membership *membership = CONTAINER_OF(timer, struct membership, starvation);
    struct member_record own = table_get(&membership->table, membership_rank(membership));
    if (own.state != MEMBER_ALIVE || own.restarts != membership->restarts) return;
    bool is_starved = links_starvation(membership->links);
    if (is_starved || own.is_starved) loop_after(membership->links->loop, timer, STALE_AFTER);
    if (is_starved == own.is_starved) return;
    own.version++;
    announce_self(membership, &own);
}

void membership_announce_census(struct membership *membership) {
    struct member_record own = table_get(&membership->table, membership_rank(membership));
    if (own.restarts && own.state == MEMBER_ALIVE) announce_self(membership, &own);
}

static void react(struct membership *membership, const struct member_record *heard) {
    struct member_record own = {.restarts = membership->restarts,
                                .incarnation = membership->links->incarnation};
    enum reaction reaction = record_react(heard, &own);
    if (reaction == REACTION_NONE || membership->links->is_leaving) return;
    /* Until a process has been told that all have joined, such a record may be about its
     * predecessor. */
    bool is_declared = heard->state == MEMBER_DECLARED && membership->is_complete &&
                       heard->restarts == membership->restarts;
    if (reaction == REACTION_SUCCEED && (!membership->rejoin || is_declared))
        fail(membership, CONVENE_EREFUSED, "the job holds this member dead");
    else if (reaction == REACTION_SUCCEED && ++membership->successions > SUCCESSIONS_MOST)
        fail(membership, CONVENE_EREFUSED, refusal_text(REFUSAL_DUPLICATE));
    else
        announce_self(membership, &own);
}

void membership_enter(struct membership *membership) {
    struct writer bytes = {.pool = pool_of(membership)};
    struct rankset *unseen = &membership->unseen;
    struct rankset restarted = {.pool = bytes.pool};
    membership->is_elastic = true;
    wire_encode(&bytes, wire_member_record,
                &(struct member_record){.state = MEMBER_LOST, .fate = CONVENE_UNSEEN});
    rankset_add_range(unseen, 0, membership->links->options.members - 1);
    if (!bytes.failed) table_merge(&membership->table, bytes.bytes, unseen, &restarted);
    membership_check_memory(membership, bytes.failed || unseen->failed);
    rankset_clear(&restarted);
    slice_drop(&bytes.bytes);
    announce_self(membership, &(struct member_record){.restarts = 1});
}

void membership_on_stale(struct membership *membership, uint32_t restarts) {
    react(membership, &(struct member_record){.restarts = restarts, .state = MEMBER_ENDED});
}

/* `told` are the ranks for which the host has had that event already. */
static void tell_owner(const struct membership *membership, const struct member_record *record,
                       struct rankset *ranks, struct rankset *told, struct rankset *restarted) {
    const struct membership_owner *owner = membership->owner;
    rankset_remove(restarted, membership_rank(membership));
    if (!rankset_is_empty(restarted)) owner->on_restarted(membership->arg, restarted);
    rankset_remove_all(told, restarted);
    rankset_remove_all(ranks, told);
    convene_event event = record->state == MEMBER_LEFT   ? CONVENE_EVENT_LEFT
                          : record->state >= MEMBER_LOST ? CONVENE_EVENT_DEAD
                                                         : CONVENE_EVENT_REJOINED;
    rankset_remove(ranks, membership_rank(membership));
    if (!rankset_is_empty(ranks)) owner->on_event(membership->arg, event, ranks);
    owner->on_change(membership->arg, record->state != MEMBER_LEFT);
}

/* Tells whether two processes of the rank have taken the same restart count. Groups tell processes
 * apart by that count, so both are declared ended, and the living one raises its own. */
static bool is_count_taken(const struct membership *membership, const struct member_record *record,
                           const struct rankset *ranks) {
    int rank = rankset_next(ranks, -1);
    if (!record->restarts || record->incarnation == UINT64_MAX ||
        rank == membership_rank(membership))
        return false;
    struct member_record known = table_get(&membership->table, rank);
    return known.restarts == record->restarts && known.incarnation < record->incarnation;
}

int membership_learn(struct membership *membership, convene_slice bytes,
                     const struct rankset *ranks, int from) {
    struct member_record record;
    if (!record_decode(bytes, &record)) return CONVENE_EPROTOCOL;
    if (is_count_taken(membership, &record, ranks)) {
        membership_announce_all(membership, ranks,
                                &(struct member_record){.restarts = record.restarts,
                                                        .incarnation = UINT64_MAX,
                                                        .state = MEMBER_ENDED,
                                                        .fate = CONVENE_DEAD});
        return CONVENE_OK;
    }
    struct table *table = &membership->table;
    struct loop *loop = membership->links->loop;
    struct rankset news = {.pool = loop->pool};
    struct rankset told = news;
    struct rankset restarted = news;
    rankset_add_all(&news, ranks);
    rankset_add_all(&told, ranks);
    if (record.state < MEMBER_LOST)
        rankset_remove_all(&told, &table->down);
    else
        rankset_keep_only(&told, record.state == MEMBER_LEFT ? &table->left : &table->down);
    table_merge(table, bytes, &news, &restarted);
    bool is_about_self = rankset_has(ranks, membership_rank(membership));
    if (!rankset_is_empty(&news)) {
        rankset_add_all(&membership->joined, &news);
        update_links(membership, &record, &news, &restarted);
        if (membership->fresh.entries && membership->fresh_from != from) from = -1;
        membership->fresh_from = from;
        tally_add_all(&membership->fresh, bytes.data, bytes.size, &news);
        bool comes_in_bulk =
            record.state == MEMBER_LEFT ||
            (record.state == MEMBER_ALIVE && !record.restarts && record.version == 1);
        loop_within(loop, &membership->spread, comes_in_bulk ? loop->timing.batch : 0);
        suspicions_update(membership, &record, &news, &restarted);
        if (record.restarts == 1) rankset_remove_all(&restarted, &membership->unseen);
        if (record.restarts) rankset_remove_all(&membership->unseen, &news);
        tell_owner(membership, &record, &news, &told, &restarted);
    }
    membership_check_memory(membership, table_failed(table) || membership->fresh.failed ||
                                            news.failed || restarted.failed);
    rankset_clear(&news);
    rankset_clear(&told);
    rankset_clear(&restarted);
    if (is_about_self) react(membership, &record);
    return CONVENE_OK;
}

void membership_announce_all(struct membership *membership, const struct rankset *ranks,
                             const struct member_record *record) {
    struct writer bytes = {.pool = pool_of(membership)};
    wire_encode(&bytes, wire_member_record, record);
    membership_check_memory(membership, bytes.failed);
    if (!bytes.failed) membership_learn(membership, bytes.bytes, ranks, -1);
    slice_drop(&bytes.bytes);
}

void membership_announce_successor(struct membership *membership, struct member_record record,
                                   const struct address_record *address) {
    struct writer detail = {.pool = pool_of(membership)};
    wire_encode(&detail, wire_address_record, address);
    record.incarnation = address->incarnation;
    record.detail = detail.bytes;
    membership_check_memory(membership, detail.failed);
    if (!detail.failed) membership_announce(membership, address->rank, &record);
    slice_drop(&detail.bytes);
}

static void mark(struct membership *membership, int rank, enum member_state state,
                 convene_fate fate, convene_slice leave_record) {
    struct member_record record = table_get(&membership->table, rank);
    if (record.state > state) return;
    record.state = (uint8_t)state;
    record.fate = (uint8_t)fate;
    if (state >= MEMBER_ENDED) record.version = 0;
    if (state == MEMBER_LEFT) record.detail = leave_record;
    if (rank == membership_rank(membership) && state == MEMBER_LEFT) {
        record.early = membership->early.bytes;
        record.is_counted = !membership->early.failed;
    }
    membership_announce(membership, rank, &record);
}

void membership_mark(struct membership *membership, int rank, enum member_state state,
                     convene_fate fate) {
    mark(membership, rank, state, fate, (convene_slice){0});
}

void membership_leave(struct membership *membership, convene_slice leave_record) {
    membership->links->is_leaving = true;
    mark(membership, membership_rank(membership), MEMBER_LEFT,
         leave_record.size ? CONVENE_LEFT : CONVENE_UNKNOWN, leave_record);
    /* The goodbye carries the whole table. */
    tally_clear(&membership->fresh);
}
