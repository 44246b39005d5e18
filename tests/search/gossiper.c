#include "search/gossiper.h"

#include "membership/membership.h"

_Static_assert(sizeof(struct gossiper_facts) <= FACTS_SIZE, "the facts fit");

/* The handshake, as messages beside those of wire/types.h. */
enum { MESSAGE_READY = 200, MESSAGE_STALE, MESSAGE_RETRY };
struct greeting {
    uint64_t incarnation;
    struct ready ready;
};

static struct {
    struct loop loop;
    struct links links;
    struct link peers[MEMBERS_MOST];
    struct membership membership;
    bool has_failed, has_refused;
} member;

/* Stands for any channel. */
#define CHANNEL ((convene_channel *)&member)

/* These stand in for what src/membership needs of src/link. */

struct link *link_get(struct links *links, int rank) {
    struct link *link = link_find(links, rank);
    if (link) return link;
    struct pool *pool = member.loop.pool;
    link = &member.peers[rank];
    *link = (struct link){.rank = rank, .links = links};
    HASH_ADD_BYHASHVALUE(hh, links->table, rank, sizeof rank, (unsigned)rank, link);
    return link;
}

int link_send(struct link *link, uint8_t type, wire_layout *layout, const void *content) {
    struct writer writer = {.pool = member.loop.pool};
    wire_encode(&writer, layout, content);
    if (link_is_open(link) || type >= MESSAGE_READY)
        local_output((struct event){IN_MESSAGE, (uint8_t)link->rank, type,
                                    message_number(writer.bytes.data, writer.bytes.size)});
    slice_drop(&writer.bytes);
    return CONVENE_OK;
}

int link_decode(const struct link *link, const struct arrival *arrival, wire_layout *layout,
                void *message) {
    return wire_decode(member.loop.pool, link->links->options.members, *arrival->body, layout,
                       message);
}

void link_end(struct link *link) {
    link->state = LINK_ENDED;
    link->paths[ROUTE_BASE].open = NULL;
}

void link_end_soon(struct link *link) { link_end(link); }

void link_expect(struct link *link, uint64_t incarnation) {
    link->state = LINK_NEW;
    link->incarnation = incarnation;
}

/* A rank is claimed only after its earlier process has gone. */
convene_peer_condition link_condition(const struct link *link) {
    (void)link;
    return CONVENE_PEER_REFUSED;
}

int64_t link_silence(const struct link *link) {
    (void)link;
    return 0;
}

void link_probe(struct link *link) { (void)link; }

void links_own_record(const struct links *links, struct address_record *record) {
    *record = (struct address_record){links->options.rank, links->incarnation, "", ""};
}

const char *refusal_text(enum refusal refusal) {
    (void)refusal;
    return "";
}

static void on_failure(void *arg, int status, const char *text) {
    (void)arg, (void)status, (void)text;
    member.has_failed = true;
}

static void on_event(void *arg, convene_event event, const struct rankset *ranks) {
    (void)arg, (void)event, (void)ranks;
}
static void on_restarted(void *arg, const struct rankset *ranks) { (void)arg, (void)ranks; }
static void on_change(void *arg, bool is_urgent) { (void)arg, (void)is_urgent; }

static void open_member(int rank, int members) {
    static const struct link_owner link_owner = {.on_failure = on_failure};
    static const struct membership_owner owner = {on_event, on_restarted, on_change};
    memset(&member, 0, sizeof member);
    member.loop = (struct loop){.pool = pool_new(NULL, 0),
                                .timing = timing_of(SECOND, 5 * SECOND, 30 * SECOND),
                                .now = 1000 * SECOND};
    member.links = (struct links){.loop = &member.loop,
                                  .options = {.rank = rank, .members = members, .host = ""},
                                  .owner = &link_owner,
                                  .incarnation = 1};
    membership_init(&member.membership, &member.links, true, &owner, NULL);
    member.membership.spread.fire = gossip_spread;
}

static void close_member(void) {
    membership_free(&member.membership);
    HASH_CLEAR(hh, member.links.table);
    pool_close(member.loop.pool);
}

static void wire_greeting(struct codec *codec, void *message) {
    struct greeting *greeting = message;
    wire_u64(codec, &greeting->incarnation);
    wire_ready(codec, &greeting->ready);
}

static void wire_detail(struct codec *codec, void *detail) { wire_u32(codec, detail); }

static void greet(struct link *link) {
    link_send(link, MESSAGE_READY, wire_greeting,
              &(struct greeting){member.links.incarnation,
                                 {.standing = membership_standing(&member.membership)}});
}

static void hang_up(struct link *link) {
    link->paths[ROUTE_BASE].open = link->paths[ROUTE_BASE].dial = NULL;
    if (link->state == LINK_OPEN) link->state = LINK_BROKEN;
}

static void on_greeting(struct link *link, const struct arrival *arrival) {
    struct greeting greeting;
    assert_ok(link_decode(link, arrival, wire_greeting, &greeting));
    struct claim claim = {.incarnation = greeting.incarnation,
                          .ready = &greeting.ready,
                          .was_complete = member.membership.is_complete,
                          .asked_at = member.loop.now};
    enum refusal refusal = membership_admit(&member.membership, link, &claim);
    if (refusal || link_has_ended(link)) {
        member.has_refused |= refusal != REFUSAL_STALE;
        link_send(link, refusal == REFUSAL_STALE ? MESSAGE_STALE : MESSAGE_RETRY, wire_detail,
                  &claim.detail);
        hang_up(link);
        return;
    }
    if (!link->paths[ROUTE_BASE].dial) greet(link);
    link->incarnation = greeting.incarnation;
    link->paths[ROUTE_BASE] = (struct path){.open = CHANNEL};
    link->state = LINK_OPEN;
    member.links.is_new = false;
    detector_on_open(&member.membership, link, &greeting.ready.standing);
    gossip_compare(&member.membership, link, greeting.ready.standing.digest, false);
}

static void on_message(struct link *link, uint8_t type, convene_slice body) {
    struct arrival arrival = {(unsigned char[8]){type}, 8, body.size, &body};
    if (type == MESSAGE_READY) {
        on_greeting(link, &arrival);
    } else if (type > MESSAGE_READY) {
        hang_up(link);
        if (type == MESSAGE_STALE) membership_on_stale(&member.membership, load32(body.data));
    } else if (link_is_open(link)) {
        assert_ok(gossip_on_message(&member.membership, link, &arrival));
    }
}

static void be_refused(struct link *link, int64_t lasted) {
    link->attempt = (struct attempt){CONVENE_PEER_REFUSED, 0, member.loop.now - lasted};
    detector_on_broken(&member.membership, link);
    link->attempt = (struct attempt){0};
}

static void apply_to_link(struct link *link, struct event input) {
    switch (input.kind) {
    case IN_NEIGHBOUR:
        rankset_add(&member.membership.neighbours, link->rank);
        if (!input.detail) break;
        membership_complete(&member.membership);
        link->state = LINK_OPEN;
        link->incarnation = 1;
        link->paths[ROUTE_BASE].open = CHANNEL;
        break;
    case IN_DIAL:
        link->paths[ROUTE_BASE].dial = CHANNEL;
        greet(link);
        break;
    case IN_MESSAGE: on_message(link, (uint8_t)input.detail, message_bytes(input.message)); break;
    case IN_BREAK:
        hang_up(link);
        be_refused(link, member.loop.timing.dead_after - 1);
        break;
    case IN_REFUSED: be_refused(link, member.loop.timing.dead_after); break;
    default: link->state = LINK_HUNG_UP; be_refused(link, 0);
    }
}

static void apply(struct event input) {
    struct membership *membership = &member.membership;
    if (input.kind == IN_RESTART) {
        member.links.incarnation = input.detail;
        member.links.is_new = true;
    } else if (input.kind == IN_SPREAD) {
        timer_stop(&membership->spread);
        gossip_spread(&membership->spread);
    } else if (input.kind == IN_LEAVE) {
        membership_leave(membership, (convene_slice){0});
        LINKS_EACH (link, &member.links) gossip_send_table(membership, link, MESSAGE_GOODBYE);
    } else {
        apply_to_link(link_get(&member.links, input.peer), input);
    }
}

static uint64_t describe(void *room) {
    struct gossiper_facts *facts = room;
    struct membership *membership = &member.membership;
    uint64_t hash =
        hash_mix(membership->restarts, 2u * member.links.is_new + membership->is_complete);
    facts->digest = table_digest(&membership->table);
    facts->incarnation = (uint8_t)member.links.incarnation;
    facts->has_news = membership->fresh.entries;
    facts->has_failed = member.has_failed;
    facts->has_refused = member.has_refused;
    if (facts->has_news) hash = hash_mix(hash, (uint64_t)membership->fresh_from);
    TALLY_EACH (entry, &membership->fresh) hash = hash_mix(hash, table_entry_hash(entry));
    LINKS_EACH (link, &member.links) {
        hash = hash_mix(hash, 2u * link->state + rankset_has(&membership->joined, link->rank));
        facts->met[link->rank] = (uint8_t)link->incarnation;
        facts->ends[link->rank] = link_is_open(link)             ? END_OPEN
                                  : link->paths[ROUTE_BASE].dial ? END_DIALING
                                  : link_has_ended(link)         ? END_ENDED
                                                                 : END_CLOSED;
    }
    for (int rank = 0; rank < member.links.options.members; rank++) {
        struct member_record record = table_get(&membership->table, rank);
        uint8_t incarnation = record.restarts ? (uint8_t)record.incarnation : 1;
        if (record.state >= MEMBER_ENDED) facts->buried[rank] = incarnation;
        if (rank == member.links.options.rank)
            facts->holds_itself_alive = record.state == MEMBER_ALIVE &&
                                        record.restarts == membership->restarts &&
                                        (!record.restarts || incarnation == facts->incarnation);
    }
    return hash;
}

const struct member_class gossiper_class = {open_member, apply, describe, close_member};
